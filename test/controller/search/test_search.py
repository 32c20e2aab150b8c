"""The algorithms, on a synthetic fitness function and on robots."""

import itertools
import json
import math

import numpy as np
import pytest
from support import ROBOT_TASKS, create_runner

from bn_controller import InputError, Network
from bn_controller.common.kernel_cache import KernelCache
from bn_controller.search.engine import Search, ask_candidate, get_candidate, tell_error
from bn_controller.search.schema import SearchSettings
from bn_controller.search.state import INCUMBENT
from bn_trainer import load_task
from bn_trainer.core.options import ExecutionOptions
from bn_trainer.optimisation.optimiser import SingleSearch
from bn_trainer.tasks.registry import create_task_kind

THESIS_ALGORITHMS = ["sd", "ils-sd", "ils-vnd", "ga", "tabu", "annealing"]


def run_to_completion(optimiser):
    while not optimiser.is_finished:
        optimiser.run_time_slice()
    optimiser.close()
    return optimiser


def run_synthetic_search(compute_error, **settings):
    """Search ten nodes' tables. Returns the optimiser and every table that was evaluated."""
    network, tables = Network.random(10, 3, "chaotic", seed=0), []

    def run_fitness(search):
        while ask_candidate(search):
            tables.append(get_candidate(search).genome.table.copy())
            tell_error(search, compute_error(tables))

    search_settings, rng = SearchSettings(**settings), np.random.default_rng(0)
    search = Search(network, network.names, network.names, search_settings, 0.5, rng)
    return run_to_completion(SingleSearch(search, run_fitness)), np.array(tables)


@pytest.mark.parametrize("algorithm", THESIS_ALGORITHMS)
def test_algorithm_minimises_count_of_ones(algorithm):
    optimiser, _ = run_synthetic_search(lambda tables: float(tables[-1].sum()), algorithm=algorithm)
    assert optimiser.error == 0
    assert not optimiser.best_network.arrays.table.any()


def test_descent_accepts_single_flips_of_equal_error():
    _, tables = run_synthetic_search(lambda _: 1.0, algorithm="sd", evaluations=200)
    assert (tables[1:] != tables[:-1]).sum(axis=1).tolist() == [1] * 199


def test_vnd_widens_neighbourhood_then_perturbs_every_node():
    settings = {"algorithm": "ils-vnd", "patience": 20, "evaluations": 102}
    _, tables = run_synthetic_search(
        lambda tables: float(len(tables)), **settings
    )  # no candidate improves
    flip_counts = (tables != tables[0]).sum(axis=1)
    assert flip_counts[1:101].reshape(5, 20).max(axis=1).tolist() == [1, 2, 3, 4, 5]
    assert (tables[101] != tables[0]).reshape(10, 8).sum(axis=1).tolist() == [1] * 10


@pytest.mark.parametrize(
    ("tenure", "sample_size", "min_aspiration_count"), [(7, 1000, 0), (30, 6, 1), (200, 2, 1)]
)
def test_tabu_matches_reference_implementation(tenure, sample_size, min_aspiration_count):
    weights = np.random.default_rng(1).normal(size=(80, 80))

    def compute_error(table):
        return 1e4 + float(table @ weights @ table)

    settings = {"tenure": tenure, "sample_size": sample_size, "evaluations": 4801}
    _, tables = run_synthetic_search(lambda t: compute_error(t[-1]), algorithm="tabu", **settings)
    incumbent, best_error, step_entries = tables[0], compute_error(tables[0]), []
    worsening_count = aspiration_count = 0
    for sample in tables[1:].reshape(-1, min(sample_size, 80), 80):
        rows, entries = np.nonzero(sample != incumbent)
        assert rows.tolist() == list(range(len(sample)))  # each is one flip from the incumbent
        assert len(set(entries)) == len(sample)
        errors, tabu_entries = list(map(compute_error, sample)), step_entries[-tenure:]
        admissible = [i for i in rows if entries[i] not in tabu_entries or errors[i] < best_error]
        index = min(admissible, key=errors.__getitem__, default=None)
        step_entries.append(None if index is None else entries[index])
        if index is not None:
            worsening_count += errors[index] > compute_error(incumbent)
            aspiration_count += entries[index] in tabu_entries
            incumbent, best_error = sample[index], min(best_error, errors[index])
    assert worsening_count > 0
    assert aspiration_count >= min_aspiration_count


