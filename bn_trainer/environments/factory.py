"""Selection of the environment class for a task and its options."""

import functools
from typing import Any

from gymnasium import Env
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import SyncVectorEnv, VectorEnv

from bn_trainer.core.options import ExecutionOptions
from bn_trainer.environments.single import RobotEnv
from bn_trainer.environments.vector import RobotVectorEnv
from bn_trainer.schema.robot import RobotTaskSchema


def create_environment(
    task: RobotTaskSchema, options: ExecutionOptions, num_envs: int | None
) -> Env[Any, Any] | VectorEnv[Any, Any, Any]:
    create_single = functools.partial(RobotEnv, task, options.backend, options.objective_function)
    if num_envs is None:
        environment = create_single()
        environment.spec = EnvSpec("bn_epuck/Robot-v0", create_single)
        return environment
    if options.backend == "kinematic" and not options.objective_function:
        return RobotVectorEnv(task, num_envs)
    return SyncVectorEnv([create_single] * num_envs)
