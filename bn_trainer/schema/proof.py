"""What a task file may ask to have proved, and under which assumptions."""

import contextlib
from collections.abc import Sequence
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from bn_controller.common.schema import InputError, Schema, format_unknown_name
from bn_controller.coupling import Coupling, Name
from bn_controller.expressions import Expression
from bn_controller.network import parse_table
from bn_trainer.automata.alphabet import StateLimitError, list_possible_symbols
from epuck_sim.world.schema import RANGE_VALIDATORS

MAX_NAMES = 16  # in one condition

_TickCount = Annotated[int, Field(ge=1, le=100_000)]


class Property(Schema):
    """Once `when` has held for `ticks` ticks in a row, that tick's outputs `never` meet this."""

    when: str = Field(default="1", max_length=2000)
    """A condition on the coupling's inputs."""
    ticks: int = Field(default=1, ge=1, le=1000)
    never: str = Field(max_length=2000)
    """A condition on its outputs."""

    @property
    def inputs(self) -> list[str]:
        return Expression(self.when).names

    @property
    def outputs(self) -> list[str]:
        return Expression(self.never).names

    @property
    def claim(self) -> str:
        duration_text = f" for {self.ticks} ticks" * (self.ticks > 1)
        return f"with {self.when}{duration_text}, " * bool(self.inputs) + f"never {self.never}"

    @model_validator(mode="after")
    def _validate_conditions(self) -> Self:
        for field, text in ("when", self.when), ("never", self.never):
            try:
                condition = Expression(text)
                if len(condition.names) > MAX_NAMES:
                    raise InputError(f"a condition may hold at most {MAX_NAMES} names")
                if "1" not in condition.build_rule(condition.names).table:
                    raise InputError("this is never true, so there is nothing to prove")
            except InputError as error:
                raise ValueError(f"{field}: {error}") from None
        if not self.outputs:
            raise ValueError("never: name at least one output")
        return self


class ProofSettings(Schema):
    """Whatever is left out follows from the task's stripes, speeds and errors."""

    stripe_ticks: Annotated[tuple[_TickCount, _TickCount], *RANGE_VALIDATORS] | None = None
    """How long the robot may take to cross a stripe."""
    misread: Annotated[int, Field(ge=0, le=20)] | None = None
    """This many readings on each side of an edge may be of either colour, or of any between."""
    flicker: bool = False
    """Those readings may also go back and forth."""
    properties: dict[Name, Property] = Field(default={}, max_length=100)

    def validate_against(self, coupling: Coupling) -> None:
        for property_name, safety_property in self.properties.items():
            for field, kind, names, known_names in (
                ("when", "input", safety_property.inputs, coupling.inputs),
                ("never", "output", safety_property.outputs, coupling.outputs),
            ):
                if unknown_names := [name for name in names if name not in known_names]:
                    message = format_unknown_name(kind, unknown_names[0], list(known_names))
                    raise InputError(f"proof.properties.{property_name}.{field}: {message}")
            read_coupling = coupling.select_nodes(safety_property.inputs)
            with contextlib.suppress(StateLimitError):
                if not evaluate_condition(
                    safety_property.when,
                    list(read_coupling.inputs),
                    list_possible_symbols(read_coupling),
                ).any():
                    raise InputError(
                        f"proof.properties.{property_name}.when: no readings make this true, so "
                        "there is nothing to prove; check the inputs' thresholds"
                    )


def evaluate_condition(
    condition: str, names: Sequence[str], words: NDArray[np.int64]
) -> NDArray[np.bool_]:
    """A condition's value for each word, whose bit i is the value of `names[i]`."""
    parsed = Expression(condition)
    rows = np.zeros_like(words)
    for name in parsed.names:
        rows = 2 * rows + (words >> names.index(name) & 1)
    return parse_table(parsed.build_rule(parsed.names).table)[rows] == 1
