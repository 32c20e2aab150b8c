"""`stay_on`. Error: the share of ticks with the centre ground sensor off the colour."""

import math
from collections.abc import Iterator
from typing import Any

from pydantic import Field

from bn_controller.common.jit import make_jitable
from bn_controller.common.records import Record
from bn_trainer.objective import term
from bn_trainer.objective.colours import compute_colour_distances, require_reachable_colour
from bn_trainer.objective.term import MET, VIOLATED, EpisodeProgress, Score, TickResult
from epuck_sim.world.schema import COLOURS, Colour


class StayOn(term.Term):
    READS_FLOOR, FAILURE_CAUSE = True, (30, "colour")
    ADVICE = "widen the marking or its bends, or lower stay_on.share"

    colour: Colour = "black"
    share: float = Field(default=0.9, gt=0, le=1)

    def build_parameters(self, task: term.TaskContext) -> dict[str, Any]:
        return {"colour": COLOURS.index(self.colour), "share": self.share}

    def validate_feasibility(self, sample: term.StartSample) -> None:
        require_reachable_colour("stay_on.colour", self.colour, sample)

    def list_time_bounds(self, sample: term.StartSample) -> Iterator[term.Bound]:
        gaps = compute_colour_distances(sample.task.arena, self.colour, sample.positions)
        is_unmet = gaps > (1 - self.share + 1 / sample.tick_limits) * sample.max_travel
        message = f"objective.stay_on.share: the robot starts too far from {self.colour}"
        yield term.Bound(is_unmet, is_unmet * (1 - self.share), message)


class Parameters(term.TermParameters):
    colour: int
    share: float


class State(Record):
    off_colour_ticks: int


@make_jitable
def _update_state(parameters: Parameters, state: State, tick: TickResult) -> bool:
    """The episode ends once `share` is unattainable."""
    if tick.colour == parameters.colour:
        return False
    state.off_colour_ticks += 1
    return 1 - state.off_colour_ticks / tick.progress.tick_limit < parameters.share


@make_jitable
def _compute_safe_distance(parameters: Parameters, state: State, tick: TickResult) -> float:
    return math.inf if tick.colour == parameters.colour else 0.0


@make_jitable
def _compute_score(parameters: Parameters, state: State, progress: EpisodeProgress) -> Score:
    error = state.off_colour_ticks / max(progress.tick_count, 1)
    return error, VIOLATED if 1 - error < parameters.share else MET


TERM = term.TermDefinition(
    "stay_on",
    StayOn,
    _compute_score,
    update_state=_update_state,
    compute_safe_distance=_compute_safe_distance,
)
