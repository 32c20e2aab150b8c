"""An episode's outcome, updated on each tick. Both backends and the simulator node call this."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from bn_controller.common.jit import kernel, make_jitable
from bn_controller.common.records import Record, RecordArray
from bn_controller.epuck import LED_MASK
from bn_trainer.objective.registry import FAILURE_CAUSES, TERMS
from bn_trainer.objective.term import (
    ABORTED,
    MET,
    UNMET,
    VIOLATED,
    Anchor,
    EpisodeProgress,
    Score,
    SwarmProgress,
    TaskContext,
    Term,
    TermDefinition,
    TickResult,
    compute_displacement,
    set_anchor,
)
from bn_trainer.objective.zones import resolve_point
from epuck_sim.geometry import Pose, Shapes
from epuck_sim.trials import Trial
from epuck_sim.world.figures import NO_INDEX

STALL_RADIUS = 0.04
_PASSED, _TIME_FAILURE, _NO_VIOLATION = 0, len(FAILURE_CAUSES) - 1, len(FAILURE_CAUSES)


def _define_record(name: str, field_types: Mapping[str, type]) -> Any:
    return type(name, (Record,), {"__annotations__": field_types})


_AllParameters = _define_record("_AllParameters", {n: t.record_types[0] for n, t in TERMS.items()})
_AllStates = _define_record("_AllStates", {n: t.record_types[1] for n, t in TERMS.items()})


class ObjectiveParameters(_AllParameters):  # type: ignore[misc, valid-type]
    """A task's objective, success rule and time limit. Each term has a field of its name too."""

    error_below: float
    stop_at_goal: int
    reads_floor: int
    reads_stops: int
    stall_ticks: int  # if not 0, an episode with an unmet goal ends after so long in `STALL_RADIUS`
    has_corridor: int  # an episode ends at x = 0
    tick_limit: int
    ticks_per_metre: float  # if not 0, the limit is per metre to the corridor's end or the target
    target_zone: int
    target_x: float
    target_y: float


class ObjectiveState(_AllStates):  # type: ignore[misc, valid-type]
    progress: EpisodeProgress
    swarm: SwarmProgress
    stall_anchor: Anchor


def build_term_parameters(
    task: TaskContext, terms: Mapping[str, Term], scored: Collection[str], required: Collection[str]
) -> ObjectiveParameters:
    """Parameters in which `terms` are active. The caller sets `error_below` and the time limit."""
    parameters, buffer_start = ObjectiveParameters.allocate(), 0
    for name, term in terms.items():
        cause, (parameter_type, _) = term.FAILURE_CAUSE, TERMS[name].record_types
        record = parameter_type.allocate(buffer_start=buffer_start, **term.build_parameters(task))
        record.is_active, record.is_required = True, name in required
        record.weight = term.weight if name in scored else 0
        record.failure = FAILURE_CAUSES.index(cause[1]) if cause else _TIME_FAILURE
        parameters[name] = record
        buffer_start += record.buffer_length
    parameters.stop_at_goal = task.stop_at_goal and any(term.IS_GOAL for term in terms.values())
    parameters.reads_floor = any(term.READS_FLOOR for term in terms.values())
    parameters.reads_stops = any(term.READS_STOPS for term in terms.values())
    return parameters


class ObjectiveContext(NamedTuple):
    """The records are in arrays, which numba converts faster as arguments."""

    parameters: RecordArray[ObjectiveParameters]  # for each variant; kernels use the first
    states: RecordArray[ObjectiveState]  # the current one, and one that stays 0
    buffer: NDArray[np.int64]
    swarm_states: RecordArray[ObjectiveState]  # the `states` of the swarm's first robot

    @classmethod
    def allocate(cls, rows: RecordArray[ObjectiveParameters]) -> "ObjectiveContext":
        buffer_length = np.max(sum(rows[name]["buffer_length"] for name in TERMS))
        states, buffer = ObjectiveState.allocate_array(2), np.zeros(buffer_length, np.int64)
        return cls(ObjectiveParameters.build_array(rows), states, buffer, states)


@make_jitable
def select_variant(objective: ObjectiveContext, variant: int) -> ObjectiveContext:
    """A view whose first parameters are those of `variant`, or the last if there are too few."""
    index = min(variant, len(objective.parameters) - 1)
    return ObjectiveContext(
        objective.parameters[index:], objective.states, objective.buffer, objective.swarm_states
    )


