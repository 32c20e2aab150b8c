"""Every attractor and basin, from all 2^N states.

Most states have no predecessor. So only the *image*, the states that have one, is kept as a graph,
with each state weighted by its number of predecessors. States are enumerated in Gray-code order:
one node changes from each state to the next, and only its readers are evaluated again.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import psutil
from numpy.typing import NDArray

from bn_controller.common.jit import inline, kernel
from bn_controller.common.schema import InputError
from bn_controller.network import (
    Indices,
    MixedArrays,
    Network,
    Rule,
    evaluate_diagram,
    get_table_index,
)
from bn_trainer.analysis.attractors import Attractors
from bn_trainer.bitwise.bits import ONE, Words, find_lowest_bit, get_bit_mask, popcount

MAX_EXHAUSTIVE_NODES = 30
_BLOCK_SIZE = 2**14  # states per call, so that a block fits the CPU cache and SIGINT is handled
_BYTES_PER_IMAGE_STATE = 40  # at worst, when each is a fixed point


class StateLimitError(InputError):
    """The state space exceeds the node limit or the available memory."""


class _FanOut(NamedTuple):
    """Bit b of the Gray code is node `order[b]`. Its edges are `[starts[b]:starts[b + 1]]`."""

    order: Indices
    starts: Indices
    nodes: Indices
    row_bits: Indices


def enumerate_attractors(network: Network, constants: Mapping[str, int]) -> Attractors:
    """Enumerate all states in which the nodes in `constants` have their constant rule's value."""
    free_nodes = [node for node, name in enumerate(network.names) if name not in constants]
    node_count = len(free_nodes)
    if node_count > MAX_EXHAUSTIVE_NODES:
        raise StateLimitError(
            f"an exhaustive search accepts up to {MAX_EXHAUSTIVE_NODES} non-constant nodes, "
            f"not {node_count}; sample instead"
        )
    word_count = 2**node_count // 64 + 1
    _require_memory(12 * word_count)
    image, ranks = np.zeros(word_count, np.uint64), np.empty(word_count, np.uint32)
    for _, successors in _iterate_transitions(network, constants):
        _mark_image(image, successors)
    image_size = _rank_words(image, ranks)

    _require_memory(_BYTES_PER_IMAGE_STATE * image_size)
    states, successor_ranks, weights = (np.zeros(image_size, np.uint32) for _ in range(3))
    for block, successors in _iterate_transitions(network, constants):
        _add_edges(image, ranks, block, successors, states, successor_ranks, weights)
    del image, ranks

    # Only the pages of these arrays that are written are committed.
    periods, basins, min_states = (np.zeros(image_size, np.uint32) for _ in range(3))
    depths = np.zeros(image_size, np.int32)
    attractor_count, oscillating_bits = _label_attractors(
        states, successor_ranks, weights, depths, periods, basins, min_states
    )
    transients = np.zeros(depths.max() + 1, np.int64)
    _count_transients(depths, weights, transients)
    del states, successor_ranks, weights, depths

    order = np.lexsort((min_states[:attractor_count], ~basins[:attractor_count]))
    periods, basins, min_states = periods[order], basins[order], min_states[order]
    intersection, union = np.bitwise_and.reduce(min_states), np.bitwise_or.reduce(min_states)
    variable_bits = oscillating_bits | int(intersection ^ union)
    frozen_core, oscillating = dict(constants), np.zeros(len(network), np.uint8)
    for position, node in enumerate(free_nodes):
        oscillating[node] = oscillating_bits >> position & 1
        if not variable_bits >> position & 1:
            frozen_core[network.names[node]] = int(union) >> position & 1
    if constants:
        _require_memory(attractor_count * (len(network) // 8 + 8))
        values = [constants.get(name, 0) for name in network.names]
        packed_states = np.tile(np.packbits(values, bitorder="little"), (attractor_count, 1))
        for position, node in enumerate(free_nodes):
            packed_states[:, node // 8] |= (min_states >> position & 1).astype(np.uint8) << node % 8
    else:
        packed_states = min_states.astype("<u4", copy=False).view(np.uint8).reshape(-1, 4)
    return Attractors(
        network,
        exhaustive=True,
        starts=2**node_count,
        periods=periods,
        basins=basins,
        packed_states=packed_states,
        transients=np.trim_zeros(transients, "b"),
        oscillating=oscillating,
        fixed_point_count=int(np.count_nonzero(periods == 1)),
        frozen_core={name: frozen_core[name] for name in network.names if name in frozen_core},
        clamped=tuple(constants),
    )


def _require_memory(byte_count: int) -> None:
    if byte_count > (available_bytes := psutil.virtual_memory().available):
        raise StateLimitError(
            f"an exhaustive search may need {byte_count / 2**20:,.0f} MB and "
            f"{available_bytes / 2**20:,.0f} MB are available; sample instead"
        )


def _iterate_transitions(
    network: Network, constants: Mapping[str, int]
) -> Iterator[tuple[Indices, Indices]]:
    """All states of the free nodes and their successors, in blocks that reuse their arrays."""
    free_names = [name for name in network.names if name not in constants]
    network = Network({name: network.functions[name] for name in (*free_names, *constants)})
    edges: list[list[tuple[int, int]]] = [[] for _ in free_names]
    for node, rule in enumerate(network.functions.values()):
        for position, name in enumerate(reversed(rule.inputs)):
            if isinstance(rule, Rule) and name not in constants:
                edges[network.index[name]].append((node, 1 << position))
    # The low bits of a Gray code change most, so they go to the nodes with the fewest readers.
    order = np.argsort([len(readers) for readers in edges]).astype(np.uint32)
    edge_rows = np.array([edge for node in order for edge in edges[node]], np.uint32).reshape(-1, 2)
    starts = np.cumsum([0, *(len(edges[node]) for node in order)]).astype(np.uint32)
    readers = _FanOut(order, starts, edge_rows[:, 0].copy(), edge_rows[:, 1].copy())

    state_count = 2 ** len(free_names)
    states, successors = (np.empty(min(state_count, _BLOCK_SIZE), np.uint32) for _ in range(2))
    values = np.array([constants.get(name, 0) for name in network.names], np.uint8)
    arrays, rows = network.mixed_arrays, np.empty(len(free_names), np.uint32)
    for first_index in range(0, state_count, _BLOCK_SIZE):
        _compute_successors(arrays, readers, first_index, states, successors, values, rows)
        yield states, successors


@kernel
def _compute_successors(
    mixed: MixedArrays,
    readers: _FanOut,
    first_index: int,
    states: Indices,
    successors: Indices,
    values: NDArray[np.uint8],
    rows: Indices,
) -> None:
    network = mixed.tables
    state = successor = 0
    for position, node in enumerate(readers.order):
        values[node] = (first_index ^ first_index >> 1) >> position & 1
        state |= int(values[node]) << node
    for node in range(len(rows)):
        entry = get_table_index(network, values, node)
        rows[node] = entry - network.table_starts[node]
        successor |= int(network.table[entry]) << node
    states[0], successors[0] = state, successor

    for i in range(1, len(states)):
        position = find_lowest_bit(np.uint64(i))
        state ^= 1 << readers.order[position]
        for edge in range(readers.starts[position], readers.starts[position + 1]):
            node = readers.nodes[edge]
            rows[node] ^= readers.row_bits[edge]
            value = int(network.table[network.table_starts[node] + rows[node]])
            successor = successor & ~(1 << node) | value << node
        states[i], successors[i] = state, successor

    for i in range(len(states) if len(mixed.roots) else 0):
        if i:
            values[readers.order[find_lowest_bit(np.uint64(i))]] ^= 1
        for row in range(len(mixed.roots)):
            node, root = mixed.roots[row, 0], mixed.roots[row, 1]
            successors[i] |= evaluate_diagram(mixed.vertices, root, values) << node


@kernel
def _mark_image(image: Words, successors: Indices) -> None:
    for state in successors:
        if not image[state >> 6] & get_bit_mask(state):
            image[state >> 6] |= get_bit_mask(state)


@kernel
def _rank_words(image: Words, ranks: Indices) -> int:
    image_size = 0
    for i, word in enumerate(image):
        ranks[i] = image_size
        image_size += popcount(word)
    return image_size


@inline
def _get_rank(image: Words, ranks: Indices, state: int) -> int:
    """The index of `state` among the states of the image."""
    return ranks[state >> 6] + popcount(image[state >> 6] & get_bit_mask(state) - ONE)


@kernel
def _add_edges(
    image: Words,
    ranks: Indices,
    block: Indices,
    successors: Indices,
    states: Indices,
    successor_ranks: Indices,
    weights: Indices,
) -> None:
    for i, state in enumerate(block):
        target = _get_rank(image, ranks, successors[i])
        weights[target] += 1
        if image[state >> 6] & get_bit_mask(state):
            source = _get_rank(image, ranks, state)
            states[source], successor_ranks[source] = state, target


@kernel
def _label_attractors(
    states: Indices,
    successor_ranks: Indices,
    weights: Indices,
    depths: NDArray[np.int32],
    periods: Indices,
    basins: Indices,
    min_states: Indices,
) -> tuple[int, int]:
    """Find the cycles. Returns their number, and a bit for each node that changes along one.

    A depth is 0 until a state is visited, minus its position while it is on the current path,
    then 1 plus its distance from its attractor, whose index replaces its successor's rank.
    """
    attractor_count = oscillating_bits = 0
    for start in range(len(successor_ranks)):
        end, length = start, 0
        while depths[end] == 0:
            length += 1
            depths[end] = -length
            end = successor_ranks[end]
        if depths[end] < 0:
            length = -depths[end] - 1
            min_states[attractor_count] = states[end]
            while depths[end] < 0:
                successor = successor_ranks[end]
                oscillating_bits |= states[end] ^ states[successor]
                min_states[attractor_count] = min(min_states[attractor_count], states[end])
                periods[attractor_count] += 1
                basins[attractor_count] += weights[end]
                depths[end], successor_ranks[end], end = 1, attractor_count, successor
            attractor_count += 1
        state, attractor = start, successor_ranks[end]
        for remaining in range(length, 0, -1):
            basins[attractor] += weights[state]
            depths[state] = depths[end] + remaining
            successor_ranks[state], state = attractor, successor_ranks[state]
    return attractor_count, oscillating_bits


@kernel
def _count_transients(
    depths: NDArray[np.int32], weights: Indices, transients: NDArray[np.int64]
) -> None:
    for state, depth in enumerate(depths):
        transients[depth] += weights[state]
        if depth == 1:  # one predecessor of a state on a cycle is on that cycle too
            transients[1] -= 1
            transients[0] += 1
