"""The verdict on a score: beside a random walk, and in pseudo-reality."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from bn_controller.controller import Controller
from bn_controller.coupling import Coupling, Input, Output
from bn_controller.network import Network, Rule
from bn_trainer.core.options import ExecutionOptions
from bn_trainer.core.policy import ResolvedPolicy
from bn_trainer.core.random_streams import RandomStream
from bn_trainer.core.results import EvaluationResult, format_score
from bn_trainer.episodes.runner import evaluate_policy
from bn_trainer.schema.robot import RobotTaskSchema
from epuck_sim.robot.error_model import ErrorModel

PSEUDO_REALITY, RANDOM_WALK = "pseudo reality", "random walk"
_MIN_PYBULLET_SHARE = 0.9  # of the kinematic mean


def build_random_walk(task: RobotTaskSchema) -> Controller:
    """It drives straight, and at an obstacle turns for a time that a shift register selects."""
    speed = task.top_speed
    rules = {
        "obstacle": Rule.create_identity("obstacle"),
        "left": Rule((), "1"),
        "turning": Rule(("obstacle", "turning", "bit_0", "bit_1"), "0000011111111111"),
        "bit_0": Rule(("bit_2", "bit_3"), "1001"),
        **{f"bit_{index + 1}": Rule((f"bit_{index}",), "01") for index in range(3)},
    }
    coupling = Coupling(
        inputs={"obstacle": Input(sense="proximity", sensors=(0, 1, 6, 7), below=0.04)},
        outputs={
            "left": Output(wheel="left", speeds=(0, speed)),
            "turning": Output(wheel="right", speeds=(speed, -speed)),
        },
    )
    return Controller(Network(rules), coupling, task.tick)


def run_comparisons(
    task: RobotTaskSchema, policy: ResolvedPolicy, seed: int, options: ExecutionOptions
) -> dict[str, EvaluationResult]:
    arguments = task.check.trials, RandomStream.VERDICT, seed, replace(options, backend="kinematic")
    other_task = task.model_copy(update={"errors": ErrorModel(preset="pseudo_reality")})
    return {
        PSEUDO_REALITY: evaluate_policy(other_task, policy, *arguments),
        RANDOM_WALK: evaluate_policy(task, build_random_walk(task), *arguments),
    }


def diagnose_score(task: RobotTaskSchema, results: Mapping[str, EvaluationResult]) -> Iterator[str]:
    """Sentences on a score that is too low. Only the strict score counts."""
    measures, advice = results["kinematic"].measures, "Try more --evaluations, or another --seed."
    if task.check.score is not None:
        if (median := measures["strict_median_score"]) < task.check.score:
            yield f"The median strict score, {format_score(median)}, is under check.score. {advice}"
    elif (
        measures["strict_mean_score_low"] <= results[RANDOM_WALK].measures["strict_mean_score_high"]
    ):
        yield f"The mean strict score is not clearly above that of a random walk. {advice}"
    if "pybullet" in results:
        mean = results["pybullet"].measures["strict_mean_score"]
        margin = (
            1.96
            * np.std(results["kinematic"].strict_scores)
            / math.sqrt(results["pybullet"].trials)
        )
        if mean + margin < _MIN_PYBULLET_SHARE * measures["strict_mean_score"]:
            yield (
                f"The mean strict score falls to {format_score(mean)} in PyBullet. The robot may "
                "rely on sliding along walls; add `no_contact: {stops: false}` with a high weight."
            )
