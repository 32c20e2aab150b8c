"""`make_env`: a robot task as a Gymnasium environment."""

from collections.abc import Mapping
from typing import Any

from bn_controller.common.schema import InputError, require_integer
from bn_trainer.api.arguments import ObjectiveSource, validate_arguments
from bn_trainer.api.evaluation import refuse_network_settings, refuse_settings
from bn_trainer.schema.loader import TaskSource, load_task
from bn_trainer.schema.robot import require_robot_task

MAX_ENV_COUNT = 100_000


def make_env(
    task: TaskSource,
    *,
    num_envs: int | None = None,
    backend: str = "kinematic",
    settings: Mapping[str, Any] | None = None,
    objective: ObjectiveSource = None,
) -> Any:
    """Return a `gymnasium.Env`, or with `num_envs` a `gymnasium.vector.VectorEnv`.

    An observation is the 8 proximity, 8 light and 3 ground readings. An action is the two wheel
    speeds in m/s and 8 LED levels. The rewards of an episode sum to its negated error.
    """
    try:
        from bn_trainer.environments.factory import create_environment
    except ImportError as error:
        if (error.name or "").partition(".")[0] != "gymnasium":
            raise
        raise InputError(f"make_env: needs Gymnasium ({error}); pip install '.[gym]'") from None
    if num_envs is not None:
        require_integer("num_envs", num_envs, 1, MAX_ENV_COUNT)
    task = require_robot_task(load_task(task, settings))
    if task.robot_count > 1:
        raise InputError(f"{task.name}: robots: an environment has one robot; set robots to 1")
    refuse_network_settings(task, settings, "an environment has no network")
    refuse_settings(settings, ("check", "proof"), "an environment computes no verdict and no proof")
    task, options = validate_arguments(task, 0, backend, 1, objective)
    return create_environment(require_robot_task(task), options, num_envs and int(num_envs))
