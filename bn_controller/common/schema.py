"""Validating users' input, with errors that name the cause."""

import difflib
import numbers
from collections.abc import Callable, Collection, Mapping
from types import UnionType
from typing import Any

import pydantic


class InputError(ValueError):
    """Invalid user input. The message names the value, its location and the correction."""


class Schema(pydantic.BaseModel):
    """Base class of all file schemas: immutable, finite, and with no unknown keys."""

    model_config = pydantic.ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True
    )

    @pydantic.model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, data: Any) -> Any:
        if isinstance(data, Mapping):
            for key in data:
                if key not in cls.model_fields:
                    raise ValueError(format_unknown_name("key", key, cls.model_fields))
        return data

    @pydantic.field_validator("*", mode="wrap")
    @classmethod
    def _reject_boolean_as_number(cls, raw_value: Any, parse_value: Callable[[Any], Any]) -> Any:
        if _is_boolean_coerced(raw_value, value := parse_value(raw_value)):
            raise ValueError("expected a number, not true or false")
        return value


def _is_boolean_coerced(raw_value: Any, value: Any) -> bool:
    if not isinstance(value, tuple):
        return isinstance(raw_value, bool) and type(value) in (int, float)
    raw_items = raw_value if isinstance(raw_value, list | tuple) else [raw_value]
    return any(map(_is_boolean_coerced, raw_items, value))


def format_unknown_name(kind: str, name: object, known_names: Collection[str]) -> str:
    """The message for a `name` that is not in `known_names`."""
    if matches := difflib.get_close_matches(str(name).lower(), known_names, n=1):
        return f"unknown {kind} '{name}'; did you mean '{matches[0]}'?"
    return f"unknown {kind} '{name}'; use one of: {', '.join(list(known_names)[:40])}"


def validate_schema[M: pydantic.BaseModel](model: type[M], data: Any, source: object) -> M:
    """Validate `data` against `model`. An error names `source` and the first invalid field."""
    try:
        return model.model_validate(data)
    except pydantic.ValidationError as errors:
        error = errors.errors()[0]
        message = error["msg"].removeprefix("Value error, ")
        if error["type"] == "missing":
            message = "this is required; add it"
        elif error["type"] == "model_type":
            message = "expected `key: value` pairs"
        elif error["type"] != "value_error":
            message += f", not {error['input']!r:.60}"
        field = ".".join(map(str, error["loc"]))
        raise InputError(": ".join(filter(None, [str(source), field, message]))) from None


def require_type(name: str, value: object, types: type | UnionType, expected: str) -> None:
    """Raise InputError unless the argument `name` is of `types`, which `expected` describes."""
    if not isinstance(value, types):
        raise InputError(f"{name}: expected {expected}, not {type(value).__name__}")


def require_integer(name: str, value: Any, minimum: int = 0, maximum: int = 2**63 - 1) -> None:
    """Raise InputError unless the argument `name` is an integer from `minimum` to `maximum`."""
    is_integer = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not (is_integer and minimum <= value <= maximum):
        expected = f"an integer from {minimum:,} to {maximum:,}"
        raise InputError(f"{name}: expected {expected}, not {value!r:.60}")
