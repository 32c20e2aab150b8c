"""Input traces: recorded inputs, on which LED outputs are trained without simulating again.

LEDs do not move the robot, so once the steering is frozen an episode's inputs are fixed too. A
property's counterexample is an input trace as well: inputs, and the outputs forbidden at its end.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from bn_controller.common.jit import make_jitable
from bn_controller.common.records import Record, RecordArray
from bn_controller.epuck import LED_MASK
from bn_trainer.episodes.episode import Trajectory
from bn_trainer.episodes.transition_cache import CachedPolicy, get_initial_state, get_transition
from bn_trainer.objective.scoring import ObjectiveContext, clear_state
from bn_trainer.objective.terms.led_rule import LedState, is_led_rule_violated, update_led_rule


class TraceSegment(Record):
    """For `ticks` ticks the policy reads `symbol`, and its LEDs show over `colour` and `stripe`.

    For a property, the outputs in `output_mask` must not end with the values `forbidden_values`.
    """

    symbol: int
    colour: int
    stripe: int
    ticks: int
    output_mask: int
    forbidden_values: int


type InputTrace = RecordArray[TraceSegment]

NO_SYMBOL = -1  # in place of a symbol, while the first command is still delayed

_PROGRESS_WEIGHT = 0.8  # against the share of incorrect ticks, as in the thesis
_PROPERTY_ERROR = 0.1


def build_input_trace(trajectory: Trajectory, delay: int, input_mask: int) -> InputTrace:
    """The run-length encoded trace of the input nodes in the bit set `input_mask`."""
    symbols = np.concatenate([np.full(delay, NO_SYMBOL), trajectory["symbol"] & input_mask])
    rows = np.stack([symbols[: len(trajectory)], trajectory["colour"], trajectory["stripe"]])
    segment_starts = np.flatnonzero(np.diff(rows, prepend=NO_SYMBOL - 1).any(axis=0))
    input_trace = TraceSegment.allocate_array(len(segment_starts))
    input_trace["symbol"], input_trace["colour"], input_trace["stripe"] = rows[:, segment_starts]
    input_trace["ticks"] = np.diff(segment_starts, append=len(trajectory))
    return input_trace


def build_property_trace(symbols: NDArray[np.int64], forbidden: Mapping[int, int]) -> InputTrace:
    """`forbidden` maps the index of an output in the coupling to its value."""
    input_trace = TraceSegment.allocate_array(len(symbols))
    input_trace["symbol"], input_trace["ticks"] = symbols, 1
    input_trace["output_mask"] = sum(1 << output for output in forbidden)
    input_trace["forbidden_values"] = sum(value << output for output, value in forbidden.items())
    return input_trace


@make_jitable
def _violates_property(policy: CachedPolicy, input_trace: InputTrace) -> bool:
    state = get_initial_state(policy)
    for segment in input_trace:
        state = get_transition(policy, state, segment.symbol).next_state
    nodes, values = policy.transition_cache.states[state - get_initial_state(policy)], 0
    for bit, output in enumerate(policy.coupling.outputs):
        values |= (1 << bit) * nodes[output.node]
    return values & input_trace[0].output_mask == input_trace[0].forbidden_values


@make_jitable
def compute_trace_error(
    objective: ObjectiveContext, policy: CachedPolicy, input_trace: InputTrace
) -> float:
    """0 if the LED rule holds to the end; larger for an earlier or longer violation."""
    if input_trace[0].output_mask:
        return _PROPERTY_ERROR * _violates_property(policy, input_trace)
    parameters, led_state = objective.parameters[0].led_rule, objective.states[0].led_rule
    clear_state(objective)
    state, tick, tick_count = get_initial_state(policy), 0, 0
    for segment in input_trace:
        tick_count += segment.ticks
    for segment in input_trace:
        segment_end = tick + segment.ticks
        while tick < segment_end:
            lit, step_ticks = False, segment_end - tick
            if segment.symbol != NO_SYMBOL:
                transition = get_transition(policy, state, segment.symbol)
                step_ticks = step_ticks if transition.next_state == state else 1
                lit, state = transition.leds & LED_MASK != 0, transition.next_state
            if update_led_rule(
                parameters, led_state, segment.colour, segment.stripe, lit, step_ticks
            ):
                return _compute_violation_error(led_state, tick, tick_count)
            tick += step_ticks
    if is_led_rule_violated(parameters, led_state):
        return _compute_violation_error(led_state, tick, tick_count)
    return 0.0


@make_jitable
def _compute_violation_error(led_state: LedState, tick: int, tick_count: int) -> float:
    incorrect_share = led_state.incorrect_ticks / tick
    return _PROGRESS_WEIGHT * (1 - tick / tick_count) + (1 - _PROGRESS_WEIGHT) * incorrect_share
