"""One default training run as a process of its own, and further trials of its controller."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.common import BN_EPUCK, measure_process
from bn_trainer.api.evaluation import load_controller_and_task
from bn_trainer.core.options import ExecutionOptions
from bn_trainer.episodes.episode import EpisodeConfig
from bn_trainer.episodes.runner import run_trials
from bn_trainer.schema.robot import require_robot_task
from epuck_sim.trials import TrialBatch


class TrainingOutcome(NamedTuple):
    directory: Path
    scores: dict[str, Any]
    cpu_seconds: float
    peak_megabytes: float


def run_training(task: str, seed: int, parent_directory: Path, *arguments: str) -> TrainingOutcome:
    directory = parent_directory / f"{Path(task).parent.name}_{Path(task).stem}_{seed}".lstrip("_")
    options = f"--algorithm auto --seed {seed} --jobs 1 --json".split()
    result = measure_process(*BN_EPUCK, "train", task, "--out", directory, *options, *arguments)
    scores = json.loads(result.stdout)
    return TrainingOutcome(directory, scores, result.cpu_seconds, result.peak_megabytes)


def measure_success_rate(run_directory: Path, trials: TrialBatch) -> float:
    controller, task = load_controller_and_task(run_directory)
    config = EpisodeConfig.from_task(require_robot_task(task))
    return np.mean(run_trials(config, controller, trials, ExecutionOptions())["failure"] == 0)


def format_ablation(outcomes: Sequence[TrainingOutcome]) -> str:
    """The highest success rate of a solved controller with each sense blanked."""
    rates = [outcome.scores["ablation"] for outcome in outcomes if outcome.scores["solved"]]
    senses = rates[0] if rates else ()
    return ", ".join(f"{sense} {max(rate[sense] for rate in rates):.0%}" for sense in senses)
