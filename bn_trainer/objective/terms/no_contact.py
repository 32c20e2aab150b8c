"""`no_contact`. Error: 1 after a contact that `stops` the episode, else the share of such ticks."""

from bn_controller.common.jit import make_jitable
from bn_controller.common.records import Record
from bn_trainer.objective import term
from bn_trainer.objective.term import ABORTED, MET, VIOLATED, EpisodeProgress, Score, TickResult


class NoContact(term.Term):
    FAILURE_CAUSE, MAX_SEARCH_WEIGHT = (10, "wall"), 0.1
    ADVICE = "widen the passages (arena.gap), or start further from the walls (start.gap)"

    stops: bool = True


class Parameters(term.TermParameters):
    stops: int


class State(Record):
    contact_ticks: int


@make_jitable
def _update_state(parameters: Parameters, state: State, tick: TickResult) -> bool:
    if tick.contact:
        state.contact_ticks += 1
    return tick.contact and parameters.stops != 0


@make_jitable
def _compute_score(parameters: Parameters, state: State, progress: EpisodeProgress) -> Score:
    if not state.contact_ticks:
        return 0.0, MET
    if parameters.stops:
        return 1.0, ABORTED
    return state.contact_ticks / progress.tick_count, VIOLATED


TERM = term.TermDefinition(
    "no_contact", NoContact, _compute_score, update_state=_update_state, compute_safe_distance=None
)
