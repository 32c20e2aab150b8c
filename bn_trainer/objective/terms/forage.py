"""`forage`. Score: the arrivals in the nest, each after a visit to a source."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from bn_controller.common.jit import make_jitable
from bn_trainer.objective import scores, term
from bn_trainer.objective.scores import ScoreParameters, ScoreState
from bn_trainer.objective.term import EpisodeProgress, Score, TickResult
from bn_trainer.objective.zones import compute_zone_distance
from epuck_sim.world.figures import NO_INDEX
from epuck_sim.world.schema import MAX_ZONES, ZoneName


class Forage(scores.ScoreTerm):
    sources: Annotated[tuple[ZoneName, ...], Field(min_length=1, max_length=MAX_ZONES - 1)]
    nest: ZoneName

    def list_zones(self) -> Sequence[str]:
        return [self.nest, *self.sources]

    def validate_task(self, task: term.TaskContext) -> None:
        super().validate_task(task)
        if self.nest in self.sources:
            raise ValueError(f"objective.forage: '{self.nest}' is both the nest and a source")


class State(ScoreState):
    has_item: int


@make_jitable
def _update_state(parameters: ScoreParameters, state: State, tick: TickResult) -> bool:
    if not state.has_item:
        state.has_item = scores.find_zone(parameters, tick, 1) != NO_INDEX
    elif not compute_zone_distance(tick, parameters.zones[0]):
        state.has_item = False
        scores.add_score(state, tick, 1.0, 1.0)
    return False


@make_jitable
def _compute_score(parameters: ScoreParameters, state: State, progress: EpisodeProgress) -> Score:
    return scores.compute_shortfall(state, progress.tick_limit / 2)


TERM = term.TermDefinition("forage", Forage, _compute_score, update_state=_update_state)
