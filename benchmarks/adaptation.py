"""Online adaptation: the published baseline, learning, recovery from damage, and speed."""

import contextlib
import itertools
import os
import signal
import statistics
import subprocess
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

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
from bn_controller import Controller, Readings
from bn_controller.adaptation.controller import AdaptiveController
from bn_controller.common.files import write_yaml
from bn_trainer import evaluate, load_task, train
from bn_trainer.api.adaptation import Adaptation, build_random_controller, run_online_search
from bn_trainer.core.options import ExecutionOptions
from bn_trainer.core.results import EvaluationResult
from bn_trainer.episodes.adaptation import run_adaptation
from bn_trainer.episodes.episode import EpisodeConfig
from bn_trainer.schema.robot import RobotTaskSchema, require_robot_task

PUBLISHED_RECORDS = {0.1: 0.018, 0.21: 0.675, 0.5: 0.854, 0.79: 0.869, 0.9: 0.85}
FAULTS: dict[str, list[dict[str, Any]]] = {"none": []}
FAULTS |= {
    f"sensors {i} and {j} dead": [{"sense": "proximity", "sensors": [i, j]}]
    for i, j in itertools.pairwise([*range(8), 0])
}
FAULTS |= {
    f"{side} wheel at half speed": [{"wheel": side, "gain": 0.5}] for side in ("left", "right")
}
LINK_FAULTS = FAULTS["sensors 1 and 2 dead"]  # the worst for the shipped controller
PARTS = "random", "recovery", "speed", "links"

type Rows = Iterator[Sequence[object]]


def load_navigation(settings: dict[str, Any]) -> RobotTaskSchema:
    return require_robot_task(load_task("navigation", settings))


def load_random_task(bias: float = 0.79, node_count: int = 100) -> RobotTaskSchema:
    network = {"nodes": node_count, "k": 3, "bias": bias}
    return load_navigation({"search": {"algorithm": "sd"}, "network": network})


def format_median(results: Iterable[EvaluationResult]) -> str:
    return f"{statistics.median(result.measures['mean_score'] for result in results):.2f}"


def measure_random_starts(seeds: range, minutes: float) -> Rows:
    def adapt_network(method: str, bias: float, minutes: float, seed: int) -> Adaptation:
        task = load_random_task(bias)
        controller = AdaptiveController(build_random_controller(task, seed), method, seed)
        return run_online_search(task, controller, minutes, seed, ExecutionOptions())

    cases = [("rewiring", bias, 120 * minutes) for bias in PUBLISHED_RECORDS]
    for method, bias, duration in *cases, ("repair", 0.79, 3 * minutes):
        runs = [adapt_network(method, bias, duration, seed) for seed in seeds]
        record = statistics.median(max(run.epoch_scores) for run in runs)
        published = PUBLISHED_RECORDS[bias] if method == "rewiring" else ""
        fresh = format_median(run.after for run in runs)
        yield f"`{method}`", bias, f"{duration / 60:g}", f"{record:.3f}", published, fresh


def measure_recovery(seeds: range, minutes: float, directory: Path) -> Rows:
    initial = Controller.load("navigation")
    for index, (name, faults) in enumerate(FAULTS.items()):
        task = load_navigation({"faults": faults, "check": {"trials": 100, "pybullet_trials": 0}})
        runs = [
            run_online_search(
                task, AdaptiveController(initial, seed=s), minutes, s, ExecutionOptions()
            )
            for s in seeds
        ]
        offline = train(task, out=directory / f"offline-{index}", seed=FIRST_SEED, jobs=1)
        results = (run.before for run in runs), (run.after for run in runs)
        yield name, *map(format_median, results), format_median([offline.results["kinematic"]])


def measure_speed() -> Rows:
    task, controller = load_navigation({}), AdaptiveController(Controller.load("navigation"))
    arguments = EpisodeConfig.from_task(task), task.sample_trials(1, np.random.default_rng(0))
    list(run_adaptation(controller, *arguments, 1))
    start = time.process_time()
    list(run_adaptation(controller, *arguments, 5_000_000))
    ratio = 5_000_000 / (time.process_time() - start) / measure_enki_rate()
    yield "Simulated adaptation, times Enki", f"{ratio:.0f}", 50
    controller = AdaptiveController(build_random_controller(load_random_task(node_count=1000), 0))
    readings, durations = Readings([0.01] * 8, [0.0] * 8, [1.0] * 3), []
    for _ in range(5000):
        start = time.perf_counter()
        controller.step(readings)
        durations.append(time.perf_counter() - start)
    yield "The longest adapting step at N = 1,000, ms", f"{1e3 * max(durations[1:]):.1f}", 100


def run_link(link: str, seed: int, minutes: float, parent: Path) -> str:
    """Adapt the shipped controller with `run --adapt`, and return its fresh score."""
    (directory := parent / f"{link}-{seed}").mkdir()
    task = load_navigation({"faults": LINK_FAULTS, "time_limit": 60 * minutes})
    write_yaml(directory / "task.yaml", task.as_dict())
    command = *BN_EPUCK, "run", "navigation", "--adapt", "--namespace", f"robot_{seed}", "--robot"
    if link == "topics":
        options = f"--task task.yaml --backend kinematic --speed 0 --trials 1 --seed {seed}"
        measure_process(*command, "sim", *options.split(), cwd=directory)
    else:
        emulator = *BN_EPUCK, "emulate", "task.yaml", "--seed", str(seed)
        with start_process(emulator, directory) as process:
            assert process.stdout and process.stdout.readline().startswith("Serving")
            with start_process((*command, "./epuck-port"), directory):
                time.sleep(60 * minutes)
    (path,) = directory.glob("runs/*/controller.json")
    return format_median([evaluate(path, settings={"faults": LINK_FAULTS}, trials=200)])


@contextlib.contextmanager
def start_process(command: Sequence[str], directory: Path) -> Iterator[subprocess.Popen[str]]:
    pipes: Any = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=directory, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGTERM)


def measure_links(seeds: range, minutes: float, directory: Path) -> Rows:
    """The emulator runs in real time, so its seeds run at once."""
    with ThreadPoolExecutor(len(seeds)) as executor:
        serial = executor.map(lambda seed: run_link("serial", seed, minutes, directory), seeds)
        yield "Topics", ", ".join(run_link("topics", seed, minutes, directory) for seed in seeds)
        yield "The emulator's serial protocol", ", ".join(serial)


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS, help=", ".join(PARTS))
    options = parser.parse_args()
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    os.environ.setdefault("ROS_DOMAIN_ID", "94")
    seeds = range(FIRST_SEED, FIRST_SEED + (1 if options.quick else 30))
    minutes = 1 if options.quick else 20
    with create_temporary_directory() as name:
        if "random" in options.parts:
            header = "Method", "Bias", "Hours", "Record", "Published record", "Fresh score"
            print_table(header, measure_random_starts(seeds, minutes))
        if "recovery" in options.parts:
            rows = measure_recovery(seeds, minutes, Path(name))
            print_table(("Fault", "Before", "After", "Trained with the fault"), rows)
        if "speed" in options.parts:
            print_table(("Measure", "Result", "Target"), measure_speed())
        if "links" in options.parts:
            print_table(("Link", "Fresh scores"), measure_links(seeds[:3], minutes, Path(name)))


if __name__ == "__main__":
    main()
