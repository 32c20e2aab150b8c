"""`visit`: enter zones in order. Error: the share that remains, less the approach to the next."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from pydantic import Field

from bn_controller.common.arrays import Floats
from bn_controller.common.jit import make_jitable
from bn_controller.common.records import Record
from bn_controller.common.schema import InputError
from bn_trainer.objective import term, zones
from bn_trainer.objective.term import MET, VIOLATED, EpisodeProgress, Score, TickResult
from bn_trainer.objective.terms.distance import MIN_DISPLACEMENT
from bn_trainer.objective.zones import ZoneNames, compute_zone_distance
from epuck_sim.geometry import compute_bounding_radius
from epuck_sim.world.figures import NO_INDEX
from epuck_sim.world.free_space import Region, compute_row_clearances

_MIN_START_DISPLACEMENT = 0.01  # m, before a zone that contains the start counts


class Visit(term.Term):
    IS_GOAL, FAILURE_CAUSE = True, (50, "visit")
    ADVICE = "allow more time, or lead to the zone with a lamp, a line or a wall"

    zones: ZoneNames
    repeat: int = Field(default=1, ge=1, le=10_000)

    def build_parameters(self, task: term.TaskContext) -> dict[str, Any]:
        return zones.build_zone_list(task, self.zones) | {"total": len(self.zones) * self.repeat}

    def validate_task(self, task: term.TaskContext) -> None:
        for name in self.zones:
            task.arena.validate_zone("objective.visit.zones", name)

    def validate_feasibility(self, sample: term.StartSample) -> None:
        distances = zones.compute_start_distances(sample, self.zones[0])
        if self.repeat == len(self.zones) == 1 and not np.any(distances):
            raise InputError(
                f"objective.visit.zones: every start is in '{self.zones[0]}', so any motion meets "
                "the term; list another zone before it, or move the start"
            )

    def list_space_bounds(self, sample: term.StartSample, region: Region) -> Iterable[term.Bound]:
        return zones.list_zone_bounds("visit.zones", self.zones, sample, region)

    def list_time_bounds(self, sample: term.StartSample) -> Iterator[term.Bound]:
        pairs = itertools.pairwise([*self.zones, self.zones[0]])
        legs = np.array([_compute_min_leg(sample, *pair) for pair in pairs])
        path = zones.compute_start_distances(sample, self.zones[0])
        path += self.repeat * legs.sum(axis=0) - legs[-1]
        message = f"objective.visit: the zones are too far, because {sample.travel_cause}"
        yield term.Bound(path > sample.max_travel, np.zeros(len(path)), message)


def _compute_min_leg(sample: term.StartSample, *names: str) -> Floats:
    """A lower bound on the distance between two zones, for each start."""
    shapes = [zones.get_sampled_zones(sample, name) for name in names]
    gaps = [
        compute_row_clearances(a[:, None], zones.get_centres(b)) - compute_bounding_radius(b)
        for a, b in itertools.permutations(shapes)
    ]
    return np.maximum(*gaps).clip(0)


class Parameters(zones.ZoneListParameters):
    total: int


class State(Record):
    visit_count: int
    zone: int  # the next one
    must_leave: int  # by `MIN_DISPLACEMENT`, because the last visit was to the same zone
    distance: float  # to the next zone
    initial_distance: float
    min_distance: float


@make_jitable
def _reset_state(parameters: Parameters, state: State, start: TickResult) -> None:
    state.zone = NO_INDEX
    _select_next_zone(parameters, state, start)


@make_jitable
def _select_next_zone(parameters: Parameters, state: State, tick: TickResult) -> None:
    progress, previous_zone = tick.progress, state.zone
    progress.remaining_visits, progress.zone = parameters.total - state.visit_count, NO_INDEX
    if progress.remaining_visits:
        progress.zone = state.zone = parameters.zones[state.visit_count % parameters.zone_count]
        distance = compute_zone_distance(tick, state.zone)
        state.distance = state.initial_distance = state.min_distance = distance
        state.must_leave = state.zone == previous_zone


@make_jitable
def _update_state(parameters: Parameters, state: State, tick: TickResult) -> bool:
    if not tick.progress.remaining_visits:
        return False
    state.distance = distance = compute_zone_distance(tick, state.zone)
    if state.must_leave:
        state.must_leave = distance < MIN_DISPLACEMENT
        state.initial_distance = state.min_distance = 0.0 if state.must_leave else distance
    elif distance > 0:
        state.initial_distance = state.initial_distance or distance
        state.min_distance = min(state.min_distance or distance, distance)
    elif state.visit_count or state.initial_distance or _has_moved(tick.progress):
        state.visit_count += 1
        _select_next_zone(parameters, state, tick)
    return False


@make_jitable
def _has_moved(progress: EpisodeProgress) -> bool:
    x, y = progress.x - progress.start_x, progress.y - progress.start_y
    return x * x + y * y >= _MIN_START_DISPLACEMENT**2


@make_jitable
def _compute_safe_distance(parameters: Parameters, state: State, tick: TickResult) -> float:
    if not tick.progress.remaining_visits:
        return np.inf
    return (
        MIN_DISPLACEMENT - state.distance
        if state.must_leave
        else state.distance - state.min_distance
    )


@make_jitable
def _compute_score(parameters: Parameters, state: State, progress: EpisodeProgress) -> Score:
    if not progress.remaining_visits:
        return 0.0, MET
    share = state.min_distance / state.initial_distance if state.initial_distance else 1.0
    return (progress.remaining_visits - 1 + share) / parameters.total, VIOLATED


TERM = term.TermDefinition(
    "visit", Visit, _compute_score, _reset_state, _update_state, _compute_safe_distance
)
