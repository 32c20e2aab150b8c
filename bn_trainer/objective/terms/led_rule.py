"""`led_rule`: LEDs on over a cyclic sequence's next colour, else off. Error: the incorrect share.

The rule is checked for each stretch: a run of consecutive ticks over one colour.
"""

import math
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from bn_controller.common.jit import inline, make_jitable
from bn_controller.common.records import Record
from bn_trainer.objective import term
from bn_trainer.objective.colours import require_reachable_colour
from bn_trainer.objective.term import MET, UNMET, VIOLATED, EpisodeProgress, Score, TickResult
from epuck_sim.world.arrays import MAX_SPOT_WIDTH
from epuck_sim.world.schema import COLOURS, Colour

MAX_SEQUENCE = 64
# Ticks that a network may take, beyond `latency_ticks`, to respond in an episode's last stretch.
NETWORK_DELAY = 3


class LedRule(term.Term):
    READS_FLOOR, FAILURE_CAUSE = True, (20, "led_rule")
    ADVICE = "widen the markings, or shorten led_rule.sequence"

    sequence: tuple[Colour, ...] = Field(
        default=("black", "grey"), min_length=1, max_length=MAX_SEQUENCE
    )
    lit_at_least: float = Field(default=2 / 3, gt=0, le=1)
    """Of the ticks on a stripe of the expected colour."""
    lit_under: float = Field(default=0.1, gt=0, le=1)
    """Of the ticks on any other."""

    def build_parameters(self, task: term.TaskContext) -> dict[str, Any]:
        arena, sequence = task.arena, list(map(COLOURS.index, self.sequence))
        other_colours = {arena.floor, *(colour for colour, _ in arena.markings)}
        is_sampled = bool(arena.stripes) and self.sequence[0] not in other_colours
        return {
            "sequence": np.resize(sequence, MAX_SEQUENCE),
            "sequence_length": len(sequence),
            "lit_at_least": self.lit_at_least,
            "lit_under": self.lit_under,
            "is_striped": arena.is_striped_corridor,
            "latency_ticks": _compute_latency_ticks(task),
            # A path to a goal cannot avoid a stripe, but it may end before the first such stripe.
            "first_colour_required": not (is_sampled and task.has_goal),
            "first_colour_sampled": is_sampled,
        }

    def validate_task(self, task: term.TaskContext) -> None:
        if not any(output.leds for output in task.coupling.outputs.values()):
            raise ValueError(
                "objective.led_rule: no output drives the LEDs; add one to the coupling"
            )

    def validate_feasibility(self, sample: term.StartSample) -> None:
        for colour in dict.fromkeys(self.sequence):
            require_reachable_colour("led_rule.sequence", colour, sample)


def _compute_latency_ticks(task: term.TaskContext) -> int:
    """One tick to read a colour, the ticks for the spot to cross its edge, and the delay."""
    errors, step_length = task.errors, task.top_speed * task.tick
    edge_width = min(errors.scale * errors.ground_spot, MAX_SPOT_WIDTH) / 2
    edge_ticks = math.ceil(edge_width / max(step_length, 1e-4)) if step_length > 0 else 0
    return 1 + edge_ticks + errors.max_delay


class LedParameters(term.TermParameters):
    sequence: Annotated[NDArray[np.int64], np.int64, MAX_SEQUENCE]
    sequence_length: int
    lit_at_least: float
    lit_under: float
    is_striped: int  # stretches are stripes, which end only forwards; else any colour change
    latency_ticks: int  # from a change of colour to the earliest possible response
    first_colour_required: int  # an episode must reach the sequence's first colour
    first_colour_sampled: int  # only random stripes have it, so a trial may lack it
    ideal_latency: int  # if not 0, the LEDs count as correct from this many ticks into a stretch


class LedState(Record, aligned=True):
    stretch: int
    stretch_ticks: int
    stretch_lit_ticks: int
    response_ticks: int  # the incorrect ticks within the response time at the stretch's start
    sequence_index: int
    incorrect_ticks: int
    expected_lit: bool  # over this stretch
    ever_lit: bool
    first_colour_pending: bool  # it is required, and not yet reached
    is_violated: bool  # in a completed stretch


