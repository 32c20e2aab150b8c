"""A network's update on states packed 64 nodes to a word, and a history of its states.

*Plane* j of a state holds, at each node's bit, that node's input for bit j of its table's row.
Planes are looked up a byte of state at a time, and then select from all the tables at once.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bn_controller.common.jit import inline, kernel
from bn_controller.network import Bits, Network, NetworkArrays
from bn_trainer.bitwise.bits import ALL_BITS, NO_BITS, Words, get_bit_mask
from bn_trainer.bitwise.state_history import StateHistory, allocate_state_history
from bn_trainer.bitwise.vectors import (
    VECTOR_WIDTH,
    Vector,
    allocate_vectors,
    broadcast_word,
    load_vector,
    store_vector,
)


class PackedNetwork(NamedTuple):
    lookup: Words  # [vector of planes, byte of the state, its value]: that byte's part in them
    sources: NDArray[np.int64]  # [node, plane]: the wiring that `lookup` holds, or -1
    tables: Words  # [word, row]
    used_rows: Words  # [word, row]
    history: StateHistory
    state_bytes: Bits  # a view of `history.states`
    planes: Words  # [state index, word, plane]
    plane_vectors: Words  # the same memory, padded to whole vectors


def allocate_packed_network(network: Network, capacity: int) -> PackedNetwork:
    """Allocate for the in-degrees of `network`, and for a history of `capacity` states."""
    node_count, word_count = len(network), -(-len(network) // 64)
    plane_count = max(3, *(len(rule.inputs) for rule in network.rules.values()))
    vector_count = -(-word_count * plane_count // VECTOR_WIDTH)
    history = allocate_state_history(node_count, capacity)
    plane_vectors = allocate_vectors(capacity, vector_count)
    plane_words = plane_vectors.reshape(capacity, -1)[:, : word_count * plane_count]
    return PackedNetwork(
        allocate_vectors(vector_count, -(-node_count // 8), 256),
        np.full((node_count, plane_count), -1),
        np.zeros((word_count, 2**plane_count), np.uint64),
        np.zeros((word_count, 2**plane_count), np.uint64),
        history,
        history.states.view(np.uint8),
        plane_words.reshape(capacity, word_count, plane_count),
        plane_vectors,
    )


def pack_bits(bits: ArrayLike) -> Words:
    """Zeros and ones along the last axis as words, lowest bit first."""
    octets = np.packbits(np.asarray(bits), axis=-1, bitorder="little")
    padding = [(0, 0)] * (octets.ndim - 1) + [(0, -octets.shape[-1] % 8)]
    return np.ascontiguousarray(np.pad(octets, padding)).view(np.uint64)


@kernel
def load_network(packed: PackedNetwork, network: NetworkArrays) -> None:
    packed.tables[:] = NO_BITS
    for node in range(np.uint32(len(packed.sources))):
        first, last = network.input_starts[node], network.input_starts[node + 1]
        for plane in range(last - first):
            source = network.inputs[last - np.uint32(1) - plane]
            if source != packed.sources[node, plane]:
                _rewire_lookup(packed, node, plane, source)
        start = network.table_starts[node]
        for row in range(network.table_starts[node + 1] - start):
            packed.tables[node >> 6, row] |= get_bit_mask(node) * network.table[start + row]


@kernel
def _rewire_lookup(packed: PackedNetwork, node: int, plane: int, source: int) -> None:
    vector_index, word = divmod(np.int64(node >> 6) * packed.sources.shape[1] + plane, VECTOR_WIDTH)
    for link in (packed.sources[node, plane], np.int64(source)):
        if link >= 0:
            for value in range(256):
                if value >> (link & 7) & 1:
                    packed.lookup[vector_index, link >> 3, value, word] ^= get_bit_mask(node)
    packed.sources[node, plane] = source


@inline
def select_bits(choice: Vector, if_0: Vector, if_1: Vector) -> Vector:
    return if_0 ^ (if_0 ^ if_1) & choice


@inline
def select_row(rows: Any, a: Vector, b: Vector, c: Vector) -> Vector:
    """At every bit of these words or vectors, the value of `rows[a + 2 b + 4 c]`."""
    low = select_bits(b, select_bits(a, rows[0], rows[1]), select_bits(a, rows[2], rows[3]))
    high = select_bits(b, select_bits(a, rows[4], rows[5]), select_bits(a, rows[6], rows[7]))
    return select_bits(c, low, high)


@inline
def _match_row(planes: Words, row: int, first_plane: int) -> np.uint64:
    """A mask of the nodes whose inputs equal `row` in the planes from `first_plane` on."""
    node_mask = ALL_BITS
    for plane in range(first_plane, len(planes)):
        node_mask &= planes[plane] if row >> plane & 1 else ~planes[plane]
    return node_mask


@inline
def step_network(packed: PackedNetwork, index: int) -> None:
    """Write the successor of the state at `index` of the history to `index + 1`."""
    state = packed.state_bytes[index]
    for vector_index in range(len(packed.lookup)):
        lookup, total = packed.lookup[vector_index], broadcast_word(NO_BITS)
        for byte in range(len(lookup)):
            total = total | load_vector(lookup[byte, state[byte]])
        store_vector(packed.plane_vectors[index, vector_index], total)
    for word in range(len(packed.tables)):
        planes, tables = packed.planes[index, word], packed.tables[word]
        value = select_row(tables, planes[0], planes[1], planes[2])
        for row in range(8, len(tables), 8):
            other = select_row(tables[row:], planes[0], planes[1], planes[2])
            value = select_bits(_match_row(planes, row, 3), value, other)
        packed.history.states[index + 1, word] = value


@kernel
def flag_used_entries(
    packed: PackedNetwork, network: NetworkArrays, state_count: int, used_entries: Bits
) -> None:
    """Flag the table entries that the first `state_count` states of the history use."""
    packed.used_rows[:] = NO_BITS
    for index in range(state_count):
        for word in range(len(packed.tables)):
            planes = packed.planes[index, word]
            a, b, c = planes[0], planes[1], planes[2]
            for first in range(0, packed.used_rows.shape[1], 8):
                node_mask, rows = _match_row(planes, first, 3), packed.used_rows[word][first:]
                for row in range(8):
                    literals = (a if row & 1 else ~a) & (b if row & 2 else ~b)
                    rows[row] |= node_mask & literals & (c if row & 4 else ~c)
    for node in range(len(packed.sources)):
        start = network.table_starts[node]
        for row in range(network.table_starts[node + 1] - start):
            used_entries[start + row] = packed.used_rows[node >> 6, row] & get_bit_mask(node) != 0
