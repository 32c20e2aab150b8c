"""The ask-and-tell interface. A fitness function runs this loop, in a kernel or in Python:

while ask_candidate(search):
    tell_error(search, compute_error(get_candidate(search)))
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload
from numpy.typing import NDArray

from bn_controller.common.jit import kernel, make_jitable
from bn_controller.network import Bits, Indices, Network, NetworkArrays
from bn_controller.search.algorithms.registry import METHODS, ONLINE_METHODS
from bn_controller.search.schema import SearchSettings
from bn_controller.search.state import (
    BEST,
    CANDIDATE,
    INCUMBENT,
    NO_PARENT,
    GenomePool,
    PoolStatus,
    allocate_pool,
    copy_genome,
    get_genome,
    matches_used_entries,
)

# The keys of checkpoint format 1, and the fields of `PoolStatus` and `GenomePool` that they hold.
_STATUS_KEYS = {
    "seed": "seed",
    "draws": "sample_count",
    "evaluations": "evaluation_count",
    "pause_at": "evaluation_limit",
    "bound": "error_bound",
    "untried": "pending_move_count",
}
_ARRAY_KEYS = {
    "inputs": "inputs",
    "tables": "tables",
    "read": "used_entries",
    "blamed": "faulty_nodes",
    "errors": "errors",
    "untried": "pending_moves",
}


class SearchState(NamedTuple):
    """Opaque to fitness functions. Its numba type depends on the method: only that one compiles."""

    pool: GenomePool
    method_state: Any


class Candidate(NamedTuple):
    genome: NetworkArrays
    error_bound: float
    """The evaluation may stop and tell `inf` once the error is certain to exceed this."""
    shortcuts: bool
    """Whether the evaluation may skip work that cannot change the error."""
    used_entries: Bits
    """Optional output: a flag for each table entry on which the error depends."""
    faulty_nodes: Bits
    """Optional output: a flag for each node that causes the error. Empty unless it is needed."""


class PendingMoves(NamedTuple):
    incumbent: NetworkArrays
    entries: Indices
    """The table entries of `incumbent` to be flipped, one per candidate; the current one last."""


FitnessFunction = Callable[[SearchState], None]


_JIT_OPTIONS = {"_nrt": False, "forceinline": True, "error_model": "numpy"}
_METHODS_BY_STATE_TYPE = {
    method.state_type: method for method in (*METHODS, *ONLINE_METHODS.values())
}


def _build_dispatcher(function_name: str) -> Callable[[GenomePool, Any], Any]:
    """Select a method's function by its state's type: numba cannot cache function arguments."""

    def call_method(pool: GenomePool, state: Any) -> Any:
        return getattr(_METHODS_BY_STATE_TYPE[type(state)], function_name)(pool, state)

    @overload(call_method, jit_options=_JIT_OPTIONS, strict=False)
    def select_implementation(pool: Any, state: Any) -> Any:
        return getattr(_METHODS_BY_STATE_TYPE[state.instance_class], function_name)

    return call_method


_propose_candidate = _build_dispatcher("propose_candidate")
_apply_selection = _build_dispatcher("apply_selection")
_is_method_finished = _build_dispatcher("is_finished")


@kernel
def ask_candidate(search: SearchState) -> bool:
    """Generate a candidate that needs evaluation. False when the search pauses or has ended."""
    pool, status = search.pool, search.pool.status
    while status.evaluation_count < status.evaluation_limit and not _is_finished(search):
        parent = _propose_candidate(pool, search.method_state)
        if not (status.shortcuts and parent != NO_PARENT and matches_used_entries(pool, parent)):
            return True
        tell_error(search, pool.errors[parent])
    return False


@make_jitable
def get_candidate(search: SearchState) -> Candidate:
    """Views of the current candidate, which are valid until `tell_error`."""
    pool, status = search.pool, search.pool.status
    return Candidate(
        get_genome(pool, CANDIDATE),
        status.error_bound if status.shortcuts else math.inf,
        status.shortcuts,
        pool.used_entries[CANDIDATE],
        pool.faulty_nodes[CANDIDATE],
    )


@make_jitable
def list_pending_moves(search: SearchState) -> PendingMoves:
    """The candidates that follow until one is within its `error_bound`; empty if unknown."""
    pool, status = search.pool, search.pool.status
    move_count = status.pending_move_count + 1 if status.has_pending_moves else 0
    return PendingMoves(get_genome(pool, INCUMBENT), pool.pending_moves[:move_count])


@kernel
def tell_error(search: SearchState, error: float) -> None:
    pool = search.pool
    pool.errors[CANDIDATE] = error
    _apply_selection(pool, search.method_state)
    pool.status.evaluation_count += 1
    if error < pool.errors[BEST]:
        copy_genome(pool, CANDIDATE, BEST)
        pool.status.evaluation_limit = 0  # so that the caller observes every improvement


@make_jitable
def _is_finished(search: SearchState) -> bool:
    return search.pool.errors[BEST] <= 0 or _is_method_finished(search.pool, search.method_state)


class Search:
    """One search from `network`. Only `free_nodes` change, with inputs among `source_nodes`."""

    def __init__(
        self,
        network: Network,
        free_nodes: Sequence[str],
        source_nodes: Sequence[str],
        settings: SearchSettings,
        bias: float,
        rng: np.random.Generator,
    ) -> None:
        self.initial_network, self._method = network, settings.method
        values = settings.resolve_values()
        self.budget: int = values["evaluations"]
        status = PoolStatus.allocate(
            seed=rng.integers(2**63),
            shortcuts=settings.shortcuts,
            bias=values.get("population_bias", bias),
        )
        self._pool = allocate_pool(network, free_nodes, source_nodes, values, status)
        method_state = self._method.create_state(values)
        self._state = SearchState(self._pool, method_state)
        # What a snapshot holds, by checkpoint key: fields of records, and arrays.
        self._saved_fields = {key: (status, name) for key, name in _STATUS_KEYS.items()}
        self._saved_arrays = {key: getattr(self._pool, name) for key, name in _ARRAY_KEYS.items()}
        for key, name in self._method.status_keys.items():
            self._saved_fields[key] = method_state.status, name
        for key, name in self._method.array_keys.items():
            self._saved_arrays[key] = getattr(method_state, name)

    @property
    def evaluation_count(self) -> int:
        return int(self._pool.status.evaluation_count)

    @property
    def is_finished(self) -> bool:
        return self.evaluation_count >= self.budget or bool(_is_finished(self._state))

    @property
    def error(self) -> float:
        return float(self._pool.errors[BEST])

    @property
    def best_network(self) -> Network:
        return self.initial_network.replace_arrays(self._pool.inputs[BEST], self._pool.tables[BEST])

    def evaluate_candidates(self, fitness: FitnessFunction, max_count: int) -> None:
        """Evaluate up to `max_count` candidates, and return early after an improvement."""
        self._pool.status.evaluation_limit = min(self.evaluation_count + max_count, self.budget)
        fitness(self._state)

    def trace_errors(self, fitness: FitnessFunction) -> NDArray[np.float64]:
        """Spend the whole budget, even after an error of 0, and return each candidate's error."""
        errors = np.empty(self.budget)
        for index in range(self.budget):
            self.evaluate_candidates(fitness, 1)
            errors[index], self._pool.errors[BEST] = self._pool.errors[CANDIDATE], math.inf
        return errors

    def recompute_errors(self, compute_error: Callable[[Network], float]) -> None:
        """Score every stored genome again, after the fitness function has changed."""
        pool = self._pool
        for row in np.flatnonzero(np.isfinite(pool.errors)):
            network = self.initial_network.replace_arrays(pool.inputs[row], pool.tables[row])
            pool.errors[row], pool.used_entries[row] = compute_error(network), 1

    def create_snapshot(self) -> dict[str, Any]:
        """The arrays, and under `status` the scalars as Python numbers."""
        fields = self._saved_fields.items()
        status = {key: getattr(record, name).item() for key, (record, name) in fields}
        return {"status": status} | self._saved_arrays

    def restore_snapshot(self, snapshot: Mapping[str, Any]) -> None:
        """Raises KeyError or ValueError for a snapshot of another method or size."""
        for key, (record, name) in self._saved_fields.items():
            setattr(record, name, snapshot["status"][key])
        for key, array in self._saved_arrays.items():
            if np.shape(snapshot[key]) != array.shape:
                raise ValueError(f"{key}: expected shape {array.shape}")
            array[...] = snapshot[key]
