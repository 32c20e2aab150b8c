"""`exit`: leave the corridor. Error: the share of the distance that remains."""

from collections.abc import Iterator

from bn_controller.common.jit import make_jitable
from bn_trainer.objective import term
from bn_trainer.objective.term import MET, UNMET, EpisodeProgress, Score
from epuck_sim.world.free_space import Region


class Exit(term.Term):
    IS_GOAL = True

    def validate_task(self, task: term.TaskContext) -> None:
        if not task.arena.corridor:
            raise ValueError("objective.exit: the arena has no corridor; add one, or use `reach`")

    def list_space_bounds(self, sample: term.StartSample, region: Region) -> Iterator[term.Bound]:
        if (min_x := region.points[:, 0].min() - region.spacing) > 0:
            message = "objective.exit: a wall or an obstacle blocks the corridor"
            yield term.Bound(
                region.start_mask, region.start_mask * min_x / sample.positions[:, 0], message
            )

    def list_time_bounds(self, sample: term.StartSample) -> Iterator[term.Bound]:
        max_share = sample.max_travel / sample.positions[:, 0]
        yield term.build_travel_bound("exit: the exit is too far", max_share, sample)


@make_jitable
def _compute_score(
    parameters: term.TermParameters, state: term.NoState, progress: EpisodeProgress
) -> Score:
    return max(progress.x, 0.0) / max(progress.start_x, 1e-3), UNMET if progress.x > 0 else MET


TERM = term.TermDefinition("exit", Exit, _compute_score, compute_safe_distance=None)
