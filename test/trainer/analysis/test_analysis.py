import itertools
import json
import sys
import tracemalloc
from collections import Counter
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import CASES
from typer.testing import CliRunner

from bn_controller import Controller, Coupling, InputError, Network, Rule
from bn_controller.bnet import parse_bnet, to_bnet
from bn_controller.dot import to_dot
from bn_trainer.analysis import bdd_solver, fixed_points, plots, sampled
from bn_trainer.analysis.dynamics import find_attractors, pin_nodes
from bn_trainer.analysis.measures import (
    classify_regime,
    compute_derrida_curve,
    compute_pattern_distance,
    compute_sensitivity,
)
from bn_trainer.api.inspection import inspect
from bn_trainer.cli.commands import app


def run_command(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False).stdout


@st.composite
def generate_networks(draw, max_node_count=7):
    """Mixed in-degrees, with self-inputs and repeated inputs."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    names = [f"n{i}" for i in range(draw(st.integers(1, max_node_count)))]
    return Network(
        {
            name: Rule(tuple(rng.choice(names, k)), "".join(rng.choice(["0", "1"], 2**k)))
            for name, k in zip(names, rng.integers(0, 5, len(names)), strict=True)
        }
    )


def build_state_graph(network):
    states = itertools.product((0, 1), repeat=len(network))
    return {state: tuple(network.step(state).tolist()) for state in states}


def find_reference_attractors(network):
    graph, basins, transients = build_state_graph(network), Counter(), Counter()
    for state in graph:
        path = []
        while state not in path:
            path.append(state)
            state = graph[state]
        transients[path.index(state)] += 1
        basins[frozenset(path[path.index(state) :])] += 1
    return basins, transients


def to_state_period_set(attractors):
    return {(tuple(attractor.state.tolist()), attractor.period) for attractor in attractors}


@given(generate_networks())
def test_exhaustive_search_matches_reference(network):
    attractors, (basins, transients) = find_attractors(network), find_reference_attractors(network)
    assert {(tuple(a.state.tolist()), a.period): a.basin for a in attractors} == {
        (min(cycle, key=lambda state: state[::-1]), len(cycle)): basin
        for cycle, basin in basins.items()
    }
    assert dict(enumerate(attractors.transients.tolist())) == transients
    values = {
        name: [{state[node] for state in cycle} for cycle in basins]
        for name, node in network.index.items()
    }
    assert attractors.frozen == [name for name, sets in values.items() if {0, 1} not in sets]
    assert attractors.frozen_core == {
        name: min(sets[0]) for name, sets in values.items() if len(set.union(*sets)) == 1
    }


@given(generate_networks(max_node_count=5))
def test_large_sample_matches_exhaustive_search(network):
    exact, sample = find_attractors(network), find_attractors(network, samples=600)
    assert to_state_period_set(sample) == to_state_period_set(exact)
    assert (sample.frozen, sample.fixed_point_count) == (exact.frozen, exact.fixed_point_count)
    assert sample.frozen_core.items() <= exact.frozen_core.items()
    assert len(sample.transients) == len(exact.transients)
    assert (sample.exhaustive, sample.basins.sum()) == (False, 600)


def test_sampled_basins_match_exhaustive_over_multiple_blocks():
    network = Network.random(19, 3, "chaotic", seed=4)
    exact, sample = find_attractors(network), find_attractors(network, samples=3000)
    assert exact.basins.sum() == 2**19
    assert to_state_period_set(sample) <= to_state_period_set(exact)
    assert sample[0].basin / 3000 == pytest.approx(exact[0].basin / 2**19, abs=0.03)
    assert sample.mean_transient == pytest.approx(exact.mean_transient, rel=0.05)


@pytest.mark.parametrize("capacity", [150, 100_000])
def test_sampling_matches_independent_trajectories(monkeypatch, capacity):
    monkeypatch.setattr(sampled, "_MAX_CAPACITY", capacity)  # a small history is reset many times
    network, rng = Network.random(70, 3, "critical", seed=0), np.random.default_rng(0)
    basins, transients = Counter(), []
    for _ in range(200):
        visited, state = {}, rng.integers(0, 2, 70, np.uint8)
        while (key := tuple(state[::-1])) not in visited:
            visited[key], state = len(visited), network.step(state)
        cycle = list(visited)[visited[key] :]
        basins[min(cycle), len(cycle)] += 1
        transients.append(visited[key])
    attractors = find_attractors(network, samples=200)
    assert len(basins) > 1
    assert {(tuple(a.state[::-1]), a.period): a.basin for a in attractors if a.basin} == basins
    assert attractors.transients.tolist() == np.bincount(transients).tolist()


def test_starts_are_unresolved_at_step_limit(monkeypatch):
    monkeypatch.setattr(sampled, "_WORK_PER_SAMPLE", 3000)
    monkeypatch.setattr(fixed_points, "_MAX_SAT_WORK", 0)
    monkeypatch.setattr(bdd_solver, "_MAX_WORK", 0)
    summary = inspect(Network.random(400, 4, "chaotic", seed=1))
    assert (summary["method"], summary["attractors"], summary["frozen"]) == ("sampled", [], [])
    assert 30 <= summary["unresolved"] == summary["starts"] < 100
    json.dumps(summary, allow_nan=False)


def test_exhaustive_search_is_refused_before_allocating_without_memory(monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=2**20))
    for node_count in (28, 64):
        network = Network.random(node_count, seed=1)
        tracemalloc.start()
        with pytest.raises(InputError, match="sample instead"):
            find_attractors(network, exhaustive=True)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 2**20
    assert not find_attractors(
        Network({f"x{i}": Rule.create_identity(f"x{i}") for i in range(18)})
    ).exhaustive


@given(generate_networks(max_node_count=5))
def test_derrida_curve_and_sensitivity_equal_mean_over_state_pairs(network):
    graph, next_distances = build_state_graph(network), {}
    for a, b in itertools.product(graph, repeat=2):
        distance = int(np.not_equal(a, b).sum())
        next_distances.setdefault(distance, []).append(np.not_equal(graph[a], graph[b]).sum())
    assert compute_derrida_curve(network) == pytest.approx(
        {d: np.mean(v) for d, v in next_distances.items()}
    )
    assert compute_sensitivity(network) == pytest.approx(np.mean(next_distances[1]))


@pytest.mark.parametrize("name", ["ordered", "critical", "chaotic"])
def test_random_network_has_requested_regime(name):
    assert classify_regime(Network.random(1000, 3, name, seed=1)) == name


def test_pattern_distance_rounds_half_up_and_requires_one_odd_degree():
    inputs = ("a", "b", "c")
    rules = {
        "a": Rule(inputs, "00010111"),
        "b": Rule(inputs, "11010110"),
        "c": Rule.create_identity("c"),
    }
    assert compute_pattern_distance(Network(rules)) == 2
    assert compute_pattern_distance(Network(rules | {"b": rules["a"]})) == 0
    assert compute_pattern_distance(Network(rules | {"b": Rule((), "1")})) is None


def test_inspect_groups_attractors_by_constant_input():
    network = parse_bnet("blink, sensor & !blink\nlatch, latch & !sensor")
    coupling = Coupling(inputs={"sensor": {"sense": "ground", "sensors": [1], "below": 0.5}})
    assert inspect(Controller(network, coupling))["per_input"] == [
        {"input": "0", "attractors": 2, "periods": [1]},
        {"input": "1", "attractors": 1, "periods": [2]},
    ]


def test_state_graph_plots_each_state_once():
    network = Network.random(8, 3, "chaotic", seed=2)
    panels = plots.plot_state_graph(network).axes
    point_counts = [[len(line.get_xdata()) for line in axes.lines] for axes in panels]
    assert sorted(point_counts) == sorted([a.basin, a.period] for a in find_attractors(network))


def test_inspect_command_prints_json_and_writes_plots(tmp_path):
    (tmp_path / "net.bnet").write_text("a, b\nb, a & c\n")
    command = ["inspect", tmp_path / "net.bnet"]
    output = run_command(*command, "--json", "--pin", "c=0", "--plots", tmp_path)
    summary = json.loads(output)
    assert summary["attractors"] == [{"period": 1, "basin": 8, "share": 1, "state": "000"}]
    assert (summary["nodes"], summary["sensitivity"]) == (3, pytest.approx(2 / 3))
    assert len(list(tmp_path.glob("*.png"))) == 3
    assert "exhaustive over all 8 states" in run_command(*command)


def test_inspect_finds_unsampled_fixed_point_and_claims_no_frozen_core():
    summary = inspect(CASES / "rare_fixed_point.bnet")
    assert [(row["state"], row["basin"]) for row in summary["attractors"]] == [
        ("0" * 30, 10_000),
        ("1" * 30, 0),
    ]
    assert (summary["attractor_count"], summary["fixed_point_count"]) == (2, 2)
    assert (summary["method"], summary["frozen_core"]) == ("sampled", {})
    assert "all attractors" not in run_command("inspect", CASES / "rare_fixed_point.bnet")


def test_pinned_nodes_do_not_count_towards_exhaustive_limit():
    summary = inspect(CASES / "rare_fixed_point.bnet", pin={f"x{i}": 1 for i in range(4)})
    assert (summary["method"], summary["starts"]) == ("exhaustive", 2**26)
    assert [(row["state"], row["basin"]) for row in summary["attractors"]] == [
        ("001111" + "0" * 24, 2**26 - 1),
        ("1" * 30, 1),
    ]
    assert summary["frozen_core"] == dict.fromkeys(summary["clamped"], 1)


@given(generate_networks(), st.data())
def test_clamping_preserves_attractors(network, data):
    pins = data.draw(st.dictionaries(st.sampled_from(network.names), st.integers(0, 1)))
    padding = {f"constant{i}": Rule((), "1") for i in range(70)}
    expected = find_attractors(network := pin_nodes(network, pins))
    actual = find_attractors(Network(padding | network.rules))
    assert (actual.exhaustive, actual.basins.sum()) == (True, actual.starts)
    assert to_state_period_set(actual) == {
        ((1,) * 70 + state, period) for state, period in to_state_period_set(expected)
    }
    assert actual.frozen == [*padding, *expected.frozen]
    assert actual.frozen_core == dict.fromkeys(padding, 1) | expected.frozen_core


@given(generate_networks(max_node_count=12))
def test_one_sample_yields_all_fixed_points_and_sound_frozen_core(network):
    exact, sample = find_attractors(network), find_attractors(network, samples=1)
    expected = {(state, period) for state, period in to_state_period_set(exact) if period == 1}
    assert expected <= to_state_period_set(sample) <= to_state_period_set(exact)
    assert sample.fixed_point_count == exact.fixed_point_count == len(expected)
    assert bdd_solver.BddSolver(network).count == len(expected)
    assert sample.count == len(sample) == len(to_state_period_set(sample))
    assert sample.frozen_core.items() <= exact.frozen_core.items()


def test_case_splitting_preserves_fixed_points(monkeypatch):
    rules = Network.random(18, 4, "chaotic", seed=1).rules
    network = Network(rules | {f"x{i}": Rule.create_identity(f"x{i}") for i in range(4)})
    expected = {
        state for state, period in to_state_period_set(find_attractors(network)) if period == 1
    }
    monkeypatch.setattr(bdd_solver, "_MAX_SUBSTITUTION_PAIRS", 0)
    monkeypatch.setattr("bn_controller.bdd.MAX_PAIRS", 200)
    states = bdd_solver.BddSolver(network).list_states(1000)
    assert len(expected) > 4
    assert sorted(map(tuple, states.tolist())) == sorted(expected)


def test_fixed_point_count_is_exact_when_too_large_to_list():
    rules = (f"a{i}, a{i} & (b{i} | hub)\nb{i}, b{i} & a{i}" for i in range(300))
    network = parse_bnet("\n".join(rules))
    attractors = find_attractors(network, samples=10)
    assert attractors.count == attractors.fixed_point_count == 3**300 + 2**300
    assert attractors.mean_period == 1
    assert len(attractors) > 10_000
    assert all((network.step(s) == s).all() for s in attractors.get_states(slice(0, None, 500)))


def test_inspect_command_prints_count_beyond_integer_digit_limit(tmp_path, request):
    digit_limit = sys.get_int_max_str_digits()
    request.addfinalizer(lambda: sys.set_int_max_str_digits(digit_limit))
    (tmp_path / "net.bnet").write_text("".join(f"x{i}, x{i}\n" for i in range(15_000)))
    output = run_command("inspect", tmp_path / "net.bnet", "--samples", 1, "--json")
    assert json.loads(output)["fixed_point_count"] == 2**15_000


@pytest.mark.parametrize(("node_count", "k"), [(250, 3), (50, 5)])
def test_planted_fixed_point_is_found_in_chaotic_network(node_count, k):
    rules = Network.random(node_count, k, "chaotic", seed=1).rules
    network = Network(
        {name: Rule(inputs, "0" + table[1:]) for name, (inputs, table) in rules.items()}
    )
    count, states = fixed_points.find_fixed_points(network, 100)
    assert count == len(np.unique(states, axis=0))
    assert not states.any(axis=1).all()
    assert all((network.step(state) == state).all() for state in states)


def test_fixed_point_count_is_unknown_at_work_limit(monkeypatch, tmp_path):
    monkeypatch.setattr(bdd_solver, "_MAX_WORK", 2**18)
    monkeypatch.setattr(fixed_points, "_MAX_SAT_WORK", 0)
    monkeypatch.setattr(sampled, "_WORK_PER_SAMPLE", 3000)
    network = pin_nodes(Network.random(300, 3, "chaotic", seed=1), {"x0": 1})
    summary = inspect(network)
    assert (summary["fixed_point_count"], summary["frozen_core"]["x0"]) == (None, 1)
    Controller(network, Coupling()).save(tmp_path / "controller.json")
    assert "fixed points      unknown" in run_command("inspect", tmp_path)


def test_wide_rule_is_evaluated_as_written():
    summary = inspect(CASES / "wide_rule.bnet")
    assert [(row["period"], row["basin"]) for row in summary["attractors"]] == [(2, 2**21)]
    assert summary["sensitivity"] == pytest.approx(21 / 2**20 / 21)


def test_rule_of_eighty_inputs_is_analysed():
    names = [f"x{i}" for i in range(79)]
    network = parse_bnet(f"a, !a & {' & '.join(names)}\n" + "".join(f"{x}, {x}\n" for x in names))
    assert find_attractors(network, samples=10).fixed_point_count == 2**79 - 1
    assert [a.period for a in find_attractors(pin_nodes(network, dict.fromkeys(names, 1)))] == [2]
    assert compute_derrida_curve(network)[1] == pytest.approx(compute_sensitivity(network))
    with pytest.raises(InputError, match="'a' has 80 inputs and no truth table"):
        Controller(network, Coupling())


def test_fixed_points_are_counted_for_rule_with_large_diagram():
    conjunction = " & ".join(f"x{i}" for i in range(24))  # the worst order for the products
    products = " | ".join(f"x{i} & x{i + 12}" for i in range(12))
    network = parse_bnet(f"a, !a & ({conjunction} | {products})")
    assert bdd_solver.BddSolver(network).count == 3**12


@pytest.mark.parametrize("seed", range(4))
def test_decision_diagrams_match_truth_tables(monkeypatch, seed):
    text = to_bnet(Network.random(9, 4, "chaotic", seed=seed))
    text += "m, maj(x0, !x1, x2 | m, x3, x4)\nzero, x1 & !x1\none, x2 | !x2"
    tables = parse_bnet(text)
    monkeypatch.setattr("bn_controller.bnet.MAX_IN_DEGREE", 0)
    diagrams = parse_bnet(text)
    assert len(diagrams.mixed_arrays.roots) == len(tables)
    for options in {}, {"samples": 3}:
        expected, actual = inspect(tables, **options), inspect(diagrams, **options)
        for key in "sensitivity", "derrida":
            np.testing.assert_allclose(actual.pop(key), expected.pop(key), atol=1e-12)
        assert sorted(actual.pop("attractors"), key=str) == sorted(
            expected.pop("attractors"), key=str
        )
        assert actual == expected
    assert set(to_dot(diagrams).splitlines()) == set(to_dot(tables).splitlines())
    monkeypatch.undo()
    assert parse_bnet(to_bnet(diagrams)) == tables


@pytest.mark.parametrize(
    "arguments",
    [
        ("inspect", "sequence", "--force"),
        ("inspect", "sequence", "--exhaustive", "--seed=1"),
        ("export", "sequence", "--format=bnet", "--force"),
    ],
)
def test_option_without_effect_is_refused(arguments):
    with pytest.raises(InputError, match=f"{arguments[-1].partition('=')[0]}: has no effect"):
        run_command(*arguments)
