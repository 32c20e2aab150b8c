"""The terms of an objective and the success rule, as a task file states them."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, create_model, model_validator

from bn_controller.common.schema import Schema
from bn_trainer.objective.registry import TERMS
from bn_trainer.objective.term import Term

if TYPE_CHECKING:
    TermName = str
    _TermFields: Any
else:
    TermName = Literal[*TERMS]
    _fields = {name: (term.schema | None, None) for name, term in TERMS.items()}
    _TermFields = create_model("_TermFields", __base__=Schema, **_fields)

_ENABLED, _DISABLED = ("true", "on", "yes"), ("false", "off", "no", "none")


class Objective(_TermFields):
    """An episode's error is the weighted sum of its terms."""

    stop_at_goal: bool = True
    """End an episode once all of its goal terms are met."""

    @model_validator(mode="before")
    @classmethod
    def _expand_scalar_terms(cls, data: object) -> object:
        """A term with no value or `on` takes its defaults; `off` or `none` removes it."""
        if not isinstance(data, dict):
            return data
        disabled_terms = find_disabled_terms(data)
        return {
            key: {} if key in TERMS and (value is None or str(value).lower() in _ENABLED) else value
            for key, value in data.items()
            if key not in disabled_terms
        }

    @model_validator(mode="after")
    def _validate_weights(self) -> Self:
        if not any(term.weight for term in self.terms.values()):
            raise ValueError(f"give at least one term with a weight: {', '.join(TERMS)}")
        return self

    @property
    def terms(self) -> dict[TermName, Term]:
        return {name: term for name in TERMS if (term := getattr(self, name))}

    @property
    def goals(self) -> set[TermName]:
        return {name for name, term in self.terms.items() if term.IS_GOAL}


class Success(Schema):
    """An episode succeeds when these terms are met and its error is under `error_below`."""

    terms: tuple[TermName, ...] | None = None
    """By default, all of the objective's."""
    error_below: Annotated[float, Field(gt=0)] | None = None


def find_disabled_terms(objective: Mapping[str, object]) -> list[TermName]:
    """The terms that an unparsed objective sets to `off`, `none` or a synonym."""
    values = {name: objective[name] for name in TERMS if objective.get(name) is not None}
    return [name for name, value in values.items() if str(value).lower() in _DISABLED]
