"""The keys and defaults that the paper's tasks share."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from pydantic import model_validator

from bn_controller import InputError
from bn_controller.network import resolve_bias
from bn_controller.search.algorithms.registry import ALGORITHMS
from bn_trainer.schema.task import Task

ORDERED_BIAS = 0.85
MAX_K = 8


class PaperTask(Task):
    TRAINING_ONLY_KEYS = "search", "initial", "network.k", "network.bias", "tables", "repair_nodes"
    DEFAULT_NODES: ClassVar[int]
    MAX_NODES: ClassVar[int]
    BUDGET: ClassVar[int]

    @model_validator(mode="before")
    @classmethod
    def _apply_defaults(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        data = dict(data)
        node_count = cls.normalise_states(data) or cls.DEFAULT_NODES
        budgets = dict.fromkeys(ALGORITHMS, cls.BUDGET)
        defaults = {
            "network": {"nodes": node_count},
            "search": {"algorithm": "ils-paper", "budgets": budgets},
        }
        for key, values in defaults.items():
            if isinstance(data.setdefault(key, {}), Mapping):
                data[key] = values | data[key]
        return data

    @classmethod
    @abstractmethod
    def normalise_states(cls, data: dict[str, Any]) -> int | None:
        """Convert the states in `data` to digit strings in place, and return their length."""

    def validate_size(self, node_count: int, k: int, source: str) -> None:
        if node_count > self.MAX_NODES or k > MAX_K:
            raise InputError(
                f"{source}: this task takes up to {self.MAX_NODES} nodes and k = {MAX_K}"
            )

    @model_validator(mode="after")
    def _validate_initial_size(self) -> Self:
        if self.initial:
            size = len(self.initial), max(len(rule.inputs) for rule in self.initial.values())
            if size[0] != self.network.nodes or size[1] > self.network.k:
                raise ValueError(
                    "initial: needs network.nodes = {} and network.k of at least {}".format(*size)
                )
        return self

    @property
    def uses_auto(self) -> bool:
        return self.search.algorithm == "auto"

    @property
    def bias(self) -> float:
        return resolve_bias(self.network.bias, self.network.k, ORDERED_BIAS)
