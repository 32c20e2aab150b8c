"""`stop`: the first stop of `seconds` ends the episode, and must be in the zone after `visit`.

Error: 0.1 to 0.9 after any other stop, by its distance; else 0.7 to 1, by the closest approach.
"""

import math
from collections.abc import Iterable, Iterator
from typing import Any

from pydantic import Field

from bn_controller.common.jit import make_jitable
from bn_controller.common.records import Record
from bn_controller.common.schema import InputError
from bn_trainer.objective import term, zones
from bn_trainer.objective.term import ABORTED, MET, VIOLATED, EpisodeProgress, Score, TickResult
from epuck_sim.world.figures import NO_INDEX
from epuck_sim.world.free_space import Region
from epuck_sim.world.schema import ZoneName

_MIN_START_DISTANCE = 1e-3
_MAX_SPEED_COUNT = 4096  # of one wheel's distinct speeds, to search for 0


class Stop(term.Term):
    IS_GOAL, READS_STOPS, FAILURE_CAUSE = True, True, (60, "stop")
    ADVICE = "put a patch at least 0.05 m inside the zone, since the robot cannot sense zones"

    zone: ZoneName
    seconds: float = Field(default=5, gt=0, le=1e6)

    def build_parameters(self, task: term.TaskContext) -> dict[str, Any]:
        return {"zone": task.arena.zone_names.index(self.zone), "ticks": self._count_ticks(task)}

    def validate_task(self, task: term.TaskContext) -> None:
        task.arena.validate_zone("objective.stop.zone", self.zone)

    def validate_feasibility(self, sample: term.StartSample) -> None:
        for wheel in "left", "right":
            speeds = {0.0}
            for output in sample.task.coupling.outputs.values():
                if output.wheel == wheel and len(speeds) < _MAX_SPEED_COUNT:
                    speeds = {speed + added for speed in speeds for added in output.speeds}
            if len(speeds) < _MAX_SPEED_COUNT and not any(term.is_stopped(s, 0) for s in speeds):
                raise InputError(
                    f"objective.stop: coupling.outputs cannot command the {wheel} wheel to 0"
                )

    def list_space_bounds(self, sample: term.StartSample, region: Region) -> Iterable[term.Bound]:
        return zones.list_zone_bounds("stop.zone", [self.zone], sample, region)

    def list_time_bounds(self, sample: term.StartSample) -> Iterator[term.Bound]:
        travel = sample.max_travel * (1 - self._count_ticks(sample.task) / sample.tick_limits)
        is_unmet = zones.compute_start_distances(sample, self.zone) > travel
        message = (
            f"objective.stop: no time to reach '{self.zone}' and stop for {self.seconds:g} "
            f"seconds, because {sample.travel_cause}"
        )
        yield term.Bound(is_unmet, 0.1 * is_unmet, message)

    def _count_ticks(self, task: term.TaskContext) -> int:
        return max(math.ceil(self.seconds / task.tick - 1e-9), 1)


class Parameters(term.TermParameters):
    zone: int
    ticks: int


class State(Record):
    distance: float  # to the zone
    initial_distance: float
    min_distance: float


@make_jitable
def _reset_state(parameters: Parameters, state: State, start: TickResult) -> None:
    state.distance = state.min_distance = zones.compute_zone_distance(start, parameters.zone)
    state.initial_distance = max(state.distance, _MIN_START_DISTANCE)


@make_jitable
def _update_state(parameters: Parameters, state: State, tick: TickResult) -> bool:
    progress = tick.progress
    if progress.zone == NO_INDEX:
        progress.zone = parameters.zone
    state.distance = zones.compute_zone_distance(tick, parameters.zone)
    state.min_distance = min(state.min_distance, state.distance)
    is_commanded = progress.tick_count > tick.trial.robot_parameters.delay
    is_stopped = is_commanded and term.is_stopped(tick.left, tick.right)
    progress.stopped_ticks = progress.stopped_ticks + 1 if is_stopped else 0
    return progress.stopped_ticks >= parameters.ticks


@make_jitable
def _compute_safe_distance(parameters: Parameters, state: State, tick: TickResult) -> float:
    if term.is_stopped(tick.left, tick.right):
        return 0.0
    return state.distance - state.min_distance if state.min_distance else math.inf


@make_jitable
def _compute_score(parameters: Parameters, state: State, progress: EpisodeProgress) -> Score:
    if progress.stopped_ticks < parameters.ticks:
        return 0.7 + 0.3 * state.min_distance / state.initial_distance, VIOLATED
    if state.distance or progress.remaining_visits:
        return 0.1 + 0.8 * min(state.distance / state.initial_distance, 1.0), ABORTED
    return 0.0, MET


TERM = term.TermDefinition(
    "stop", Stop, _compute_score, _reset_state, _update_state, _compute_safe_distance
)
