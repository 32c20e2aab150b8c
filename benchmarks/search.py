"""How the default search does on tasks with no coupling, and how small its networks are.

Each run is a `bn-epuck train --jobs 1` process of its own; as many run at once as there are cores.
"""

import re
import statistics
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import loky
import numpy as np

from benchmarks.common import FIRST_SEED, create_parser, create_temporary_directory, print_table
from benchmarks.enki import measure_enki_rate
from benchmarks.training import TrainingOutcome, format_ablation, measure_success_rate, run_training
from bn_trainer import explain, load_task
from bn_trainer.schema.robot import require_robot_task

# The solved seeds of 10, and the median CPU time in millions of Enki ticks.
TARGETS = dict.fromkeys(["t_maze", "wall_following", "clutter", "line_with_gaps"], (10, 3))
TARGETS |= dict.fromkeys(["count_stripes", "foraging", "shelter", "u_trap"], (8, 20))
NODE_TARGETS = {"obstacle_avoidance": 4, "phototaxis": 4, "sequence": 10, "t_maze": 6}
HELD_OUT_PATHS = sorted(Path(__file__).with_name("held_out").glob("*.yaml"))
PARTS = "suite", "size", "held_out"


def format_range(values: Iterable[float], style: str = "g") -> str:
    values = list(values)
    return f"{statistics.median(values):{style}} ({min(values):{style}} to {max(values):{style}})"


def format_suite_row(task: str, outcomes: Sequence[TrainingOutcome], rate: float) -> Iterator[str]:
    solved_target, tick_target = TARGETS[task]
    seconds = [outcome.cpu_seconds for outcome in outcomes]
    yield f"`{task}`"
    yield f"{sum(o.scores['solved'] for o in outcomes)} of {len(outcomes)} ({solved_target} of 10)"
    yield format_range(seconds, ".0f")
    yield f"{statistics.median(seconds) * rate / 1e6:.1f} ({tick_target})"
    yield f"{max(outcome.peak_megabytes for outcome in outcomes):.0f}"
    yield format_ablation(outcomes)


def format_size_row(
    task: str, outcomes: Sequence[TrainingOutcome], unminimised: Sequence[TrainingOutcome]
) -> Iterator[str]:
    explanations = [explain(outcome.directory) for outcome in outcomes]
    controllers = [explanation.original for explanation in explanations]
    times = [statistics.median(o.cpu_seconds for o in each) for each in (outcomes, unminimised)]
    yield f"`{task}`"
    yield f"{sum(outcome.scores['solved'] for outcome in outcomes)} of {len(outcomes)}"
    node_counts = (len(c.network) - len(c.coupling.inputs) for c in controllers)
    yield f"{format_range(node_counts)}; target {NODE_TARGETS[task]}"
    yield format_range(
        len(re.findall("[a-z]\\w*", " ".join(e.rules.values()))) for e in explanations
    )
    yield format_range(explanation.states or np.inf for explanation in explanations)
    yield "{:.1f}, {:.1f}".format(*times)


def measure_even_ring(outcome: TrainingOutcome) -> float:
    """The success rate with the light sensors at the bearings of ARGoS."""
    trials = require_robot_task(load_task("phototaxis")).sample_trials(
        1000, np.random.default_rng(0)
    )
    bearings = np.radians(-22.5 - 45 * np.arange(8))
    trials.robot_parameters["light_cos"] = np.cos(bearings)
    trials.robot_parameters["light_sin"] = np.sin(bearings)
    return measure_success_rate(outcome.directory, trials)


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS, help=", ".join(PARTS))
    parser.add_argument("--jobs", type=int, default=loky.cpu_count())
    parser.add_argument("--out", help="keep the runs in this directory")
    options = parser.parse_args()
    seeds = range(FIRST_SEED, FIRST_SEED + (1 if options.quick else 10))
    with create_temporary_directory() as directory, ThreadPoolExecutor(options.jobs) as threads:
        directory = options.out or directory
        run_training("sequence", 0, Path(directory, "warm-up"))

        def run_seeds(task: str, group: str, *arguments: str) -> list[TrainingOutcome]:
            path = Path(directory, group)
            return list(threads.map(lambda s: run_training(task, s, path, *arguments), seeds))

        if "suite" in options.parts:
            header = "Task", "Solved (target)", "CPU s", "Million Enki ticks (target)", "Peak MB"
            print_table(
                (*header, "Best with a sense blanked"),
                (
                    [*format_suite_row(task, run_seeds(task, "suite"), measure_enki_rate())]
                    for task in TARGETS
                ),
            )
        if "size" in options.parts:
            runs = {task: run_seeds(task, "size") for task in NODE_TARGETS}
            plain_runs = {t: run_seeds(t, "plain", "--set=auto.minimise=false") for t in runs}
            print_table(
                ("Task", "Solved", "Nodes", "Literals", "States", "CPU s; without minimising"),
                ([*format_size_row(task, runs[task], plain_runs[task])] for task in runs),
            )
            worst_rate = min(map(measure_even_ring, runs["phototaxis"]))
            print(f"The worst `phototaxis` controller at ARGoS's bearings: {worst_rate:.1%}.\n")
        if "held_out" in options.parts:
            path = Path(directory, "held_out")
            outcomes = threads.map(lambda p: run_training(str(p), seeds[0], path), HELD_OUT_PATHS)
            print_table(
                ("Task", "Solved", "Kinematic trials passed", "CPU s", "With a sense blanked"),
                (
                    (
                        f"`{task_path.stem}`",
                        "yes" if outcome.scores["solved"] else "no",
                        f"{outcome.scores['checks']['kinematic']['success_rate']:.1%}",
                        f"{outcome.cpu_seconds:.0f}",
                        format_ablation([outcome]),
                    )
                    for task_path, outcome in zip(HELD_OUT_PATHS, outcomes, strict=True)
                ),
            )


if __name__ == "__main__":
    main()
