"""Each command on a small and on a large job: CPU time and peak memory of the whole process."""

import itertools
import math
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.common import (
    BN_EPUCK,
    FIRST_SEED,
    create_parser,
    create_temporary_directory,
    measure_process,
    print_table,
)
from bn_controller import Controller, Readings
from bn_controller.common.files import write_yaml
from bn_trainer import load_task
from bn_trainer.tasks.registry import create_task_kind

NO_PYBULLET = "--set check.pybullet_trials=0"
SEARCH = f"--out @ {NO_PYBULLET} --jobs 1 --evaluations 2000"

# A command, with the value of {} in the small job and in the large one. @ is a new path.
JOBS = {
    "`train` sd; N = 10, 1,000": (
        f"train thesis/obstacle_avoidance {SEARCH} --set network.nodes={{}}",
        10,
        1000,
    ),
    "`train` sd; K = 1, 6": (f"train thesis/sequence {SEARCH} --set network.k={{}}", 1, 6),
    "`train` ga; N = 10, 1,000": (
        f"train thesis/phototaxis {SEARCH} --algorithm ga --set network.nodes={{}}",
        10,
        1000,
    ),
    "`train` tabu; N = 10, 1,000": (
        f"train thesis/phototaxis {SEARCH} --algorithm tabu --set network.nodes={{}}",
        10,
        1000,
    ),
    "`train` annealing; N = 10, 1,000": (
        f"train thesis/phototaxis {SEARCH} --algorithm annealing --set network.nodes={{}}",
        10,
        1000,
    ),
    "`train` sd; 10, 100 trials": (
        f"train thesis/sequence {SEARCH} --set training.trials={{}}",
        10,
        100,
    ),
    "`train` auto; N = 10, 1,000": (
        f"train obstacle_avoidance {SEARCH} --set network.nodes={{}}",
        10,
        1000,
    ),
    "`train` auto; 12, 120 stripes": (
        f"train sequence --out @ {NO_PYBULLET} --jobs 1 --set arena.stripes.count={{}}",
        12,
        120,
    ),
    "`train` auto; 4, 1,000 walls": (f"train room-{{}}.yaml {SEARCH}", 4, 1000),
    "`train paper/window`; N = 10, 1,000": (
        "train paper/window --out @ --evaluations 20000 --set network.nodes={}",
        10,
        1000,
    ),
    "`evaluate`; 10,000, 100,000 trials": (
        "evaluate obstacle_avoidance --trials {}",
        10_000,
        100_000,
    ),
    "`evaluate`; 12, 120 stripes": ("evaluate sequence --set arena.stripes.count={}", 12, 120),
    "`evaluate`; 4, 1,000 walls": (
        "evaluate obstacle_avoidance --task room-{}.yaml --trials 5000",
        4,
        1000,
    ),
    "The same in PyBullet": (
        "evaluate obstacle_avoidance --task room-{}.yaml --backend pybullet --trials 10 --jobs 1",
        4,
        1000,
    ),
    "`evaluate`; N = 10, 1,000": ("evaluate {}.json --trials 100", "10-1", "1000-6"),
    "`evaluate` a policy object; 10, 100 trials": (
        "evaluate policy.py:Forward --task t_maze --trials {}",
        10,
        100,
    ),
    "`replay` a policy object; 4, 1,000 walls": (
        "replay policy.py:Forward --out @.gif --task room-{}.yaml",
        4,
        1000,
    ),
    "`replay`; 12, 120 stripes": (
        "replay sequence --out @.gif --set arena.stripes.count={}",
        12,
        120,
    ),
    "`replay`; 4, 1,000 walls": (
        "replay obstacle_avoidance --out @.gif --task room-{}.yaml",
        4,
        1000,
    ),
    "`replay`; N = 10, 1,000": ("replay {}.json --out @.gif", "10-1", "1000-6"),
    "`inspect`; N = 10, 1,000": ("inspect {}.json", "10-1", "1000-6"),
    "`explain`; N = 10, 1,000": ("explain {}.json", "10-1", "1000-6"),
    "`export` c; N = 10, 1,000": ("export {}.json --format c --out @", "10-1", "1000-6"),
    "`export` bnet; N = 10, 1,000": ("export {}.json --format bnet --out @", "10-1", "1000-6"),
    "`export` sbml; N = 10, 1,000": ("export {}.json --format sbml --out @", "10-1", "1000-6"),
    "`inspect` SBML; N = 10, 1,000": ("inspect {}.sbml", "10-1", "1000-6"),
    "`preview`; 4, 1,000 walls": ("preview room-{}.yaml --out @.png", 4, 1000),
    "`minimise`; N = 10, 1,000": (f"minimise {{}}.json {SEARCH}", "10-1", "1000-6"),
    "`floor`; 4, 40 stripes": ("floor sequence --out @.pdf --set arena.stripes.count={}", 4, 40),
}

