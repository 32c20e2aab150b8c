import csv
import json
import subprocess
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import BN_EPUCK, CASES

from bn_controller import Controller, Coupling, InputError, Network, Rule
from bn_controller.search.engine import ask_candidate, get_candidate, list_pending_moves, tell_error
from bn_controller.search.state import INCUMBENT
from bn_trainer import evaluate, landscape, load_task, train
from bn_trainer.analysis.dynamics import compute_trajectory
from bn_trainer.api.landscape import compute_autocorrelation, run_random_walk
from bn_trainer.core.options import ExecutionOptions
from bn_trainer.schema.examples import parse_examples, read_examples
from bn_trainer.schema.loader import parse_settings
from bn_trainer.tasks.registry import create_task_kind

GOALS = "reach", "window", "fixed_point"
SMALL_SETTINGS = {"network.nodes": 30, "steps": 150, "z": 40}
SEEDS = st.integers(0, 2**32)


def sample_mixed_network(node_count, max_in_degree, rng):
    names = [f"n{i}" for i in range(node_count)]
    return Network(
        {
            name: Rule(tuple(rng.choice(names, k)), "".join(rng.choice(["0", "1"], 2**k)))
            for name, k in zip(names, rng.integers(0, max_in_degree + 1, node_count), strict=True)
        }
    )


def format_state(state):
    return "".join(map(str, state))


def compute_reference_error(task, network, start, target):
    """The paper's equations, step by step."""
    states = compute_trajectory(network, start, task.steps + 1)
    steps, z, tau = range(1, task.steps + 1), task.z, task.tau
    match_fractions = (states == target).mean(axis=1)
    if task.goal == "reach":
        return min(1 - match_fractions[t] for t in steps)

    def compute_reward(t):
        return 0 if t < z - tau else 1 if t > z else 1 - abs((t - z) / tau) ** task.gamma

    target_error = min(1 - compute_reward(t) * match_fractions[t] for t in steps)
    failing_hits = [t for t in steps if match_fractions[t] == 1 and task.early_hit == "fails"]
    if task.goal == "window":
        return 1 if any(t < z - tau for t in failing_hits) else target_error
    if any(t <= z - tau for t in failing_hits):
        return 1
    best = max((t for t in steps if t >= z - tau), key=lambda t: (match_fractions[t], min(t, z)))
    return task.alpha * target_error + (1 - task.alpha) * (states[best] != states[best + 1]).mean()


def compute_reference_output(network, state, step_limit):
    visited_states = {}
    while (key := tuple(state)) not in visited_states:
        visited_states[key], state = len(visited_states), network.step(state)
    cycle = list(visited_states)[visited_states[key] :]
    if visited_states[key] > step_limit or len(cycle) > step_limit:
        return None
    return (np.mean(cycle, axis=0) >= 0.5).mean()


def run_to_completion(task, seed=0):
    optimiser = create_task_kind(task).create_optimiser(seed, ExecutionOptions())
    while not optimiser.is_finished:
        optimiser.run_time_slice()
    return optimiser


@given(st.sampled_from([4, 9, 64, 65, 130]), st.integers(2, 5), SEEDS)
def test_trajectory_error_matches_reference_equations(node_count, max_in_degree, seed):
    rng = np.random.default_rng(seed)
    network, start = (
        sample_mixed_network(node_count, max_in_degree, rng),
        rng.integers(0, 2, node_count),
    )
    for goal in GOALS:
        # A target on the trajectory, or next to it, gives early, late and repeated hits.
        target = compute_trajectory(network, start, int(rng.integers(1, 20)))[-1]
        target[0] ^= rng.random() < 0.3 or (target == start).all()
        settings = {
            "start": format_state(start),
            "target": format_state(target),
            "steps": int(rng.integers(15, 40)),
            "z": int(rng.integers(1, 16)),
            "tau": int(rng.integers(1, 8)),
            "gamma": float(rng.choice([0.5, 2])),
            "alpha": 0.25,
            "early_hit": str(rng.choice(["fails", "ignored"])),
        }
        if settings["start"] != settings["target"]:
            task = load_task(f"paper/{goal}", settings, unchecked=settings)
            result = evaluate(Controller(network, Coupling()), task)
            assert result.error == pytest.approx(
                compute_reference_error(task, network, start, target)
            )
            hits = (compute_trajectory(network, start, task.steps)[1:] == target).all(axis=1)
            assert result.measures["first_hit"] == (hits.argmax() + 1 if hits.any() else None)


