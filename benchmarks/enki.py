"""The baseline: Enki's C++ e-puck under one of our controllers. Needs g++ and libenki-dev."""

import functools
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.common import BN_EPUCK, FIRST_SEED, create_temporary_directory, measure_process
from bn_trainer.api.evaluation import load_controller_and_task
from bn_trainer.core.random_streams import RandomStream
from bn_trainer.schema.robot import require_robot_task


@dataclass(frozen=True)
class EnkiResult:
    """One entry for each trial."""

    ticks: NDArray[np.int64]
    contact: NDArray[np.int64]
    exited: NDArray[np.int64]
    cpu_seconds: float


@functools.cache
def _build_program(controller: str | Path) -> tempfile.TemporaryDirectory[str]:
    build_directory, source = create_temporary_directory(), Path(__file__).with_suffix(".cpp")
    source_path, program = (
        Path(build_directory.name, "controller.c"),
        Path(build_directory.name, "enki"),
    )
    measure_process(*BN_EPUCK, "export", controller, "--format", "c", "--out", source_path)
    measure_process("g++", "-O2", "-I", build_directory.name, source, "-lenki", "-o", program)
    return build_directory


def run_in_enki(controller: str | Path, trial_count: int) -> EnkiResult:
    """Export a corridor controller as C, and run it in Enki from its task's starts."""
    loaded_controller, task = load_controller_and_task(controller)
    task = require_robot_task(task)
    assert task.arena.corridor
    robots = task.sample_trials(
        trial_count, RandomStream.EVALUATION.create_generator(FIRST_SEED)
    ).robot_parameters
    if task.time_factor:
        tick_limits = robots["x"] / task.top_speed / loaded_controller.tick * task.time_factor
    else:
        tick_limits = np.full(trial_count, task.tick_limit)
    starts = zip(robots["x"], robots["y"], robots["heading"], tick_limits.astype(int), strict=True)
    sizes = task.arena.corridor_length, task.arena.corridor.width, loaded_controller.tick
    *rows, cpu_seconds = subprocess.check_output(
        [Path(_build_program(controller).name, "enki"), *map(str, sizes)],
        input="\n".join(" ".join(map(str, start)) for start in starts),
        text=True,
    ).splitlines()
    return EnkiResult(*np.loadtxt(rows, np.int64, ndmin=2).T, float(cpu_seconds))  # type: ignore[call-arg]


@functools.cache
def measure_enki_rate(controller: str | Path = "obstacle_avoidance") -> float:
    """Enki's ticks per CPU second in the corridor."""
    result = run_in_enki(controller, 400)
    return float(result.ticks.sum() / result.cpu_seconds)
