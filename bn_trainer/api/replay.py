"""`render_replay`: an animation of a controller or a policy object on an unseen trial."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bn_controller import Controller, InputError
from bn_trainer.api.arguments import ObjectiveSource, validate_arguments
from bn_trainer.api.evaluation import apply_policy_tick, load_policy_and_task
from bn_trainer.api.policies import PolicySource
from bn_trainer.episodes.episode import EpisodeConfig
from bn_trainer.episodes.runner import (
    DEFAULT_TRIAL_COUNTS,
    iterate_batches,
    record_episodes,
    run_trials,
)
from bn_trainer.reports.animation import render_animation
from bn_trainer.schema.loader import TaskSource, refuse_unused_settings


def render_replay(
    controller: PolicySource,
    task: TaskSource | None = None,
    *,
    seed: int = 0,
    backend: str = "kinematic",
    settings: Mapping[str, Any] | None = None,
    objective: ObjectiveSource = None,
    failed: bool = False,
) -> bytes:
    """Return a GIF of an episode on an unseen trial: with `failed`, the first that fails."""
    policy, robot_task = load_policy_and_task(controller, task, settings)
    unused_keys = "check", "proof", "name", "description"
    refuse_unused_settings(settings, dict.fromkeys(unused_keys, "replay only animates an episode"))
    robot_task, options = validate_arguments(robot_task, seed, backend, 1, objective)
    robot_task = apply_policy_tick(robot_task, policy)
    config, trial_count = EpisodeConfig.from_task(robot_task), DEFAULT_TRIAL_COUNTS[backend]
    network_controller = policy if isinstance(policy, Controller) else None
    for trials in iterate_batches(robot_task, trial_count if failed else 1, seed):
        if failed and network_controller:  # a policy object may not repeat an episode
            failures = run_trials(config, policy, trials, options)["failure"]
            trials = trials.select_rows(np.flatnonzero(failures)[:1])
        for episode in record_episodes(config, policy, trials, options) if trials.size else ():
            if episode.outcome.failure or not failed:
                return render_animation(robot_task, network_controller, episode)
    raise InputError(
        f"failed: all {trial_count:,} trials pass; try another seed, or --set errors.scale=3"
    )
