"""A study with every setting resolved: what its directory saves and its workers receive."""

import hashlib
import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from bn_controller.common.schema import InputError, Schema
from bn_trainer.api.adaptation import MAX_MINUTES
from bn_trainer.core.objective_function import Fingerprint

MAX_RUN_COUNT = 1_000_000  # in all groups together

RunCount = Annotated[int, Field(ge=1, le=MAX_RUN_COUNT)]


# The key of each field in format 1. A field that is not listed is an error, so that a renamed
# field cannot change the files.
_FILE_KEYS = {"run_count": "runs", "invocations": "sittings"} | {
    key: key
    for key in (
        *("plan", "objective", "extras", "workers"),
        *("name", "description", "seed", "thresholds", "procedure", "groups"),
        *("panel", "label", "levels", "variants", "extra", "task", "backend"),
        *("measures", "history", "seconds", "fingerprint", "baseline"),
    )
}


class SavedModel(BaseModel):
    """A part of a study's files. Dump it with `by_alias=True`."""

    model_config = Schema.model_config | ConfigDict(
        alias_generator=lambda name: _FILE_KEYS[name], populate_by_name=True, extra="ignore"
    )


class AdaptationSettings(Schema):
    method: Literal["repair", "rewiring"] = "repair"
    minutes: float = Field(default=60, gt=0, le=MAX_MINUTES)


class Procedure(Schema):
    """What each run computes and measures."""

    traces: bool = True
    """Measure the best network at every improvement, and not only the last."""
    attractors: bool = False
    """Count attractors before and after training."""
    walk: int | None = Field(default=None, ge=2, le=100_000)
    """Take a random walk of this many steps instead of a search."""
    adaptation: AdaptationSettings | None = None
    """Let a random network adapt online instead."""


class Variant(SavedModel):
    task: dict[str, Any]
    backend: str


class Group(SavedModel):
    """One combination of the factors' levels. Its runs cycle through `variants`."""

    name: str
    panel: str
    """Groups are compared with those of the same panel."""
    label: str
    """`name` without the levels that `panel` lists."""
    levels: dict[str, Any]
    run_count: RunCount
    variants: list[Variant] = Field(min_length=1)
    extra: str = ""
    baseline: str = ""
    """The name of a policy that the runs score instead of training a network."""
    fingerprint: Fingerprint | None = None
    """Of that policy."""

    def get_variant(self, run_index: int) -> Variant:
        return self.variants[run_index % len(self.variants)]


class Job(NamedTuple):
    group: Group
    seed: int
    variant: Variant


class Plan(SavedModel):
    name: str
    description: str
    seed: int
    thresholds: list[float]
    procedure: Procedure
    groups: list[Group]

    @property
    def run_count(self) -> int:
        return sum(group.run_count for group in self.groups)

    def saves_controllers(self, group: Group) -> bool:
        return not (self.procedure.walk or group.baseline)

    def iterate_jobs(self) -> Iterator[Job]:
        """Round-robin over the groups, so that an unfinished study has some runs of each."""
        for run_index in range(max(group.run_count for group in self.groups)):
            for group in self.groups:
                if run_index < group.run_count:
                    yield Job(group, self.seed + run_index, group.get_variant(run_index))


def validate_group_name(name: str, role: str = "group") -> None:
    if not (name.strip() and name.isprintable() and len(name) <= 200):
        raise InputError(f"{role} {name!r:.60}: use at most 200 characters, all printable")


def encode_file_name(name: str) -> str:
    """Return a file name that is valid and distinct on any file system."""
    if re.fullmatch(r"[a-z0-9-]{1,60}", name):
        return name
    stem = "_".join(re.findall(r"[A-Za-z0-9]+", name))[:60]
    return f"{stem}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"
