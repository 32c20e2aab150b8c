"""`occupy`. Score: the robot-ticks in a zone."""

from collections.abc import Sequence

from bn_controller.common.jit import make_jitable
from bn_trainer.objective import scores, term
from bn_trainer.objective.scores import ScoreParameters, ScoreState
from bn_trainer.objective.term import EpisodeProgress, Score, TickResult
from epuck_sim.world.figures import NO_INDEX
from epuck_sim.world.schema import ZoneName


class Occupy(scores.ScoreTerm):
    zone: ZoneName

    def list_zones(self) -> Sequence[str]:
        return [self.zone]


@make_jitable
def _update_state(parameters: ScoreParameters, state: ScoreState, tick: TickResult) -> bool:
    if scores.find_zone(parameters, tick) != NO_INDEX:
        scores.add_score(state, tick, 1.0, 1.0)
    return False


@make_jitable
def _compute_score(
    parameters: ScoreParameters, state: ScoreState, progress: EpisodeProgress
) -> Score:
    return scores.compute_shortfall(state, progress.tick_limit)


TERM = term.TermDefinition("occupy", Occupy, _compute_score, update_state=_update_state)
