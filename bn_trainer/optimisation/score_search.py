"""`auto` for a noisy score: races between rule lists, within a budget of episodes.

Several populations first evolve apart, and then their best members form one. In each generation,
children and parents run the same new trials, and the worse children drop out after each round.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from bn_controller.controller import Controller
from bn_controller.network import Network, Rule
from bn_trainer.automata.naming import name_hidden_nodes
from bn_trainer.automata.rule_list import Cube, ListRule, RuleCompiler, RuleList
from bn_trainer.core.options import ExecutionOptions
from bn_trainer.core.random_streams import RandomStream
from bn_trainer.optimisation.initial_networks import build_input_rules, create_subnetwork
from bn_trainer.optimisation.optimiser import Improvement, Optimiser
from bn_trainer.optimisation.rule_moves import RuleMutator
from bn_trainer.optimisation.score_evaluator import ScoreEvaluator
from bn_trainer.optimisation.score_minimiser import minimise_scored_network
from bn_trainer.schema.robot import RobotTaskSchema

_POPULATION_COUNT, _POPULATION_SIZE, _CHILD_COUNT = 4, 3, 36
_EXPLORATION_SHARE, _MINIMISER_SHARE = 0.4, 0.08  # of the budget
# For each round: its further trials, and the children that run them.
_EXPLORATION_ROUNDS = (1, _CHILD_COUNT), (1, 8), (2, 3)
_REFINEMENT_ROUNDS = (1, _CHILD_COUNT), (2, 12), (4, 5), (8, 2)
_LITERAL_COST, _NODE_SIZE = 0.0015, 3  # as a share of the gain; in literals
_MAX_BALANCED_VARIANTS = 4


class _Candidate(NamedTuple):
    rules: RuleList
    subnetwork: dict[str, Rule]
    controller: Controller

    @property
    def size(self) -> int:
        literal_count = sum(1 + rule.condition.mask.bit_count() for rule in self.rules)
        return literal_count + _NODE_SIZE * len(self.subnetwork)


class ScoreOptimiser(Optimiser):
    def __init__(self, task: RobotTaskSchema, seed: int, options: ExecutionOptions) -> None:
        self.task, self.seed, self._evaluator = task, seed, ScoreEvaluator(task, options)
        self.budget, self.history = task.search.resolve_values()["evaluations"], []
        self._compiler = RuleCompiler(task.coupling, task.network.k)
        self._generation, self._episode_count, self._error = 0, 0, math.inf
        rules = self._create_mutator(0).create_initial_rules()
        self._populations = [[rules] for _ in range(_POPULATION_COUNT)]
        self._subnetwork, self.stage = self._compiler.build_node_rules(rules), "explore"
        if task.initial:
            rng, stage = RandomStream.NETWORK.create_generator(seed), task.build_whole_stage()
            self._subnetwork = create_subnetwork(task, stage, (), rng, task.initial)
            self.stage = "minimise"

    @property
    def evaluation_count(self) -> int:
        return self._episode_count

    @property
    def is_finished(self) -> bool:
        return not self.stage

    @property
    def error(self) -> float:
        return self._error

    @property
    def best_network(self) -> Network:
        return Network(build_input_rules(self.task.coupling) | self._subnetwork)

    def close(self) -> None:
        self._evaluator.close()

    def run_time_slice(self) -> None:
        """One generation. A cancellation within it changes no state."""
        evaluator, stage = self._evaluator, self.stage
        evaluator.episode_count = self._episode_count
        rng = RandomStream.SEARCH.create_generator(self.seed, self._generation)
        if stage == "minimise":
            budget = (self.budget - self._episode_count) * self.task.auto.minimise
            rules, error = minimise_scored_network(evaluator, self._subnetwork, budget, rng)
            self._subnetwork = name_hidden_nodes(rules, self.task.coupling, ())
            self._error, self.stage = self._error if error is None else error, ""
        else:
            self._run_generation(rng)
        self._generation, self._episode_count = self._generation + 1, evaluator.episode_count
        if math.isfinite(self._error):
            self.history.append(Improvement(self._episode_count, self._error, stage))

    def _run_generation(self, rng: np.random.Generator) -> None:
        is_exploring = self.stage == "explore"
        index = self._generation % len(self._populations)
        parents = self._populations[index]
        unit = min(len(self.task.variant_tasks), _MAX_BALANCED_VARIANTS)
        schedule = _EXPLORATION_ROUNDS if is_exploring else _REFINEMENT_ROUNDS
        rounds = [(unit * trial_count, child_count) for trial_count, child_count in schedule]
        cost = sum(trials * (children + len(parents)) for trials, children in rounds)
        limit = self.budget * (1 - _MINIMISER_SHARE * self.task.auto.minimise)
        if self._episode_count + cost > limit:
            self.stage = "minimise"
            return
        ranking, error = self._run_race(
            self._create_candidates(parents, rng), len(parents), rounds, rng
        )
        self._populations[index] = [candidate.rules for candidate in ranking[:_POPULATION_SIZE]]
        if error < self._error or not is_exploring:
            self._subnetwork, self._error = ranking[0].subnetwork, error
        if is_exploring and self._evaluator.episode_count >= _EXPLORATION_SHARE * self.budget:
            merged = dict.fromkeys(rules for each in self._populations for rules in each[:2])
            self._populations, self.stage = [list(merged)], "refine"

    def _create_mutator(self, seed: int) -> RuleMutator:
        return RuleMutator(self.task.coupling, self._compiler, seed, uses_counters=True)

    def _create_candidates(
        self, parents: list[RuleList], rng: np.random.Generator
    ) -> list[_Candidate]:
        """The parents, and then children whose networks differ from all others."""
        mutator, compiler = self._create_mutator(int(rng.integers(2**63))), self._compiler
        candidates: list[_Candidate] = []
        for attempt in range(10 * _CHILD_COUNT):
            is_parent = attempt < len(parents)
            rules = parents[attempt if is_parent else min(rng.integers(len(parents), size=2))]
            rules = rules if is_parent else mutator.mutate_rules(rules)
            if len(candidates) == len(parents) + _CHILD_COUNT:
                break
            if compiler.compile_rules(rules):
                subnetwork = compiler.build_node_rules(rules)
                if is_parent or all(subnetwork != other.subnetwork for other in candidates):
                    controller = self._evaluator.build_controller(subnetwork)
                    if is_parent or len(controller.network) <= self.task.network.nodes:
                        candidates.append(_Candidate(rules, subnetwork, controller))
        return candidates

    def _run_race(
        self,
        candidates: list[_Candidate],
        parent_count: int,
        rounds: list[tuple[int, int]],
        rng: np.random.Generator,
    ) -> tuple[list[_Candidate], float]:
        """Return the finalists from best to worst, and the mean error of the best."""
        sizes = np.array([candidate.size for candidate in candidates])
        sums, total_count = np.zeros(len(candidates)), 0
        ranking = list(range(len(candidates)))
        for trial_count, child_count in rounds:
            children = [index for index in ranking if index >= parent_count][:child_count]
            rows = [*range(parent_count), *children]
            controllers = [candidates[row].controller for row in rows]
            trials = self.task.sample_trials(trial_count, rng)
            sums[rows] += self._evaluator.compute_errors(controllers, trials).sum(axis=1)
            total_count += trial_count
            gain = self._evaluator.compute_gain(sums[rows].min() / total_count)
            costs = sums / total_count + _LITERAL_COST * gain * sizes
            ranking = sorted(rows, key=costs.__getitem__)
            # Equal errors mean equal episodes, so of those children only the smallest continues.
            best_rows = {sums[row]: row for row in reversed(ranking)}
            ranking = [row for row in ranking if best_rows[sums[row]] == row]
        return [candidates[row] for row in ranking], float(sums[ranking[0]] / total_count)

    def create_snapshot(self) -> dict[str, Any]:
        return {
            "stage": self.stage,
            "generation": self._generation,
            "evaluations": self._episode_count,
            "error": self._error,
            "populations": self._populations,
            "part": self._subnetwork,
            "history": self.history,
        }

    def restore_snapshot(self, snapshot: Mapping[str, Any]) -> None:
        self.stage, self._generation = snapshot["stage"], snapshot["generation"]
        self._episode_count, self._error = snapshot["evaluations"], snapshot["error"]
        self._populations = [
            [tuple(ListRule(Cube(*a), Cube(*b)) for a, b in rules) for rules in population]
            for population in snapshot["populations"]
        ]
        self._subnetwork = {name: Rule(tuple(r[0]), r[1]) for name, r in snapshot["part"].items()}
        self.history = [Improvement(*row) for row in snapshot["history"]]