def test_annealing_acceptance_rate_follows_repeating_geometric_schedule():
    network, temperatures, cycle_count = (
        Network.random(10, 3, "chaotic", seed=0),
        (4, 1, 0.25),
        2000,
    )
    settings = SearchSettings(
        algorithm="annealing", temperature=4, final_temperature=0.25, cooling_length=3
    )
    search = Search(network, network.names, network.names, settings, 0.5, np.random.default_rng(0))
    errors, accepted = search.create_snapshot()["errors"], []

    def run_fitness(state):
        while ask_candidate(state):
            error = errors[INCUMBENT] + 1 if accepted else 1.0
            tell_error(state, error)
            accepted.append(errors[INCUMBENT] == error)

    search.evaluate_candidates(run_fitness, 1)
    search.evaluate_candidates(run_fitness, 3 * cycle_count)
    expected = [math.exp(-1 / temperature) for temperature in temperatures]
    assert np.reshape(accepted[1:], (-1, 3)).mean(axis=0) == pytest.approx(expected, abs=0.03)


def test_annealing_refuses_rising_temperature_and_unused_cooling_length():
    search = {"algorithm": "annealing", "temperature": 0.1, "cooling_length": 9}
    with pytest.raises(InputError, match=r"`final_temperature` \(0.2\) exceeds `temperature`"):
        load_task("paper/reach", {"search": search | {"final_temperature": 0.2}})
    with pytest.raises(InputError, match=r"search\.cooling_length: has no effect"):
        load_task("paper/reach", {"search": search | {"final_temperature": 0.1}})


@pytest.mark.parametrize(("scaling", "expected_fraction"), [("window", 1), ("inverse", 0.75)])
def test_fitness_scaling_sets_selection_probability(scaling, expected_fraction):
    settings = {"population": 2, "offspring": 2000, "crossover": 0, "mutation_rate": 0}
    settings |= {"fitness_scaling": scaling, "evaluations": 2002, "shortcuts": False}
    _, tables = run_synthetic_search(
        lambda tables: 1.0 if len(tables) == 1 else 3.0, algorithm="ga", **settings
    )
    fraction = (tables[2:] == tables[0]).all(axis=1).mean()
    assert fraction == pytest.approx(expected_fraction, abs=0.03)


def test_population_bias_applies_to_all_genomes_but_the_first():
    settings = {"algorithm": "ga", "population_bias": 0.1, "evaluations": 20}
    optimiser, tables = run_synthetic_search(lambda _: 1.0, **settings)
    np.testing.assert_array_equal(tables[0], optimiser.search.initial_network.arrays.table)
    assert tables[1:].mean() == pytest.approx(0.1, abs=0.03)


@pytest.mark.parametrize(
    ("name", "algorithm"),
    [("thesis/sequence", a) for a in THESIS_ALGORITHMS]
    + [(name, "ils-sd") for name in ROBOT_TASKS if name != "thesis/sequence"]
    + [("sequence", "auto")],
)
def test_shortcuts_preserve_search_result(name, algorithm):
    def compute_result(shortcuts):
        search = {"algorithm": algorithm, "evaluations": 1500, "shortcuts": shortcuts}
        if algorithm == "ga":
            search["mutation_rate"] = 0.7
        elif algorithm not in ("tabu", "annealing"):
            search["patience"] = 150
        task = load_task(name, {"search": search, "check.pybullet_trials": 1})
        optimiser = run_to_completion(
            create_task_kind(task).create_optimiser(1, ExecutionOptions())
        )
        return optimiser.best_network, optimiser.history, optimiser.evaluation_count

    expected = compute_result(True)
    assert len(expected[1]) > 1
    assert expected == compute_result(False)


