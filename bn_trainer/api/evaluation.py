"""Evaluating a controller or a policy object."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from bn_controller.common.files import expand_user_path
from bn_controller.common.schema import InputError, require_integer, require_type
from bn_controller.controller import Controller
from bn_trainer.api.arguments import ObjectiveSource, validate_arguments
from bn_trainer.api.policies import PolicySource, load_policy
from bn_trainer.core.options import ExecutionOptions
from bn_trainer.core.policy import CheckedPolicy, ResolvedPolicy
from bn_trainer.core.random_streams import RandomStream
from bn_trainer.core.results import EvaluationResult
from bn_trainer.episodes.episode import Episode, EpisodeConfig, OutcomeRow, Outcomes
from bn_trainer.episodes.runner import (
    DEFAULT_TRIAL_COUNTS,
    aggregate_outcomes,
    evaluate_policy,
    iterate_batches,
    record_episodes,
)
from bn_trainer.schema.loader import TaskSource, load_task, refuse_unused_settings
from bn_trainer.schema.robot import RobotTaskSchema, require_robot_task
from bn_trainer.schema.task import MAX_TRIAL_COUNT, Task
from bn_trainer.storage.trajectories import write_trajectories
from bn_trainer.tasks.registry import create_task_kind
from epuck_sim.trials import TrialBatch

ControllerSource = Controller | str | Path


def load_controller(controller: ControllerSource) -> Controller:
    """Return a Controller unchanged, or load one from a path or a shipped name."""
    accepted_types = Controller | str | os.PathLike
    require_type("controller", controller, accepted_types, "a Controller, a str or a Path")
    return controller if isinstance(controller, Controller) else Controller.load(controller)


def load_controller_and_task(
    controller: ControllerSource,
    task: TaskSource | None = None,
    settings: Mapping[str, Any] | None = None,
) -> tuple[Controller, Task]:
    """Load a controller with `task`, or by default with the task that it was trained on."""
    source = "controller" if isinstance(controller, Controller) else str(controller)
    controller = load_controller(controller)
    return controller, _load_controller_task(controller, source, task, settings)


def _load_controller_task(
    controller: Controller, source: str, task: TaskSource | None, settings: Mapping[str, Any] | None
) -> Task:
    if task is None:
        task = controller.origin.get("task")
        if not isinstance(task, dict):
            raise InputError(f"{source}: origin.task: missing; name a task with --task")
    loaded_task = load_task(task, settings, f"{source}: origin.task")
    refuse_settings(
        settings, loaded_task.TRAINING_ONLY_KEYS, "it cannot change a trained controller"
    )
    return loaded_task


def count_robots(controller: str, task: str | None) -> int:
    """The robots of `task`, or else of the controller's task. With neither, 1."""
    if not (controller or task):
        return 1
    loaded_task = load_task(task) if task else load_controller_and_task(controller)[1]
    return require_robot_task(loaded_task).robot_count


def load_policy_and_task(
    source: PolicySource, task: TaskSource | None, settings: Mapping[str, Any] | None
) -> tuple[ResolvedPolicy, Task]:
    """As `load_controller_and_task`. A policy that is no `Controller` requires a robot `task`."""
    name = str(source) if isinstance(source, str | os.PathLike) else "controller"
    policy = load_policy(source)
    target = policy.policy if isinstance(policy, CheckedPolicy) else policy
    if isinstance(target, Controller):
        return policy, _load_controller_task(target, name, task, settings)
    if task is None:
        raise InputError(f"{name}: a policy object has no task of its own; name one with --task")
    loaded_task = require_robot_task(load_task(task, settings))
    refuse_network_settings(loaded_task, settings, "a policy object has no network")
    return policy, loaded_task


def apply_policy_tick(task: Task, policy: ResolvedPolicy) -> RobotTaskSchema:
    """Return the robot task with the tick of `policy`, if that has one."""
    task = require_robot_task(task)
    return task.replace_tick(policy.tick or task.tick)


def refuse_network_settings(
    task: RobotTaskSchema, settings: Mapping[str, Any] | None, reason: str
) -> None:
    """Refuse the settings that affect only a network. `time_factor` depends on the coupling."""
    used_keys = {"tick", "coupling"} if task.time_factor else {"tick"}
    refuse_settings(settings, set(task.TRAINING_ONLY_KEYS) - used_keys, reason)


def refuse_settings(settings: Mapping[str, Any] | None, keys: Iterable[str], reason: str) -> None:
    """Raise InputError for a setting that assigns or removes one of `keys`, or a key below one."""
    given = {key: True if value is None else value for key, value in (settings or {}).items()}
    refuse_unused_settings(given, dict.fromkeys(keys, reason))


def evaluate(
    controller: PolicySource,
    task: TaskSource | None = None,
    *,
    trials: int | None = None,
    seed: int = 0,
    backend: str = "kinematic",
    settings: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    objective: ObjectiveSource = None,
    trajectories: str | Path | None = None,
) -> EvaluationResult:
    """Score a controller on trials that no training run uses, for any `seed`.

    `controller` may be any object with `reset()` and `step(Readings) -> Command`, its class, or
    `FILE.py:NAME` of either. `trajectories` is the path of a new CSV file for those episodes.
    """
    if trials is not None:
        require_integer("trials", trials, 1, MAX_TRIAL_COUNT)
    policy, task = load_policy_and_task(controller, task, settings)
    refuse_settings(settings, ("check", "proof"), "evaluate computes no verdict and no proof")
    refuse_settings(settings, ("name", "description"), "evaluate does not report it")
    task, options = validate_arguments(task, seed, backend, jobs, objective)
    if trajectories is None and isinstance(policy, Controller):
        return create_task_kind(task).evaluate_controller(policy, trials, seed, options)
    task, count = apply_policy_tick(task, policy), trials or DEFAULT_TRIAL_COUNTS[backend]
    if trajectories is None:
        return evaluate_policy(task, policy, count, RandomStream.EVALUATION, seed, options)
    path = expand_user_path(trajectories)
    if path.exists():
        raise InputError(f"{path}: already exists; choose another name for the trajectories")
    path.parent.mkdir(parents=True, exist_ok=True)
    return _record_trajectories(path, task, policy, iterate_batches(task, count, seed), options)


def _record_trajectories(
    path: Path,
    task: RobotTaskSchema,
    policy: ResolvedPolicy,
    batches: Iterable[TrialBatch],
    options: ExecutionOptions,
) -> EvaluationResult:
    """Each episode runs once, so the file matches the result even for a stochastic policy."""
    config, outcomes = EpisodeConfig.from_task(task), list[Outcomes]()

    def iterate_episodes() -> Iterator[Episode]:
        for batch in batches:
            outcomes.append(OutcomeRow.allocate_array(batch.size))
            for row, episode in enumerate(record_episodes(config, policy, batch, options)):
                outcomes[-1][row] = episode.to_row()
                yield episode

    inputs = policy.coupling.inputs if isinstance(policy, Controller) else ()
    write_trajectories(path, task, inputs, iterate_episodes())
    return aggregate_outcomes(task, outcomes)
