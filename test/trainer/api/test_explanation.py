import itertools
import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.proof import (
    STRICT_FLAGS,
    CompiledC,
    flip_table_entry,
    run_controller,
    run_machines,
    sample_readings,
    to_readings,
)
from typer.testing import CliRunner

from bn_controller import Controller, InputError
from bn_controller.coupling import Coupling
from bn_controller.expressions import Expression, remove_inessential_inputs
from bn_controller.network import Network, Rule, sample_rules
from bn_trainer import explain, generate_c_source
from bn_trainer.automata.alphabet import list_possible_symbols
from bn_trainer.automata.conditions import format_rule
from bn_trainer.automata.mealy import build_machine, group_outputs
from bn_trainer.automata.simplification import matches_machine, simplify_controller
from bn_trainer.cli.commands import app
from bn_trainer.reports.explanation import build_explanation_sections
from bn_trainer.reports.html import render_page
from bn_trainer.schema.proof import evaluate_condition
from bn_trainer.verification.explanation import Explanation

SHIPPED = "obstacle_avoidance", "phototaxis", "sequence"
INPUTS = {
    "near": {"sense": "proximity", "sensors": [0, 7], "below": 0.05},
    "lamp": {"sense": "light", "sensors": [1, 2], "above": 0.3, "below": 0.8, "relative": True},
    "white": {"sense": "ground", "sensors": [1], "above": 0.75},
    "black": {"sense": "ground", "sensors": [1], "below": 0.25},
}
OUTPUTS = {
    "left": {"wheel": "left", "speeds": [-0.0625, 0.125]},
    "boost": {"wheel": "left", "speeds": [0, 0.0625]},
    "right": {"wheel": "right"},
    "ring": {"leds": [0, 3, 7]},
}
needs_gcc = pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
seeds = st.integers(0, 2**32)


def create_random_controller(seed, hidden_count=5, k=3, bias=0.35):
    names = [*OUTPUTS, *(f"x{i}" for i in range(hidden_count))]
    rules = sample_rules(names, [*INPUTS, *names], k, bias, np.random.default_rng(seed))
    input_rules = {name: Rule.create_identity(name) for name in INPUTS}
    return Controller(Network(input_rules | rules), Coupling(inputs=INPUTS, outputs=OUTPUTS))


def build_controller(**texts):
    rules = {name: Rule.create_identity(name) for name in INPUTS}
    for name, text in texts.items():
        rules[name] = Expression(text).build_rule(Expression(text).names)
    return Controller(Network(rules), Coupling(inputs=INPUTS, outputs=OUTPUTS).select_nodes(rules))


def are_equivalent(first, second, symbols):
    """The reference implementation: a search over all reachable pairs of states."""
    first.reset(), second.reset()
    pending, seen = [(first.state, second.state)], set()
    input_bits = [list(first.coupling.inputs).index(name) for name in second.coupling.inputs]
    for states in pending:
        for symbol in symbols:
            first.state, second.state = states
            reduced_symbol = sum((symbol >> bit & 1) << i for i, bit in enumerate(input_bits))
            if first.step_symbol(symbol) != second.step_symbol(reduced_symbol):
                return False
            if (key := first.state.tobytes() + second.state.tobytes()) not in seen:
                seen.add(key)
                pending.append((first.state, second.state))
    return True


def test_possible_symbols_equal_encoded_random_readings():
    controller = create_random_controller(0)
    rows = sample_readings(controller, 5000, np.random.default_rng(0))
    seen = {controller.encode_readings(readings) for readings in to_readings(rows)}
    assert list_possible_symbols(controller.coupling).tolist() == sorted(seen) == list(range(12))


@given(seeds, st.sampled_from([0.15, 0.5, 0.85]))
def test_simplification_preserves_behaviour(seed, bias):
    controller = create_random_controller(seed, bias=bias)
    simplified = simplify_controller(controller)
    assert not simplified.limit
    assert are_equivalent(controller, simplified.controller, range(12))


@given(seeds, st.integers(0, 7))
def test_equivalence_check_matches_reference_implementation(seed, row):
    controller = create_random_controller(seed, hidden_count=3, bias=0.2)
    other = flip_table_entry(controller, "x0", row)
    verdict = matches_machine(other, build_machine(controller).merge_equivalent_states())
    assert verdict == are_equivalent(controller, other, range(12))


def test_simplification_folds_constants_and_removes_unused_nodes():
    controller = build_controller(
        left="near & !stuck | white & black",
        stuck="stuck & lamp",
        right="echo | copy & !echo",
        echo="near",
        copy="near",
        ring="hidden & never",
        hidden="lamp",
        never="white & black",
        apart="!apart",
    )
    explanation = explain(controller)
    assert explanation.rules["left"] == "near" and explanation.rules["ring"] == "0"
    assert len(explanation.rules) == 4
    assert explanation.unused_inputs == ["lamp", "white", "black"]


