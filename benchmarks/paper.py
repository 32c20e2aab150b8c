"""The paper's tasks: the speed of its searches, and how often `auto` solves them."""

import statistics
import time
from collections.abc import Iterator
from typing import Any

from benchmarks.common import (
    BN_EPUCK,
    FIRST_SEED,
    create_parser,
    create_temporary_directory,
    measure_process,
    print_table,
)
from benchmarks.enki import measure_enki_rate
from bn_trainer import load_task
from bn_trainer.core.options import ExecutionOptions
from bn_trainer.core.results import Verdict
from bn_trainer.tasks.registry import create_task_kind

BOOLNET_RATE = 550_000  # state transitions per second of its compiled core, at N = 100
GOALS = "reach", "window", "fixed_point"

Row = tuple[str, str, str]


def run_search(name: str, seed: int, **search: Any) -> tuple[Verdict, int, float]:
    """One search's verdict, evaluations and CPU seconds."""
    task = load_task(f"paper/{name}", {f"search.{key}": value for key, value in search.items()})
    start = time.process_time()
    optimiser = create_task_kind(task).create_optimiser(seed, ExecutionOptions())
    while not optimiser.is_finished:
        optimiser.run_time_slice()
    seconds = time.process_time() - start
    verdict = create_task_kind(task).compute_verdict(
        create_task_kind(task).build_controller(optimiser.best_network), seed, ExecutionOptions()
    )
    return verdict, optimiser.evaluation_count, seconds


def measure_trajectory_speed(seeds: range) -> Iterator[Row]:
    """Without shortcuts, every evaluation simulates all of its 1,000 steps."""
    run_search("window", 0, evaluations=10)  # loads the compiled code
    for label, target, search in (
        ("all simulated", "20 times", {"shortcuts": False, "evaluations": 10_000}),
        ("with shortcuts, counting those skipped", "", {}),
    ):
        _, evaluations, seconds = zip(
            *(run_search("window", s, **search) for s in seeds), strict=True
        )
        rate = 1000 * sum(evaluations) / sum(seconds)
        result_text = (
            f"{rate:,.0f} a second, {rate / BOOLNET_RATE:.0f} times BoolNet's {BOOLNET_RATE:,}"
        )
        yield f"ils-paper, N = 100: transitions, {label}", result_text, target


def measure_density_speed(seeds: range) -> Iterator[Row]:
    target = f"{1e6 / measure_enki_rate():.2f} s, Enki's million ticks"
    run_search("density", 0, evaluations=10)
    for algorithm in "ils-paper", "ga-steady":
        slowest = max(run_search("density", seed, algorithm=algorithm)[2] for seed in seeds)
        yield f"{algorithm}, density, 150,000 evaluations", f"{slowest:.2f} CPU s at most", target
    with create_temporary_directory() as output_directory:
        command = *BN_EPUCK, "train", "paper/density", "--seed", FIRST_SEED, "--out"
        measure_process(*command, f"{output_directory}/warm", "--evaluations", 10)
        measurement = measure_process(*command, f"{output_directory}/timed")
    yield "The whole `train paper/density` command", f"{measurement.cpu_seconds:.2f} CPU s", target


def measure_auto_success(seeds: range) -> Iterator[Row]:
    for goal in GOALS:
        runs = [run_search(goal, seed, algorithm="auto") for seed in seeds]
        verdicts, evaluations, _ = zip(*runs, strict=True)
        yield (
            f"auto, {goal}: solved on time",
            f"{sum(verdict.solved for verdict in verdicts)} of {len(seeds)}, "
            f"in at most {max(evaluations):,} evaluations",
            "29 of 30, in 100,000",
        )
    for algorithm, target in ("auto", "below the majority rule's"), ("ils-paper", ""):
        results = [run_search("density", seed, algorithm=algorithm)[0].results for seed in seeds]
        network_error, majority_error = (
            statistics.median(result[name].error for result in results)
            for name in ("test", "majority rule")
        )
        result_text = f"{network_error:.4f}; the majority rule has {majority_error:.4f}"
        yield f"{algorithm}, density, N = 21: median test error", result_text, target


def generate_rows(quick: bool) -> Iterator[Row]:
    seeds = range(FIRST_SEED, FIRST_SEED + (2 if quick else 30))
    yield from measure_trajectory_speed(seeds[:5])
    yield from measure_auto_success(seeds)
    yield from measure_density_speed(seeds[:5])


def main() -> None:
    print_table(
        ("Measure", "Result", "Target"), generate_rows(create_parser(__doc__).parse_args().quick)
    )


if __name__ == "__main__":
    main()
