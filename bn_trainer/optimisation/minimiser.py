"""Shrinking a stage's network by neutral drift: fewest nodes, then literals, then states."""

import itertools
import math
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import numpy as np

from bn_controller.common.jit import specialise_kernel
from bn_controller.controller import Controller
from bn_controller.network import Rule
from bn_trainer.automata import cover as covers
from bn_trainer.automata.alphabet import Integers
from bn_trainer.automata.behaviour import compute_behaviours
from bn_trainer.automata.mealy import extract_cone
from bn_trainer.automata.naming import name_hidden_nodes
from bn_trainer.automata.rule_list import extract_rules, fill_tables
from bn_trainer.core.options import ExecutionOptions
from bn_trainer.episodes.runner import EpisodeRunner, record_episodes
from bn_trainer.fitness.robot import RobotFitness
from bn_trainer.fitness.variable import VariableNetworkFitness
from bn_trainer.optimisation.stage import StageContext
from bn_trainer.optimisation.training_set import TrainingSet
from epuck_sim.trials import TrialBatch

_MAX_IN_DEGREE = 8  # unless a node already has more inputs
_TEMPERATURE, _TRACE_TEMPERATURE = 0.7, 1.4
PROPOSAL_ATTEMPTS = 1000
_FAILURE_PENALTY = 0.1
_MIN_IMPROVEMENT = 0.05  # as a share of the error
_ROUND_COUNT = 12
_STALL_LIMIT = 400  # evaluations without a smaller network, which end a round
_TRACE_STALL_LIMIT = 100  # for input traces, which need no simulation; times the nodes squared
_MAX_TIE_COUNT, _TIE_TRIAL_COUNT = 4, 8

type Subnetwork = dict[str, Rule]
type FailureFinder = Callable[[Subnetwork], TrainingSet | None]
"""Counterexamples from proofs and fresh trials. None if a subnetwork passes them all."""


class _Level(NamedTuple):
    size: tuple[float, float]  # non-input nodes and literals
    covers: list[Integers]


def minimise_subnetwork(
    context: StageContext,
    subnetwork: Mapping[str, Rule],
    has_tables: bool,
    training_set: TrainingSet,
    find_failures: FailureFinder,
    rng: np.random.Generator,
    options: ExecutionOptions,
) -> Subnetwork:
    """`subnetwork` must pass `find_failures`. So does the result."""
    task, controller = context.task, context.build_search_controller(subnetwork)
    cone = extract_cone(controller, [*controller.coupling.inputs, *controller.coupling.outputs])
    rules = {name: rule for name, rule in cone.network.rules.items() if name in subnetwork}
    starts = [rules]
    if has_tables and len(rules) > len(context.stage.outputs):
        # Drift seldom simplifies random tables, so a network without hidden nodes is tried first.
        starts.insert(0, _build_forward_rules(context))
    for start in starts:
        if covers.fits_cover(context.build_search_controller(start).network):
            minimiser = _Minimiser(context, start, rng, options, is_verified=start is rules)
            if smaller_rules := minimiser.run_rounds(training_set, find_failures):
                return name_hidden_nodes(smaller_rules, task.coupling, context.frozen)
    return name_hidden_nodes(rules, task.coupling, context.frozen)


def _build_forward_rules(context: StageContext) -> Subnetwork:
    outputs = {name: context.task.coupling.outputs[name] for name in context.stage.outputs}
    return {
        name: Rule((), "1" if output.wheel and output.speeds[1] > output.speeds[0] else "0")
        for name, output in outputs.items()
    }


def create_drift(
    context: StageContext, controller: Controller, rules: Subnetwork, rng: np.random.Generator
) -> covers.Drift:
    """`rules` are the nodes of `controller` that may change."""
    network = controller.network

    def build_mask(names: Collection[str]) -> int:
        return sum(1 << node for name, node in network.index.items() if name in names)

    outputs = controller.coupling.outputs
    optional_outputs = list(outputs) if context.task.selects_coupling else []
    in_degrees = [len(rule.inputs) for rule in network.rules.values()]
    status = covers.DriftStatus.allocate(
        seed=rng.integers(2**63),
        input_mask=build_mask(controller.coupling.inputs),
        output_mask=build_mask(context.stage.outputs),
        optional_mask=build_mask([*controller.coupling.inputs, *optional_outputs]),
        source_mask=build_mask(context.stage.inputs),
        # Wheels that are read back save a node, but oscillate and are hard to explain.
        write_only_mask=build_mask([name for name in outputs if outputs[name].wheel]),
        max_in_degree=max(*in_degrees, min(context.task.network.k, _MAX_IN_DEGREE)),
        temperature=_TRACE_TEMPERATURE if context.uses_input_traces else _TEMPERATURE,
    )
    return covers.allocate_drift(status, network, rules, context.frozen)


