"""What the terms with a score share. A swarm's score is the sum of its robots' parts."""

from collections.abc import Sequence
from typing import Any

from bn_controller.common.jit import make_jitable
from bn_controller.common.records import Record
from bn_trainer.objective.term import MET, Score, TaskContext, Term, TickResult
from bn_trainer.objective.zones import ZoneListParameters, build_zone_list, compute_zone_distance
from epuck_sim.world.figures import NO_INDEX


class ScoreTerm(Term):
    HAS_SCORE = True

    def list_zones(self) -> Sequence[str]:
        raise NotImplementedError

    def build_parameters(self, task: TaskContext) -> dict[str, Any]:
        return build_zone_list(task, self.list_zones()) | {"robot_count": task.robot_count}

    def validate_task(self, task: TaskContext) -> None:
        for name in self.list_zones():
            task.arena.validate_zone("objective", name)


class ScoreParameters(ZoneListParameters):
    robot_count: int


class ScoreState(Record):
    strict_score: float


@make_jitable
def add_score(state: ScoreState, tick: TickResult, score: float, strict_score: float) -> None:
    """`strict_score` differs only if the published `score` has a loophole."""
    state.strict_score += strict_score
    tick.progress.score += score
    tick.progress.strict_score += strict_score


@make_jitable
def compute_shortfall(state: ScoreState, max_score: float) -> Score:
    """The error is the share of `max_score` that is missing."""
    return 1 - state.strict_score / max_score, MET


@make_jitable
def find_zone(parameters: ScoreParameters, tick: TickResult, first: int = 0) -> int:
    """The list index of the first zone that the robot is in, or `NO_INDEX`."""
    for index in range(first, parameters.zone_count):
        if not compute_zone_distance(tick, parameters.zones[index]):
            return index
    return NO_INDEX
