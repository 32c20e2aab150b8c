"""The proof that a controller satisfies a task's LED rule on floors of any length."""

import functools
import itertools
import math
from dataclasses import dataclass

import numpy as np

from bn_controller.common.records import RecordArray
from bn_controller.controller import Controller
from bn_controller.epuck import BODY_RADIUS
from bn_trainer.automata.alphabet import (
    Interval,
    StateLimitError,
    complete_symbols,
    list_distinct_levels,
    list_possible_symbols,
)
from bn_trainer.automata.mealy import MealyMachine, build_machine, extract_cone
from bn_trainer.episodes.episode import Trajectory, TrajectoryRow
from bn_trainer.objective.terms.led_rule import LedParameters
from bn_trainer.schema.floor_assumptions import FloorAssumptions
from bn_trainer.schema.robot import RobotTaskSchema
from bn_trainer.verification.led_search import (
    LIMIT_EXCEEDED,
    MAX_SEARCH_EDGES,
    MAX_SEARCH_NODES,
    REFUTED,
    FloorEdge,
    FloorVertex,
    SearchNode,
    search_floors,
)
from epuck_sim.sensors.ground import CENTRE_GROUND_SENSOR
from epuck_sim.trials import TrialBatch


@dataclass(frozen=True, eq=False)
class LedCounterexample:
    """An episode that ends one tick after the stripe on which the rule is violated."""

    trajectory: Trajectory
    """Only its symbols, colours and stripes are filled in."""
    delay: int
    expected_lit: bool
    lit_ticks: int

    @property
    def stripes(self) -> list[tuple[int, int]]:
        """The colour and the ticks of each stripe crossed."""
        runs = itertools.groupby((int(row.colour), row.stripe) for row in self.trajectory[:-1])
        return [(colour, len(list(run))) for (colour, _), run in runs]

    def sample_trials(
        self, task: RobotTaskSchema, count: int, rng: np.random.Generator
    ) -> TrialBatch:
        """The task's random robots, on the floor that these stripes make at top speed."""
        colours, ticks = zip(*reversed(self.stripes), strict=True)
        edges = BODY_RADIUS + np.cumsum([0, *ticks]) * task.top_speed * task.tick
        floor = np.array([self.trajectory[-1].colour, *colours], np.uint8)
        robot_parameters = task.sample_trials(count, rng).robot_parameters
        robot_parameters["x"], robot_parameters["delay"] = edges[-1] + BODY_RADIUS, self.delay
        edges[-1] = math.inf  # the first stripe extends back under the robot
        floors = np.tile(edges, (count, 1)), np.tile(floor, (count, 1))
        return TrialBatch.from_world(task.arena.world, robot_parameters, *floors)


def find_led_counterexample(
    controller: Controller, parameters: LedParameters, assumptions: FloorAssumptions
) -> LedCounterexample | None:
    """A shortest episode that violates the LED rule, or None. May raise `StateLimitError`."""
    leds = [name for name, output in controller.coupling.outputs.items() if output.leds]
    # Ground inputs that the LEDs ignore must still agree with the floor in a counterexample.
    ground = [name for name, entry in controller.coupling.inputs.items() if entry.sense == "ground"]
    machine = build_machine(extract_cone(controller, leds + ground)).merge_equivalent_states()
    vertices, edges = _build_floor_graph(machine, assumptions)
    tables = machine.next_states, machine.values != 0, vertices, edges
    stripe_ticks, counterexamples = assumptions.stripe_ticks, []
    for delay in range(assumptions.delay + 1):
        nodes = SearchNode.allocate_array(MAX_SEARCH_NODES)
        outcome, node_count = search_floors(parameters, *tables, stripe_ticks, delay, nodes)
        if outcome == LIMIT_EXCEEDED:
            raise StateLimitError(
                f"over {MAX_SEARCH_NODES:,} search nodes or {MAX_SEARCH_EDGES:,} edges"
            )
        if outcome == REFUTED:
            path, parents = [node_count - 1], nodes["parent"]
            while parent := parents[path[-1]]:
                path.append(parent)
            path_nodes = nodes[path[::-1]]
            trajectory = TrajectoryRow.allocate_array(len(path_nodes))
            trajectory["symbol"] = complete_symbols(
                machine.symbols[path_nodes["column"]], machine.coupling, controller.coupling
            )
            trajectory["colour"] = vertices["colour"][path_nodes["vertex"]]
            trajectory["stripe"] = -np.cumsum(path_nodes["tick_count"] == 1)
            last = nodes[path[1]]  # the last tick of the violating stripe
            counterexamples.append(
                LedCounterexample(trajectory, delay, bool(last.expected_lit), int(last.lit_ticks))
            )
    return min(counterexamples, key=lambda c: len(c.trajectory), default=None)


def _build_floor_graph(
    machine: MealyMachine, assumptions: FloorAssumptions
) -> tuple[RecordArray[FloorVertex], RecordArray[FloorEdge]]:
    """One vertex per stripe interior, and one per reading of each tick at a stripe boundary."""
    ground = [entry for entry in machine.coupling.inputs.values() if entry.sense == "ground"]
    centre = [entry for entry in ground if CENTRE_GROUND_SENSOR in entry.sensors]

    @functools.cache
    def list_columns(middle: Interval, sides: Interval) -> list[int]:
        symbols = list_possible_symbols(
            machine.coupling, {0: sides, 2: sides, CENTRE_GROUND_SENSOR: middle}
        )
        return np.searchsorted(machine.symbols, symbols).tolist()

    # For each vertex: its index into `stripe_colours`, its possible symbols, and its successors.
    stripe_colours = assumptions.floor_colour, *assumptions.colours
    graph: list[tuple[int, list[int], list[int]]] = [
        (vertex, list_columns(interval, interval), [vertex])
        for vertex, interval in enumerate(map(assumptions.compute_interval, stripe_colours))
    ]
    for stripe in range(1, len(stripe_colours)):
        for source, target in (0, stripe), (stripe, 0):
            colours = stripe_colours[source], stripe_colours[target]
            interval = assumptions.compute_interval(*colours)
            levels = list_distinct_levels(centre, interval)[:: 1 if colours[0] < colours[1] else -1]
            layer = [source]
            for tick in range(2 * assumptions.misread):
                next_layer = list(range(len(graph), len(graph) + len(levels)))
                stripe_type = source if tick < assumptions.misread else target
                graph += [
                    (stripe_type, list_columns((level, level), interval), []) for level in levels
                ]
                for progress, vertex in enumerate(layer):
                    graph[vertex][2].extend(next_layer[0 if assumptions.flicker else progress :])
                layer = next_layer
            for vertex in layer:
                graph[vertex][2].append(target)

    edge_offsets = np.cumsum([0, *(len(columns) * len(targets) for _, columns, targets in graph)])
    if edge_offsets[-1] > MAX_SEARCH_NODES:
        raise StateLimitError(f"over {MAX_SEARCH_NODES:,} edges in the floor graph")
    vertices = [
        (stripe_colours[stripe_type], stripe_type, *edge_offsets[i : i + 2])
        for i, (stripe_type, _, _) in enumerate(graph)
    ]
    edges = [edge for _, columns, targets in graph for edge in itertools.product(columns, targets)]
    return FloorVertex.build_array(vertices), FloorEdge.build_array(edges)
