"""The interface between a training run and a search, which runs in short time slices."""

import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

from bn_controller.network import Network
from bn_controller.search.engine import FitnessFunction, Search

TIME_SLICE = 0.05  # seconds


class Improvement(NamedTuple):
    """An improvement of the best error: one row of a run's history."""

    evaluations: int
    error: float
    stage: str = ""
    measures: Mapping[str, float] = {}
    """Further columns, such as the error on a test set."""


class Optimiser(ABC):
    budget: int
    history: list[Improvement]
    stage: str = ""

    @property
    @abstractmethod
    def evaluation_count(self) -> int: ...

    @property
    @abstractmethod
    def is_finished(self) -> bool: ...

    @property
    @abstractmethod
    def error(self) -> float: ...

    @property
    @abstractmethod
    def best_network(self) -> Network: ...

    @abstractmethod
    def run_time_slice(self) -> None:
        """Run for one time slice. The slices' lengths never change the result."""

    @abstractmethod
    def create_snapshot(self) -> dict[str, Any]:
        """Arrays and JSON values from which `restore` resumes exactly."""

    @abstractmethod
    def restore_snapshot(self, snapshot: Mapping[str, Any]) -> None: ...

    def close(self) -> None:  # noqa: B027
        """Stop any background threads."""


class SingleSearch(Optimiser):
    """One search on one fitness function. A time slice adds at most one row to `history`."""

    def __init__(self, search: Search, fitness: FitnessFunction) -> None:
        self.search, self.fitness = search, fitness
        self.budget, self.history = search.budget, []
        self._slice_evaluations = 1

    @property
    def evaluation_count(self) -> int:
        return self.search.evaluation_count

    @property
    def is_finished(self) -> bool:
        return self.search.is_finished

    @property
    def error(self) -> float:
        return self.search.error

    @property
    def best_network(self) -> Network:
        return self.search.best_network

    def run_time_slice(self) -> None:
        start_error, start_count = self.search.error, self.evaluation_count
        start_time = time.perf_counter()
        self.search.evaluate_candidates(self.fitness, self._slice_evaluations)
        rate = (self.evaluation_count - start_count) / (time.perf_counter() - start_time)
        self._slice_evaluations = max(1, min(int(rate * TIME_SLICE), 4 * self._slice_evaluations))
        if self.search.error < start_error:
            self.history.append(self._build_improvement())

    def _build_improvement(self) -> Improvement:
        return Improvement(self.evaluation_count, self.error)

    def create_snapshot(self) -> dict[str, Any]:
        rows = [[row.evaluations, row.error, row.stage, row.measures] for row in self.history]
        return self.search.create_snapshot() | {"history": rows}

    def restore_snapshot(self, snapshot: Mapping[str, Any]) -> None:
        self.search.restore_snapshot(snapshot)
        self.history = [Improvement(*row) for row in snapshot["history"]]
