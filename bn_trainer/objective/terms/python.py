"""`python`. Error: what the user's function returns for the episode's trajectory."""

from pydantic import Field

from bn_controller.common.jit import make_jitable
from bn_trainer.objective import term
from bn_trainer.objective.term import MET, VIOLATED, EpisodeProgress, Score


class Python(term.Term):
    FAILURE_CAUSE = 40, "python"
    ADVICE = "raise python.at_most, or return an error that falls as the path improves"

    at_most: float = Field(default=0, ge=0)

    def explain_unused_keys(self, task: term.TaskContext, is_checked: bool) -> dict[str, str]:
        return {} if is_checked else {"at_most": "success.terms omits it"}


class Parameters(term.TermParameters):
    at_most: float


@make_jitable
def _compute_score(parameters: Parameters, state: term.NoState, progress: EpisodeProgress) -> Score:
    return progress.python_error, VIOLATED if progress.python_error > parameters.at_most else MET


TERM = term.TermDefinition("python", Python, _compute_score, compute_safe_distance=None)
