"""`render_preview`: a picture of several trials of a task."""

from collections.abc import Mapping
from typing import Any

from bn_controller.common.schema import require_integer
from bn_trainer.core.random_streams import RandomStream
from bn_trainer.reports.preview import render_trials
from bn_trainer.schema.loader import TaskSource, load_task, refuse_unused_settings
from bn_trainer.schema.robot import require_robot_task

MAX_TRIAL_COUNT = 48
_UNUSED_KEYS = "search", "auto", "training", "check", "proof", "network", "errors"


def render_preview(
    task: TaskSource, *, trials: int = 6, seed: int = 0, settings: Mapping[str, Any] | None = None
) -> bytes:
    """Return a PNG of the arena, the zones and the start of each of `trials` trials."""
    require_integer("trials", trials, 1, MAX_TRIAL_COUNT)
    require_integer("seed", seed)
    robot_task = require_robot_task(load_task(task, settings))
    refuse_unused_settings(settings, dict.fromkeys(_UNUSED_KEYS, "preview only draws trials"))
    return render_trials(robot_task, trials, RandomStream.EVALUATION.create_generator(seed))
