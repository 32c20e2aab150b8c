"""`reach`. Error: the final distance from a point, as a share of the first or `in_metres`."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from bn_controller.common.arrays import Floats
from bn_controller.common.jit import make_jitable
from bn_controller.common.records import Record
from bn_trainer.objective import term, zones
from bn_trainer.objective.term import MET, UNMET, EpisodeProgress, Score, TickResult
from epuck_sim.world.free_space import Region
from epuck_sim.world.schema import Length, Position

_MIN_START_DISTANCE = 1e-3


class Reach(term.Term):
    IS_GOAL = True

    point: Position
    within: Length = 0.25
    in_metres: bool = False

    def build_parameters(self, task: term.TaskContext) -> dict[str, Any]:
        zone, x, y = zones.encode_point(task.arena, self.point)
        values = {"zone": zone, "x": x, "y": y, "within": self.within}
        return values | {"in_metres": self.in_metres, "stop_at_goal": task.stop_at_goal}

    def validate_task(self, task: term.TaskContext) -> None:
        if isinstance(self.point, str):
            task.arena.validate_zone("objective.reach.point", self.point)
        elif task.arena.is_sampled([self.point]):
            raise ValueError(
                "objective.reach.point: give the ranges to a zone in arena.zones, and its name here"
            )

    def explain_unused_keys(self, task: term.TaskContext, is_checked: bool) -> dict[str, str]:
        reasons = {} if self.weight else {"in_metres": "the term's weight is 0"}
        if not (is_checked or task.stop_at_goal):
            reasons["within"] = "success.terms omits `reach` and objective.stop_at_goal is false"
        return reasons

    def list_space_bounds(self, sample: term.StartSample, region: Region) -> Iterator[term.Bound]:
        gaps = zones.compute_region_gaps(sample, region, self._get_points(sample))
        is_unmet = region.start_mask & (gaps > self.within)
        min_gap = gaps[is_unmet].min(initial=math.inf)
        message = (
            f"objective.reach.point: walls keep the robot {min_gap:.3g} m or more from "
            f"{self._point_text}, and objective.reach.within is {self.within:g}"
        )
        min_error = region.start_mask * gaps.clip(0) / self._compute_units(sample)
        yield term.Bound(is_unmet, min_error, message)

    def list_time_bounds(self, sample: term.StartSample) -> Iterator[term.Bound]:
        gaps = np.maximum(self._compute_distances(sample) - sample.max_travel, 0)
        message = (
            f"objective.reach.point: {self._point_text} is too far, because {sample.travel_cause}"
        )
        yield term.Bound(gaps > self.within, gaps / self._compute_units(sample), message)

    @property
    def _point_text(self) -> str:
        return repr(self.model_dump()["point"])

    def _get_points(self, sample: term.StartSample) -> Floats:
        if isinstance(self.point, str):
            return zones.get_centres(zones.get_sampled_zones(sample, self.point))
        return np.broadcast_to(np.array(self.point)[:, 0], sample.positions.shape)

    def _compute_distances(self, sample: term.StartSample) -> Floats:
        return np.hypot(*(sample.positions - self._get_points(sample)).T)

    def _compute_units(self, sample: term.StartSample) -> Floats | float:
        """The distance that corresponds to an error of 1, for each start."""
        return 1.0 if self.in_metres else self._compute_distances(sample).clip(_MIN_START_DISTANCE)


class Parameters(term.TermParameters):
    zone: int
    x: float
    y: float
    within: float
    in_metres: int
    stop_at_goal: int


class State(Record):
    x: float  # the point in this trial
    y: float


@make_jitable
def _reset_state(parameters: Parameters, state: State, start: TickResult) -> None:
    shapes = start.trial.world.zones
    state.x, state.y = zones.resolve_point(shapes, parameters.zone, parameters.x, parameters.y)


@make_jitable
def _compute_squared_distance(state: State, x: float, y: float) -> float:
    return (x - state.x) ** 2 + (y - state.y) ** 2


@make_jitable
def _compute_score(parameters: Parameters, state: State, progress: EpisodeProgress) -> Score:
    initial = _compute_squared_distance(state, progress.start_x, progress.start_y)
    final = _compute_squared_distance(state, progress.x, progress.y)
    unit = 1.0 if parameters.in_metres else max(math.sqrt(initial), _MIN_START_DISTANCE)
    return math.sqrt(final) / unit, UNMET if final > parameters.within**2 else MET


@make_jitable
def _compute_safe_distance(parameters: Parameters, state: State, tick: TickResult) -> float:
    distance = math.sqrt(_compute_squared_distance(state, tick.pose.x, tick.pose.y))
    return distance - parameters.within if parameters.stop_at_goal else math.inf


TERM = term.TermDefinition(
    "reach", Reach, _compute_score, _reset_state, compute_safe_distance=_compute_safe_distance
)
