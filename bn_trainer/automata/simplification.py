"""A smaller network with exactly the same outputs, tick for tick, whatever the sensors read."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from bn_controller.common.schema import InputError
from bn_controller.controller import Controller
from bn_controller.epuck import Command
from bn_controller.network import Network, Rule, format_table
from bn_trainer.automata.alphabet import StateLimitError
from bn_trainer.automata.mealy import MealyMachine, build_machine, extract_cone, group_outputs

_MAX_FOLDED_NODES = 64  # each is tried as a constant, at the cost of a search
_MAX_SEARCHED_TRANSITIONS = 500_000  # over all those searches
_SAMPLE_TICKS = 300


@dataclass(frozen=True)
class SimplificationResult:
    controller: Controller
    limit: str = ""
    """Why equivalence is unchecked. Then only steps that are exact by construction were taken."""


def simplify_controller(controller: Controller) -> SimplificationResult:
    """Drop the nodes, links and inputs that never affect an output, and fold the constants."""
    outputs = controller.coupling.outputs
    if not outputs:
        raise InputError("this network drives no wheel and no LED; `bn-epuck inspect` suits it")
    reduced = extract_cone(controller, outputs)
    reduced = extract_cone(
        substitute_constants(reduced, dict.fromkeys(_find_zero_nodes(reduced), 0)), outputs
    )
    try:
        groups = group_outputs(controller).values()
        machines = [
            build_machine(extract_cone(controller, group)).merge_equivalent_states()
            for group in groups
        ]
        # The inputs stay until the end, so that all machines have the same symbols.
        coupled = [*outputs, *(name for machine in machines for name in machine.coupling.inputs)]
        reduced = _remove_redundant_links(extract_cone(controller, coupled), machines)
        reduced = _remove_redundant_nodes(extract_cone(reduced, coupled), machines)
        reduced = _remove_redundant_links(reduced, machines)
        if not all(matches_machine(reduced, machine) for machine in machines):
            raise AssertionError("simplification changed the behaviour")
    except StateLimitError as limit:
        return SimplificationResult(reduced, str(limit))
    return SimplificationResult(extract_cone(reduced, outputs))


def matches_machine(controller: Controller, machine: MealyMachine) -> bool:
    """Whether it gives a minimal machine's outputs, in every reachable state on every symbol."""
    other = build_machine(_extract_machine_cone(controller, machine)).merge_equivalent_states()
    same_transitions = np.array_equal(other.next_states, machine.next_states)
    return same_transitions and np.array_equal(other.values, machine.values)


def _extract_machine_cone(controller: Controller, machine: MealyMachine) -> Controller:
    return extract_cone(controller, [*machine.coupling.inputs, *machine.coupling.outputs])


def _replace_rules(controller: Controller, changed: Mapping[str, Rule]) -> Controller:
    network = Network({**controller.network.rules, **changed})
    return Controller(network, controller.coupling, controller.tick)


def _restrict_rule(rule: Rule, constants: Mapping[str, int]) -> Rule:
    table = rule.table_tensor[tuple(constants.get(name, slice(None)) for name in rule.inputs)]
    return Rule(tuple(n for n in rule.inputs if n not in constants), format_table(table))


def substitute_constants(controller: Controller, constants: Mapping[str, int]) -> Controller:
    """Every rule reads these values instead of these nodes."""
    changed = {
        name: _restrict_rule(rule, constants)
        for name, rule in controller.network.rules.items()
        if name not in controller.coupling.inputs and not constants.keys().isdisjoint(rule.inputs)
    }
    return _replace_rules(controller, changed)


def _find_zero_nodes(controller: Controller) -> Collection[str]:
    """The largest set of nodes that keep each other at 0, as they start."""
    rules, dependents = controller.network.rules, defaultdict(list)
    zero_nodes = dict.fromkeys(rules.keys() - controller.coupling.inputs.keys(), 0)
    for name in zero_nodes:
        for source in rules[name].inputs:
            dependents[source].append(name)
    pending = list(zero_nodes)
    while pending:
        name = pending.pop()
        if name in zero_nodes and "1" in _restrict_rule(rules[name], zero_nodes).table:
            del zero_nodes[name]
            pending += dependents[name]
    return zero_nodes


def _remove_redundant_links(controller: Controller, machines: list[MealyMachine]) -> Controller:
    """Remove each link that has no effect within the reachable rows of its table."""
    changed = {}
    for machine in machines:
        cone = _extract_machine_cone(controller, machine)
        used_entries = np.zeros_like(cone.network.arrays.table)
        build_machine(cone, used_entries)
        flags = np.split(used_entries == 1, cone.network.arrays.table_starts[1:-1])
        for (name, rule), used in zip(cone.network.rules.items(), flags, strict=True):
            inputs, table = list(rule.inputs), rule.table_tensor
            used = used.reshape(table.shape)
            for axis in reversed(range(len(inputs))):
                (low, high), (in_low, in_high) = (np.moveaxis(a, axis, 0) for a in (table, used))
                if not (in_low & in_high & (low != high)).any():
                    table, used = np.where(in_high, high, low), in_low | in_high
                    del inputs[axis]
            if name not in controller.coupling.inputs:
                changed[name] = Rule(tuple(inputs), format_table(table))
    return _replace_rules(controller, changed)


def _remove_redundant_nodes(controller: Controller, machines: list[MealyMachine]) -> Controller:
    """Replace each node by a constant where that changes no output."""
    if len(controller.network) > _MAX_FOLDED_NODES:
        return controller
    rng, transition_count = np.random.default_rng(0), 0
    samples = [rng.choice(machine.symbols, _SAMPLE_TICKS).tolist() for machine in machines]
    commands = [
        machine.run_symbols(sample) for machine, sample in zip(machines, samples, strict=True)
    ]
    members = [_extract_machine_cone(controller, machine).network.index for machine in machines]
    for name in controller.network.names:
        affected = [i for i, names in enumerate(members) if name in names]
        for value in 0, 1:
            candidate = substitute_constants(controller, {name: value})
            # A short sample rejects most candidates before the exhaustive check.
            if candidate.network == controller.network or not all(
                _matches_commands(
                    _extract_machine_cone(candidate, machines[i]), samples[i], commands[i]
                )
                for i in affected
            ):
                continue
            transition_count += sum(machines[i].next_states.size for i in affected)
            try:
                if transition_count <= _MAX_SEARCHED_TRANSITIONS and all(
                    matches_machine(candidate, machines[i]) for i in affected
                ):
                    controller = candidate
            except StateLimitError:
                return controller
    return controller


def _matches_commands(cone: Controller, symbols: list[int], commands: list[Command]) -> bool:
    return all(cone.step_symbol(s) == command for s, command in zip(symbols, commands, strict=True))
