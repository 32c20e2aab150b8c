"""A controller that adapts its own network while it runs."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from bn_controller.adaptation.loop import (
    FORWARD,
    LEFT,
    RIGHT,
    Loop,
    LoopStatus,
    start_epoch,
    step_loop,
)
from bn_controller.adaptation.reward import SENSING_DISTANCE
from bn_controller.common.jit import specialise_kernel
from bn_controller.common.schema import InputError, format_unknown_name
from bn_controller.controller import Controller
from bn_controller.coupling import MAX_INPUTS, Coupling, Input
from bn_controller.epuck import AXLE, Command, build_command
from bn_controller.expressions import remove_inessential_inputs
from bn_controller.network import Bits, Indices, Network, Rule, format_table
from bn_controller.search.algorithms.registry import ONLINE_METHODS
from bn_controller.search.engine import SearchState
from bn_controller.search.state import INCUMBENT, PoolStatus, allocate_pool
from bn_controller.sensors import Readings

DEFAULT_METHOD = "repair"
SENSOR_INPUTS = [Input(sense="proximity", sensors=(i,), below=SENSING_DISTANCE) for i in range(8)]

_EPOCH_SECONDS, _MAX_LOST_SECONDS = 120, 30
_ACCEPTABLE_ERROR, _REFLEX_LOSS = 0.2, 2
_FRONT_SENSORS = 0b11000011
_RESPONSES = LEFT, LEFT, LEFT, FORWARD, FORWARD, RIGHT, RIGHT, RIGHT  # away from each sensor
_REFLEX_DISTANCE, _REFLEX_SECONDS = 0.012, 0.3  # a distance, and the travel in a reaction time
_MAX_WHEEL_NODES, _MAX_OTHER_INPUTS = 8, 8


class AdaptiveController(Controller):
    """It starts as `initial`, with an input for each proximity sensor. Only `step` adapts."""

    def __init__(self, initial: Controller, method: str = DEFAULT_METHOD, seed: int = 0) -> None:
        if method not in ONLINE_METHODS:
            raise InputError(f"method: {format_unknown_name('method', method, ONLINE_METHODS)}")
        coupling, sensor_names = _add_sensor_inputs(initial)
        wheels = [name for name, output in coupling.outputs.items() if output.wheel]
        actions, top_speed = _list_actions(coupling, wheels)
        rules = {name: Rule.create_identity(name) for name in sensor_names} | initial.network.rules
        if method == "repair":
            rules |= {name: _prepend_inputs(name, rules[name], sensor_names) for name in wheels}
        status = _create_status(method == "repair", top_speed, initial.tick)
        blame, responses = np.zeros(9), np.array(_RESPONSES)
        origin = {key: value for key, value in initial.origin.items() if key == "task"}
        super().__init__(Network(rules), coupling, initial.tick, origin)
        values: dict[str, Any] = {"actions": actions, "responses": responses, "blame": blame}
        values |= {"acceptable_error": _ACCEPTABLE_ERROR, "group_mask": _FRONT_SENSORS}
        if method == "rewiring":
            values |= self._find_overwritten_nodes()
        search_status = PoolStatus.allocate(seed=np.random.default_rng(seed).integers(2**63))
        pool = allocate_pool(self.network, wheels, self.network.names[8:], {}, search_status)
        search = SearchState(pool, ONLINE_METHODS[method].create_state(values))
        self.loop = Loop(
            status, search, self.coupling_arrays, self.state, self.state.copy(), blame, responses
        )
        start_epoch(self.loop)

    def _find_overwritten_nodes(self) -> dict[str, Any]:
        """As `build_random_controller` arranges it, input i overwrites node 8 + i at first."""
        assert len(self.network) > 16
        sources = self.network.arrays.inputs.copy()
        sources[8:] += np.uint32(8) * (sources[8:] < 8)
        return {"sources": sources, "targets": range(8, 16)}

    def reset(self) -> None:
        """Only the nodes: the search continues."""
        if hasattr(self, "loop"):
            self.state.fill(0)
        else:
            super().reset()

    def compile_step(self) -> None:
        """Call it before the first tick, which would otherwise be late."""
        specialise_kernel(step_loop, self.loop, 0, np.zeros(8))

    def step(self, readings: Readings) -> Command:
        arguments = self.loop, self.encode_readings(readings), np.array(readings.proximity, float)
        return build_command(*specialise_kernel(step_loop, *arguments)(*arguments))

    def copy_incumbent(self) -> tuple[Indices, Bits]:
        pool = self.loop.search.pool
        return pool.inputs[INCUMBENT].copy(), pool.tables[INCUMBENT].copy()

    def build_incumbent(self, genome: tuple[Indices, Bits] | None = None) -> Controller:
        """The best network so far, or an earlier copy of it. It has no reflex and no verdict."""
        rules = dict(self.network.replace_arrays(*(genome or self.copy_incumbent())).rules)
        for name in self.coupling.outputs:
            rules[name] = remove_inessential_inputs(rules[name])
        return Controller(Network(rules), self.coupling, self.tick, self.origin)


def _create_status(is_repair: bool, top_speed: float, tick: float) -> LoopStatus:
    """The published method has whole epochs, no reflex, and the plain reward."""
    status = LoopStatus.allocate(top_speed=top_speed, epoch_ticks=round(_EPOCH_SECONDS / tick))
    status.max_loss = status.max_blind_rotation = math.inf
    if is_repair:
        status.max_loss = _MAX_LOST_SECONDS / tick
        status.max_blind_rotation, status.reflex_loss = math.pi * AXLE / tick, _REFLEX_LOSS
        distance = _REFLEX_DISTANCE + max(_REFLEX_SECONDS, 2 * tick) * top_speed
        status.reflex_distance = min(distance, SENSING_DISTANCE)
    return status


def _add_sensor_inputs(controller: Controller) -> tuple[Coupling, list[str]]:
    """Return the coupling with all of `SENSOR_INPUTS`, and their names."""
    inputs, names = dict(controller.coupling.inputs), []
    for index, entry in enumerate(SENSOR_INPUTS):
        name = next((name for name in inputs if inputs[name] == entry), f"near_{index}")
        while name in controller.network.index and inputs.get(name) != entry:
            name += "_"
        inputs[name] = entry
        names.append(name)
    if len(inputs) > MAX_INPUTS:
        raise InputError(
            f"adapt: with the 8 proximity sensors it would have over {MAX_INPUTS} inputs"
        )
    return Coupling(inputs=inputs, outputs=controller.coupling.outputs), names


def _list_actions(coupling: Coupling, wheels: Sequence[str]) -> tuple[Bits, float]:
    """The values of `wheels` to drive forward, turn left and turn right; and the forward speed."""
    if len(wheels) > _MAX_WHEEL_NODES:
        raise InputError(f"adapt: at most {_MAX_WHEEL_NODES} outputs may drive the wheels")
    rows = np.array(list(itertools.product((0, 1), repeat=len(wheels))), np.uint8)
    speeds = {side: np.zeros(len(rows)) for side in ("left", "right")}
    for name, column in zip(wheels, rows.T, strict=True):
        output = coupling.outputs[name]
        speeds[str(output.wheel)] += np.take(output.speeds, column)
    left, right = speeds.values()
    if (top_speed := float(np.minimum(left, right).max())) <= 0:
        raise InputError("adapt: the controller's outputs must drive both wheels forward")
    return rows[np.argmax([np.minimum(left, right), right - left, left - right], axis=1)], top_speed


def _prepend_inputs(name: str, rule: Rule, names: Sequence[str]) -> Rule:
    """The same function, in which the input `names[i]` is bit i of a block's index."""
    rule = remove_inessential_inputs(rule)
    inputs = list(dict.fromkeys([*names[::-1], *rule.inputs]))
    if len(inputs) > len(names) + _MAX_OTHER_INPUTS:
        raise InputError(
            f"adapt: the node '{name}' reads over {_MAX_OTHER_INPUTS} nodes; minimise it"
        )
    bits = np.indices([2] * len(inputs), sparse=True)
    table = rule.table_tensor[tuple(bits[inputs.index(source)] for source in rule.inputs)]
    return Rule(tuple(inputs), format_table(np.broadcast_to(table, [2] * len(inputs))))
