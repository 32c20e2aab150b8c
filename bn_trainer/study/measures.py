"""One run of a study, as a worker executes it. It reads and writes no file."""

import contextlib
import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bn_controller.adaptation.controller import AdaptiveController
from bn_controller.network import Network
from bn_trainer.analysis.dynamics import find_attractors
from bn_trainer.api.adaptation import (
    build_random_controller,
    require_adaptable_task,
    run_online_search,
)
from bn_trainer.api.arguments import ObjectiveSource, validate_arguments
from bn_trainer.api.landscape import compute_autocorrelation, run_random_walk
from bn_trainer.core.options import ExecutionOptions
from bn_trainer.core.results import Verdict, convert_numpy_values
from bn_trainer.schema.loader import load_task
from bn_trainer.schema.task import Task
from bn_trainer.study.manifest import Measures, RunRecord
from bn_trainer.study.plan import AdaptationSettings, Procedure, Variant
from bn_trainer.tasks.kind import TaskKind
from bn_trainer.tasks.registry import create_task_kind
from bn_trainer.tasks.run import Run

TRACED_MEASURES = "visited_states", "complexity", "sensitivity", "pattern_distance"
CORRELATED_IMPROVEMENT_COUNT = 10


def run_job(
    variant: Variant, seed: int, procedure: Procedure, objective: ObjectiveSource
) -> tuple[RunRecord, str | None]:
    """Return the run's record, and its controller's JSON unless it is a random walk."""
    start_time = time.perf_counter()
    task, options = validate_arguments(load_task(variant.task), seed, variant.backend, 1, objective)
    if procedure.walk:
        errors = run_random_walk(task, procedure.walk, seed, options)
        measures: Measures = {"error": errors.mean(), "evaluations": len(errors), "solved": 0}
        measures["autocorrelation"] = compute_autocorrelation(errors)
        history, controller_json = list[Measures](), None
    elif procedure.adaptation:
        measures, history, controller_json = _run_adaptation(
            task, seed, options, procedure.adaptation
        )
    else:
        kind = create_task_kind(task)
        measures, history, controller_json = _run_training(kind, seed, options, procedure)
    measures, history = convert_numpy_values((measures, history))
    seconds = time.perf_counter() - start_time
    return RunRecord(measures=measures, history=history, seconds=seconds), controller_json


def _run_adaptation(
    task: Task, seed: int, options: ExecutionOptions, settings: AdaptationSettings
) -> tuple[Measures, list[Measures], str]:
    """The error is 1 minus the record, which is the best score of one epoch."""
    robot_task = require_adaptable_task(task)
    controller = AdaptiveController(
        build_random_controller(robot_task, seed), settings.method, seed
    )
    result = run_online_search(robot_task, controller, settings.minutes, seed, options)
    errors, indices = np.unique(
        1 - np.maximum.accumulate([0, *result.epoch_scores]), return_index=True
    )
    history: list[Measures] = [
        {"evaluations": max(index, 1), "error": error}
        for index, error in zip(indices[::-1], errors[::-1], strict=True)
    ]
    is_solved = result.after.measures["median_score"] >= (robot_task.check.score or math.inf)
    measures: Measures = {"error": errors[0], "evaluations": len(result.epochs)}
    measures |= {"solved": int(is_solved), "record": 1 - errors[0]}
    measures |= flatten_verdict(Verdict(is_solved, {"kinematic": result.after}))
    return measures, history, result.controller.to_json()


def _run_training(
    kind: TaskKind[Any], seed: int, options: ExecutionOptions, procedure: Procedure
) -> tuple[Measures, list[Measures], str]:
    history: list[Measures] = []
    with contextlib.closing(kind.create_optimiser(seed, options)) as optimiser:
        while not optimiser.is_finished:
            optimiser.run_time_slice()
            if kind.minimises_fitness and len(optimiser.history) > len(history):
                last = optimiser.history[-1]
                row = {"evaluations": last.evaluations, "error": last.error, **last.measures}
                traces = (
                    kind.measure_network(optimiser.best_network, seed) if procedure.traces else {}
                )
                history.append(traces | row)
        network, error, evaluation_count = (
            optimiser.best_network,
            optimiser.error,
            optimiser.evaluation_count,
        )
    controller = kind.build_controller(network)
    verdict = kind.compute_verdict(controller, seed, options)
    run = Run(kind.task, seed, controller, error, evaluation_count, [], verdict, Path())
    run.store_origin(options.backend)
    if not kind.minimises_fitness:
        error = kind.compute_training_error(controller, seed, options)
        history.append({"evaluations": evaluation_count, "error": error})
    measures: Measures = {"error": error, "evaluations": evaluation_count}
    measures["solved"] = int(run.solved)
    measures |= flatten_verdict(verdict) | kind.measure_network(network, seed)
    if run.proved is not None:
        measures["proved"] = int(run.proved)
    if "test_error" in history[0]:
        measures["test_error_picked_on_test"] = min(row["test_error"] or 0 for row in history)
    for name in TRACED_MEASURES:
        if name in history[0]:
            measures[f"{name}_before"] = history[0][name]
            measures[f"{name}_correlation"] = compute_error_correlation(history, name)
    if procedure.attractors:
        measures |= _measure_attractors(network, "")
        if kind.minimises_fitness:
            measures |= _measure_attractors(kind.create_search(seed).initial_network, "_before")
    return measures, history, controller.to_json()


def flatten_verdict(verdict: Verdict) -> Measures:
    """Prefix each result's measures with its name. The prefix of the kinematic check is `test`."""
    measures: Measures = {}
    for name, result in verdict.results.items():
        values = {"error": result.error, "success_rate": result.success_rate} | result.measures
        prefix = "test" if name == "kinematic" else name.replace(" ", "_")
        for key, value in values.items():
            if not isinstance(value, str):
                measures[f"{prefix}_{key}"] = value
    return measures


def _measure_attractors(network: Network, suffix: str) -> Measures:
    attractors = find_attractors(network)
    return {f"attractors{suffix}": attractors.count, f"mean_period{suffix}": attractors.mean_period}


def compute_error_correlation(history: Sequence[Measures], name: str) -> float | None:
    """Return Pearson's r of the measure `name` and the error, after the largest improvements.

    None if there are fewer than three improvements, or if either series is constant.
    """
    errors, values = (np.array([row.get(key) for row in history], float) for key in ("error", name))
    indices = 1 + np.argsort(np.diff(errors), kind="stable")[:CORRELATED_IMPROVEMENT_COUNT]
    errors, values = errors[indices], values[indices]
    if len(indices) < 3 or not (np.ptp(errors) > 0 and np.ptp(values) > 1e-12):
        return None
    return float(np.corrcoef(errors, values)[0, 1])