@given(st.sampled_from([4, 11, 70]), st.integers(2, 4), st.sampled_from([3, 30]), SEEDS)
def test_classifier_matches_reference_implementation(node_count, max_in_degree, step_limit, seed):
    rng = np.random.default_rng(seed)
    network = sample_mixed_network(node_count, min(max_in_degree, 2 if node_count > 64 else 4), rng)
    states, labels = rng.integers(0, 2, (30, node_count)), rng.integers(0, 2, 30)
    rows = [f"{format_state(state)},{label}" for state, label in zip(states, labels, strict=True)]
    task = load_task(
        "paper/density", {"examples": rows, "test_examples": rows * 10, "steps": step_limit}
    )
    outputs = [compute_reference_output(network, state, step_limit) for state in states]
    errors = np.array(
        [1 if a is None else abs(a - b) for a, b in zip(outputs, labels, strict=True)]
    )
    result = evaluate(Controller(network, Coupling()), task)
    assert (result.trials, result.successes) == (300, 10 * (errors < 0.5).sum())
    assert result.measures["objective"] == pytest.approx(errors.mean())


@pytest.mark.parametrize("algorithm", ["ils-paper", "ga-steady", "sd", "auto", "tabu", "annealing"])
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *((goal, SMALL_SETTINGS | {"network.bias": "chaotic"}) for goal in GOALS),
        ("window", {"steps": 100, "z": 50, "network.k": 2}),
        ("fixed_point", {"steps": 100, "z": 50, "alpha": 0.25}),
        ("fixed_point", SMALL_SETTINGS | {"network.k": 4}),
        ("fixed_point", SMALL_SETTINGS | {"network.nodes": 12, "early_hit": "ignored"}),
        ("window", SMALL_SETTINGS | {"repair_nodes": "last_step"}),
        ("window", SMALL_SETTINGS | {"repair_nodes": "all"}),
        ("density", {"network.nodes": 17}),
        ("density", {"network.nodes": 9, "steps": 4}),
    ],
)
def test_shortcuts_preserve_paper_search_result(name, settings, algorithm):
    settings = settings | {"search.algorithm": algorithm, "search.evaluations": 1500}
    optimised, reference = (
        run_to_completion(
            load_task(
                f"paper/{name}", settings | {"search.shortcuts": shortcuts}, unchecked=settings
            )
        )
        for shortcuts in (True, False)
    )
    assert (optimised.best_network, optimised.history) == (
        reference.best_network,
        reference.history,
    )
    actual, expected = optimised.create_snapshot(), reference.create_snapshot()
    assert (actual["tables"][INCUMBENT] == expected["tables"][INCUMBENT]).all()
    assert actual["status"]["draws"] == expected["status"]["draws"]


