"""A restart of `auto` that searches over the tables and wiring of a network."""

import functools
import math

from bn_controller.controller import Controller
from bn_controller.network import Network, Rule, resolve_bias
from bn_controller.search.engine import Search
from bn_trainer.episodes.runner import EpisodeRunner
from bn_trainer.fitness.robot import RobotFitness
from bn_trainer.optimisation.initial_networks import create_subnetwork
from bn_trainer.optimisation.optimiser import Improvement, SingleSearch
from bn_trainer.optimisation.restart import Restart
from bn_trainer.optimisation.training_set import TrainingSet

_FAILURE_PENALTY = 0.01  # makes a failure's error positive, whatever its terms add up to


class TableRestart(Restart):
    HAS_TABLES = True

    def _create_subnetwork(self) -> dict[str, Rule]:
        task, stage = self.context.task, self.context.stage
        initial = None if self.restart_index else self.context.initial_rules
        return create_subnetwork(task, stage, self.context.frozen, self.rng, initial)

    @functools.cached_property
    def _runner(self) -> EpisodeRunner:
        return EpisodeRunner(
            self.context.config, self.context.build_search_controller(self.subnetwork), self.options
        )

    def _fit_training_set(self, training_set: TrainingSet) -> bool:
        task, stage, evaluation_count = self.context.task, self.context.stage, self.evaluation_count
        controller = self.context.build_search_controller(self.subnetwork)
        network, mutable_nodes = controller.network, list(self.subnetwork)
        cases = training_set.trials, training_set.input_traces
        fitness = RobotFitness(self._runner, *cases, failure_penalty=_FAILURE_PENALTY)
        if task.uses_rules and fitness.is_compiled and self._passes_cases(controller, fitness):
            return True  # so the search over tables is compiled only if it is needed
        settings = task.search.model_copy(update={"evaluations": self.budget - evaluation_count})
        bias = resolve_bias(task.table_settings.bias, task.table_settings.k)
        search = Search(
            network, mutable_nodes, [*stage.inputs, *mutable_nodes], settings, bias, self.rng
        )
        optimiser = SingleSearch(search, fitness)
        while not optimiser.is_finished:
            self.options.raise_if_cancelled()
            optimiser.run_time_slice()
            self.evaluation_count = evaluation_count + search.evaluation_count
            if optimiser.history:
                self.history.append(
                    Improvement(self.evaluation_count, optimiser.history.pop().error, stage.name)
                )
                self._store_subnetwork(search.best_network)
        return search.error == 0

    def _passes_cases(self, controller: Controller, fitness: RobotFitness) -> bool:
        self._runner.set_controller(controller)
        if fitness.evaluate_policy(self._runner.policy, math.inf, shortcuts=False):
            return False
        self.evaluation_count += 1
        self.history.append(Improvement(self.evaluation_count, 0.0, self.context.stage.name))
        return True

    def _store_subnetwork(self, network: Network) -> None:
        self.subnetwork = {name: network.rules[name] for name in self.subnetwork}
