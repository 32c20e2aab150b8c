"""Validation of the arguments that `train`, `evaluate` and studies share."""

import threading

from bn_controller.common.schema import require_integer, require_type
from bn_trainer.core.objective_function import ObjectiveFunction, load_function
from bn_trainer.core.options import ExecutionOptions
from bn_trainer.schema.loader import load_task
from bn_trainer.schema.task import Task
from bn_trainer.tasks.registry import create_task_kind

type ObjectiveSource = ObjectiveFunction | str | None

MAX_JOB_COUNT = 1024


def validate_arguments(
    task: Task,
    seed: int,
    backend: str,
    jobs: int | None,
    objective: ObjectiveSource,
    stop: threading.Event | None = None,
) -> tuple[Task, ExecutionOptions]:
    """Return `task`, with a Python term if `objective` is given, and the validated options."""
    require_integer("seed", seed)
    if function := resolve_objective(objective):
        task = load_task(task, create_task_kind(task).get_python_term_overrides())
    options = ExecutionOptions(
        backend, resolve_job_count(jobs), function, stop or threading.Event()
    )
    create_task_kind(task).validate_options(options)
    return task, options


def resolve_objective(objective: ObjectiveSource) -> ObjectiveFunction | None:
    if objective is None or callable(objective):
        return objective
    require_type("objective", objective, str, "a function or 'FILE.py:NAME'")
    return load_function(objective)


def resolve_job_count(jobs: int | None) -> int:
    if jobs is None:
        import loky

        return loky.cpu_count()
    require_integer("jobs", jobs, 1, MAX_JOB_COUNT)
    return int(jobs)
