"""The speed of policy objects, environments and `evaluate_genomes`, in CPU time on one core."""

import itertools
import statistics
import time
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np

from benchmarks.common import FIRST_SEED, create_parser, print_table
from benchmarks.enki import run_in_enki
from bn_controller import Controller
from bn_controller.search.engine import SearchState, ask_candidate, get_candidate, tell_error
from bn_trainer import evaluate, load_task, make_env, make_problem
from bn_trainer.core.options import ExecutionOptions
from bn_trainer.episodes.episode import EpisodeConfig
from bn_trainer.episodes.runner import run_trials
from bn_trainer.optimisation.optimiser import SingleSearch
from bn_trainer.tasks.registry import create_task_kind
from bn_trainer.tasks.robot import RobotTaskKind

ENV_COUNT = 1024
ACTION_COUNT = 16  # sampled in advance, and applied cyclically
ENVIRONMENT_TASKS = "obstacle_avoidance", "phototaxis", "sequence", "t_maze", "clutter"
PROBLEM_TASKS = (
    "thesis/obstacle_avoidance",
    "thesis/phototaxis",
    "thesis/sequence",
    "t_maze",
    "clutter",
)

type Workload = Callable[[], int]
"""Runs briefly, and returns the number of simulated ticks."""


def measure_seconds(function: Callable[[], Any]) -> tuple[float, Any]:
    start = time.process_time()
    result = function()
    return time.process_time() - start, result


def compare_with_enki(workload: Workload, repetition_count: int) -> tuple[str, str]:
    """The median rate and ratio of alternating runs. The first call of `workload` may compile."""
    workload()
    rates, ratios = [], []
    for _ in range(repetition_count):
        enki_result = run_in_enki("obstacle_avoidance", 40)
        seconds, tick_count = measure_seconds(workload)
        rates.append(tick_count / seconds)
        ratios.append(rates[-1] * enki_result.cpu_seconds / enki_result.ticks.sum())
    return f"{statistics.median(rates):,.0f}", f"{statistics.median(ratios):.3g}"


def create_environment_workload(
    task: str, num_envs: int | None, step_count: int, is_forward: bool = False
) -> Workload:
    """Random actions. Resets take time, and count as no tick.

    With `is_forward` no wheel reverses, so that robots soon hit a wall and resets are frequent.
    """
    environment = make_env(task, num_envs=num_envs)
    environment.action_space.seed(FIRST_SEED)
    actions = np.array([environment.action_space.sample() for _ in range(ACTION_COUNT)])
    actions = np.abs(actions) if is_forward else actions

    def run_steps() -> int:
        environment.reset(seed=FIRST_SEED)
        tick_count = 0
        for step in range(step_count):
            _, _, terminated, truncated, info = environment.step(actions[step % len(actions)])
            tick_count += int(np.count_nonzero(info["ticks"]))
            if num_envs is None and (terminated or truncated):
                environment.reset()
        return tick_count

    return run_steps


def measure_simulation(repetition_count: int, step_count: int) -> Iterator[tuple[str, ...]]:
    for task, is_forward in itertools.product(ENVIRONMENT_TASKS, (False, True)):
        workload = create_environment_workload(task, ENV_COUNT, step_count, is_forward)
        name = f"{ENV_COUNT:,} environments of `{task}`" + ", only forward" * is_forward
        yield name, *compare_with_enki(workload, repetition_count), "10"
    workload = create_environment_workload("obstacle_avoidance", None, 10 * step_count)
    yield "One environment", *compare_with_enki(workload, repetition_count), ""
    controller = Controller.load("obstacle_avoidance")
    policy = SimpleNamespace(reset=controller.reset, step=controller.step)

    def run_policy() -> int:
        return evaluate(policy, "obstacle_avoidance", trials=5, seed=FIRST_SEED).ticks

    yield "`evaluate`, a policy object", *compare_with_enki(run_policy, repetition_count), ""


def compare_with_search(name: str, count: int, repetition_count: int) -> tuple[str, ...]:
    """Both score the same networks in full, so both simulate the same ticks."""
    settings = {"network.bias": "chaotic", "search.shortcuts": False}
    problem = make_problem(name, seed=FIRST_SEED, settings=settings)
    walk_settings = {"search.evaluations": count, "search.tolerance": 1e9}
    kind, options = create_task_kind(load_task(problem.task, walk_settings)), ExecutionOptions()
    fitness, genomes = kind.create_fitness(FIRST_SEED, options), []

    def record_genomes(state: SearchState) -> None:
        while ask_candidate(state):
            genomes.append(get_candidate(state).genome.table[-problem.genome_length :].copy())
            tell_error(state, 1.0)

    def run_search(search: SingleSearch) -> None:
        while not search.is_finished:
            search.run_time_slice()

    kind.create_search(FIRST_SEED).trace_errors(record_genomes)
    batch, search_times, problem_times = np.array(genomes), [], []
    for _ in range(repetition_count + 1):  # the first may compile
        search = SingleSearch(kind.create_search(FIRST_SEED), fitness)
        search_times.append(measure_seconds(lambda search=search: run_search(search))[0])
        seconds, errors = measure_seconds(lambda: problem.evaluate_genomes(batch))
        problem_times.append(seconds)
        assert search.evaluation_count == count and search.error == errors.min()
    assert isinstance(kind, RobotTaskKind)
    config, trials = EpisodeConfig.from_task(kind.task), kind.get_training_trials(FIRST_SEED)
    controllers = map(problem.build_controller, batch)
    tick_count = sum(run_trials(config, c, trials, options)["ticks"].sum() for c in controllers)
    ratio = np.median(np.divide(search_times, problem_times)[1:])
    rates = (f"{tick_count / np.median(t[1:]):,.0f}" for t in (search_times, problem_times))
    return f"`{name}`", *rates, f"{ratio:.0%}", "80%"


def main() -> None:
    quick = create_parser(__doc__).parse_args().quick
    repetition_count, step_count, genome_count = (1, 100, 50) if quick else (5, 1000, 500)
    print_table(
        ("Interface", "Ticks/s", "Times Enki", "Target"),
        measure_simulation(repetition_count, step_count),
    )
    print_table(
        ("Task", "Built-in search, ticks/s", "`evaluate_genomes`, ticks/s", "Ratio", "Target"),
        (compare_with_search(name, genome_count, repetition_count) for name in PROBLEM_TASKS),
    )


if __name__ == "__main__":
    main()
