"""One group of outputs: its minimal state machine, and its modes under constant inputs."""

import functools
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bn_controller.controller import Controller
from bn_controller.epuck import Command
from bn_trainer.automata.alphabet import StateLimitError
from bn_trainer.automata.conditions import Conditions
from bn_trainer.automata.mealy import MealyMachine, build_machine, extract_cone, group_outputs

MAX_MODES = 24
MAX_LISTED_TRANSITIONS = 20_000
_MAX_MODE_SEARCH_STEPS = 200_000
_MAX_CYCLES = 500
_MODE_KEYS = "when", "answer", "onward", "first"  # in JSON, for the fields of `Mode`


class Transition(NamedTuple):
    source: int
    target: int
    when: str
    output_text: str


class Mode(NamedTuple):
    """The outputs' steady state under constant inputs."""

    when: str
    output_text: str
    successors: list[tuple[str, int]]
    """Inputs to hold next, and a mode to which they can lead."""
    initial_when: str
    """The inputs that lead here when held from the start, if any do."""


@dataclass(frozen=True)
class Behaviour:
    name: str
    outputs: list[str]
    machine: MealyMachine | None
    limit: str = ""
    """Why there is no machine."""

    @property
    def bits(self) -> int | None:
        return (len(self.machine) - 1).bit_length() if self.machine else None

    @property
    def summary(self) -> str:
        if not self.machine:
            return f"too large: {self.limit}"
        state_count, persistent_count = len(self.machine), len(self.machine.persistent_states)
        if state_count == 1:
            return "1 state, so no memory: the outputs follow from the inputs alone"
        text = f"{state_count:,} states, or {self.bits} bit{'s' * (state_count > 2)} of memory"
        if persistent_count < state_count:
            text += f"; {persistent_count:,} can last beyond start-up"
        return text

    def format_command(self, value: int) -> str:
        """The command for some values of the output nodes, as text."""
        assert self.machine
        command, outputs = self.machine.commands[value], self.machine.coupling.outputs.values()
        if any(output.broadcast for output in outputs):
            return "on" if command.broadcast else "off"
        if not (leds := sorted({led for output in outputs for led in output.leds})):
            return _format_motion(command)
        lit_leds = [led for led in leds if command.leds[led]]
        if lit_leds == leds:
            return "on"
        return f"LEDs {' '.join(map(str, lit_leds))} on" if lit_leds else "off"

    @functools.cached_property
    def _conditions(self) -> Conditions:
        assert self.machine
        return Conditions(list(self.machine.coupling.inputs), self.machine.symbols)

    def _format_condition(self, columns: list[int]) -> str:
        selected = np.zeros(len(self._conditions.words), bool)
        selected[columns] = True
        return "any input" if selected.all() else self._conditions.format_condition(selected)

    def format_edge(self, source: int, target: int) -> str:
        """The inputs that lead from one state to another."""
        assert self.machine
        columns = np.flatnonzero(self.machine.next_states[source] == target)
        return self._format_condition(columns.tolist())

    def list_commands(self, state: int) -> list[tuple[str, str]]:
        """Each command that a state can give, after its condition."""
        assert self.machine
        values = self.machine.values[state]
        return [
            (self._format_condition(np.flatnonzero(values == v).tolist()), self.format_command(v))
            for v in np.unique(values).tolist()
        ]

    def list_transitions(self, max_count: int = MAX_LISTED_TRANSITIONS) -> list[Transition]:
        """One per source, target and command. Empty if there are over `max_count`."""
        if not self.machine or self.machine.next_states.size > MAX_LISTED_TRANSITIONS:
            return []
        columns = defaultdict(list)
        for (state, column), target in np.ndenumerate(self.machine.next_states):
            columns[state, int(target), int(self.machine.values[state, column])].append(column)
        if len(columns) > max_count:
            return []
        return [
            Transition(state, target, self._format_condition(selected), self.format_command(value))
            for (state, target, value), selected in sorted(columns.items())
        ]

    @functools.cached_property
    def modes(self) -> list[Mode]:
        """Empty if there are over `MAX_MODES`."""
        if not self.machine or not (cycle_graph := _find_cycles(self.machine)):
            return []
        cycles, next_cycles = cycle_graph
        values, symbol_count = self.machine.values, len(self.machine.symbols)
        descriptions = [
            _format_shares([self.format_command(values[state, column]) for state in states])
            for column, states in cycles
        ]
        # Cycles with the same outputs and the same successors are one mode.
        indices, count = _index_keys(descriptions), 0
        while count <= max(indices):
            count = max(indices) + 1
            successors = [frozenset((cycles[c][0], indices[c]) for c in row) for row in next_cycles]
            indices = _index_keys(list(zip(indices, successors, strict=True)))
        if count > MAX_MODES:
            return []
        modes = []
        for mode in range(count):
            members = [cycle for cycle, index in enumerate(indices) if index == mode]
            first = [cycle for cycle in members if cycle < symbol_count]
            columns_by_mode = defaultdict(list)
            for cycle in next_cycles[members[0]]:
                columns_by_mode[indices[cycle]].append(cycles[cycle][0])
            modes.append(
                Mode(
                    self._format_condition([cycles[cycle][0] for cycle in members]),
                    descriptions[members[0]],
                    [
                        (self._format_condition(columns_by_mode[other]), other)
                        for other in sorted(columns_by_mode)
                        if other != mode
                    ],
                    self._format_condition(first) if first else "",
                )
            )
        return modes

    def as_dict(self) -> dict[str, Any]:
        entry = {"name": self.name, "outputs": self.outputs, "memory_bits": self.bits}
        if not (machine := self.machine):
            return entry | {"states": None, "limit": self.limit}
        values, indices = np.unique(machine.values, return_inverse=True)
        commands = [machine.commands[value] for value in values.tolist()]
        has_broadcast = any(output.broadcast for output in machine.coupling.outputs.values())
        return entry | {
            "states": len(machine),
            "inputs": list(machine.coupling.inputs),
            "symbols": machine.symbols.tolist(),
            "next": machine.next_states.tolist(),
            "answers": indices.reshape(machine.next_states.shape).tolist(),
            "commands": [
                {"left": c.left, "right": c.right, "leds": c.leds}
                | ({"broadcast": c.broadcast} if has_broadcast else {})
                for c in commands
            ],
            "modes": [dict(zip(_MODE_KEYS, mode, strict=True)) for mode in self.modes],
        }


