import dataclasses
import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import create_runner
from support.proof import flip_table_entry, replace_rules

from bn_controller import Controller, InputError
from bn_controller.expressions import Expression
from bn_controller.network import Network, Rule, sample_rules
from bn_trainer import explain, load_task, train
from bn_trainer.fitness.input_traces import (
    build_input_trace,
    build_property_trace,
    compute_trace_error,
)
from bn_trainer.objective.registry import FAILURE_CAUSES
from bn_trainer.objective.terms.led_rule import LedState, update_led_rule
from bn_trainer.schema.floor_assumptions import FloorAssumptions
from bn_trainer.schema.proof import Property
from bn_trainer.tasks.registry import create_task_kind
from bn_trainer.verification.claims import prove_claims
from bn_trainer.verification.led_rule import find_led_counterexample
from bn_trainer.verification.properties import find_violation

TASK = load_task("sequence")
BLACK, GREY, WHITE = range(3)
SYMBOLS = {BLACK: 0, GREY: 0b100000, WHITE: 0b110000}
STOP_PROPERTY = {"when": "front_left & front_right", "ticks": 3, "never": "left & right"}
SHORT_CHECK = {"check.trials": 100, "check.pybullet_trials": 1}


def build_controller(**texts):
    rules = {name: Rule.create_identity(name) for name in TASK.coupling.inputs}
    for name, text in ({"left": "1", "right": "1", "leds": "0"} | texts).items():
        rules[name] = Expression(text).build_rule(Expression(text).names)
    return create_task_kind(TASK).build_controller(Network(rules))


def build_naive_controller():
    """Correct on an exact floor, but it treats one grey reading as a stripe."""
    return build_controller(
        leds="!white & (grey_next & not_black | !grey_next & !not_black)",
        grey_next="white & leds & !grey_next | grey_next & !(white & leds)",
    )


def find_violation_tick(controller, parameters, symbols, colours, delay):
    """The first tick at which the simulator's scoring detects a violation, or None."""
    controller.reset()
    lit = [False] * delay + [any(controller.step_symbol(symbol).leds) for symbol in symbols]
    state, stripe = LedState.allocate(), 0
    for tick, colour in enumerate(colours):
        stripe -= tick > 0 and colour != colours[tick - 1]
        if update_led_rule(parameters, state, colour, stripe, lit[tick], 1):
            return tick + 1
    return None


