"""The variants of a robot task: overrides of which each trial has one."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bn_controller.common.schema import InputError, Schema, validate_schema
from bn_trainer.objective.schema import Objective
from bn_trainer.schema.overrides import apply_settings, find_prefix
from epuck_sim.robot.error_model import ErrorModel
from epuck_sim.swarm_starts import sample_swarm_trials
from epuck_sim.trials import Start, TrialBatch, sample_trials
from epuck_sim.world.schema import Arena


class Variant(Schema):
    """The sections of a task that a variant may change."""

    arena: Arena
    start: Start
    objective: Objective

    def apply_overrides(self, overrides: Mapping[str, Any], source: str) -> "Variant":
        keys = list(overrides)
        for index, key in enumerate(keys):
            if not find_prefix(key, Variant.model_fields):
                raise InputError(
                    f"{source}: {key}: a variant may change only arena, start and objective"
                )
            if parent := find_prefix(key, keys[index + 1 :]):
                raise InputError(f"{source}: {key}: the key `{parent}` replaces it; keep one")
        data = self.model_dump(mode="json", exclude_none=True)
        return validate_schema(Variant, apply_settings(data, overrides, source), source)


def sample_variant_trials(
    settings: Sequence[tuple[Arena, Start]],
    errors: ErrorModel,
    robot_count: int,
    count: int,
    rng: np.random.Generator,
) -> TrialBatch:
    """The variants take turns from a random first one, so any run of trials is balanced."""

    def sample_variant(index: int, size: int) -> TrialBatch:
        if robot_count == 1:
            return sample_trials(*settings[index], errors, size, rng)
        return sample_swarm_trials(*settings[index], errors, robot_count, size, rng)

    if len(settings) == 1:
        return sample_variant(0, count)
    variants = (rng.integers(len(settings)) + np.arange(count)) % len(settings)
    batches = [
        sample_variant(index, int(size)) for index, size in enumerate(np.bincount(variants)) if size
    ]
    rows = variants.argsort(kind="stable").argsort()
    return replace(TrialBatch.concatenate_batches(*batches).select_rows(rows), variants=variants)
