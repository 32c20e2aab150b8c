"""How often the default training solves a task, and how its controllers do on further trials.

Each run is a `bn-epuck train --jobs 1` process of its own; as many run at once as there are cores.
"""

import itertools
import json
import statistics
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import loky
import numpy as np

from benchmarks.common import (
    BN_EPUCK,
    FIRST_SEED,
    create_parser,
    create_temporary_directory,
    measure_process,
    print_table,
)
from benchmarks.enki import measure_enki_rate
from benchmarks.training import TrainingOutcome, format_ablation, measure_success_rate, run_training
from bn_trainer import load_task
from bn_trainer.schema.robot import require_robot_task

MAIN_TASKS = "obstacle_avoidance", "phototaxis", "sequence"
TASKS = *MAIN_TASKS, "thesis/sequence", "explore", "line_following", "phototaxis_obstacles"


@dataclass(frozen=True)
class RunOutcome:
    training: TrainingOutcome
    success_rates: dict[str, float]
    """Success rates of a solved controller."""


def measure_pattern_success_rate(run_directory: Path) -> float:
    """The share of the thesis's 64 patterns on which a controller succeeds."""
    task = require_robot_task(load_task("thesis/sequence"))
    trials = task.sample_trials(64, np.random.default_rng(0))
    trials.colours[:, 2:-1:2] = list(itertools.product((0, 1), repeat=6))
    return measure_success_rate(run_directory, trials)


def measure_success_rates(
    task: str, run_directory: Path, uses_pybullet: bool
) -> Iterator[tuple[str, float]]:
    if task == "thesis/sequence":
        yield "all 64 patterns", measure_pattern_success_rate(run_directory)
    floors = {"": []}
    if task == "sequence":
        floors[", 20 stripes"] = ["--set=arena.stripes.count=20"]
    for floor, settings in floors.items() if task in MAIN_TASKS else ():
        for backend, trials in [("kinematic", 1000), *[("pybullet", 100)] * uses_pybullet]:
            options = f"--backend {backend} --trials {trials} --jobs 1 --json".split()
            result = json.loads(
                measure_process(*BN_EPUCK, "evaluate", run_directory, *options, *settings).stdout
            )
            yield f"{trials:,} {backend}{floor}", result["success_rate"]


def run_seed(task: str, seed: int, directory: Path, uses_pybullet: bool) -> RunOutcome:
    training = run_training(task, seed, directory)
    rates = measure_success_rates(task, training.directory, uses_pybullet)
    return RunOutcome(training, dict(rates) if training.scores["solved"] else {})


def format_row(task: str, outcomes: list[RunOutcome], enki_rate: float) -> tuple[str, ...]:
    trainings, rates = [o.training for o in outcomes], [o.success_rates for o in outcomes]
    names = dict.fromkeys(itertools.chain(*rates))
    proofs, seconds = [t.scores["proved"] for t in trainings], [t.cpu_seconds for t in trainings]
    return (
        f"`{task}`",
        f"{sum(t.scores['solved'] for t in trainings)} of {len(outcomes)}",
        str(sum(map(bool, proofs))) if proofs[0] is not None else "",
        f"{statistics.median(seconds):.1f}, {max(seconds):.0f}",
        f"{statistics.median(seconds) * enki_rate / 1e6:.1f}",
        format_ablation(trainings),
        "; ".join(f"{name}: {min(rate.get(name, 1) for rate in rates):.1%}" for name in names),
    )


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("tasks", nargs="*", default=TASKS)
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    parser.add_argument("--jobs", type=int, default=loky.cpu_count())
    parser.add_argument("--pybullet-seeds", type=int, default=30, help="with further trials in it")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + (2 if options.quick else 30))
    with create_temporary_directory() as directory, ThreadPoolExecutor(options.jobs) as threads:
        run_training("sequence", 0, Path(directory, "warm-up"))

        def run_seeds(task: str) -> list[RunOutcome]:
            pybullet_seeds, path = seeds[: options.pybullet_seeds], Path(directory)
            return list(threads.map(lambda s: run_seed(task, s, path, s in pybullet_seeds), seeds))

        header = "Task", "Solved", "Proved", "CPU s: median, most", "Million Enki ticks"
        print_table(
            (*header, "Best with a sense blanked", "Worst solved controller"),
            (format_row(task, run_seeds(task), measure_enki_rate()) for task in options.tasks),
        )


if __name__ == "__main__":
    main()
