"""The keys that every task file has."""

import json
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from bn_controller.common.schema import Schema
from bn_controller.coupling import Name
from bn_controller.network import Network, Rule, resolve_bias
from bn_controller.search.schema import SearchSettings

MAX_TRIAL_COUNT = 10_000_000
MAX_GENOME_BYTES = 2**30
MAX_INITIAL_SIZE = 150_000  # characters of rules, so that settings.yaml stays within its limit

TrialCount = Annotated[int, Field(ge=1, le=MAX_TRIAL_COUNT)]


def _parse_bias(value: Any) -> Any:
    try:
        value = float(value)
    except (TypeError, ValueError, OverflowError):
        value = str(value).lower()
    resolve_bias(value, 3)
    return value


class NetworkSettings(Schema):
    nodes: int = Field(default=20, ge=2, le=10_000)
    k: int = Field(default=3, ge=1, le=12)
    bias: Annotated[
        float | Literal["ordered", "critical", "chaotic"], BeforeValidator(_parse_bias)
    ] = "ordered"

    @model_validator(mode="after")
    def _validate_in_degree(self) -> Self:
        if self.k >= self.nodes:
            raise ValueError(
                f"k = {self.k} distinct other inputs need more than {self.nodes} nodes"
            )
        return self


class Task(Schema):
    TRAINING_ONLY_KEYS: ClassVar[tuple[str, ...]] = "search", "initial"
    """Settings that have no effect once a controller is trained."""

    kind: str
    name: str = ""
    description: str = ""
    network: NetworkSettings = NetworkSettings()
    search: SearchSettings = SearchSettings()
    initial: dict[Name, Rule] | None = None
    """The network from which the search starts."""

    @model_validator(mode="after")
    def _validate_genome_memory(self) -> Self:
        settings = self.search.resolve_values()
        genome_count = settings.get("population", 1) + settings.get("offspring", 0)
        if 2 * genome_count * self.network.nodes * 2**self.network.k > MAX_GENOME_BYTES:
            raise ValueError("the genomes would take over 1 GB; lower population, nodes or k")
        return self

    @field_validator("initial")
    @classmethod
    def _validate_initial(cls, rules: dict[str, Rule] | None) -> dict[str, Rule] | None:
        if len(json.dumps(rules)) > MAX_INITIAL_SIZE:
            raise ValueError(f"its rules may take at most {MAX_INITIAL_SIZE:,} characters")
        return None if rules is None else Network(rules).rules

    def list_replaced_keys(self) -> list[str]:
        """The keys whose values the task itself overrides in every trial."""
        return []

    def as_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)