def test_ils_paper_flips_each_faulty_entry_once_before_perturbation():
    task = load_task("paper/reach", {"network.nodes": 10, "search.shortcuts": False})
    search, changed_entries, pending_moves = create_task_kind(task).create_search(0), [], []

    def run_fitness(state):
        while ask_candidate(state):
            candidate = get_candidate(state)
            changed_entries.append(
                np.flatnonzero(
                    candidate.genome.table != search.initial_network.arrays.table
                ).tolist()
            )
            pending_moves.append(list_pending_moves(state).entries.tolist())
            candidate.faulty_nodes[[2, 7]] = 1
            tell_error(state, 0.5)  # an equal error is no improvement

    for _ in range(18):
        search.evaluate_candidates(run_fitness, 1)
    assert list(map(len, pending_moves)) == [0, *range(16, 0, -1), 0]
    assert [entries[-1:] for entries in pending_moves[1:17]] == changed_entries[1:17]
    assert sorted(changed_entries[1:17]) == [[entry] for entry in (*range(16, 24), *range(56, 64))]
    assert [entry // 8 for entry in changed_entries[17]] == list(range(10))


def test_faulty_nodes_differ_from_target_at_best_step():
    task = load_task("paper/reach", {"network.nodes": 30, "steps": 150, "search.evaluations": 1})
    search, (start, target) = (
        run_to_completion(task).search,
        create_task_kind(task).get_endpoints(0),
    )
    differences = compute_trajectory(search.initial_network, start, task.steps)[1:] != target
    assert (
        search.create_snapshot()["blamed"][INCUMBENT]
        == differences[differences.sum(axis=1).argmin()]
    ).all()


@pytest.mark.parametrize("seed", range(3))
def test_repair_nodes_selects_last_step_or_flags_no_node(seed):
    def compute_faulty_nodes(repair_nodes):
        settings = SMALL_SETTINGS | {"search.evaluations": 1, "network.bias": "chaotic"}
        task = load_task("paper/window", settings | {"repair_nodes": repair_nodes})
        search = run_to_completion(task, seed).search
        start, target = create_task_kind(task).get_endpoints(seed)
        last_state = compute_trajectory(search.initial_network, start, task.steps)[task.steps]
        return search.create_snapshot()["blamed"][INCUMBENT], last_state != target

    np.testing.assert_array_equal(*compute_faulty_nodes("last_step"))
    assert not compute_faulty_nodes("all")[0].any()


@pytest.mark.parametrize("goal", GOALS)
def test_auto_hits_target_no_earlier_than_z(goal, tmp_path):
    run = train(f"paper/{goal}", algorithm="auto", seed=3, out=tmp_path)
    start, target = create_task_kind(run.task).get_endpoints(3)
    states = compute_trajectory(run.controller.network, start, 1001)
    hits = np.flatnonzero((states == target).all(axis=1))
    assert (run.solved, run.error) == (True, 0)
    assert (1 if goal == "reach" else 500) <= hits[0] <= 1000
    assert goal != "fixed_point" or hits[1] == hits[0] + 1
    assert evaluate(tmp_path).measures["first_hit"] == hits[0]
    assert f"first met at step {hits[0]:,}." in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("goal", GOALS)
def test_auto_solves_trajectory_task_for_20_seeds(goal):
    task = load_task(f"paper/{goal}", {"search.algorithm": "auto"})
    kind = create_task_kind(task)
    for seed in range(20):
        controller = kind.build_controller(run_to_completion(task, seed).best_network)
        assert kind.compute_verdict(controller, seed, ExecutionOptions()).solved


def test_density_auto_outperforms_majority_rule_on_paper_sets(tmp_path):
    run = train("paper/density", algorithm="auto", out=tmp_path)
    kind = create_task_kind(run.task)
    training, test = kind.get_training_set(0), kind.get_test_set(0)
    assert np.bincount(training.states.sum(axis=1, dtype=int)).tolist() == [21] * 22
    assert np.bincount(test.states.sum(axis=1, dtype=int)).tolist() == [0, 0] + [21] * 18
    assert {len(set(rule.inputs)) for rule in run.controller.network.rules.values()} == {3}
    majority = Controller(kind.create_majority_network(0), Coupling())
    assert evaluate(tmp_path, trials=5000).error < evaluate(majority, run.task, trials=5000).error

    rows = list(csv.DictReader((tmp_path / "history.csv").read_text().splitlines()))
    results = run.verdict.results
    assert float(rows[0]["test_error"]) == results["majority rule"].error
    assert float(rows[-1]["test_error"]) == results["test"].error
    assert float(rows[-1]["training_error"]) == results["training"].error
    min_test_error = min(float(row["test_error"]) for row in rows)
    assert f"figure, is {min_test_error:.4g} at" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(("name", "settings"), [("window", SMALL_SETTINGS), ("density", {})])
def test_resumed_run_matches_uninterrupted_run(name, settings, tmp_path):
    options, stop = {"settings": settings, "evaluations": 3000}, threading.Event()
    uninterrupted = train(f"paper/{name}", out=tmp_path / "whole", **options)
    options |= {"stop": stop, "progress": lambda progress: progress.evaluations > 40 and stop.set()}
    assert train(f"paper/{name}", out=tmp_path / "parts", **options).evaluations < 3000
    resumed = train(out=tmp_path / "parts", resume=True)
    assert (resumed.controller.network, resumed.history) == (
        uninterrupted.controller.network,
        uninterrupted.history,
    )


@pytest.mark.parametrize(
    ("name", "settings"), [("reach", {}), ("density", {"examples": ["01101,1"], "network.k": 2})]
)
@pytest.mark.parametrize("argument", ["trials", "seed"])
def test_evaluate_refuses_sampling_argument_for_fixed_trials(name, settings, argument):
    task = load_task(f"paper/{name}", settings)
    controller = create_task_kind(task).build_controller(create_task_kind(task).sample_network(0))
    controller.origin = {"seed": 0}
    with pytest.raises(InputError, match=f"^{argument}: "):
        evaluate(controller, task, **{argument: 7})


def test_custom_states_preserve_leading_zeros():
    task = load_task("paper/reach", parse_settings(["start=00110", "target=[1, 0, 0, 0, 1]"]))
    assert [
        format_state(state) for state in create_task_kind(load_task(task)).get_endpoints(5)
    ] == ["00110", "10001"]


@pytest.mark.parametrize(
    "content",
    [
        b"0,1,1,0\n1,0,0,1\n",
        b"\xef\xbb\xbfMy data\r\n\r\na;b;c;answer\r\n0;1;1;0;\r\n;;;\r\n1,0;0;0;1\r\n",
        b'state,label\n"011", 0\n# note\n100,1',
        b"class\t0\t1\t2\nFALSE\t0\t1.0\t1\nTRUE\t1\t0\t0\n",
        b"Examples of 6 January\n011,0\n100,1\n",
        b"sep=;\n0;1;1;0\n1;0;0;1\n",
        b"0 1 1  0\n1 0 0  1\n",
        b"# a b c label\n0.00e+00 1.00e+00 1.00e+00 0.00e+00\n1e0 0 0 1\n",
        b'"","a","b","c","y"\n"1",0,1,1,0\n"2",1,0,0,1\n',
    ],
)
def test_example_parser_accepts_csv_dialects(tmp_path, content):
    (tmp_path / "data.csv").write_bytes(content)
    assert read_examples(tmp_path / "data.csv").rows == ("011,0", "100,1")


@pytest.mark.parametrize(
    "header",
    [
        "y,x1,x2,x3",
        "x1,sick,x2,x3",
        "z,a,b,c",
        "Outcome,fever,cough,rash",
        "# label,fever,cough,rash",
        "class,fever,cough,rash\nbit,bit,bit,bit",
    ],
)
def test_example_parser_refuses_ambiguous_label_column(header):
    with pytest.raises(InputError, match="ambiguous label"):
        parse_examples([*header.split("\n"), "0,1,1,0"], "data.csv")


@pytest.mark.parametrize(
    "header", ["x1,x2,x3,x4", "a,b,c,d", "w,x,y,z", "x,y,z,out", "fever,cough,rash,flu"]
)
def test_example_parser_takes_last_column_as_label_by_default(header):
    assert parse_examples([header, "0,1,1,0"], "data.csv").rows == ("011,0",)


def test_density_task_refuses_ambiguous_or_reordered_columns():
    path = CASES / "label_first.csv"
    with pytest.raises(InputError, match="ambiguous label: the column 'y' or the last one, 'x5'"):
        load_task("paper/density", {"examples": path})
    lines = path.read_text().replace("y,", "label,").splitlines()
    rows = load_task("paper/density", {"examples": lines}).examples
    assert rows == tuple(f"{line[2::2]},{line[0]}" for line in lines[1:])
    reordered_lines = ["label,x2,x1,x3,x4,x5", *lines[1:]]
    with pytest.raises(InputError, match="in another order"):
        load_task("paper/density", {"examples": lines, "test_examples": reordered_lines})


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("reach", {"start": "0120"}, "start: write one 0 or 1"),
        ("reach", {"start": "01100", "target": "0110"}, "target: has 4 digits"),
        ("reach", {"network.nodes": 5000}, "up to 1024 nodes"),
        ("window", {"z": 2000}, "z: must be at most"),
        ("fixed_point", {"start": "0110", "target": "0110"}, "from itself"),
        ("density", {"network.nodes": 20}, "must be odd"),
        ("density", {"examples": ["0,1,l,0,1"]}, "line 1: column 3"),
        ("density", {"examples": ["0110,1", "110,0"]}, "line 2: has 3 bits"),
        ("density", {"examples": ["0,1,1,0,1", "#DIV/0!,1,1,0,1"]}, "line 2: column 1"),
        ("density", {"examples": ["0110"]}, "then a label"),
        ("density", {"examples": ["0110,1"] * 50_000}, "exceeds the limit"),
        ("density", {"examples": "absent.csv"}, "check the path"),
        ("density", {"search.rewiring": 0.5}, "search.rewiring: has no effect"),
        ("density", {"search.rewiring": 0.5, "search.repair": True}, "single flips"),
    ],
)
def test_invalid_settings_raise_error_with_cause(name, settings, message):
    with pytest.raises(InputError, match=message):
        load_task(f"paper/{name}", settings)