def test_simplification_keeps_constant_whose_initial_zero_is_observable():
    explanation = explain(build_controller(left="one", one="1"))
    assert explanation.rules == {"left": "one", "one": "1"}
    assert explanation.states == 2 and explanation.behaviours[
        0
    ].machine.persistent_states.tolist() == [1]


@pytest.mark.parametrize(
    ("rules", "states", "bits"),
    [
        ({"left": "near", "right": "!near | lamp"}, 1, 0),
        ({"left": "left & !near | !left & near"}, 2, 1),
        ({"left": "b", "b": "a", "a": "near"}, 4, 2),
        ({"left": "a & b", "b": "near", "a": "near"}, 2, 1),
    ],
)
def test_state_and_bit_counts_match_known_machines(rules, states, bits):
    explanation = explain(build_controller(**rules))
    assert (explanation.states, explanation.memory_bits) == (states, bits)


def test_memory_bits_count_shared_nodes_once():
    explanation = explain(build_controller(left="c", ring="c", c="b", b="a", a="near"))
    assert [behaviour.bits for behaviour in explanation.behaviours] == [3, 3]
    assert "fits in 5 of the network's 5 bits" in explanation.summary


@given(seeds)
def test_memory_bits_suffice_and_never_exceed_node_count(seed):
    controller = create_random_controller(seed, hidden_count=3, bias=0.5)
    state_count = len(build_machine(controller).merge_equal_commands().merge_equivalent_states())
    assert (state_count - 1).bit_length() <= explain(controller).memory_bits <= len(OUTPUTS) + 3


def test_mode_shares_never_round_to_zero_in_long_cycle():
    rules, carry = {}, "1"
    for name in "abcdefgh":  # an 8-bit counter
        rules[name], carry = f"{name} & !({carry}) | !{name} & {carry}", f"{carry} & {name}"
    (behaviour,) = explain(build_controller(**rules, ring=carry)).behaviours
    assert [mode.output_text for mode in behaviour.modes] == ["99.6% off + 0.4% on"]


@given(seeds)
def test_machines_match_the_controller_and_are_minimal(seed):
    controller = create_random_controller(seed, hidden_count=3)
    explanation, rows = (
        explain(controller),
        sample_readings(controller, 200, np.random.default_rng(seed)),
    )
    assert np.array_equal(run_machines(explanation, rows), run_controller(controller, rows))
    for machine in (behaviour.machine for behaviour in explanation.behaviours):
        # Table filling: in the end, some input sequence distinguishes every pair of states.
        distinguishable = (machine.values[:, None] != machine.values).any(axis=2)
        for _ in range(len(machine)):
            distinguishable |= distinguishable[
                machine.next_states[:, None], machine.next_states
            ].any(axis=2)
        assert np.array_equal(distinguishable, ~np.eye(len(machine), dtype=bool))


@given(seeds)
def test_listed_transitions_match_tables(seed):
    for behaviour in explain(create_random_controller(seed, hidden_count=2)).behaviours:
        machine, covered = behaviour.machine, np.zeros(behaviour.machine.next_states.shape, int)
        for transition in behaviour.list_transitions():
            when = transition.when.replace("any input", "1")
            columns = evaluate_condition(when, list(machine.coupling.inputs), machine.symbols)
            covered[transition.source] += columns
            assert set(machine.next_states[transition.source, columns]) == {transition.target}
            assert set(
                map(behaviour.format_command, machine.values[transition.source, columns])
            ) == {transition.output_text}
        assert (covered == 1).all()


@given(st.integers(0, 5).flatmap(lambda k: st.text("01", min_size=2**k, max_size=2**k)))
def test_formatted_rule_parses_to_same_table(table):
    rule = Rule(tuple("abcde"[: len(table).bit_length() - 1]), table)
    assert Expression(format_rule(rule)).build_rule(rule.inputs) == rule
    assert set(Expression(format_rule(rule)).names) == set(remove_inessential_inputs(rule).inputs)


def test_latch_has_two_modes():
    (behaviour,) = explain(build_controller(ring="white | ring & !black")).behaviours
    assert {(mode.when, mode.output_text) for mode in behaviour.modes} == {
        ("!white", "off"),
        ("!black", "on"),
    }
    assert [mode.successors[0][0] for mode in behaviour.modes] == ["white", "black"]


