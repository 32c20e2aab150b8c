"""The objective's terms."""

from typing import Any

from bn_trainer.objective.term import TermDefinition
from bn_trainer.objective.terms import (
    area,
    avoid,
    distance,
    exit,
    forage,
    gather,
    led_rule,
    navigate,
    near_wall,
    no_contact,
    occupy,
    python,
    reach,
    stay_on,
    stop,
    stop_all,
    visit,
)

# Errors are summed and task files are written in this order, so a new term goes last. Every active
# term is updated on every tick, and `FAILURE_CAUSE` ranks violations, whatever their order here.
_ROWS: tuple[TermDefinition[Any, Any], ...] = (
    reach.TERM,
    exit.TERM,
    distance.TERM,
    area.TERM,
    no_contact.TERM,
    stay_on.TERM,
    led_rule.TERM,
    python.TERM,
    visit.TERM,
    avoid.TERM,
    stop.TERM,
    near_wall.TERM,
    occupy.TERM,
    forage.TERM,
    gather.TERM,
    stop_all.TERM,
    navigate.TERM,
)
TERMS = {term.name: term for term in _ROWS}

_CAUSES = sorted(term.schema.FAILURE_CAUSE for term in _ROWS if term.schema.FAILURE_CAUSE)
FAILURE_CAUSES = "", *(name for _, name in _CAUSES), "time"
