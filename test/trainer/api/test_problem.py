"""`make_problem`, against the built-in search."""

import pickle
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from bn_controller import Controller, InputError
from bn_controller.search.engine import ask_candidate, get_candidate, tell_error
from bn_trainer import evaluate, load_task, make_problem
from bn_trainer.api.arguments import validate_arguments
from bn_trainer.tasks.registry import create_task_kind

SEED = 3
SHORT_EPISODES = {"time_limit": 3, "training.trials": 2}


def trace_search(name, settings, backend="kinematic", objective=None, count=30):
    """Return the tables and the errors of a built-in search that accepts every move."""
    search = {"algorithm": "sd", "evaluations": count, "tolerance": 1e9, "shortcuts": False}
    task = load_task(name, settings | {"search": search})
    task, options = validate_arguments(task, SEED, backend, 1, objective)
    kind, tables = create_task_kind(task), []

    def record_tables(state):
        while ask_candidate(state):
            tables.append(get_candidate(state).genome.table.copy())
            tell_error(state, 1.0)

    kind.create_search(SEED).trace_errors(record_tables)
    return np.array(tables), kind.create_search(SEED).trace_errors(
        kind.create_fitness(SEED, options)
    )


def sample_genomes(problem, count):
    return np.random.default_rng(0).integers(0, 2, (count, problem.genome_length))


@pytest.mark.parametrize(
    ("name", "settings", "options"),
    [
        ("thesis/phototaxis", {"network.bias": "chaotic"}, {}),
        ("thesis/sequence", {"network.bias": "chaotic"}, {}),
        ("obstacle_avoidance", {}, {}),
        ("t_maze", {"network.bias": "chaotic"}, {}),
        ("t_maze", SHORT_EPISODES, {"objective": lambda rows: abs(rows["left"].sum())}),
        ("t_maze", SHORT_EPISODES | {"network.bias": "chaotic"}, {"backend": "pybullet"}),
        ("paper/reach", {"network.nodes": 20}, {}),
        ("paper/fixed_point", {"network.nodes": 20}, {}),
        ("paper/density", {}, {}),
    ],
)
def test_errors_equal_those_of_the_search(name, settings, options):
    tables, expected = trace_search(name, settings, **options)
    problem = make_problem(name, seed=SEED, settings=settings, **options)
    genomes = tables[:, -problem.genome_length :]
    assert np.array_equal(genomes[0], problem.initial_genome) and len(set(expected)) > 1
    assert problem.evaluate_genomes(genomes).tolist() == expected.tolist()
    assert np.array_equal(problem.build_controller(genomes[-1]).network.arrays.table, tables[-1])


@pytest.mark.parametrize("name", ["thesis/phototaxis", "t_maze", "paper/reach"])
def test_saved_controller_knows_its_task(name, tmp_path):
    problem = make_problem(name, seed=SEED)
    genomes = sample_genomes(problem, 5)
    errors = problem.evaluate_genomes(genomes)
    problem.build_controller(genomes[errors.argmin()]).save(tmp_path / "controller.json")
    result = evaluate(tmp_path, trials=1)
    assert result.trials == 1 and "scores" not in Controller.load(tmp_path).origin
    if name == "paper/reach":  # whose one trial is that of training
        assert result.error == errors.min()


@pytest.mark.parametrize("name", ["t_maze", "obstacle_avoidance"])
def test_loaded_task_has_the_genome_of_its_name(name):
    expected = make_problem(name).genome_length
    assert make_problem(load_task(name)).genome_length == expected
    assert make_problem(name, settings={"network.k": 4}).genome_length == 2 * expected


def test_errors_do_not_depend_on_order_dtype_thread_or_copy():
    problem = make_problem("thesis/obstacle_avoidance")
    genomes = sample_genomes(problem, 40)
    expected = problem.evaluate_genomes(genomes)
    assert np.array_equal(problem.evaluate_genomes(genomes[::-1].astype(float)), expected[::-1])
    copy = pickle.loads(pickle.dumps(problem))
    assert np.array_equal(copy.evaluate_genomes(genomes.astype(bool).tolist()), expected)
    with ThreadPoolExecutor(4) as executor:
        batches = executor.map(problem.evaluate_genomes, np.split(genomes, 8))
        assert np.array_equal(np.concatenate(list(batches)), expected)
    assert problem.evaluate_genomes(genomes[:0]).shape == (0,)


def test_interrupt_ends_a_batch_and_leaves_the_problem_usable():
    problem = make_problem("thesis/phototaxis", settings={"training.trials": 200})
    genomes = sample_genomes(problem, 20_000)  # minutes of work
    expected = problem.evaluate_genomes(genomes[:3])
    previous_handler = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt) as interrupt:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)
            problem.evaluate_genomes(genomes)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous_handler)
    (frame,) = (entry for entry in interrupt.traceback if entry.name == "evaluate_genomes")
    assert frame.locals.get("index", 0) < len(genomes) - 1
    assert np.array_equal(problem.evaluate_genomes(genomes[:3]), expected)


@pytest.mark.parametrize(
    ("genomes", "message"),
    [
        ([0] * 32, r"expected the shape \(count, 32\), not \(32,\)"),
        ([[0] * 31], r"expected the shape \(count, 32\), not \(1, 31\)"),
        ([[0] * 32, [0]], "not unequal rows"),
        ([[0] * 31 + [256]], r"genomes\[0, 31\]: expected 0 or 1, not 256"),
        ([[0] * 32, [0.5] * 32], r"genomes\[1, 0\]: expected 0 or 1, not 0.5"),
        ([[np.nan] * 32], "expected 0 or 1, not nan"),
        ([["0"] * 32], "expected the numbers 0 and 1"),
    ],
)
def test_invalid_genomes_are_refused(genomes, message):
    problem = make_problem("paper/reach", settings={"network.nodes": 4})
    with pytest.raises(InputError, match=message):
        problem.evaluate_genomes(genomes)
    with pytest.raises(InputError, match=r"genome: expected the shape \(32,\), not \(1, 32\)"):
        problem.build_controller([[0] * 32])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seed": -1}, "seed: expected an integer"),
        ({"settings": {"search.algorithm": "ga"}}, "search.algorithm: has no effect"),
        ({"settings": {"check": {"trials": 5}}}, "check.trials: has no effect"),
    ],
)
def test_invalid_argument_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        make_problem("t_maze", **options)
