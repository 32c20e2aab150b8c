"""One restart of one stage of `auto`: a search whose training set grows by counterexamples."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bn_controller.network import Rule
from bn_trainer.core.options import ExecutionOptions
from bn_trainer.core.random_streams import RandomStream
from bn_trainer.episodes.runner import EpisodeRunner, compute_batch_sizes
from bn_trainer.optimisation.minimiser import Subnetwork, minimise_subnetwork
from bn_trainer.optimisation.optimiser import Improvement
from bn_trainer.optimisation.stage import StageContext
from bn_trainer.optimisation.training_set import TrainingSet
from bn_trainer.schema.robot import RobotTaskSchema
from epuck_sim.trials import TrialBatch

_FIRST_BATCH_SIZE, _MAX_BATCH_SIZE = 16, 250
_MINIMISER_TRIAL_COUNT = 6  # the most counterexamples for one of its rounds


class Restart(ABC):
    """The result depends only on the arguments, so restarts can run concurrently."""

    HAS_TABLES = False

    def __init__(
        self,
        context: StageContext,
        counterexamples: TrainingSet,
        seed: int,
        restart_index: int,
        budget: int,
        options: ExecutionOptions,
    ) -> None:
        self.context, self.counterexamples = context, counterexamples
        self.restart_index, self.budget, self.options = restart_index, budget, options
        self.rng = RandomStream.SEARCH.create_generator(seed, context.index, restart_index)
        self.subnetwork = self.first_subnetwork = self._create_subnetwork()
        self.evaluation_count = 0
        self.history: list[Improvement] = []
        self.passed_screening = False  # `subnetwork` passed fresh trials
        self.passed_proofs = False  # and no proof refutes it
        self._allowed_failure_count = 0
        self._kinematic_options = replace(options, backend="kinematic")

    def run_search(self) -> "Restart":
        context, task = self.context, self.context.task
        initial_trials = task.sample_trials(task.auto.trials, self.rng, task.auto.margin)
        training_set = self.counterexamples + context.build_training_set(
            initial_trials, self.subnetwork, self._kinematic_options
        )
        fallback = None  # the latest subnetwork that only a proof refuted
        while self.evaluation_count < self.budget and self._fit_training_set(training_set):
            self._allowed_failure_count = self._count_allowed_failures(training_set)
            failures = self._find_refutations(self.subnetwork)
            # Once there is a fallback, screening can wait until the proofs hold.
            if not (failures and fallback):
                if failed_trials := self._find_failed_trials(self.subnetwork):
                    training_set = failed_trials + training_set
                elif failures:
                    fallback = self.subnetwork
                else:
                    self._finish_search(training_set)
                    return self
            training_set = failures + training_set if failures else training_set
        if fallback:
            self.subnetwork, self.passed_screening = fallback, True
        return self

    def _finish_search(self, training_set: TrainingSet) -> None:
        def find_failures(subnetwork: Subnetwork) -> TrainingSet | None:
            refutations = self._find_refutations(subnetwork)
            return refutations or self._find_failed_trials(subnetwork, reference=self.subnetwork)

        context, options = self.context, self._kinematic_options
        if context.task.auto.minimise:
            arguments = self.subnetwork, self.HAS_TABLES, training_set, find_failures
            self.subnetwork = minimise_subnetwork(context, *arguments, self.rng, options)
        self.passed_screening = True
        self.passed_proofs = not context.has_forbidden_dead_end(self.subnetwork)

    def _find_refutations(self, subnetwork: Subnetwork) -> TrainingSet | None:
        controller = self.context.build_search_controller(subnetwork)
        input_traces = list(self.context.find_counterexamples(controller))
        no_trials = self.counterexamples.trials.select_rows([])
        return TrainingSet(no_trials, input_traces) if input_traces else None

    @abstractmethod
    def _create_subnetwork(self) -> dict[str, Rule]: ...

    @abstractmethod
    def _fit_training_set(self, training_set: TrainingSet) -> bool:
        """Search until every case passes. False if the search stalls or the budget ends first."""

    def _count_allowed_failures(self, training_set: TrainingSet) -> int:
        """At each level of errors. If any is allowed, twice as many trials are screened."""
        return 0

    def _create_screening_runner(self, subnetwork: Subnetwork) -> EpisodeRunner:
        controller = self.context.build_controller(subnetwork)
        return EpisodeRunner(self.context.config, controller, self._kinematic_options)

    def _find_failed_trials(
        self, subnetwork: Subnetwork, reference: Subnetwork | None = None
    ) -> TrainingSet | None:
        """The first failures among fresh trials, if one level of errors has too many.

        A trial that `reference` fails too does not count: no network may be able to pass it.
        """
        context, task, allowed_count = self.context, self.context.task, self._allowed_failure_count
        max_count = max(_MINIMISER_TRIAL_COUNT if reference else 1, allowed_count + 1)
        runners = [
            self._create_screening_runner(rules) for rules in (subnetwork, reference) if rules
        ]
        sizes = _iterate_batch_sizes(task, task.auto.screening * (2 if allowed_count else 1))
        # A network can also come to rely on errors, to shake it out of a dead end.
        scales = dict.fromkeys([task.auto.margin, 0, 1] if task.errors.scale else [0])
        failures: dict[float, list[TrialBatch]] = {scale: [] for scale in scales}
        for size, scale in itertools.product(sizes, scales):
            trials = task.sample_trials(size, self.rng, scale)
            rows = np.flatnonzero(runners[0].run_episodes(trials)["failure"])
            if reference and len(rows):
                rows = rows[runners[1].run_episodes(trials.select_rows(rows))["failure"] == 0]
            failures[scale] += (trials.select_rows([row]) for row in rows[:max_count])
            if len(failures[scale]) > allowed_count:
                trials = TrialBatch.concatenate_batches(*failures[scale][:max_count])
                return context.build_training_set(trials, subnetwork, self._kinematic_options)
        return None


def _iterate_batch_sizes(task: RobotTaskSchema, trial_count: int) -> Iterator[int]:
    """They grow, because most networks fail in the first trials."""
    total = 0
    while total < trial_count:
        max_size = min(_FIRST_BATCH_SIZE + total // 2, _MAX_BATCH_SIZE)
        yield (size := next(compute_batch_sizes(task, trial_count - total, max_size)))
        total += size
