"""`minimise`: a smaller network that passes the verdict of a controller's task."""

import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from bn_trainer.api.arguments import ObjectiveSource
from bn_trainer.api.evaluation import ControllerSource, load_controller_and_task
from bn_trainer.api.training import Progress, train
from bn_trainer.schema.loader import TaskSource, load_task
from bn_trainer.schema.robot import require_robot_task
from bn_trainer.tasks.run import Run


def minimise(
    controller: ControllerSource,
    task: TaskSource | None = None,
    *,
    out: str | Path | None = None,
    seed: int = 0,
    evaluations: int | None = None,
    settings: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    objective: ObjectiveSource = None,
    progress: Callable[[Progress], None] | None = None,
    stop: threading.Event | None = None,
) -> Run:
    """A run of `auto` that starts from `controller`, on its own task unless `task` is given."""
    initial, loaded_task = load_controller_and_task(controller, task)
    overrides: dict[str, Any] = {"auto.minimise": True, "tick": initial.tick}
    if require_robot_task(loaded_task).search.algorithm != "auto":
        overrides["search"] = {"algorithm": "auto"}
        if require_robot_task(loaded_task).has_score:
            overrides["auto.genome"] = "rules"
    return train(
        load_task(loaded_task, overrides, unchecked=overrides),
        out=out,
        seed=seed,
        evaluations=evaluations,
        settings=settings,
        jobs=jobs,
        objective=objective,
        initial=initial,
        progress=progress,
        stop=stop,
    )
