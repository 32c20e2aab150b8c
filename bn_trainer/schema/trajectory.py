"""The schema of a trajectory task."""

import re
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from bn_trainer.schema.paper import PaperTask


class TrajectoryTask(PaperTask):
    DEFAULT_NODES, MAX_NODES, BUDGET = 100, 1024, 100_000

    goal: Literal["reach", "window", "fixed_point"] = "reach"
    start: str | None = None
    target: str | None = None
    """One digit per node. Each of the two is sampled from the seed by default."""
    steps: int = Field(default=1000, ge=1, le=100_000)
    z: int = Field(default=500, ge=1)
    tau: int = Field(default=10, ge=1)
    gamma: float = Field(default=2, gt=0)
    alpha: float = Field(default=0.5, gt=0, lt=1)
    early_hit: Literal["fails", "ignored"] = "fails"
    """Whether a hit before step z - tau gives the error 1, or is one more unscored step."""
    repair_nodes: Literal["best_step", "last_step", "all"] = "best_step"
    """The nodes that `search.repair` may change: those off target at that step, or all."""

    @classmethod
    def normalise_states(cls, data: dict[str, Any]) -> int | None:
        length = None
        for key in ("start", "target"):
            if data.get(key) is not None:
                data[key] = re.sub(r"[\s,\[\]']", "", str(data[key]))
                if not re.fullmatch("[01]+", data[key]):
                    raise ValueError(f"{key}: write one 0 or 1 per node, not '{data[key]:.60}'")
                length = length or len(data[key])
        return length

    @model_validator(mode="after")
    def _validate_sizes(self) -> Self:
        node_count = self.network.nodes
        self.validate_size(node_count, self.network.k, "network")
        for key, state in ("start", self.start), ("target", self.target):
            if state and len(state) != node_count:
                raise ValueError(
                    f"{key}: has {len(state)} digits, but there are {node_count} nodes"
                )
        if self.goal != "reach" and self.z > self.steps:
            raise ValueError(f"z: must be at most `steps`, which is {self.steps}")
        if self.goal == "fixed_point" and self.start and self.start == self.target:
            raise ValueError("target: a fixed point cannot be reached from itself; change `start`")
        return self

    @property
    def earliest_hit(self) -> int:
        """A first hit before this step gives the error 1."""
        if self.goal == "reach" or self.early_hit == "ignored":
            return 0
        return self._last_early_step + 1

    @property
    def _last_early_step(self) -> int:
        return self.z - self.tau - (self.goal == "window")

    def find_unused_keys(self) -> dict[str, str]:
        unused_keys = {}
        if not self.search.resolve_values().get("repair"):
            unused_keys["repair_nodes"] = "`search.repair` is not in use"
        if self._last_early_step < 1:
            unused_keys["early_hit"] = "no step precedes `z` - `tau`"
        if self.tau == 1:
            unused_keys["gamma"] = "`tau` is 1"
        if self.z == 1:
            unused_keys |= dict.fromkeys(("tau", "gamma"), "`z` is 1")
        goal_keys = {"reach": ("z", "tau", "gamma", "alpha", "early_hit"), "window": ("alpha",)}
        unused_keys |= dict.fromkeys(goal_keys.get(self.goal, ()), f"`goal` is {self.goal}")
        if self.uses_auto:
            unused_keys["network.bias"] = "auto derives the initial tables from `target`"
        return unused_keys
