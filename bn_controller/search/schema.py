"""The `search` section of a task: the common keys, and those of each search method."""

from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import model_validator

from bn_controller.common.schema import Schema
from bn_controller.search.algorithms.method import Count, SearchMethod, Values
from bn_controller.search.algorithms.registry import ALGORITHMS, METHODS

if TYPE_CHECKING:
    AlgorithmName = str
else:
    AlgorithmName = Literal[*ALGORITHMS]


class _CommonSettings(Schema):
    algorithm: AlgorithmName = "auto"
    evaluations: Count | None = None
    budgets: dict[AlgorithmName, Count] = {}
    """A task's own default `evaluations` for some algorithms."""
    shortcuts: bool = True
    """Skip work that cannot change the result."""


# pydantic lists the fields of the last base first.
class SearchSettings(*(method.schema for method in reversed(METHODS)), _CommonSettings):  # type: ignore[misc]
    """An omitted key takes the algorithm's default."""

    @property
    def method(self) -> SearchMethod[Any]:
        return ALGORITHMS[self.algorithm].method

    @model_validator(mode="after")
    def _check_conflicts(self) -> Self:
        self.resolve_values()
        return self

    def resolve_values(self) -> Values:
        """Every setting that the algorithm uses, with the defaults filled in."""
        method, default_budget, defaults, budget_defaults = ALGORITHMS[self.algorithm]
        if budget := self.evaluations or self.budgets.get(self.algorithm):
            defaults = defaults | budget_defaults
        keys = {"algorithm", "shortcuts", *method.schema.model_fields}
        stated = self.model_dump(include=keys, exclude_none=True)
        return method.resolve_settings({"evaluations": budget or default_budget} | defaults, stated)

    def find_unused_keys(self) -> dict[str, str]:
        used_keys = *_CommonSettings.model_fields, *self.method.schema.model_fields
        other_keys = [key for key in type(self).model_fields if key not in used_keys]
        other_keys += [f"budgets.{name}" for name in ALGORITHMS if name != self.algorithm]
        unused_keys = dict.fromkeys(other_keys, f"`search.algorithm` is {self.algorithm}")
        if self.evaluations:
            unused_keys["budgets"] = "`search.evaluations` is set"
        return unused_keys | self.method.find_unused_keys(self.resolve_values())
