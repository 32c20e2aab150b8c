"""Five designs for each swarm mission, and the cost of a robot's tick beside Enki's."""

import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from benchmarks.common import (
    BN_EPUCK,
    FIRST_SEED,
    create_parser,
    create_temporary_directory,
    measure_process,
    print_table,
)
from benchmarks.speed import measure_ratio_to_enki
from benchmarks.training import TrainingOutcome, run_training
from bn_controller import Controller
from bn_trainer import load_task
from bn_trainer.core.results import format_score
from bn_trainer.schema.robot import require_robot_task
from bn_trainer.tasks.scores import PSEUDO_REALITY, RANDOM_WALK, build_random_walk

# Gianduja's median in ARGoS, where one is published.
MISSIONS = {"aggregation": "14,712", "stop": "43,579", "decision": "21,064"}
MISSIONS |= dict.fromkeys(["two_spots", "foraging", "aac", "shelter"], "")


def format_row(mission: str, outcomes: Sequence[TrainingOutcome]) -> Iterator[str]:
    """Each figure is the median, over the designs, of a measure of the verdict."""

    def list_values(check: str, measure: str = "strict_median_score") -> list[float]:
        return [outcome.scores["checks"][check]["measures"][measure] for outcome in outcomes]

    def format_median(values: list[float]) -> str:
        return format_score(statistics.median(values))

    medians = list_values("kinematic")
    yield f"`{mission}`"
    yield f"{format_median(medians)} ({format_score(min(medians))} to {format_score(max(medians))})"
    yield MISSIONS[mission]
    yield format_median(list_values("kinematic", "strict_mean_score"))
    yield format_median(list_values(PSEUDO_REALITY))
    yield format_median(list_values(RANDOM_WALK))
    yield format_median([outcome.scores["evaluations"] for outcome in outcomes])
    yield format_median([outcome.cpu_seconds for outcome in outcomes])


def build_square_settings(robot_count: int) -> dict[str, Any]:
    """A square at the missions' density of robots, with a spot for every 20 of them."""
    side = (robot_count * 4.83 / 20) ** 0.5
    patch = {
        "count": robot_count // 20,
        "centre": [[0, side]] * 2,
        "radius": 0.3,
        "colour": "white",
    }
    arena = {"enclosure": [side, side], "floor": "grey", "patches": [patch]}
    arena["zones"] = {"spot": {"centre": [side / 2] * 2, "radius": 0.3}}
    return {"robots": robot_count, "arena": arena, "start": {"x": [0, side], "y": [0, side]}}


def measure_speed(directories: dict[str, Path]) -> Iterator[tuple[str, str]]:
    task = require_robot_task(load_task("swarm/aggregation"))
    yield "A random walk", f"{measure_ratio_to_enki(build_random_walk(task), 140, task=task):.0f}"
    for mission, directory in directories.items():
        yield (
            f"A design for `{mission}`",
            f"{measure_ratio_to_enki(Controller.load(directory), 70):.0f}",
        )
    if directory := directories.get("aggregation"):
        for robot_count, trial_count in (20, 70), (1000, 7):
            settings = build_square_settings(robot_count)
            ratio = measure_ratio_to_enki(
                Controller.load(directory), trial_count, settings=settings
            )
            options = [f"--set={key}={value}" for key, value in settings.items()]
            process = measure_process(*BN_EPUCK, "evaluate", directory, "--trials=2", *options)
            name = f"That for `aggregation`, with {robot_count:,} robots in a square"
            yield name, f"{ratio:.0f}; {process.peak_megabytes:.0f} MB"


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("missions", nargs="*", default=list(MISSIONS))
    parser.add_argument("--evaluations", help="episodes per design, instead of the default")
    parser.add_argument("--out", help="keep the runs in this directory")
    options = parser.parse_args()
    seeds = range(FIRST_SEED, FIRST_SEED + (1 if options.quick else 5))
    budget = "200" if options.quick else options.evaluations
    with create_temporary_directory() as name:
        arguments = Path(options.out or name), *(["--evaluations", budget] if budget else [])
        directories = {}

        def design_mission(mission: str) -> list[str]:
            outcomes = [run_training(f"swarm/{mission}", seed, *arguments) for seed in seeds]
            directories[mission] = outcomes[0].directory
            return list(format_row(mission, outcomes))

        header = "Mission", "Median (range)", "Gianduja", "Mean", "Pseudo-reality", "Random walk"
        print_table((*header, "Episodes", "CPU s"), map(design_mission, options.missions))
        print_table(("Controller", "Times Enki, per robot tick"), measure_speed(directories))


if __name__ == "__main__":
    main()