class _Minimiser:
    """`_levels` holds ever smaller networks that passed the training set of their round."""

    def __init__(
        self,
        context: StageContext,
        rules: Subnetwork,
        rng: np.random.Generator,
        options: ExecutionOptions,
        is_verified: bool,
    ) -> None:
        self._context, self._rng, self._options = context, rng, options
        controller = context.build_search_controller(rules)
        self._runner = EpisodeRunner(context.config, controller, options)
        self._drift = create_drift(context, controller, rules, rng)
        cover = self._drift.cover.copy()
        self._load_candidate(cover)
        self._stall_limit = _STALL_LIMIT
        if context.uses_input_traces:
            self._stall_limit += _TRACE_STALL_LIMIT * min(len(rules), 14) ** 2
        is_acceptable = is_verified and not context.has_forbidden_dead_end(rules)
        self._levels = [_Level(self._get_size() if is_acceptable else (math.inf, 0), [cover])]

    def run_rounds(
        self, training_set: TrainingSet, find_failures: FailureFinder
    ) -> Subnetwork | None:
        """Shrink, add counterexamples, and repair. After the last round, only fall back."""
        for round_index in itertools.count():
            cases = training_set.trials, training_set.input_traces
            robot_fitness = RobotFitness(self._runner, *cases, failure_penalty=_FAILURE_PENALTY)
            fitness = VariableNetworkFitness(robot_fitness, self._context.task.search.shortcuts)
            self._remove_failing_covers(fitness)
            if round_index < _ROUND_COUNT and not self._run_drift(fitness):
                self._drift.cover[:] = self._levels[-1].covers[0]
                self._run_drift(fitness)
            cover = self._pop_preferred_cover()
            if cover is None:
                break
            rules = self._build_rules(cover)
            if not (failures := find_failures(rules)):
                return rules
            training_set, self._drift.cover[:] = failures + training_set, cover
        return None

    def _remove_failing_covers(self, fitness: VariableNetworkFitness) -> None:
        while len(self._levels) > 1:
            level = self._levels[-1]
            level.covers[:] = [c for c in level.covers if not self._compute_error(fitness, c, 0)]
            if level.covers:
                return
            self._levels.pop()

    def _run_drift(self, fitness: VariableNetworkFitness) -> bool:
        """Lower the error of `cover` to 0, and then its size. False if the error stays above 0."""
        drift, stall_count = self._drift, 0
        error = reference_error = self._compute_error(fitness, drift.cover, math.inf)
        propose_cover = specialise_kernel(covers.propose_cover, drift, PROPOSAL_ATTEMPTS)
        while stall_count < self._stall_limit and propose_cover(drift, PROPOSAL_ATTEMPTS):
            self._options.raise_if_cancelled()
            stall_count += 1
            if (candidate_error := fitness.compute_error(drift.network, error)) <= error:
                drift.cover[:], error = drift.candidate, candidate_error
                if error < reference_error * (1 - _MIN_IMPROVEMENT):
                    stall_count, reference_error = 0, error
                if not error and self._store_candidate():
                    stall_count = 0
        return not error

    def _store_candidate(self) -> bool:
        """Whether the candidate starts a new level. It may also join the last one."""
        level, size, cover = self._levels[-1], self._get_size(), self._drift.candidate.copy()
        if size > level.size or (size == level.size and not self._is_new_tie(cover)):
            return False
        context, rules = self._context, self._build_rules(cover)
        if context.has_forbidden_dead_end(rules) or not context.fits_node_limit(rules):
            return False
        if size == level.size:
            level.covers.append(cover)
        else:
            self._levels.append(_Level(size, [cover]))
        return size < level.size

    def _is_new_tie(self, cover: Integers) -> bool:
        ties, products = self._levels[-1].covers, sorted(cover.tolist())
        return len(ties) < _MAX_TIE_COUNT and all(sorted(t.tolist()) != products for t in ties)

    def _pop_preferred_cover(self) -> Integers | None:
        """None if it is the initial one."""
        ties, index = self._levels[-1].covers, 0
        if len(ties) > 1:
            trials = self._context.task.sample_trials(_TIE_TRIAL_COUNT, self._rng)
            index = min(range(len(ties)), key=lambda i: self._rank_cover(ties[i], trials))
        return None if len(self._levels) == 1 and index == 0 else ties.pop(index)

    def _rank_cover(self, cover: Integers, trials: TrialBatch) -> tuple[float, int, int]:
        """Its states, its episodes' ticks, and its changes of wheel speed."""
        controller = self._context.assemble_controller(self._build_rules(cover))
        machines = [behaviour.machine for behaviour in compute_behaviours(controller)]
        tick_count = switch_count = 0
        for episode in record_episodes(self._context.config, controller, trials, self._options):
            tick_count += episode.outcome.ticks
            for wheel in "left", "right":
                switch_count += int(np.count_nonzero(np.diff(episode.trajectory[wheel])))
        return sum(len(m) if m else math.inf for m in machines), tick_count, switch_count

    def _load_candidate(self, cover: Integers) -> None:
        drift = self._drift
        drift.candidate[:] = cover
        covers.measure_cover(drift.status, drift.candidate)
        fill_tables(drift.rows, 0, drift.status.max_in_degree, drift.network)

    def _get_size(self) -> tuple[int, int]:
        return int(self._drift.status.node_count), int(self._drift.status.literal_count)

    def _compute_error(
        self, fitness: VariableNetworkFitness, cover: Integers, error_bound: float
    ) -> float:
        self._load_candidate(cover)
        return fitness.compute_error(self._drift.network, error_bound)

    def _build_rules(self, cover: Integers) -> Subnetwork:
        self._load_candidate(cover)
        names, context = self._runner.controller.network.names, self._context
        inputs = context.task.coupling.inputs
        return extract_rules(self._drift.network, names, context.stage.outputs, inputs)
