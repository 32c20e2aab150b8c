"""Simulation and training speed, in CPU time, as ratios to Enki in the same run."""

import itertools
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import (
    BN_EPUCK,
    FIRST_SEED,
    ProcessMeasurement,
    create_parser,
    create_temporary_directory,
    measure_process,
    print_table,
)
from benchmarks.enki import measure_enki_rate, run_in_enki
from bn_controller import Controller
from bn_trainer import evaluate, train

REPETITION_COUNT = 7
TRAINING_TARGETS = {  # in millions of Enki ticks
    "obstacle_avoidance": 1,
    "phototaxis": 1,
    "sequence": 1.3,
    "thesis/sequence --algorithm sd --evaluations 100000": 1,
}


def measure_tick_rate(controller: Controller, trials: int, **options: Any) -> float:
    """Ticks per CPU second through `evaluate`, with the drawing of trials included."""
    evaluate(controller, trials=1, jobs=1, **options)
    start = time.process_time()
    ticks = evaluate(controller, trials=trials, seed=FIRST_SEED, jobs=1, **options).ticks
    return ticks / (time.process_time() - start)


def measure_ratio_to_enki(
    controller: Controller,
    trials: int,
    enki_controller: str | Path = "obstacle_avoidance",
    **options: Any,
) -> float:
    """The median of short alternating runs, since a machine's speed can halve within seconds."""
    ratios = []
    for _ in range(REPETITION_COUNT):
        enki_result = run_in_enki(enki_controller, 40)
        tick_rate = measure_tick_rate(controller, trials // REPETITION_COUNT, **options)
        ratios.append(tick_rate * enki_result.cpu_seconds / enki_result.ticks.sum())
    return statistics.median(ratios)


def train_solved_controllers(
    task: str, run_count: int, output_directory: str, **options: Any
) -> Iterator[tuple[Controller, Path]]:
    """The first controllers that solve a task."""
    seed = FIRST_SEED
    while run_count:
        run = train(task, out=Path(output_directory, task, str(seed)), seed=seed, **options)
        if run.solved:
            yield run.controller, run.folder
        seed, run_count = seed + 1, run_count - run.solved


def build_clutter_settings(obstacle_count: int, side: float) -> dict[str, Any]:
    """Settings for `explore`: a square enclosure with randomly placed discs and boxes."""
    rng = np.random.default_rng(FIRST_SEED)
    shapes = [
        {"centre": rng.uniform(0, side, 2).tolist()}
        | ({"radius": 0.05} if i % 2 else {"size": [0.12, 0.06], "angle": rng.uniform(0, 180)})
        for i in range(obstacle_count)
    ]
    return {
        "arena": {"enclosure": [side, side], "obstacles": shapes},
        "start.x": [0, side],
        "start.y": [0, side],
        "objective.stop_at_goal": False,
    }


def format_median_and_range(values: list[float], digits: int = 0) -> str:
    low, middle, high = (
        f"{statistic(values):,.{digits}f}" for statistic in (min, statistics.median, max)
    )
    return f"{middle} ({low} to {high})"


def measure_simulation(
    run_count: int, trials: int, output_directory: str
) -> Iterator[tuple[str, str, str]]:
    enki_rate = measure_enki_rate()
    yield "Enki in the corridor, ticks/s", f"{enki_rate:,.0f}", ""
    for task, target in ("thesis/obstacle_avoidance", "200"), ("obstacle_avoidance", "150"):
        ratios = [
            measure_ratio_to_enki(c, trials, path)
            for c, path in train_solved_controllers(task, run_count, output_directory)
        ]
        yield (
            f"`{task}`, times Enki under the same controller",
            format_median_and_range(ratios),
            target,
        )
    controllers = train_solved_controllers(
        "thesis/sequence", run_count, output_directory, algorithm="auto"
    )
    ratios = [measure_ratio_to_enki(controller, trials) for controller, _ in controllers]
    yield "`thesis/sequence`, times Enki", format_median_and_range(ratios), "200"

    controllers = train_solved_controllers("clutter", run_count, output_directory)
    ratios = [measure_ratio_to_enki(controller, trials) for controller, _ in controllers]
    yield "`clutter`, times Enki", format_median_and_range(ratios), "100"

    explore_controllers = [
        controller
        for controller, _ in train_solved_controllers("explore", run_count, output_directory)
    ]
    arenas = {
        "`explore` (6 shapes on 1 m²), times Enki": {},
        "24 shapes on 4 m², times Enki": build_clutter_settings(20, 2),
        "240 shapes on 40 m², times Enki": build_clutter_settings(236, 40**0.5),
        "24 shapes on 40 m², times Enki": build_clutter_settings(20, 40**0.5),
    }
    for name, settings in arenas.items():
        ratios = [
            measure_ratio_to_enki(c, trials // 4, settings=settings) for c in explore_controllers
        ]
        yield name, format_median_and_range(ratios), "50"

    rate = measure_tick_rate(Controller.load("obstacle_avoidance"), 30, backend="pybullet")
    yield "PyBullet, ticks/s", f"{rate:,.0f}", f"{enki_rate * 10_000 / 237_000:,.0f}"


def measure_training(run_count: int, output_directory: str) -> Iterator[tuple[str, str, str]]:
    """Enki runs between the runs, since the machine's speed drifts."""
    paths = (f"{output_directory}/run-{number}" for number in itertools.count())

    def measure_run(arguments: str, seed: int, **options: Any) -> ProcessMeasurement:
        command = f"train {arguments} --seed {seed} --out".split()
        return measure_process(*BN_EPUCK, *command, next(paths), **options)

    cold = measure_run("sequence", FIRST_SEED, env={"NUMBA_CACHE_DIR": f"{output_directory}/cache"})
    warm = min(measure_run("sequence", FIRST_SEED).wall_seconds for _ in range(2))
    yield (
        "First compilation for `train sequence`, s by the clock",
        f"{cold.wall_seconds - warm:.0f}",
        "",
    )
    for arguments, target in TRAINING_TARGETS.items():
        seconds, tick_counts = [], []
        for seed in range(FIRST_SEED, FIRST_SEED + run_count):
            seconds.append(measure_run(f"{arguments} --jobs 1", seed).cpu_seconds)
            enki_result = run_in_enki("obstacle_avoidance", 40)
            tick_counts.append(
                seconds[-1] * enki_result.ticks.sum() / enki_result.cpu_seconds / 1e6
            )
        median_seconds = f"; {statistics.median(seconds):.1f} CPU s"
        name = f"`train {arguments}`, million Enki ticks"
        yield name, format_median_and_range(tick_counts, 2) + median_seconds, str(target)
    for command, target in ("evaluate sequence", "1"), ("explain sequence", "1"), ("--help", ""):
        seconds = [measure_process(*BN_EPUCK, *command.split()).cpu_seconds for _ in range(5)]
        yield f"`{command}`, CPU s", format_median_and_range(seconds, 2), target


def main() -> None:
    quick = create_parser(__doc__).parse_args().quick
    with create_temporary_directory() as output_directory:
        header = "Measure", "Median (range)", "Target"
        print_table(
            header,
            measure_simulation(1 if quick else 3, 2000 if quick else 20_000, output_directory),
        )
        print_table(header, measure_training(1 if quick else 5, output_directory))


if __name__ == "__main__":
    main()
