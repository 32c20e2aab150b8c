"""`avoid`. Error: 1 once the robot enters one of the zones, which ends the episode."""

import math
from collections.abc import Iterator
from typing import Any

from bn_controller.common.jit import make_jitable
from bn_controller.common.records import Record
from bn_trainer.objective import term, zones
from bn_trainer.objective.term import ABORTED, MET, EpisodeProgress, Score, TickResult
from bn_trainer.objective.zones import ZoneListParameters, ZoneNames, compute_zone_distance


class Avoid(term.Term):
    FAILURE_CAUSE, MAX_SEARCH_WEIGHT = (15, "avoid"), 0.1
    ADVICE = "mark each forbidden zone with a larger patch, since the robot cannot sense zones"

    zones: ZoneNames

    def build_parameters(self, task: term.TaskContext) -> dict[str, Any]:
        return zones.build_zone_list(task, self.zones)

    def validate_task(self, task: term.TaskContext) -> None:
        for name in self.zones:
            task.arena.validate_zone("objective.avoid.zones", name)

    def list_time_bounds(self, sample: term.StartSample) -> Iterator[term.Bound]:
        masks = {name: zones.compute_start_distances(sample, name) == 0 for name in self.zones}
        is_unmet = sum(masks.values(), start=0 * sample.tick_limits) > 0
        name = max(masks, key=lambda name: masks[name].sum())
        message = f"objective.avoid.zones: the robot starts in the zone '{name}'"
        yield term.Bound(is_unmet, is_unmet.astype(float), message)


class State(Record):
    has_entered: int
    anchor: term.Anchor
    clearance: float  # from `anchor` to the nearest zone, so that most ticks test none


@make_jitable
def _update_state(parameters: ZoneListParameters, state: State, tick: TickResult) -> bool:
    if _compute_safe_distance(parameters, state, tick) > 1e-9:
        return False
    term.set_anchor(state.anchor, tick.progress)
    state.clearance = math.inf
    for index in range(parameters.zone_count):
        state.clearance = min(state.clearance, compute_zone_distance(tick, parameters.zones[index]))
        if not state.clearance:
            state.has_entered, tick.progress.zone = True, parameters.zones[index]
            return True
    return False


@make_jitable
def _compute_safe_distance(parameters: ZoneListParameters, state: State, tick: TickResult) -> float:
    return state.clearance - term.compute_displacement(state.anchor, tick.progress)


@make_jitable
def _compute_score(
    parameters: ZoneListParameters, state: State, progress: EpisodeProgress
) -> Score:
    return float(state.has_entered), ABORTED if state.has_entered else MET


TERM = term.TermDefinition(
    "avoid",
    Avoid,
    _compute_score,
    update_state=_update_state,
    compute_safe_distance=_compute_safe_distance,
)
