"""Many networks of one wiring updated at once, bit-sliced: each has one bit, its *lane*, of a
vector per node. Nodes have at most three inputs."""

from typing import NamedTuple

import numpy as np

from bn_controller.common.jit import inline, kernel
from bn_controller.network import Indices, NetworkArrays
from bn_trainer.bitwise.bits import NO_BITS, Words
from bn_trainer.bitwise.packed import select_row
from bn_trainer.bitwise.vectors import (
    VECTOR_WIDTH,
    Vector,
    allocate_vectors,
    broadcast_word,
    load_vector,
    store_vector,
)

LANE_COUNT = 64 * VECTOR_WIDTH


class SlicedNetworks(NamedTuple):
    tables: Words  # [node, row]
    sources: Indices  # [node, bit of the row]
    states: Words  # [before or after a step, node]


def allocate_lanes(node_count: int) -> SlicedNetworks:
    return SlicedNetworks(
        allocate_vectors(node_count, 8),
        np.zeros((node_count, 3), np.uint32),
        allocate_vectors(2, node_count),
    )


@kernel
def load_lanes(lanes: SlicedNetworks, network: NetworkArrays) -> None:
    """Put one network in every lane. A shorter table repeats, and so ignores the unused inputs."""
    for node in range(len(lanes.tables)):
        first, last = network.input_starts[node], network.input_starts[node + 1]
        for plane in range(last - first):
            lanes.sources[node, plane] = network.inputs[last - np.uint32(1) - plane]
        table = network.table[network.table_starts[node] : network.table_starts[node + 1]]
        for row in range(8):
            mask = NO_BITS - table[row & len(table) - 1]
            store_vector(lanes.tables[node, row], broadcast_word(mask))


@inline
def step_lanes(lanes: SlicedNetworks, state: Words, next_state: Words) -> None:
    for node in range(len(state)):
        table, sources = lanes.tables[node], lanes.sources[node]
        rows = _load_four_rows(table, 0) + _load_four_rows(table, 4)
        a, b, c = state[sources[0]], state[sources[1]], state[sources[2]]
        value = select_row(rows, load_vector(a), load_vector(b), load_vector(c))
        store_vector(next_state[node], value)


@inline
def _load_four_rows(table: Words, start: int) -> tuple[Vector, ...]:
    a, b, c, d = table[start], table[start + 1], table[start + 2], table[start + 3]
    return load_vector(a), load_vector(b), load_vector(c), load_vector(d)
