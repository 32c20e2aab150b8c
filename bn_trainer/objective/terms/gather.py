"""`gather`. Score: the share of the robots that end in the fullest of the zones."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from bn_controller.common.jit import make_jitable
from bn_trainer.objective import scores, term
from bn_trainer.objective.scores import ScoreParameters, ScoreState
from bn_trainer.objective.term import EpisodeProgress, Score, TickResult
from epuck_sim.world.figures import NO_INDEX
from epuck_sim.world.schema import ZoneName


class Gather(scores.ScoreTerm):
    zones: Annotated[tuple[ZoneName, ...], Field(min_length=1, max_length=term.MAX_COUNTED_ZONES)]

    def list_zones(self) -> Sequence[str]:
        return self.zones


@make_jitable
def _update_state(parameters: ScoreParameters, state: ScoreState, tick: TickResult) -> bool:
    """A robot scores if it raises the largest count."""
    if tick.progress.tick_count == tick.progress.tick_limit:
        index, counts, max_count = scores.find_zone(parameters, tick), tick.swarm.zone_counts, 0
        for count in counts:
            max_count = max(max_count, count)
        if index != NO_INDEX:
            counts[index] += 1
            share = (counts[index] > max_count) / parameters.robot_count
            scores.add_score(state, tick, share, share)
    return False


@make_jitable
def _compute_score(
    parameters: ScoreParameters, state: ScoreState, progress: EpisodeProgress
) -> Score:
    """One robot's error can be negative; the swarm's mean is 1 minus its score."""
    return scores.compute_shortfall(state, 1 / parameters.robot_count)


TERM = term.TermDefinition("gather", Gather, _compute_score, update_state=_update_state)