def enumerate_episodes(assumptions, stripe_count):
    """Every episode over `stripe_count` stripes: each tick's symbol and final colour."""
    low, high = assumptions.stripe_ticks
    for stripe_colours in itertools.product(assumptions.colours, repeat=stripe_count // 2 + 1):
        order = [c for colour in stripe_colours for c in (WHITE, colour)][: stripe_count + 1]
        edges = []
        for old, new in itertools.pairwise(order):
            shades = range(old, new + 1) if old < new else range(old, new - 1, -1)
            edges.append(
                itertools.product(shades, repeat=2 * assumptions.misread)
                if assumptions.flicker
                else itertools.combinations_with_replacement(shades, 2 * assumptions.misread)
            )
        lengths = itertools.product(range(low, high + 1), repeat=stripe_count)
        for ticks, misreadings in itertools.product(lengths, itertools.product(*edges)):
            colours = np.repeat(order, [*ticks, 1]).tolist()
            readings = [WHITE, *colours]
            for edge, shades in zip(np.cumsum(ticks), misreadings, strict=True):
                readings[edge + 1 - assumptions.misread : edge + 1 + assumptions.misread] = shades
            yield [SYMBOLS[shade] for shade in readings[: len(colours)]], colours


def test_shipped_controller_is_proved_with_listed_assumptions():
    (proof,) = explain("sequence").proofs
    assert proof.outcome == "proved"
    assert "in 48 to 240 ticks" in " ".join(proof.assumptions)


@pytest.mark.parametrize("seed", range(12))
def test_led_counterexample_length_matches_exhaustive_enumeration(seed):
    rng = np.random.default_rng(seed)
    relaxed_settings = {"objective.led_rule.lit_under": 0.6, "objective.led_rule.lit_at_least": 0.3}
    parameters = load_task(TASK, relaxed_settings).build_objective_parameters().led_rule
    assumptions = FloorAssumptions(WHITE, (BLACK, GREY), (5, 6), 0.1, seed % 2, seed % 3 == 0, 1)
    name = ["leds", "grey_next"][seed // 2 % 2]
    naive = build_naive_controller()
    controller = flip_table_entry(naive, name, rng.integers(8)) if seed > 1 else naive
    ticks = [
        tick
        for symbols, colours in enumerate_episodes(assumptions, 3)
        for delay in (0, 1)
        if (tick := find_violation_tick(controller, parameters, symbols, colours, delay))
    ]
    counterexample = find_led_counterexample(controller, parameters, assumptions)
    length = len(counterexample.trajectory) if counterexample else np.inf
    assert length == min(ticks) if ticks else length > 4 * 5
    if counterexample:
        episode = (
            counterexample.trajectory["symbol"].tolist(),
            counterexample.trajectory["colour"].tolist(),
        )
        assert find_violation_tick(controller, parameters, *episode, counterexample.delay) == length


def test_led_proof_depends_on_each_assumption():
    assumptions, parameters, naive = (
        FloorAssumptions.from_task(TASK),
        TASK.build_objective_parameters().led_rule,
        build_naive_controller(),
    )
    exact = dataclasses.replace(assumptions, misread=0)
    assert find_led_counterexample(naive, parameters, exact) is None
    assert find_led_counterexample(naive, parameters, assumptions)
    assert find_led_counterexample(naive, parameters, dataclasses.replace(exact, tolerance=0.3))
    assert (
        find_led_counterexample(naive, parameters, dataclasses.replace(exact, delay=4)).delay == 4
    )
    assert find_led_counterexample(
        naive, parameters, dataclasses.replace(exact, stripe_ticks=(20, 240))
    )
    led_rule = naive.network.rules["leds"]
    rule = Rule(("back_left", *led_rule.inputs), led_rule.table + "0" * 8)
    assert find_led_counterexample(replace_rules(naive, {"leds": rule}), parameters, exact)


def test_led_proof_separates_adjacent_stripes_of_one_colour():
    # Black follows white in the sequence, so lit LEDs are incorrect over a second white stripe.
    task = load_task(TASK, {"objective.led_rule.sequence": ["white", "black"]})
    assumptions = dataclasses.replace(FloorAssumptions.from_task(task), colours=(WHITE,), delay=0)
    counterexample = find_led_counterexample(
        build_controller(leds="1"), task.build_objective_parameters().led_rule, assumptions
    )
    assert (counterexample.stripes, counterexample.expected_lit) == (
        [(WHITE, 48), (WHITE, 48)],
        False,
    )


def test_flicker_allows_non_monotonic_readings():
    # The LEDs latch on after one white reading between two that are not.
    flicker_sensitive = build_controller(
        leds="leds | !white & one & two", one="white", two="dark", dark="!white"
    )
    task = load_task(TASK, {"objective.led_rule.sequence": ["grey"]})
    assumptions = dataclasses.replace(FloorAssumptions.from_task(task), colours=(BLACK,))
    assert (
        find_led_counterexample(
            flicker_sensitive, task.build_objective_parameters().led_rule, assumptions
        )
        is None
    )
    assert find_led_counterexample(
        flicker_sensitive,
        task.build_objective_parameters().led_rule,
        dataclasses.replace(assumptions, flicker=True),
    )


def test_led_proof_respects_maximum_stripe_ticks():
    # The LEDs latch on once white has lasted 60 ticks.
    chain = {f"w{i}": f"white & w{i - 1}" for i in range(1, 60)}
    late = build_controller(w0="white", **chain, leds="w59 | leds")
    task = load_task(TASK, {"objective.led_rule.sequence": ["grey"]})
    assumptions = dataclasses.replace(FloorAssumptions.from_task(task), colours=(BLACK,))
    parameters = task.build_objective_parameters().led_rule
    assert (
        find_led_counterexample(
            late, parameters, dataclasses.replace(assumptions, stripe_ticks=(48, 55))
        )
        is None
    )
    assert find_led_counterexample(late, parameters, assumptions).stripes[0][1] > 55


def test_counterexample_fails_in_simulation_and_as_input_trace():
    shipped = Controller.load("sequence")
    faulty = replace_rules(shipped, {"leds": Rule(("not_black",), "10")})
    (proof,) = prove_claims(faulty, TASK)
    assert proof.outcome == "refuted"
    assert proof.counterexample["failures"] == proof.counterexample["trials"]
    counterexample = find_led_counterexample(
        faulty, TASK.build_objective_parameters().led_rule, FloorAssumptions.from_task(TASK)
    )
    input_trace = build_input_trace(counterexample.trajectory, counterexample.delay, -1)
    trials = counterexample.sample_trials(TASK, 20, np.random.default_rng(0))
    for controller, expected_failure in (shipped, False), (faulty, True):
        runner = create_runner(TASK, controller)
        assert (
            compute_trace_error(runner.context.objective, runner.policy, input_trace) > 0
        ) == expected_failure
        assert (
            runner.run_episodes(trials)["failure"] == FAILURE_CAUSES.index("led_rule")
        ).any() == expected_failure


@given(st.integers(0, 2**32), st.integers(1, 3))
def test_violation_length_matches_exhaustive_enumeration(seed, ticks):
    names, inputs = ["left", "right", "x"], ["front_right", "front_left"]
    rules = sample_rules(names, inputs + names, 3, 0.4, np.random.default_rng(seed))
    controller = replace_rules(build_controller(), rules)
    claim = Property(when="front_left", ticks=ticks, never="left & !right")

    def violates_property(symbols):
        controller.reset()
        last = [controller.step_symbol(symbol) for symbol in symbols][-1]
        held = len(symbols) >= ticks and all(symbol & 8 for symbol in symbols[-ticks:])
        return held and last.left > last.right

    sequences = (s for n in range(1, 5) for s in itertools.product([0, 1, 8, 9], repeat=n))
    shortest = next(filter(violates_property, sequences), None)
    violation = find_violation(controller, claim)
    if shortest:
        assert len(violation.symbols) == len(shortest)
    if violation:
        assert violates_property(violation.symbols.tolist())
        runner = create_runner(TASK, controller)
        for right, error in (0, True), (1, False):
            input_trace = build_property_trace(violation.symbols, {0: 1, 1: right})
            assert (
                compute_trace_error(runner.context.objective, runner.policy, input_trace) > 0
            ) == error


def test_violation_contains_only_possible_symbols():
    violation = find_violation(build_controller(), Property(when="white", never="left"))
    assert violation.symbols.tolist() == [SYMBOLS[WHITE]]


def test_property_outcome_depends_on_ticks():
    slow = build_controller(left="!second", second="first", first="front_left & front_right")
    outcomes = [
        explain(slow, TASK, settings={"proof.properties.stops": STOP_PROPERTY | {"ticks": ticks}})
        .proofs[1]
        .outcome
        for ticks in (2, 3)
    ]
    assert outcomes == ["refuted", "proved"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"when": "frnt_left"}, "stops.when: unknown input 'frnt_left'; did you mean 'front_left'"),
        ({"never": "white"}, "stops.never: unknown output 'white'"),
        ({"when": "white &"}, "when: an operand is missing"),
        ({"when": "white & !white"}, "when: this is never true"),
        ({"when": "white & !not_black"}, "stops.when: no readings make this true"),
        ({"never": "1"}, "never: name at least one output"),
        ({"ticks": 0}, "ticks"),
    ],
)
def test_load_task_rejects_invalid_property(change, message):
    with pytest.raises(InputError, match=message):
        load_task("sequence", {"proof.properties.stops": STOP_PROPERTY | change})


