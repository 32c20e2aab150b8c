"""The base of the paper's tasks: a network with no robot, searched as in section 3.2."""

from abc import abstractmethod
from collections.abc import Callable

import numpy as np

from bn_controller import Controller, Coupling, InputError, Network
from bn_controller.search.algorithms.method import UNLIMITED
from bn_controller.search.engine import FitnessFunction, Search
from bn_trainer.core.options import ExecutionOptions
from bn_trainer.core.random_streams import RandomStream
from bn_trainer.optimisation.initial_networks import extend_rules
from bn_trainer.optimisation.optimiser import Improvement, Optimiser, SingleSearch
from bn_trainer.schema.paper import PaperTask
from bn_trainer.tasks.kind import TaskKind

MeasureFunction = Callable[[Network], dict[str, float]]


class PaperTaskKind[T: PaperTask](TaskKind[T]):
    def require_network(self, controller: Controller) -> Network:
        """Return the network of `controller`, or raise InputError if its size does not fit."""
        network = controller.network
        if len(network) != self.task.network.nodes:
            raise InputError(
                f"the controller has {len(network)} nodes and {self.task.name} is for "
                f"{self.task.network.nodes}; set network.nodes={len(network)}"
            )
        self.task.validate_size(
            len(network), max(len(r.inputs) for r in network.rules.values()), "controller"
        )
        return network

    def sample_network(self, seed: int) -> Network:
        return Network.random(
            self.task.network.nodes,
            self.task.network.k,
            self.task.bias,
            RandomStream.NETWORK.create_generator(seed),
        )

    @abstractmethod
    def create_initial_network(self, seed: int) -> Network: ...

    @abstractmethod
    def get_auto_rewiring(self) -> float: ...

    @abstractmethod
    def create_measure_function(self, seed: int) -> MeasureFunction:
        """The result maps a network to the paper's `error` and the history's other columns."""

    def create_search(self, seed: int) -> Search:
        network, settings = self.create_initial_network(seed), self.task.search
        if initial := self.task.initial:
            rng = RandomStream.NETWORK.create_generator(seed)
            network = Network(extend_rules(initial, list(initial), self.task.network.k, rng))
        if self.task.uses_auto:
            auto_defaults = {
                "descents": UNLIMITED,
                "patience": 10_000,
                "rewiring": self.get_auto_rewiring(),
            }
            missing_values = {
                key: value for key, value in auto_defaults.items() if getattr(settings, key) is None
            }
            settings = settings.model_copy(update=missing_values)
        names = network.names
        return Search(
            network,
            names,
            names,
            settings,
            self.task.bias,
            RandomStream.NETWORK.create_generator(seed, 1),
        )

    def create_optimiser(self, seed: int, options: ExecutionOptions) -> Optimiser:
        return _MeasuredSearch(
            self.create_search(seed),
            self.create_fitness(seed, options),
            self.create_measure_function(seed),
        )

    def build_controller(self, network: Network) -> Controller:
        return Controller(network, Coupling())

    def validate_options(self, options: ExecutionOptions) -> None:
        if options.backend != "kinematic":
            raise InputError(f"{self.task.name} has no robot, and so no backend; omit `backend`")


class _MeasuredSearch(SingleSearch):
    """Reports the paper's error of each new best network, whichever error the search minimises."""

    def __init__(
        self, search: Search, fitness: FitnessFunction, measure_network: MeasureFunction
    ) -> None:
        super().__init__(search, fitness)
        self.measure_network = measure_network

    @property
    def error(self) -> float:
        return self.history[-1].error if self.history else np.inf

    def _build_improvement(self) -> Improvement:
        measures = self.measure_network(self.best_network)
        return Improvement(self.evaluation_count, measures.pop("error"), measures=measures)
