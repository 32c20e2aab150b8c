"""The schema of a density task."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from bn_trainer.schema.examples import parse_examples, read_examples
from bn_trainer.schema.paper import PaperTask

_MAX_BITS = 2**25  # in a sampled training set


class DensityTask(PaperTask):
    DEFAULT_NODES, MAX_NODES, BUDGET = 21, 255, 150_000

    tables: Literal["random", "majority"] = "random"
    """The initial network's tables. `auto` always starts from the majority rule."""
    series: int | None = Field(default=None, ge=1)
    """The number of examples sampled at each density; `network.nodes` by default."""
    examples: tuple[str, ...] | None = None
    test_examples: tuple[str, ...] | None = None
    """Each a CSV file's path, or its rows."""
    hold_out: float = Field(default=0.2, ge=0, le=0.9)
    """The fraction of `examples` held out as the test set, without `test_examples`."""
    steps: int = Field(default=2000, ge=1, le=100_000)
    """An example is wrong if its transient or its attractor's period is longer than this."""

    @classmethod
    def normalise_states(cls, data: dict[str, Any]) -> int | None:
        length, headers = None, []
        for key in ("examples", "test_examples"):
            if isinstance(value := data.get(key), str | Path):
                data[key], bit_names = read_examples(value)
            elif isinstance(value, list | tuple):
                data[key], bit_names = parse_examples(
                    [str(row).strip("[]()") for row in value], key
                )
            else:
                continue
            length = length or len(data[key][0]) - 2
            headers.append(bit_names)
        if headers and headers[0] != headers[-1] and sorted(headers[0]) == sorted(headers[-1]):
            raise ValueError("test_examples: has the columns of `examples` in another order")
        return length

    @model_validator(mode="after")
    def _validate_sizes(self) -> Self:
        node_count = self.network.nodes
        self.validate_size(node_count, self.network.k, "network")
        for key, rows in ("examples", self.examples), ("test_examples", self.test_examples):
            if rows and len(rows[0]) - 2 != node_count:
                raise ValueError(
                    f"{key}: have {len(rows[0]) - 2} bits, but there are {node_count} nodes"
                )
        if not self.examples and (node_count % 2 == 0 or node_count < 5):
            raise ValueError(
                "network.nodes: must be odd, so that no state is a tie, and at least 5"
            )
        if (self.series or 0) * node_count * (node_count + 1) > _MAX_BITS:
            raise ValueError(
                f"series: at most {_MAX_BITS // node_count // (node_count + 1):,} at this size"
            )
        return self

    def find_unused_keys(self) -> dict[str, str]:
        unused_keys = {}
        if self.uses_auto:
            unused_keys["tables"] = "auto starts from the majority rule"
        search = self.search.resolve_values()
        samples_population = "population" in search and "population_bias" not in search
        if (self.uses_auto or self.tables == "majority") and not samples_population:
            unused_keys["network.bias"] = "the initial tables are the majority rule"
        if self.examples:
            unused_keys["series"] = "`examples` is set"
        else:
            unused_keys["hold_out"] = "`examples` is not set"
        if self.test_examples:
            unused_keys["hold_out"] = "`test_examples` is set"
        return unused_keys
