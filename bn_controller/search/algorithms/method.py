"""The interface that a module of this package implements."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import Field

from bn_controller.common.records import Record
from bn_controller.common.schema import Schema
from bn_controller.search.state import GenomePool

UNLIMITED = 10**15

Count = Annotated[int, Field(ge=1, le=UNLIMITED)]
Probability = Annotated[float, Field(ge=0, le=1)]

type Values = dict[str, Any]


def _never_finish(pool: GenomePool, state: Any) -> bool:
    return False


@dataclass(frozen=True, eq=False)
class SearchMethod[State]:
    """A family of algorithms. The engine compiles the three functions that take a `GenomePool`."""

    schema: type[Schema]
    """Its keys under `search`, each with the default None."""
    state_type: type[State]
    """A NamedTuple of records and arrays that no other method uses."""
    create_state: Callable[[Values], State]
    """From the resolved settings."""
    propose_candidate: Callable[[GenomePool, State], int]
    """Writes row CANDIDATE and `error_bound`, and returns the parent row or NO_PARENT."""
    apply_selection: Callable[[GenomePool, State], None]
    """Accepts or rejects the candidate, whose error is now in `errors`."""
    is_finished: Callable[[GenomePool, State], bool] = _never_finish
    """Whether the search has ended before its budget."""
    resolve_settings: Callable[[Values, Values], Values] = operator.or_
    """Merges an algorithm's defaults and the stated values. Raises ValueError on a conflict."""
    find_unused_keys: Callable[[Values], dict[str, str]] = lambda settings: {}
    """Maps each key of `schema` that has no effect under the resolved settings to the reason."""
    status_keys: Mapping[str, str] = field(default_factory=dict)
    """Maps checkpoint keys to the fields of `state.status` that must be saved."""
    array_keys: Mapping[str, str] = field(default_factory=dict)
    """Maps checkpoint keys to the arrays of `state` that must be saved."""


def build_parameters[R: Record](record_type: type[R], settings: Values) -> R:
    """Copy `settings` to the fields of the same names. Other fields are 0."""
    names = settings.keys() & (record_type.dtype.names or ())
    return record_type.allocate(**{name: settings[name] for name in names})
