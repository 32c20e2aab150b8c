import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import FIXTURES, QUICK_CHECK, build_wired_controller, sample_controller

from bn_controller import Controller, Rule
from bn_controller.bnet import parse_bnet
from bn_controller.expressions import remove_inessential_inputs
from bn_trainer import explain, load_task, minimise, train
from bn_trainer.automata.cover import build_cover
from bn_trainer.automata.dead_ends import has_dead_end
from bn_trainer.automata.naming import name_hidden_nodes
from bn_trainer.automata.rule_list import allocate_network, extract_rules, fill_tables
from bn_trainer.core.options import ExecutionOptions
from bn_trainer.tasks.registry import create_task_kind

SHORT_RUN = QUICK_CHECK | {"auto.screening": 200}
# It stops for ever once both rear inputs are on, which no trial in the corridor gives.
STUCK_RULES = """left, !front_right & !stuck
right, !front_left & !stuck
stuck, stuck | back_left & back_right & front_left & front_right
"""


def build_controller(text):
    return build_wired_controller(load_task("obstacle_avoidance"), **parse_bnet(text).rules)


def count_nodes(controller):
    return len(controller.network) - len(controller.coupling.inputs)


@given(st.integers(0, 2**32), st.integers(1, 6))
def test_cover_has_the_functions_of_its_network(seed, k):
    network = sample_controller("phototaxis", seed, nodes=16, k=k).network
    arrays = allocate_network(len(network), k)
    assert fill_tables(build_cover(network, network.names), 0, k, arrays)
    for name, rule in extract_rules(arrays, network.names, network.names, ()).items():
        expected = remove_inessential_inputs(network.rules[name])
        axes = [rule.inputs.index(source) for source in expected.inputs]
        assert np.array_equal(rule.table_tensor.transpose(axes), expected.table_tensor)


def test_released_controller_shrinks_and_passes_the_verdict(tmp_path):
    initial = Controller.load(FIXTURES / "format_1")
    run = minimise(initial, out=tmp_path, settings=SHORT_RUN)
    assert run.solved
    assert count_nodes(run.controller) <= 10 < count_nodes(initial)


def test_controller_of_a_thesis_algorithm_shrinks(tmp_path):
    run = minimise(FIXTURES / "format_1" / "ga_run", out=tmp_path, settings=SHORT_RUN)
    assert run.solved
    assert count_nodes(run.controller) <= 4


def test_sequence_is_small_and_proved():
    explanation = explain("sequence")
    assert count_nodes(explanation.original) <= 10
    assert explanation.states <= 24
    assert (explanation.proved, explanation.has_dead_end) == (True, False)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (STUCK_RULES, True),
        ("left, 0\nright, 0\n", True),
        ("left, front_left\nright, 0\n", False),
        (STUCK_RULES.replace("stuck, stuck |", "stuck, stuck & front_left |"), False),
    ],
)
def test_dead_end_is_a_state_that_no_input_leaves(text, expected):
    assert has_dead_end(build_controller(text)) is expected


def test_dead_end_fails_the_verdict_and_auto_removes_it(tmp_path):
    controller, task = build_controller(STUCK_RULES), load_task("obstacle_avoidance", SHORT_RUN)
    verdict = create_task_kind(task).compute_verdict(controller, 0, ExecutionOptions())
    assert (verdict.solved, verdict.results["kinematic"].success_rate) == (False, 1)
    assert "dead end" in verdict.diagnosis[0]
    run = train(task, out=tmp_path, initial=controller)
    assert (run.solved, has_dead_end(run.controller)) == (True, False)


def test_hidden_nodes_are_named_after_what_sets_them():
    coupling = load_task("sequence").coupling
    text = "a, a & !white | !not_black\nb, front_left\nc, front_left & a\nd, !d\nleft, a & b & d\n"
    text += "e, e | a & not_black\n"
    rules = {n: r for n, r in parse_bnet(text).rules.items() if n not in coupling.inputs}
    renamed = name_hidden_nodes(rules, coupling, ())
    assert list(renamed) == [
        "seen_black",
        "after_front_left",
        "after_front_left_2",
        "d",
        "left",
        "passed_black",
    ]
    assert renamed["left"] == Rule(("seen_black", "after_front_left", "d"), "00000001")