def test_auto_learns_property_and_records_proof(tmp_path):
    # Trials never show an obstacle on all sides, so only counterexamples cover this.
    surrounded = {"when": "front_left & front_right & back_left & back_right", "ticks": 2}
    settings = SHORT_CHECK | {"proof.properties.stops": surrounded | {"never": "!left & !right"}}
    with_proof, without_proof = (
        train(
            "obstacle_avoidance",
            out=tmp_path / str(use_proof),
            settings=settings | {"auto.prove": use_proof},
            jobs=1,
        )
        for use_proof in (True, False)
    )
    assert with_proof.solved and with_proof.proved and without_proof.proved is False
    assert Controller.load(with_proof.folder).origin["scores"]["proofs"][0]["outcome"] == "proved"
    assert "stops: refuted" in (without_proof.folder / "report.html").read_text()


def test_auto_learns_led_rule_from_counterexamples(tmp_path):
    run = train("sequence", out=tmp_path, settings=SHORT_CHECK | {"auto.screening": 1}, jobs=1)
    assert run.proved


def test_auto_exhausts_budget_on_unsatisfiable_property(tmp_path):
    settings = SHORT_CHECK | {"proof.properties.still": {"never": "left & right"}}
    run = train("obstacle_avoidance", out=tmp_path, evaluations=40_000, settings=settings, jobs=1)
    assert run.proved is False and run.evaluations == 40_000