def test_controller_file_contains_custom_examples(tmp_path):
    rows = [f"{number:07b},{int(number >= 96 or number & 3 == 3)}" for number in range(128)]
    (tmp_path / "data.csv").write_text("\n".join(rows))
    (tmp_path / "task.yaml").write_text("kind: density\nexamples: data.csv\n")
    command = [*BN_EPUCK, "train", tmp_path / "task.yaml", "--json"]
    output = subprocess.check_output([*command, "--algorithm", "auto", "--out", tmp_path / "run"])
    checks = json.loads(output)["checks"]
    assert (checks["training"]["trials"], checks["test"]["trials"]) == (103, 25)
    (tmp_path / "data.csv").unlink()
    assert evaluate(tmp_path / "run").error == checks["test"]["error"] < 0.1


def test_random_walk_continues_after_zero_error():
    task = load_task("paper/reach", {"network.nodes": 4})
    errors = run_random_walk(task, 300, 0, ExecutionOptions())
    assert errors[np.flatnonzero(errors == 0)[0] :].max() > 0
    assert compute_autocorrelation([1, 2, 3, 4]) == 0.25
    assert compute_autocorrelation([0.1] * 3) is None


def test_ordered_landscape_has_higher_autocorrelation_than_chaotic():
    ordered, chaotic = (
        np.median(landscape("paper/reach", walks=9, settings={"network.bias": bias}))
        for bias in ("ordered", "chaotic")
    )
    assert ordered > chaotic + 0.2


@pytest.mark.parametrize("algorithm", ["ils-paper", "ga-steady"])
def test_shortcuts_preserve_paper_algorithm_result_on_robot_task(algorithm):
    settings = {"search.algorithm": algorithm, "search.evaluations": 400, "time_limit": 30}
    optimised, reference = (
        run_to_completion(
            load_task("thesis/obstacle_avoidance", settings | {"search.shortcuts": shortcuts})
        )
        for shortcuts in (True, False)
    )
    assert len(reference.history) > 1
    assert (optimised.best_network, optimised.history) == (
        reference.best_network,
        reference.history,
    )
