"""The interface that every kind of task provides to training, evaluation and studies."""

from abc import ABC, abstractmethod
from typing import Any

from bn_controller import Controller, InputError, Network
from bn_controller.bnet import get_network
from bn_controller.search.engine import FitnessFunction, Search
from bn_trainer.analysis.measures import compute_pattern_distance, compute_sensitivity
from bn_trainer.core.options import ExecutionOptions
from bn_trainer.core.results import EvaluationResult, Verdict
from bn_trainer.optimisation.optimiser import Optimiser, SingleSearch
from bn_trainer.schema.task import Task


class TaskKind[T: Task](ABC):
    def __init__(self, task: T) -> None:
        self.task = task

    @abstractmethod
    def create_search(self, seed: int) -> Search:
        """Create a search that starts from the random network of `seed`."""

    @abstractmethod
    def create_fitness(self, seed: int, options: ExecutionOptions) -> FitnessFunction:
        """Create the fitness function on the training trials of `seed`."""

    def create_optimiser(self, seed: int, options: ExecutionOptions) -> Optimiser:
        return SingleSearch(self.create_search(seed), self.create_fitness(seed, options))

    @abstractmethod
    def build_controller(self, network: Network) -> Controller: ...

    @abstractmethod
    def evaluate_controller(
        self, controller: Controller, trial_count: int | None, seed: int, options: ExecutionOptions
    ) -> EvaluationResult:
        """Score a controller on trials that no training uses."""

    @abstractmethod
    def compute_verdict(
        self, controller: Controller, seed: int, options: ExecutionOptions
    ) -> Verdict:
        """Decide whether a run's controller solves the task."""

    def recompute_errors(  # noqa: B027
        self, optimiser: Optimiser, seed: int, options: ExecutionOptions
    ) -> None:
        """Update the errors of a checkpoint that has no fingerprint, if the objective changed."""

    def compute_interim_results(
        self, controller: Controller, seed: int, options: ExecutionOptions
    ) -> dict[str, EvaluationResult]:
        """Measure the success rate of a stopped run quickly."""
        return self.compute_verdict(controller, seed, options).results

    def compute_training_error(
        self, controller: Controller, seed: int, options: ExecutionOptions
    ) -> float:
        """Return the fitness of a controller, for an optimiser that does not minimise it."""
        raise NotImplementedError

    @property
    def minimises_fitness(self) -> bool:
        """Whether the optimiser's errors are comparable with those of the other algorithms."""
        return True

    def measure_network(self, network: Network, seed: int) -> dict[str, float | None]:
        """Return the measures that a study records."""
        return {
            "sensitivity": compute_sensitivity(network),
            "pattern_distance": compute_pattern_distance(network),
        }

    def get_python_term_overrides(self) -> dict[str, Any]:
        """Return the settings that add a Python term to the objective."""
        raise InputError(f"{self.task.name}: only a robot task takes an objective function")

    def get_initial_overrides(self, model: Network | Controller) -> dict[str, Any]:
        """Return the settings under which the search can start from `model`."""
        rules = get_network(model).rules
        k = max(len(rule.inputs) for rule in rules.values())
        return {"network.nodes": len(rules), "network.k": max(k, 1)}

    @abstractmethod
    def validate_options(self, options: ExecutionOptions) -> None:
        """Raise InputError if the task does not support `options`."""

    def validate_training(self) -> None:  # noqa: B027
        """Raise InputError if no search can succeed."""


def get_training_seed(controller: Controller, default_seed: int) -> int:
    """Return the seed of the run that trained `controller`."""
    seed = controller.origin.get("seed", default_seed)
    if not isinstance(seed, int) or seed < 0:
        raise InputError(f"origin.seed: expected a non-negative integer, not {seed!r:.60}")
    return seed
