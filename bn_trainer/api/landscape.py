"""How rugged a task's search landscape is, by the autocorrelation of errors along random walks."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bn_controller.common.schema import require_integer, require_type
from bn_trainer.api.arguments import ObjectiveSource, validate_arguments
from bn_trainer.core.options import ExecutionOptions
from bn_trainer.schema.loader import TaskSource, load_task, refuse_unused_settings
from bn_trainer.schema.task import Task
from bn_trainer.tasks.registry import create_task_kind

MAX_STEPS = 10**7  # in all walks together


def landscape(
    task: TaskSource,
    *,
    walks: int = 30,
    steps: int = 100,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    objective: ObjectiveSource = None,
) -> list[float | None]:
    """Each walk's autocorrelation. Walk i has the network and trials of the run with `seed + i`."""
    require_integer("steps", steps, 2, MAX_STEPS)
    require_integer("walks", walks, 1, MAX_STEPS // steps)
    require_type("settings", settings, Mapping | None, "a dict")
    reason = "a random walk runs no search algorithm and computes no verdict"
    refuse_unused_settings(settings, dict.fromkeys(("search", "auto", "check", "proof"), reason))
    walk_task = load_task(task, {**(settings or {}), "search.algorithm": "sd"})
    walk_task, options = validate_arguments(walk_task, seed, "kinematic", 1, objective)
    return [
        compute_autocorrelation(run_random_walk(walk_task, steps, seed + i, options))
        for i in range(walks)
    ]


def run_random_walk(
    task: Task, step_count: int, seed: int, options: ExecutionOptions
) -> NDArray[np.float64]:
    """The errors of `step_count` networks, each one table entry away from the previous one."""
    # A descent that accepts every candidate.
    walk_settings = {"algorithm": "sd", "evaluations": step_count, "tolerance": 1e300}
    search_settings = task.search.model_validate(walk_settings)
    kind = create_task_kind(task.model_copy(update={"search": search_settings}))
    return kind.create_search(seed).trace_errors(kind.create_fitness(seed, options))


def compute_autocorrelation(series: ArrayLike) -> float | None:
    """At a lag of one. None for a constant series, which has none."""
    values = np.asarray(series, float)
    if values.min() == values.max():
        return None
    deviations = values - values.mean()
    return float(deviations[:-1] @ deviations[1:] / (deviations @ deviations))