POLICY_SOURCE = """
from bn_controller import Command

class Forward:
    def reset(self): pass
    def step(self, readings): return Command(0.05, 0.05)
"""
ENVIRONMENT_SCRIPT = """
import bn_trainer
environment = bn_trainer.make_env({})
environment.reset(seed=0)
actions = abs(environment.action_space.sample())
for _ in range(200):
    environment.step(actions)
"""
PROBLEM_SCRIPT = """
import bn_trainer, numpy
count, nodes = {}
problem = bn_trainer.make_problem("thesis/obstacle_avoidance", settings={{"network.nodes": nodes}})
shape = count, problem.genome_length
problem.evaluate_genomes(numpy.random.default_rng(0).integers(0, 2, shape, numpy.uint8))
"""
# The same for Python scripts.
SCRIPT_JOBS = {
    "`make_env`, 200 steps; 16, 16,384 environments": (
        ENVIRONMENT_SCRIPT,
        "'t_maze', num_envs=16",
        "'t_maze', num_envs=16384",
    ),
    "The same, 1,024 environments; 4, 1,000 walls": (
        ENVIRONMENT_SCRIPT,
        "'room-4.yaml', num_envs=1024",
        "'room-1000.yaml', num_envs=1024",
    ),
    "`evaluate_genomes`; 100, 10,000 genomes": (PROBLEM_SCRIPT, "100, 20", "10_000, 20"),
    "The same, 100 genomes; N = 10, 1,000": (PROBLEM_SCRIPT, "100, 10", "100, 1000"),
}


def write_inputs(working_directory: Path) -> None:
    """Round enclosures of 4 and 1,000 walls, and random controllers named `N-K`."""
    (working_directory / "policy.py").write_text(POLICY_SOURCE)
    for wall_count in 4, 1000:
        angles = np.linspace(0, math.tau, wall_count + 1)
        changes = {
            "arena": {"walls": [np.column_stack([np.cos(angles), np.sin(angles)]).tolist()]},
            "start": {"distance": [0, 0.5]},
            "time_limit": 120,
            "objective": {"distance": {"metres": 5.5}, "no_contact": {"stops": False}},
            "success": {},
        }
        write_yaml(
            working_directory / f"room-{wall_count}.yaml", load_task("explore", changes).as_dict()
        )
    for node_count, k in (10, 1), (1000, 6):
        network = {"nodes": node_count, "k": k, "bias": "chaotic"}
        task = load_task("thesis/phototaxis", {"network": network})
        controller = create_task_kind(task).build_controller(
            create_task_kind(task).create_search(FIRST_SEED).initial_network
        )
        controller.origin = {"task": task.as_dict()}
        controller.save(path := working_directory / f"{node_count}-{k}.json")
        measure_process(
            *BN_EPUCK, "export", path, "--format", "sbml", "--out", path.with_suffix(".sbml")
        )


def measure_commands(working_directory: Path, names: list[str]) -> Iterator[list[str]]:
    paths = (f"out-{number}" for number in itertools.count())

    def build_command(name: str, text: str) -> list[str]:
        if name in SCRIPT_JOBS:
            return [sys.executable, "-c", text]
        return [*BN_EPUCK, *text.replace("@", next(paths)).split()]

    for name in names:
        command, small, large = (JOBS | SCRIPT_JOBS)[name]
        measurements = [  # the first may compile
            measure_process(*build_command(name, command.format(size)), cwd=working_directory)
            for size in (small, small, large)
        ]
        yield [
            name,
            *(
                f"{measurement.cpu_seconds:.1f} s, {measurement.peak_megabytes:.0f} MB"
                for measurement in measurements[1:]
            ),
        ]


def measure_step_time(path: Path) -> str:
    controller, readings = Controller.load(path), Readings([math.inf] * 8, [0.5] * 8, [1.0] * 3)
    controller.step(readings)
    start = time.process_time()
    for _ in range(10_000):
        controller.step(readings)
    return f"{(time.process_time() - start) * 100:.0f} µs"


def main() -> None:
    names = list(JOBS | SCRIPT_JOBS)[: 2 if create_parser(__doc__).parse_args().quick else None]
    with create_temporary_directory() as name:
        write_inputs(working_directory := Path(name))
        step_times = [
            measure_step_time(working_directory / f"{size}.json") for size in ("10-1", "1000-6")
        ]
        rows = itertools.chain(
            [["`Controller.step`; N = 10, 1,000", *step_times]],
            measure_commands(working_directory, names),
        )
        print_table(("Job", "Small", "Large"), rows)


if __name__ == "__main__":
    main()
