"""The networks from which searches start, and controllers for a task's coupling."""

import itertools
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from bn_controller.controller import Controller
from bn_controller.coupling import Coupling
from bn_controller.expressions import remove_inessential_inputs
from bn_controller.network import Network, Rule, resolve_bias, sample_rules
from bn_trainer.automata.mealy import extract_cone
from bn_trainer.automata.simplification import substitute_constants
from bn_trainer.schema.robot import RobotTaskSchema
from bn_trainer.schema.robot_defaults import MIN_HIDDEN_NODES
from bn_trainer.schema.robot_settings import Stage

_MAX_HIDDEN_NODES = 30  # of a table search that is then minimised; more only slow it down


def build_input_rules(coupling: Coupling) -> dict[str, Rule]:
    return {name: Rule.create_identity(name) for name in coupling.inputs}


def build_controller(task: RobotTaskSchema, rules: Mapping[str, Rule]) -> Controller:
    """A controller of `rules`, with the part of the task's coupling that names their nodes."""
    if task.selects_coupling:
        rules = _remove_unused_nodes(task, rules)
    return Controller(Network(rules), task.coupling.select_nodes(rules), task.tick)


def _remove_unused_nodes(task: RobotTaskSchema, rules: Mapping[str, Rule]) -> dict[str, Rule]:
    """Remove the inputs that no node reads, and the outputs that never have an effect."""
    inputs, outputs = task.coupling.inputs, task.coupling.outputs
    rules = {name: remove_inessential_inputs(rule) for name, rule in rules.items()}
    used_names = {source for name in rules.keys() - inputs for source in rules[name].inputs}
    for claim in task.proof.properties.values():
        used_names.update(claim.inputs, claim.outputs)
    unused_names = {*inputs} | {
        name
        for name, output in outputs.items()
        if rules.get(name) == Rule((), "0") and not (output.wheel and output.speeds[0])
    }
    kept_names = rules.keys() - (unused_names - used_names)
    if kept_names.isdisjoint(outputs):
        return dict(rules)
    return {name: rule for name, rule in rules.items() if name in kept_names}


def create_subnetwork(
    task: RobotTaskSchema,
    stage: Stage,
    frozen_names: Collection[str],
    rng: np.random.Generator,
    initial: Mapping[str, Rule] | None = None,
) -> dict[str, Rule]:
    """The nodes of `stage`: its part of `initial`, and random ones up to its node count.

    Random hidden nodes are named x<number>.
    """
    settings, inputs = task.table_settings, list(dict.fromkeys(stage.inputs))
    reserved_names = {*task.coupling.inputs, *task.coupling.outputs, *frozen_names}
    given_rules = _select_stage_rules(task, stage, initial, reserved_names) if initial else {}
    names = list(given_rules or stage.outputs)
    hidden_names = (
        name
        for i in itertools.count(len(reserved_names))
        if (name := f"x{i}") not in reserved_names and name not in given_rules
    )
    node_count = task.count_stage_nodes(stage)
    if task.uses_rules and not stage.nodes:  # so it is an upper bound
        node_count = min(node_count, 0 if initial else len(names) + MIN_HIDDEN_NODES)
    elif task.search.algorithm == "auto" and task.auto.minimise and not stage.nodes:
        node_count = min(node_count, len(stage.outputs) + _MAX_HIDDEN_NODES)
    names += itertools.islice(hidden_names, max(node_count - len(names), 0))
    bias, sources = resolve_bias(settings.bias, settings.k), [*inputs, *names]
    random_rules = sample_rules(names[len(given_rules) :], sources, settings.k, bias, rng)
    return extend_rules(given_rules, sources, settings.k, rng) | random_rules


def extend_rules(
    rules: Mapping[str, Rule], sources: Sequence[str], k: int, rng: np.random.Generator
) -> dict[str, Rule]:
    """The same functions with at least `k` inputs, so that a move can change each of them."""
    extended_rules = {}
    for name, (inputs, table) in rules.items():
        candidates = (sources[i] for i in rng.permutation(len(sources)))
        unused_sources = (source for source in candidates if source not in inputs)
        new_inputs = list(itertools.islice(unused_sources, max(k - len(inputs), 0)))
        extended_rules[name] = Rule((*new_inputs, *inputs), table * 2 ** len(new_inputs))
    return extended_rules


def _select_stage_rules(
    task: RobotTaskSchema, stage: Stage, initial: Mapping[str, Rule], taken_names: Collection[str]
) -> dict[str, Rule]:
    """Copy what the stage's outputs depend on. An input that the stage lacks reads 0."""
    coupling = task.coupling
    rules = dict.fromkeys(coupling.outputs, Rule((), "0")) | dict(initial)
    controller = Controller(Network(rules | build_input_rules(coupling)), coupling)
    constants = dict.fromkeys(coupling.inputs.keys() - stage.inputs, 0)
    controller = substitute_constants(controller, constants)
    if len(stage.outputs) < len(coupling.outputs):
        controller = extract_cone(controller, stage.outputs)
    rules = {n: r for n, r in controller.network.rules.items() if n not in coupling.inputs}
    new_names = {name: name for name in (*coupling.inputs, *stage.outputs)}
    for name in rules:
        if name not in new_names:
            new_name = name
            while new_name in taken_names or (new_name != name and new_name in rules):
                new_name += "_"
            new_names[name] = new_name
    return {
        new_names[name]: Rule(tuple(new_names[source] for source in inputs), table)
        for name, (inputs, table) in rules.items()
    }