type _Role = tuple[float, int, int]  # weight, is_required and failure, as one type for all terms
type _Fold[T] = Callable[[ObjectiveParameters, ObjectiveState, Any, T], T]


def _fold_terms[T](
    function_name: str,
    combine: Callable[[T, Any, _Role], T],
    definitions: Iterable[TermDefinition[Any, Any]] = TERMS.values(),
) -> _Fold[T]:
    """Chain one function of each active term: numba cannot cache a loop over functions.

    The result takes the terms' third argument and an initial total, which `combine` updates.
    """

    def append_term(fold_previous: _Fold[T], name: str, function: Callable[..., Any]) -> _Fold[T]:
        def fold(parameters: Any, state: Any, argument: Any, total: T) -> T:
            total, term = fold_previous(parameters, state, argument, total), parameters[name]
            if term.is_active:
                role = term.weight, term.is_required, term.failure
                return combine(total, function(term, state[name], argument), role)
            return total

        return make_jitable(fold, f"{function_name}{combine.__name__}_{name}")

    fold: _Fold[T] = _return_total
    for definition in definitions:
        if function := getattr(definition, function_name):
            fold = append_term(fold, definition.name, function)
    return fold


@make_jitable
def _return_total[T](parameters: Any, state: Any, argument: Any, total: T) -> T:
    return total


@make_jitable
def _ignore_result(total: int, result: object, role: _Role) -> int:
    return total


@make_jitable
def _combine_endings(is_done: bool, ends_episode: bool, role: _Role) -> bool:
    return is_done | ends_episode


@make_jitable
def _combine_distances(distance: float, term_distance: float, role: _Role) -> float:
    return min(distance, term_distance)


@make_jitable
def _combine_goals(are_met: bool, score: Score, role: _Role) -> bool:
    return are_met & (score[1] == MET)


class _ScoreTotal(NamedTuple):
    error: float
    violation: int  # the first failure cause among the required terms
    is_unmet: bool  # whether a required term is
    unmet_cause: int


@make_jitable
def _combine_scores(total: _ScoreTotal, score: Score, role: _Role) -> _ScoreTotal:
    (error, status), (weight, is_required, failure) = score, role
    required_status = status if is_required else MET
    return _ScoreTotal(
        total.error + weight * error,
        min(total.violation, failure) if required_status >= VIOLATED else total.violation,
        total.is_unmet | (required_status == UNMET),
        min(total.unmet_cause, failure) if status == ABORTED else total.unmet_cause,
    )


_reset_terms = _fold_terms("reset_state", _ignore_result)
_update_terms = _fold_terms("update_state", _combine_endings)
_compute_term_distances = _fold_terms("compute_safe_distance", _combine_distances)
_skip_term_ticks = _fold_terms("skip_ticks", _ignore_result)
_GOALS = [definition for definition in TERMS.values() if definition.schema.IS_GOAL]
_check_goals = _fold_terms("compute_score", _combine_goals, _GOALS)
_score_terms = _fold_terms("compute_score", _combine_scores)


@kernel
def compute_tick_limit(parameters: ObjectiveParameters, zones: Shapes, x: float, y: float) -> int:
    """The tick limit of an episode that starts at (x, y)."""
    if not parameters.ticks_per_metre:
        return parameters.tick_limit
    distance = x
    if not parameters.has_corridor:
        target = resolve_point(
            zones, parameters.target_zone, parameters.target_x, parameters.target_y
        )
        distance = math.sqrt((x - target[0]) ** 2 + (y - target[1]) ** 2)
    return min(max(int(distance * parameters.ticks_per_metre), 1), parameters.tick_limit)


@make_jitable
def clear_state(objective: ObjectiveContext) -> None:
    episode_number = objective.states[0].progress.episode_number
    objective.states[0] = objective.states[1]
    objective.states[0].progress.episode_number = episode_number + 1


@numba.njit(inline="always")  # expanded in its callers: numba cannot return a record in a tuple
def build_tick_result(
    objective: ObjectiveContext,
    trial: Trial,
    pose: Pose,
    command: tuple[float, float, int],
    contact: bool,
    floor: tuple[int, int],
) -> TickResult:
    """`command` is as for `build_command`, and `floor` is the colour and the stripe index."""
    (left, right, bits), (colour, stripe) = command, floor
    progress, swarm = objective.states[0].progress, objective.swarm_states[0].swarm
    is_lit, buffer = bits & LED_MASK != 0, objective.buffer
    return TickResult(
        trial, pose, left, right, is_lit, contact, colour, stripe, progress, buffer, swarm
    )