@inline
def update_led_rule(
    parameters: LedParameters, state: LedState, colour: int, stripe: int, lit: bool, tick_count: int
) -> bool:
    """Count ticks with constant `colour` and `lit`. True if they end a violating stretch."""
    stretch = stripe if parameters.is_striped else colour
    ended = stretch < state.stretch if parameters.is_striped else stretch != state.stretch
    if ended or not state.stretch_ticks:
        if state.stretch_ticks and not is_stretch_correct(
            parameters, state.expected_lit, state.stretch_lit_ticks, state.stretch_ticks
        ):
            state.is_violated = True
            return True
        state.stretch = stretch
        state.stretch_ticks = state.response_ticks = 0
        expected_lit, state.sequence_index = advance_sequence(
            parameters, state.sequence_index, colour
        )
        change = int(state.expected_lit) - int(expected_lit)
        state.stretch_lit_ticks = parameters.ideal_latency * change
        state.expected_lit = expected_lit
        state.first_colour_pending &= not expected_lit
    lit = state.expected_lit if parameters.ideal_latency else lit
    if lit != state.expected_lit:
        state.incorrect_ticks += tick_count
        remaining_ticks = parameters.latency_ticks + NETWORK_DELAY - state.stretch_ticks
        state.response_ticks += max(min(tick_count, remaining_ticks), 0)
    state.stretch_ticks += tick_count
    state.stretch_lit_ticks += tick_count * lit
    state.ever_lit |= lit
    return False


@inline
def is_led_rule_violated(parameters: LedParameters, state: LedState) -> bool:
    """Whether the rule is violated if the episode ends now.

    The end truncates the last stretch, so incorrect ticks within the response time are excluded.
    LEDs that were never lit get no `NETWORK_DELAY`.
    """
    if state.is_violated or parameters.ideal_latency:
        return state.is_violated
    excluded_ticks = state.response_ticks
    if not state.ever_lit:
        excluded_ticks = min(excluded_ticks, parameters.latency_ticks)
    tick_count = state.stretch_ticks - excluded_ticks
    lit_ticks = state.stretch_lit_ticks - (0 if state.expected_lit else excluded_ticks)
    return tick_count > 0 and not is_stretch_correct(
        parameters, state.expected_lit, lit_ticks, tick_count
    )


@inline
def advance_sequence(
    parameters: LedParameters, sequence_index: int, colour: int
) -> tuple[bool, int]:
    """Whether the LEDs are expected on over a stretch of `colour`, and the next sequence index."""
    expected_lit = colour == parameters.sequence[sequence_index]
    return expected_lit, (sequence_index + expected_lit) % parameters.sequence_length


@inline
def is_stretch_correct(
    parameters: LedParameters, expected_lit: bool, lit_ticks: int, tick_count: int
) -> bool:
    lit_share = lit_ticks / tick_count
    return (
        lit_share >= parameters.lit_at_least if expected_lit else lit_share < parameters.lit_under
    )


@make_jitable
def _reset_state(parameters: LedParameters, state: LedState, start: TickResult) -> None:
    if parameters.first_colour_required:
        state.first_colour_pending = not parameters.first_colour_sampled
        for colour in start.trial.colours:
            state.first_colour_pending |= colour == parameters.sequence[0]


@make_jitable
def _update_state(parameters: LedParameters, state: LedState, tick: TickResult) -> bool:
    return update_led_rule(parameters, state, tick.colour, tick.stripe, tick.is_lit, 1)


@make_jitable
def _skip_ticks(parameters: LedParameters, state: LedState, span: tuple[TickResult, int]) -> None:
    tick, tick_count = span
    update_led_rule(parameters, state, tick.colour, tick.stripe, tick.is_lit, tick_count)


@make_jitable
def _compute_score(parameters: LedParameters, state: LedState, progress: EpisodeProgress) -> Score:
    error, status = state.incorrect_ticks / max(progress.tick_count, 1), MET
    if state.first_colour_pending:
        error, status = 1.0, UNMET
    return error, VIOLATED if is_led_rule_violated(parameters, state) else status


TERM = term.TermDefinition(
    "led_rule",
    LedRule,
    _compute_score,
    _reset_state,
    _update_state,
    compute_safe_distance=None,
    skip_ticks=_skip_ticks,
)
