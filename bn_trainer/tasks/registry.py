"""The table of task kinds."""

from pkgutil import resolve_name
from typing import Any

from bn_trainer.schema.task import Task
from bn_trainer.tasks.kind import TaskKind

# Imported on demand, because each kind loads its own kernels.
_TASK_KINDS = {
    "robot": "bn_trainer.tasks.robot:RobotTaskKind",
    "trajectory": "bn_trainer.tasks.trajectory:TrajectoryTaskKind",
    "density": "bn_trainer.tasks.density:DensityTaskKind",
}


def create_task_kind(task: Task) -> TaskKind[Any]:
    return resolve_name(_TASK_KINDS[task.kind])(task)
