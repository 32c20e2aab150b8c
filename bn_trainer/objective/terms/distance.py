"""`distance`. Error: the share of `metres` that is not driven. Movement in place gains nothing."""

import math
from collections.abc import Iterator

from bn_controller.common.jit import make_jitable
from bn_controller.common.records import Record
from bn_controller.epuck import BODY_RADIUS
from bn_trainer.objective import term
from bn_trainer.objective.term import MET, UNMET, EpisodeProgress, Score, TickResult
from epuck_sim.world.free_space import Region
from epuck_sim.world.schema import Length

CHORD_LENGTH = 0.2  # m; the path is measured in chords of this length
MIN_DISPLACEMENT = 2 * BODY_RADIUS  # exceeds any axle, the diameter of a pivot about one wheel


class Distance(term.Term):
    IS_GOAL = True

    metres: Length

    def list_space_bounds(self, sample: term.StartSample, region: Region) -> Iterator[term.Bound]:
        diameter = math.dist(region.points.min(0), region.points.max(0) + region.spacing)
        if region.is_bounded and diameter < min(CHORD_LENGTH, self.metres):
            message = (
                f"objective.distance.metres: the path is measured in chords of {CHORD_LENGTH} m, "
                f"but walls confine the robot's centre to {diameter:.2g} m"
            )
            yield term.Bound(
                region.start_mask, region.start_mask * (1 - diameter / self.metres), message
            )

    def list_time_bounds(self, sample: term.StartSample) -> Iterator[term.Bound]:
        max_share = sample.max_travel * (sample.max_travel > MIN_DISPLACEMENT) / self.metres
        yield term.build_travel_bound(
            f"distance.metres: {self.metres:g} is too far", max_share, sample
        )


class Parameters(term.TermParameters):
    metres: float


class State(Record):
    metres: float
    chord_sum: float  # of the completed chords
    chord_x: float  # where the current chord starts
    chord_y: float


@make_jitable
def _reset_state(parameters: Parameters, state: State, start: TickResult) -> None:
    state.chord_x, state.chord_y = start.pose.x, start.pose.y


@make_jitable
def _update_state(parameters: Parameters, state: State, tick: TickResult) -> bool:
    """A closed path narrower than `CHORD_LENGTH` completes no chord, however often it repeats."""
    x, y = tick.pose.x, tick.pose.y
    chord = math.sqrt((x - state.chord_x) ** 2 + (y - state.chord_y) ** 2)
    metres = state.chord_sum + chord
    if metres > MIN_DISPLACEMENT:
        state.metres = max(state.metres, metres)
    if chord >= CHORD_LENGTH:
        state.chord_sum, state.chord_x, state.chord_y = metres, x, y
    return False


@make_jitable
def _compute_score(parameters: Parameters, state: State, progress: EpisodeProgress) -> Score:
    error = max(1 - state.metres / parameters.metres, 0.0)
    return error, UNMET if state.metres < parameters.metres else MET


TERM = term.TermDefinition("distance", Distance, _compute_score, _reset_state, _update_state)
