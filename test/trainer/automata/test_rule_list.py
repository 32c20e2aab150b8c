import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from bn_controller import Controller, Network
from bn_trainer import load_task
from bn_trainer.automata.rule_list import Cube, ListRule, RuleCompiler
from bn_trainer.optimisation.initial_networks import build_input_rules
from bn_trainer.optimisation.rule_moves import RuleMutator

COUPLING = load_task("foraging").coupling


def interpret_rules(compiler, rules, state):
    """Return all nodes' next values as one integer, with the timer as a number."""
    ticks = (state & compiler.timer_mask) // (2 * compiler.running_mask)
    result = Cube(-1, state & ~compiler.output_mask)
    result = result.merge(compiler.build_timer_start(ticks - 1) if ticks > 1 else Cube())
    if ticks == 1:
        result = result.merge(Cube(compiler.timer_mask | compiler.running_mask, 0))
    for condition, effect in reversed(rules):
        if state & condition.mask == condition.values:
            result = result.merge(effect)
    return result.values


def build_controller(compiler, rules):
    network = Network(build_input_rules(COUPLING) | compiler.build_node_rules(rules))
    return Controller(network, COUPLING)


@given(st.integers(0, 2**32), st.integers(1, 25))
def test_network_gives_outputs_of_its_rule_list(seed, move_count):
    compiler, rng = RuleCompiler(COUPLING, 12), np.random.default_rng(seed)
    mutator = RuleMutator(COUPLING, compiler, seed, uses_counters=True)
    rules = mutator.create_initial_rules()
    for _ in range(move_count):
        candidate = mutator.mutate_rules(rules)
        rules = candidate if compiler.compile_rules(candidate) else rules
    controller, state = build_controller(compiler, rules), 0
    outputs = [controller.network.index[name] for name in COUPLING.outputs]
    symbols = rng.integers(0, compiler.input_mask + 1, 40).repeat(rng.integers(1, 12, 40))
    for symbol in symbols.tolist():
        state = interpret_rules(compiler, rules, state & ~compiler.input_mask | symbol)
        controller.step_symbol(symbol)
        assert controller.state[outputs].tolist() == [state >> node & 1 for node in outputs]


def test_timer_runs_for_its_tick_count():
    compiler = RuleCompiler(COUPLING, 12)
    first_output, running = compiler.input_mask + 1, compiler.running_mask
    rules = (
        ListRule(Cube(1, 1), compiler.build_timer_start(10)),
        ListRule(Cube(running, running), Cube(first_output, first_output)),
    )
    controller = build_controller(compiler, rules)
    is_moving = [controller.step_symbol(int(tick == 0)).left > 0 for tick in range(15)]
    assert is_moving == [False] + [True] * 10 + [False] * 4


def test_rules_beyond_in_degree_limit_do_not_compile():
    compiler = RuleCompiler(COUPLING, 2)
    effect = Cube(compiler.output_mask, compiler.output_mask)
    assert compiler.compile_rules((ListRule(Cube(0b11, 0b11), effect),))
    assert not compiler.compile_rules((ListRule(Cube(0b111, 0b111), effect),))
