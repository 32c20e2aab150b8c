"""A restart of `auto` that searches over rule lists, and so selects its own inputs and nodes."""

import functools
import math
from collections.abc import Iterator

from bn_controller.network import Rule
from bn_trainer.automata.rule_list import ListRule, RuleCompiler, RuleList, list_bits
from bn_trainer.episodes.runner import EpisodeRunner
from bn_trainer.fitness.robot import RobotFitness
from bn_trainer.fitness.variable import VariableNetworkFitness
from bn_trainer.optimisation.optimiser import Improvement
from bn_trainer.optimisation.restart import Restart
from bn_trainer.optimisation.rule_moves import RuleMutator
from bn_trainer.optimisation.training_set import TrainingSet

_FAILURE_PENALTY = 0.1
_LITERAL_COST = 0.01  # as a share of the error
_TEMPERATURE = 0.01  # the mean share by which an accepted move may raise the cost
_MIN_IMPROVEMENT = 0.05  # as a share of the error; less does not reset the stall count
_STALL_LIMIT = 1500
_LATCH_RESTARTS = 2  # the first ones have no timer and no phase, which take many nodes
_TRIALS_PER_ALLOWED_FAILURE = 8
_ALLOWED_SHARE = 0.25  # of the failure rate that the verdict allows


class RuleRestart(Restart):
    def _create_subnetwork(self) -> dict[str, Rule]:
        task, stage = self.context.task, self.context.stage
        coupling = task.coupling.select_nodes([*task.coupling.inputs, *stage.outputs])
        self._compiler = RuleCompiler(coupling, task.network.k)
        seed, uses_counters = int(self.rng.integers(2**63)), self.restart_index >= _LATCH_RESTARTS
        self._mutator = RuleMutator(coupling, self._compiler, seed, uses_counters)
        self._rules = self._mutator.create_initial_rules()
        return self._compiler.build_node_rules(self._rules)

    @functools.cached_property
    def _runner(self) -> EpisodeRunner:
        names = self._compiler.names[self._compiler.input_count :]
        controller = self.context.assemble_controller(dict.fromkeys(names, Rule((), "0")))
        return EpisodeRunner(self.context.config.for_search(), controller, self.options)

    def _fit_training_set(self, training_set: TrainingSet) -> bool:
        settings, cases = self.context.task.search, (training_set.trials, training_set.input_traces)
        robot_fitness = RobotFitness(self._runner, *cases, failure_penalty=_FAILURE_PENALTY)
        fitness = VariableNetworkFitness(robot_fitness, settings.shortcuts)
        rules, stall_limit = self._rules, settings.patience or _STALL_LIMIT
        error = best_error = reference_error = self._compute_error(fitness, rules, math.inf)
        stall_count, rejected = 0, set()
        while error and stall_count < stall_limit and self.evaluation_count < self.budget:
            stall_count += 1
            candidate = self._mutator.mutate_rules(rules)
            max_cost = error * _compute_size_factor(rules)
            max_cost *= 1 + _TEMPERATURE * self.rng.standard_exponential()
            if candidate == rules or candidate in rejected:
                continue
            bound = max_cost / _compute_size_factor(candidate)
            candidate_error = self._compute_error(fitness, candidate, bound)
            if candidate_error > bound or not self._fits_node_limit(candidate):
                rejected.add(candidate)
                continue
            rules, error = candidate, candidate_error
            if error < best_error:
                self._rules, best_error = rules, error
            if error < reference_error * (1 - _MIN_IMPROVEMENT):
                stall_count, reference_error = 0, error
                self._store_rules(error)
        if not error:
            self._simplify_rules(fitness)
        self._store_rules(best_error)
        return not error

    def _count_allowed_failures(self, training_set: TrainingSet) -> int:
        """After many counterexamples, no rule list may be able to pass every trial."""
        task = self.context.task
        max_count = _ALLOWED_SHARE * (1 - task.check.share) * 2 * task.auto.screening
        count = (training_set.trials.size - task.auto.trials) // _TRIALS_PER_ALLOWED_FAILURE
        return min(count, int(max_count))

    def _simplify_rules(self, fitness: VariableNetworkFitness) -> None:
        """Remove rules and literals for as long as every case passes."""
        while self.evaluation_count < self.budget:
            for candidate in self._list_simplifications(self._rules):
                if self.evaluation_count < self.budget and not self._compute_error(
                    fitness, candidate, 0
                ):
                    self._rules = candidate
                    break
            else:
                return

    def _list_simplifications(self, rules: RuleList) -> Iterator[RuleList]:
        for index in range(len(rules) - 1):
            yield rules[:index] + rules[index + 1 :]
        for index, (condition, effect) in enumerate(rules):
            for bit in list_bits(condition.mask & ~self._compiler.phase_mask):
                if bit != condition.mask:
                    rule = ListRule(condition.remove_nodes(bit), effect)
                    yield (*rules[:index], rule, *rules[index + 1 :])

    def _compute_error(
        self, fitness: VariableNetworkFitness, rules: RuleList, error_bound: float
    ) -> float:
        self.options.raise_if_cancelled()
        self.evaluation_count = min(self.evaluation_count + 1, self.budget)
        network = self._compiler.compile_rules(rules)
        return fitness.compute_error(network, error_bound) if network else math.inf

    def _fits_node_limit(self, rules: RuleList) -> bool:
        context, compiler = self.context, self._compiler
        return compiler.count_nodes(rules) <= context.max_node_count or context.fits_node_limit(
            compiler.build_node_rules(rules)
        )

    def _store_rules(self, error: float) -> None:
        self.subnetwork = self._compiler.build_node_rules(self._rules)
        if not self.history or self.history[-1].error != error:
            self.history.append(Improvement(self.evaluation_count, error, self.context.stage.name))


def _compute_size_factor(rules: RuleList) -> float:
    return 1 + _LITERAL_COST * sum(1 + rule.condition.mask.bit_count() for rule in rules)
