"""The state that all algorithms share: a pool of genomes, which kernels modify in place."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from bn_controller.common.jit import inline, kernel, make_jitable
from bn_controller.common.records import Record
from bn_controller.common.splitmix import compute_uniform
from bn_controller.network import Bits, Indices, Network, NetworkArrays

# Rows of the pool. They are numpy integers because numba compiles a callee once per Python literal.
CANDIDATE, BEST, INCUMBENT, LOCAL_OPTIMUM, POPULATION_START = cast(list[int], np.arange(5))
NO_PARENT = -1


class PoolStatus(Record, aligned=True):
    seed: np.uint64
    sample_count: int  # the counter of the random stream
    evaluation_count: int
    evaluation_limit: int  # `ask_candidate` returns False from this `evaluation_count` on
    error_bound: float  # the candidate is rejected if its error is higher
    pending_move_count: int
    has_pending_moves: bool  # the incumbent changes only to a candidate with a lower error
    shortcuts: bool
    bias: float


class GenomePool(NamedTuple):
    """A genome is one row of `inputs`, `tables`, `used_entries`, `faulty_nodes` and `errors`."""

    status: PoolStatus
    inputs: Indices
    tables: Bits
    used_entries: Bits  # the table entries on which the genome's error depends
    faulty_nodes: Bits  # the nodes that cause the error; if none is flagged, all do
    errors: NDArray[np.float64]
    pending_moves: Indices  # the table entries that sampling without replacement has left
    input_starts: Indices
    table_starts: Indices
    free_nodes: Indices  # the nodes that may change
    source_nodes: Indices  # the nodes that may become their inputs


def allocate_pool(
    network: Network,
    free_nodes: Sequence[str],
    source_nodes: Sequence[str],
    settings: Mapping[str, Any],
    status: PoolStatus,
) -> GenomePool:
    """Allocate copies of `network`, with extra rows for any `population` and `offspring`."""
    row_count = POPULATION_START + settings.get("population", 0) + settings.get("offspring", 0)
    genome = network.arrays
    return GenomePool(
        status,
        inputs=np.tile(genome.inputs, (row_count, 1)),
        tables=np.tile(genome.table, (row_count, 1)),
        used_entries=np.ones((row_count, len(genome.table)), np.uint8),
        faulty_nodes=np.zeros((row_count, len(network) if settings.get("repair") else 0), np.uint8),
        errors=np.full(row_count, math.inf),
        pending_moves=np.zeros(len(genome.table), np.uint32),
        input_starts=genome.input_starts,
        table_starts=genome.table_starts,
        free_nodes=np.array([network.index[name] for name in free_nodes], np.uint32),
        source_nodes=np.array([network.index[name] for name in source_nodes], np.uint32),
    )


@make_jitable
def get_genome(pool: GenomePool, row: int) -> NetworkArrays:
    return NetworkArrays(pool.inputs[row], pool.input_starts, pool.tables[row], pool.table_starts)


@inline
def sample_uniform(pool: GenomePool) -> float:
    status = pool.status
    status.sample_count += 1
    return compute_uniform(status.seed, status.sample_count)


@inline
def sample_integer(pool: GenomePool, start: int, stop: int) -> int:
    """Sample uniformly from `range(start, stop)`."""
    return int(start) + int(sample_uniform(pool) * (stop - start))


@inline
def _copy_row(array: NDArray[Any], source: int, target: int) -> None:
    for column in range(array.shape[1]):
        array[target, column] = array[source, column]


@kernel
def copy_genome(pool: GenomePool, source: int, target: int) -> None:
    _copy_row(pool.inputs, source, target)
    _copy_row(pool.tables, source, target)
    _copy_row(pool.used_entries, source, target)
    _copy_row(pool.faulty_nodes, source, target)
    pool.errors[target] = pool.errors[source]


@kernel
def matches_used_entries(pool: GenomePool, parent: int) -> bool:
    """Whether the candidate has the wiring of `parent`, and equals it in each used table entry."""
    difference = 0
    for entry in range(pool.tables.shape[1]):
        changed = pool.tables[CANDIDATE, entry] ^ pool.tables[parent, entry]
        difference |= changed & pool.used_entries[parent, entry]
    for link in range(pool.inputs.shape[1]):
        difference |= pool.inputs[CANDIDATE, link] != pool.inputs[parent, link]
    return not difference