@pytest.mark.parametrize("algorithm", THESIS_ALGORITHMS)
def test_search_error_comes_from_pybullet_backend(algorithm):
    search = {"algorithm": algorithm, "evaluations": 30}
    task = load_task("thesis/obstacle_avoidance", {"search": search, "time_limit": 6})
    kind = create_task_kind(task)
    optimiser = run_to_completion(kind.create_optimiser(0, ExecutionOptions("pybullet")))

    def compute_error(backend):
        runner = create_runner(task, kind.build_controller(optimiser.best_network), backend)
        return runner.run_episodes(optimiser.fitness.trials)["error"].mean()

    assert optimiser.error == pytest.approx(compute_error("pybullet"), rel=1e-12)
    assert optimiser.error != pytest.approx(compute_error("kinematic"), rel=1e-12)


@pytest.mark.parametrize("budget", [900, 7000, 2_000_000])
def test_auto_result_is_independent_of_job_count(budget):
    task = load_task("sequence", {"search.evaluations": budget, "check.pybullet_trials": 1})
    runs = [
        run_to_completion(create_task_kind(task).create_optimiser(2, ExecutionOptions(jobs=jobs)))
        for jobs in (1, 2, 5)
    ]
    for first, second in itertools.pairwise(runs):
        assert (first.best_network, first.history) == (second.best_network, second.history)
        assert first.evaluation_count == second.evaluation_count <= budget


def test_auto_adds_pybullet_failures_to_training_set(monkeypatch):
    # With walls that PyBullet's rays cannot see, nothing that passes kinematically passes there.
    monkeypatch.setattr("epuck_sim.backends.bullet.WALL_HEIGHT", 0.025)
    settings = {"search.evaluations": 5000, "check.pybullet_trials": 2}
    optimiser = create_task_kind(load_task("obstacle_avoidance", settings)).create_optimiser(
        0, ExecutionOptions()
    )
    while not (optimiser.is_finished or len(optimiser.create_snapshot()["setups"])):
        optimiser.run_time_slice()
    assert not optimiser.is_finished
    assert len(optimiser.create_snapshot()["setups"]) == 2
    optimiser.close()


@pytest.mark.parametrize(
    ("algorithm", "other_algorithm"),
    [("ils-vnd", "ga"), ("ga", "ga-steady"), ("tabu", "sd"), ("annealing", "tabu")],
)
def test_snapshot_restores_only_a_search_of_the_same_layout(algorithm, other_algorithm):
    def create_optimiser(algorithm):
        settings = {"network.nodes": 20, "search": {"algorithm": algorithm, "evaluations": 400}}
        return create_task_kind(load_task("paper/window", settings)).create_optimiser(
            0, ExecutionOptions()
        )

    expected, resumed = create_optimiser(algorithm), create_optimiser(algorithm)
    while expected.evaluation_count < 30:
        expected.run_time_slice()
    snapshot = expected.create_snapshot()
    resumed.restore_snapshot(snapshot | {"status": json.loads(json.dumps(snapshot["status"]))})
    with pytest.raises((KeyError, ValueError)):
        create_optimiser(other_algorithm).restore_snapshot(snapshot)
    assert resumed.evaluation_count == expected.evaluation_count < 400
    np.testing.assert_equal(
        run_to_completion(resumed).create_snapshot()["tables"],
        run_to_completion(expected).create_snapshot()["tables"],
    )


def test_method_dispatch_is_cached_on_disk():
    run_synthetic_search(lambda _: 1.0, algorithm="ga", evaluations=2)
    for function in ask_candidate, tell_error:
        assert function.signatures
        for signature in function.signatures:
            assert KernelCache(function.py_func).load_overload(signature, function.targetctx)