def compute_behaviours(controller: Controller) -> list[Behaviour]:
    behaviours = []
    for name, outputs in group_outputs(controller).items():
        try:
            machine = build_machine(extract_cone(controller, outputs)).merge_equal_commands()
            behaviours.append(Behaviour(name, outputs, machine.merge_equivalent_states()))
        except StateLimitError as error:
            behaviours.append(Behaviour(name, outputs, None, str(error)))
    return behaviours


def format_speed(speed: float) -> str:
    return f"{'forward' if speed > 0 else 'back'} ({speed:g})" if speed else "stop"


def _format_motion(command: Command) -> str:
    left, right = command.left, command.right
    if left == right:
        return format_speed(left)
    return f"turn {'left' if left < right else 'right'} ({left:g}, {right:g})"


def _format_shares(descriptions: list[str]) -> str:
    counts = Counter(descriptions)
    if len(counts) == 1:
        return descriptions[0]
    digits = max(0, len(str(len(descriptions))) - 2)  # so that no share rounds to 0% or 100%
    return " + ".join(f"{counts[a] / len(descriptions):.{digits}%} {a}" for a in sorted(counts))


def _index_keys(keys: list[Any]) -> list[int]:
    indices: dict[Any, int] = {}
    return [indices.setdefault(key, len(indices)) for key in keys]


def _find_cycles(
    machine: MealyMachine,
) -> tuple[list[tuple[int, frozenset[int]]], list[set[int]]] | None:
    """The cycles under a constant symbol, each as a column and states, and the cycles that a
    constant symbol can reach from each. The first are reached from the start, one a column.
    """
    table, columns = machine.next_states.tolist(), range(len(machine.symbols))
    cycles: list[tuple[int, frozenset[int]]] = []
    cycle_indices: dict[tuple[int, int], int] = {}

    def find_cycle(state: int, column: int) -> int:
        path: dict[int, int] = {}
        while (state, column) not in cycle_indices and state not in path:
            path[state] = len(path)
            state = table[state][column]
        if state in path:
            cycles.append((column, frozenset(list(path)[path[state] :])))
        end = cycle_indices.get((state, column), len(cycles) - 1)
        cycle_indices.update(((visited, column), end) for visited in path)
        return end

    for column in columns:
        find_cycle(0, column)
    successors, step_count = [], 0
    for _, states in cycles:
        step_count += len(states) * len(columns)
        if step_count > _MAX_MODE_SEARCH_STEPS or len(cycles) > _MAX_CYCLES:
            return None
        successors.append({find_cycle(state, column) for state in states for column in columns})
    return cycles, successors
