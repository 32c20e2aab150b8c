"""`near_wall`. Error: the shortfall from `share` of the ticks spent travelling near a solid."""

import math
from collections.abc import Iterator
from typing import Any

from pydantic import Field

from bn_controller.common.jit import make_jitable
from bn_controller.common.records import Record
from bn_controller.epuck import BODY_RADIUS
from bn_trainer.objective import term
from bn_trainer.objective.term import MET, VIOLATED, EpisodeProgress, Score, TickResult
from bn_trainer.objective.terms.distance import MIN_DISPLACEMENT
from epuck_sim.geometry import compute_clearance, compute_distance
from epuck_sim.world.arrays import WALL_QUERY_RADIUS
from epuck_sim.world.schema import Length

# A robot travels while it moves `MIN_DISPLACEMENT` within the time that takes at this speed.
_MIN_SPEED_SHARE = 0.2


class NearWall(term.Term):
    FAILURE_CAUSE = 35, "near_wall"
    ADVICE = "raise near_wall.within above 0.05, the range of the wall inputs, or lower share"

    within: Length = 0.05
    share: float = Field(default=0.9, gt=0, le=1)

    def build_parameters(self, task: term.TaskContext) -> dict[str, Any]:
        step_length = max(_MIN_SPEED_SHARE * task.max_speed * task.tick, 1e-9)
        values = {"radius": BODY_RADIUS + self.within, "share": self.share}
        return values | {"timeout_ticks": math.ceil(MIN_DISPLACEMENT / step_length)}

    def validate_task(self, task: term.TaskContext) -> None:
        if not task.arena.max_solid_count:
            raise ValueError("objective.near_wall: the arena has no wall or obstacle; add one")

    def list_time_bounds(self, sample: term.StartSample) -> Iterator[term.Bound]:
        gaps = sample.clearances - BODY_RADIUS - self.within
        is_unmet = gaps > (1 - self.share + 1 / sample.tick_limits) * sample.max_travel
        message = "objective.near_wall.share: the robot starts too far from a wall"
        yield term.Bound(is_unmet, 0.0 * is_unmet, message)
        is_unmet = sample.max_travel <= MIN_DISPLACEMENT
        message = f"objective.near_wall: the robot cannot travel, because {sample.travel_cause}"
        yield term.Bound(is_unmet, self.share * is_unmet, message)


class Parameters(term.TermParameters):
    radius: float  # from the robot's centre
    share: float
    timeout_ticks: int


class State(Record):
    missed_ticks: int
    anchor: term.Anchor  # renewed after each `MIN_DISPLACEMENT`
    margin: float  # by which the last tick was near a solid; negative if it was missed


@make_jitable
def _reset_state(parameters: Parameters, state: State, start: TickResult) -> None:
    term.set_anchor(state.anchor, start.progress)


@make_jitable
def _update_state(parameters: Parameters, state: State, tick: TickResult) -> bool:
    """The episode ends once `share` is unattainable."""
    progress, walls = tick.progress, tick.trial.world.walls
    if term.compute_displacement(state.anchor, progress) >= MIN_DISPLACEMENT:
        term.set_anchor(state.anchor, progress)
    distance = compute_clearance(walls, progress.x, progress.y)
    if WALL_QUERY_RADIUS <= distance <= parameters.radius:  # it is only a lower bound
        distance = math.inf
        for shape in walls.shapes:
            distance = min(distance, compute_distance(shape, progress.x, progress.y))
    is_travelling = progress.tick_count - state.anchor.tick_count < parameters.timeout_ticks
    state.margin = parameters.radius - distance if is_travelling else -1.0
    state.missed_ticks += state.margin < 0
    return 1 - state.missed_ticks / progress.tick_limit < parameters.share


@make_jitable
def _compute_safe_distance(parameters: Parameters, state: State, tick: TickResult) -> float:
    progress, timeout = tick.progress, state.anchor.tick_count + parameters.timeout_ticks
    progress.skip_limit = min(progress.skip_limit, timeout)
    return min(state.margin, MIN_DISPLACEMENT - term.compute_displacement(state.anchor, progress))


@make_jitable
def _compute_score(parameters: Parameters, state: State, progress: EpisodeProgress) -> Score:
    share = 1 - state.missed_ticks / progress.tick_count if state.anchor.tick_count else 0.0
    return max(parameters.share - share, 0.0), VIOLATED if share < parameters.share else MET


TERM = term.TermDefinition(
    "near_wall", NearWall, _compute_score, _reset_state, _update_state, _compute_safe_distance
)
