"""`stop_all`: search until one robot is in the zone, and then all stand still.

A robot-tick scores 1 for moving up to that arrival, and after it 2 for standing still or else 1.
As published, a robot moves only if both x and y change, so it can drive along an axis unnoticed.
The strict score counts any wheel command as motion.
"""

from collections.abc import Sequence
from typing import Any

from bn_controller.common.jit import make_jitable
from bn_trainer.objective import scores, term
from bn_trainer.objective.scores import ScoreParameters, ScoreState
from bn_trainer.objective.term import EpisodeProgress, Score, TickResult
from epuck_sim.world.figures import NO_INDEX
from epuck_sim.world.schema import ZoneName

_MIN_SPEED = 0.05  # m/s along an axis


class StopAll(scores.ScoreTerm):
    zone: ZoneName

    def list_zones(self) -> Sequence[str]:
        return [self.zone]

    def build_parameters(self, task: term.TaskContext) -> dict[str, Any]:
        return super().build_parameters(task) | {"min_step": _MIN_SPEED * task.tick}


class Parameters(ScoreParameters):
    min_step: float


class State(ScoreState):
    anchor: term.Anchor


@make_jitable
def _reset_state(parameters: Parameters, state: State, start: TickResult) -> None:
    term.set_anchor(state.anchor, start.progress)


@make_jitable
def _update_state(parameters: Parameters, state: State, tick: TickResult) -> bool:
    swarm, progress = tick.swarm, tick.progress
    dx, dy = abs(progress.x - state.anchor.x), abs(progress.y - state.anchor.y)
    term.set_anchor(state.anchor, progress)
    if not swarm.first_arrival and scores.find_zone(parameters, tick) != NO_INDEX:
        swarm.first_arrival = progress.tick_count
    if 0 < swarm.first_arrival < progress.tick_count:
        is_moving = min(dx, dy) > parameters.min_step
        is_driving = is_moving or not term.is_stopped(tick.left, tick.right)
        scores.add_score(state, tick, 2.0 - is_moving, 2.0 - is_driving)
    elif max(dx, dy) >= parameters.min_step:
        scores.add_score(state, tick, 1.0, 1.0)
    return False


@make_jitable
def _compute_score(parameters: Parameters, state: State, progress: EpisodeProgress) -> Score:
    return scores.compute_shortfall(state, 2 * progress.tick_limit)


TERM = term.TermDefinition("stop_all", StopAll, _compute_score, _reset_state, _update_state)