@make_jitable
def reset_objective(objective: ObjectiveContext, trial: Trial, pose: Pose) -> None:
    parameters, state = objective.parameters[0], objective.states[0]
    clear_state(objective)
    progress = state.progress
    progress.tick_limit = compute_tick_limit(parameters, trial.world.zones, pose.x, pose.y)
    progress.x = progress.start_x = pose.x
    progress.y = progress.start_y = pose.y
    progress.zone = NO_INDEX
    set_anchor(state.stall_anchor, progress)
    start = build_tick_result(objective, trial, pose, (0.0, 0.0, 0), False, (0, 0))
    _reset_terms(parameters, state, start, 0)


@make_jitable
def update_objective(objective: ObjectiveContext, tick: TickResult) -> bool:
    """Update every term with the tick that has just ended. True if the episode ends with it."""
    parameters, state, progress = objective.parameters[0], objective.states[0], tick.progress
    progress.x, progress.y = tick.pose.x, tick.pose.y
    progress.tick_count += 1
    has_exited = parameters.has_corridor != 0 and progress.x <= 0
    if _update_terms(parameters, state, tick, has_exited):
        progress.is_terminated = True
        return True
    if progress.tick_count >= progress.tick_limit:
        return True
    is_stalled = parameters.stall_ticks != 0 and _update_stall(parameters, state)
    if not (parameters.stop_at_goal or is_stalled):
        return False
    return (
        parameters.stop_at_goal != 0
        if _check_goals(parameters, state, progress, True)
        else is_stalled
    )


@kernel
def is_truncated(objective: ObjectiveContext) -> bool:
    """Whether the tick limit alone has ended the episode, and no term or goal."""
    parameters, state = objective.parameters[0], objective.states[0]
    progress = state.progress
    if progress.is_terminated or progress.tick_count < progress.tick_limit:
        return False
    return not (parameters.stop_at_goal and _check_goals(parameters, state, progress, True))


@make_jitable
def _update_stall(parameters: ObjectiveParameters, state: ObjectiveState) -> bool:
    """Whether the robot has stalled. A stop that may yet count for the term `stop` is exempt."""
    anchor, progress = state.stall_anchor, state.progress
    if compute_displacement(anchor, progress) > STALL_RADIUS:
        set_anchor(anchor, progress)
    elapsed_ticks = progress.tick_count - anchor.tick_count
    return elapsed_ticks >= parameters.stall_ticks and not progress.stopped_ticks


@make_jitable
def compute_safe_distance(objective: ObjectiveContext, tick: TickResult) -> float:
    """How far the robot can move over one colour, up to `skip_limit`, and affect no term."""
    parameters, state, progress = objective.parameters[0], objective.states[0], tick.progress
    distance = tick.pose.x if parameters.has_corridor else math.inf
    progress.skip_limit = progress.tick_limit
    if parameters.stall_ticks:
        anchor = state.stall_anchor
        distance = min(distance, STALL_RADIUS - compute_displacement(anchor, progress))
        progress.skip_limit = min(progress.skip_limit, anchor.tick_count + parameters.stall_ticks)
    return _compute_term_distances(parameters, state, tick, distance)


@make_jitable
def skip_ticks(objective: ObjectiveContext, tick: TickResult, tick_count: int) -> None:
    """Count ticks after `tick` that stay within the safe distance and `skip_limit`."""
    tick.progress.tick_count += tick_count
    _skip_term_ticks(objective.parameters[0], objective.states[0], (tick, tick_count), 0)


@kernel
def compute_outcome(objective: ObjectiveContext, python_error: float) -> tuple[float, int, int]:
    """The outcome so far: error, tick count, and an index into `FAILURE_CAUSES`."""
    parameters, state = objective.parameters[0], objective.states[0]
    state.progress.python_error = python_error
    initial_total = _ScoreTotal(0.0, _NO_VIOLATION, False, _TIME_FAILURE)
    total, failure = _score_terms(parameters, state, state.progress, initial_total), _PASSED
    if total.violation != _NO_VIOLATION:
        failure = total.violation
    elif total.is_unmet or total.error >= parameters.error_below:
        failure = total.unmet_cause
    return total.error, state.progress.tick_count, failure
