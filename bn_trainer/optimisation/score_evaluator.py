"""Episodes of many candidates on shared trials, on several cores, counted against a budget."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from bn_controller.common.arrays import Floats
from bn_controller.controller import Controller
from bn_controller.network import Network, Rule
from bn_trainer.core.options import ExecutionOptions
from bn_trainer.episodes.episode import EpisodeConfig
from bn_trainer.episodes.runner import run_trials
from bn_trainer.optimisation.initial_networks import build_input_rules
from bn_trainer.schema.robot import RobotTaskSchema
from epuck_sim.trials import TrialBatch

_BATCH_TICKS = 400_000


class ScoreEvaluator:
    def __init__(self, task: RobotTaskSchema, options: ExecutionOptions) -> None:
        self.task, self.episode_count = task, 0
        self._config, self._options = EpisodeConfig.from_task(task), replace(options, jobs=1)
        is_compiled = options.backend == "kinematic" and not options.objective_function
        self._executor = ThreadPoolExecutor(options.jobs) if is_compiled else None
        self._max_error = max(
            sum(term.weight for term in variant.objective.terms.values() if term.HAS_SCORE)
            for variant in task.variant_tasks
        )

    def close(self) -> None:
        if self._executor:
            self._executor.shutdown(cancel_futures=True)

    def build_controller(self, subnetwork: Mapping[str, Rule]) -> Controller:
        """With only the inputs that `subnetwork` reads."""
        sources = {source for rule in subnetwork.values() for source in rule.inputs}
        coupling = self.task.coupling.select_nodes(sources | subnetwork.keys())
        rules = {**build_input_rules(coupling), **subnetwork}
        return Controller(Network(rules), coupling, self.task.tick)

    def compute_errors(self, controllers: Sequence[Controller], trials: TrialBatch) -> Floats:
        """A row for each controller. A failed trial has at least the error of no score at all."""

        def run_batch(controller: Controller, batch: TrialBatch) -> Floats:
            outcomes = run_trials(self._config, controller, batch, self._options)
            return outcomes["error"] + self._max_error * (outcomes["failure"] != 0)

        # A batch lasts a fraction of a second, so that cancellation is prompt.
        size = max(_BATCH_TICKS // (self.task.tick_limit * self.task.robot_count), 1)
        batches = [trials.select_rows(slice(i, i + size)) for i in range(0, trials.size, size)]
        pairs = [(controller, batch) for controller in controllers for batch in batches]
        errors = (self._executor.map if self._executor else map)(lambda p: run_batch(*p), pairs)
        result = np.concatenate(list(errors)).reshape(len(controllers), trials.size)
        self.episode_count += result.size
        return result

    def compute_gain(self, error: float) -> float:
        """How much better than no score `error` is. It is the unit of every tolerance."""
        return max(self._max_error - error, 1e-9)