def test_led_outputs_are_grouped_by_shared_nodes():
    outputs = {"a": {"leds": [0]}, "b": {"leds": [1]}, "c": {"leds": [2]}, "w": {"wheel": "left"}}
    network = build_controller(a="x", b="near", c="!x", x="near", w="x").network
    groups = group_outputs(Controller(network, Coupling(inputs=INPUTS, outputs=outputs)))
    assert sorted(groups.values()) == [["a", "c"], ["b"], ["w"]]


def test_simplification_stays_exact_above_state_limit():
    controller = create_random_controller(0, hidden_count=1000, bias=0.5)
    explanation, rows = (
        explain(controller),
        sample_readings(controller, 200, np.random.default_rng(0)),
    )
    assert explanation.states is None and not explanation.as_dict()["equivalence_checked"]
    assert "Steering: too large: over" in explanation.format_text()
    reduced = explanation.simplified.controller
    assert len(reduced.network) < len(controller.network)
    assert np.array_equal(run_controller(reduced, rows), run_controller(controller, rows))


def test_explain_rejects_network_without_outputs():
    with pytest.raises(InputError, match="drives no wheel"):
        explain(Controller(Network.random(5), Coupling()))


def test_explain_command_prints_text_or_json():
    text = CliRunner().invoke(app, ["explain", "sequence"]).stdout
    assert "ground sensor 1 reads over 0.75" in text and "LED rule: proved" in text
    data = json.loads(CliRunner().invoke(app, ["explain", "sequence", "--json"]).stdout)
    assert data["proved"] and data["equivalence_checked"]
    assert [machine["name"] for machine in data["machines"]] == ["Steering", "LEDs"]
    assert data["states"] == sum(len(machine["next"]) for machine in data["machines"])


def create_controller_with_special_characters():
    near, left = '*/ <script>"&{0}\\', "é\n#error ??/"
    rules = {near: Rule.create_identity(near), left: Rule((near, left), "0110")}
    coupling = Coupling(inputs={near: INPUTS["near"]}, outputs={left: OUTPUTS["left"]})
    return Controller(Network(rules), coupling)


@pytest.mark.parametrize("name", [*SHIPPED, "special_characters"])
def test_report_has_figure_for_each_output_group(name):
    controller = (
        create_controller_with_special_characters()
        if name == "special_characters"
        else Controller.load(name)
    )
    sections = list(build_explanation_sections(Explanation.from_controller(controller, [])))
    drawn = [section for section in sections if section.figures]
    assert len(drawn) == len(group_outputs(controller))
    for figure in itertools.chain.from_iterable(section.figures for section in drawn):
        assert len(ElementTree.fromstring(figure)) > 5
    assert "<script" not in render_page("", "", sections)


@needs_gcc
@pytest.mark.parametrize("case", [*SHIPPED, "special_characters", "wide", "constant", *range(4)])
def test_compiled_c_matches_controller(case, tmp_path):
    special = {
        "special_characters": create_controller_with_special_characters,
        "wide": lambda: create_random_controller(0, hidden_count=300, k=6, bias=0.5),
        "constant": lambda: build_controller(ring="1"),
    }
    if isinstance(case, int):
        controller = create_random_controller(case, bias=0.5)
    else:
        controller = special[case]() if case in special else Controller.load(case)
    rows = sample_readings(controller, 4000, np.random.default_rng(0))
    compiled = CompiledC(controller, tmp_path)
    assert np.array_equal(compiled.run_readings(rows), run_controller(controller, rows))
    if case in SHIPPED and shutil.which("arm-none-eabi-gcc"):
        assert compiled.measure_cortex_m4_size() < 2000


@needs_gcc
def test_exported_c_works_as_header(tmp_path):
    source, main = tmp_path / "controller.c", tmp_path / "main.c"
    assert CliRunner().invoke(app, ["export", "sequence", "--out", str(source)]).exit_code == 0
    source_text = generate_c_source(Controller.load("sequence"))
    assert re.findall("#include.*", source_text) == ["#include <stdint.h>"]
    main.write_text(
        '#define BN_DECLARATIONS_ONLY\n#include "controller.c"\n'
        "int main(void) { bn_state s; s.node[0] = 1; bn_reset(&s); return s.node[0]; }\n"
    )
    subprocess.run(["gcc", *STRICT_FLAGS, main, source, "-o", tmp_path / "main"], check=True)
    subprocess.run([tmp_path / "main"], check=True)


@pytest.mark.parametrize("key", ["check.trials", "errors.scale"])
def test_explain_rejects_setting_that_no_proof_uses(key):
    with pytest.raises(InputError, match=f"{key}: has no effect"):
        explain("obstacle_avoidance", settings={key: 2})
