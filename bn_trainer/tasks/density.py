"""Classifying a state by its density, or by the user's own labels: section 5 of the paper."""

import functools
import math
from collections.abc import Iterable

import numpy as np

from bn_controller import Controller, InputError, Network, Rule
from bn_controller.search.engine import FitnessFunction
from bn_trainer.analysis.measures import (
    build_majority_table,
    compute_pattern_distance,
    compute_sensitivity,
)
from bn_trainer.core.options import ExecutionOptions
from bn_trainer.core.random_streams import RandomStream
from bn_trainer.core.results import EvaluationResult, Verdict
from bn_trainer.fitness.density import allocate_classifier, classify_examples, run_density_search
from bn_trainer.schema.density import DensityTask
from bn_trainer.schema.examples import Examples, sample_examples
from bn_trainer.tasks.paper import MeasureFunction, PaperTaskKind

_BATCH_SIZE = 50_000  # examples sampled at a time


class DensityTaskKind(PaperTaskKind[DensityTask]):
    def get_training_set(self, seed: int) -> Examples:
        if self.task.examples:
            return self._split_examples(self.task.examples)[0]
        node_count = self.task.network.nodes
        one_counts = np.arange(node_count + 1).repeat(self.task.series or node_count)
        return sample_examples(node_count, one_counts, RandomStream.SEARCH.create_generator(seed))

    def get_test_set(self, seed: int) -> Examples:
        return next(
            iter(self._generate_test_batches(None, RandomStream.VERDICT.create_generator(seed)))
        )

    def _split_examples(self, rows: tuple[str, ...]) -> tuple[Examples, Examples]:
        """The same for every seed, and with all duplicates of a state in one set."""
        examples = Examples.decode_rows(rows)
        states, state_indices = np.unique(examples.states, axis=0, return_inverse=True)
        held_out_count = 0 if self.task.test_examples else int(self.task.hold_out * len(states))
        is_held_out = (
            np.random.default_rng(0).permutation(len(states))[state_indices.ravel()]
            < held_out_count
        )
        return examples.select_rows(~is_held_out), examples.select_rows(is_held_out)

    def _generate_test_batches(
        self, count: int | None, rng: np.random.Generator
    ) -> Iterable[Examples]:
        if self.task.test_examples:
            return [Examples.decode_rows(self.task.test_examples)]
        if self.task.examples:
            return [self._split_examples(self.task.examples)[1]]
        node_count = self.task.network.nodes
        size = count or (node_count - 3) * (self.task.series or node_count)
        one_counts = np.resize(rng.permutation(np.arange(2, node_count - 1, dtype=np.int16)), size)
        batch_size = _BATCH_SIZE if count else size
        return (
            sample_examples(node_count, one_counts[i : i + batch_size], rng)
            for i in range(0, size, batch_size)
        )

    def create_majority_network(self, seed: int) -> Network:
        """The paper's benchmark: the majority rule on this seed's random wiring."""
        table, rules = build_majority_table(self.task.network.k), self.sample_network(seed).rules
        return Network({name: Rule(rule.inputs, table) for name, rule in rules.items()})

    def create_initial_network(self, seed: int) -> Network:
        majority = self.task.uses_auto or self.task.tables == "majority"
        return self.create_majority_network(seed) if majority else self.sample_network(seed)

    def get_auto_rewiring(self) -> float:
        """On density, tables other than the majority rule overfit the training set."""
        return 0.5 if self.task.examples else 1.0

    def create_fitness(self, seed: int, options: ExecutionOptions) -> FitnessFunction:
        network, examples = self.sample_network(seed), self.get_training_set(seed)
        # Densities near 0.5 come first, since they reject a candidate soonest.
        examples = examples.select_rows(
            np.argsort(abs(examples.states.mean(axis=1) - 0.5), kind="stable")
        )
        return functools.partial(
            run_density_search, allocate_classifier(network, *examples, self.task.steps)
        )

    def create_measure_function(self, seed: int) -> MeasureFunction:
        training, test = (
            allocate_classifier(self.sample_network(seed), *examples, self.task.steps)
            for examples in (self.get_training_set(seed), self.get_test_set(seed))
        )

        def measure_network(network: Network) -> dict[str, float]:
            error, wrong_count, _ = classify_examples(training, network.arrays, math.inf, True)
            measures = {
                "error": float(error),
                "training_error": int(wrong_count) / training.example_count,
            }
            if test.example_count:
                measures["test_error"] = (
                    int(classify_examples(test, network.arrays, math.inf, True)[1])
                    / test.example_count
                )
            if (distance := compute_pattern_distance(network)) is not None:
                measures["pattern_distance"] = distance
            measures["sensitivity"] = compute_sensitivity(network)
            return measures

        return measure_network

    def evaluate_controller(
        self, controller: Controller, trial_count: int | None, seed: int, options: ExecutionOptions
    ) -> EvaluationResult:
        """On new samples, or on all of the user's own test examples."""
        if (trial_count or seed) and (self.task.examples or self.task.test_examples):
            name = "trials" if trial_count else "seed"
            raise InputError(f"{name}: has no effect, because all test examples are used; omit it")
        if not len(self.get_test_set(seed).labels):
            raise InputError("no examples were held out of training; set test_examples=FILE.csv")
        batches = self._generate_test_batches(
            trial_count, RandomStream.EVALUATION.create_generator(seed)
        )
        return self.compute_result(self.require_network(controller), batches)

    def compute_verdict(
        self, controller: Controller, seed: int, options: ExecutionOptions
    ) -> Verdict:
        results = {
            "training": self.compute_result(controller.network, [self.get_training_set(seed)])
        }
        if len((test := self.get_test_set(seed)).labels):
            results["test"] = self.compute_result(controller.network, [test])
            results["majority rule"] = self.compute_result(
                self.create_majority_network(seed), [test]
            )
        basis = (
            "Solved means that every node gives the right answer on every training example. "
            "The test examples played no part in the search."
        )
        return Verdict(results["training"].measures["objective"] == 0, results, basis=basis)

    def compute_result(self, network: Network, batches: Iterable[Examples]) -> EvaluationResult:
        count, objective, wrong_count, steps = 0, 0.0, 0, 0
        for examples in batches:
            classifier = allocate_classifier(network, *examples, self.task.steps)
            error, batch_wrong_count, transients = classify_examples(
                classifier, network.arrays, math.inf, False
            )
            count, objective = (
                count + classifier.example_count,
                objective + float(error) * classifier.example_count,
            )
            wrong_count, steps = wrong_count + int(batch_wrong_count), steps + int(transients)
        failures = {"misclassified": wrong_count} if wrong_count else {}
        measures = {"objective": objective / count}
        return EvaluationResult(
            count, count - wrong_count, wrong_count / count, steps, failures, measures
        )
