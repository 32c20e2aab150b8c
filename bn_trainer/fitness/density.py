"""A network as a classifier: an example is a start state, and its attractor is the output.

Examples advance 256 at a time, one to each bit of a vector. After a few steps most have merged,
and each distinct state that remains is followed to its attractor once.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bn_controller.common.jit import inline, kernel
from bn_controller.network import Bits, Network, NetworkArrays
from bn_controller.search.engine import SearchState, ask_candidate, get_candidate, tell_error
from bn_trainer.bitwise.bits import NO_BITS, ONE, Words, find_lowest_bit, get_bit_mask, popcount
from bn_trainer.bitwise.lanes import (
    LANE_COUNT,
    SlicedNetworks,
    allocate_lanes,
    load_lanes,
    step_lanes,
)
from bn_trainer.bitwise.packed import (
    PackedNetwork,
    allocate_packed_network,
    load_network,
    pack_bits,
    step_network,
)
from bn_trainer.bitwise.state_history import insert_state
from bn_trainer.bitwise.vectors import (
    VECTOR_WIDTH,
    allocate_vectors,
    broadcast_word,
    load_vector,
    store_vector,
)

_SLICED_STEPS = 24
_NO_OUTPUT = -1


class Classifier(NamedTuple):
    examples: Words  # [block, node, word]
    labels: Words  # [block, word]
    occupied_lanes: Words  # [block, word]: the lanes that hold an example
    example_count: int
    step_limit: int  # on an example's transient, and on its attractor's period
    packed: PackedNetwork
    lanes: SlicedNetworks
    # Scratch vectors:
    pending_lanes: Words
    differing_lanes: Words
    # Scratch for each state in the history:
    transients: NDArray[np.int32]
    outputs: NDArray[np.int32]


def allocate_classifier(
    network: Network, states: Bits, labels: Bits, step_limit: int
) -> Classifier:
    """Allocate for the in-degrees of `network`. Each example is one row of `states`."""

    def pack_blocks(columns: Bits) -> Words:
        padded = np.pad(columns, [(0, -len(columns) % LANE_COUNT), (0, 0)])
        blocks = padded.reshape(len(padded) // LANE_COUNT, LANE_COUNT, columns.shape[1])
        return pack_bits(blocks.transpose(0, 2, 1))

    capacity, node_count = 3 * step_limit + 2, len(network)
    return Classifier(
        pack_blocks(states),
        pack_blocks(labels[:, None]).reshape(-1, VECTOR_WIDTH),
        pack_blocks(np.ones((len(labels), 1), np.uint8)).reshape(-1, VECTOR_WIDTH),
        len(labels),
        step_limit,
        allocate_packed_network(network, capacity),
        allocate_lanes(node_count),
        allocate_vectors(),
        allocate_vectors(),
        np.zeros(capacity, np.int32),
        np.zeros(capacity, np.int32),
    )


@kernel
def classify_examples(
    classifier: Classifier, network: NetworkArrays, error_bound: float, shortcuts: bool
) -> tuple[float, int, int]:
    """Return the fraction of wrong nodes (the paper's objective), wrong examples, and steps.

    The fraction is `inf` once it is certain to exceed `error_bound`. Without shortcuts, the step
    count is the sum of the transients.
    """
    packed, step_limit = classifier.packed, classifier.step_limit
    node_count = len(packed.sources)
    load_network(packed, network)
    is_sliced = shortcuts and packed.sources.shape[1] == 3
    sliced_steps = min(_SLICED_STEPS, step_limit) if is_sliced else 0
    if sliced_steps:
        load_lanes(classifier.lanes, network)
    wrong_nodes = wrong_examples = step_count = history_length = 0
    for block in range(len(classifier.examples)):
        lanes, labels = classifier.examples[block], classifier.labels[block]
        for t in range(sliced_steps):
            step_lanes(classifier.lanes, lanes, classifier.lanes.states[t & 1])
            lanes = classifier.lanes.states[t & 1]
        store_vector(classifier.pending_lanes, load_vector(classifier.occupied_lanes[block]))
        for word in range(VECTOR_WIDTH):
            while classifier.pending_lanes[word]:
                index = history_length if shortcuts and history_length <= step_limit else 0
                negatives, positives = _pop_pending_state(classifier, lanes, labels, word, index)
                output, transient, history_length = _find_attractor(classifier, index)
                step_count += (negatives + positives) * min(sliced_steps + transient, step_limit)
                if output == _NO_OUTPUT or sliced_steps + transient > step_limit:
                    wrong_nodes += node_count * (negatives + positives)
                    wrong_examples += negatives + positives
                else:
                    wrong_nodes += negatives * output + positives * (node_count - output)
                    wrong_examples += negatives * (2 * output >= node_count)
                    wrong_examples += positives * (2 * output <= node_count)
                if wrong_nodes / (node_count * classifier.example_count) > error_bound:
                    return math.inf, wrong_examples, step_count
    return wrong_nodes / (node_count * classifier.example_count), wrong_examples, step_count


@inline
def _pop_pending_state(
    classifier: Classifier, lanes: Words, labels: Words, word: int, index: int
) -> tuple[int, int]:
    """Move a pending state to the history, and count its examples with the labels 0 and 1."""
    lane = np.uint64(find_lowest_bit(classifier.pending_lanes[word]))
    difference = broadcast_word(NO_BITS)
    for state_word in range(len(classifier.packed.tables)):
        state, first_node = NO_BITS, 64 * state_word
        for node in range(np.uint32(first_node), np.uint32(min(first_node + 64, len(lanes)))):
            value = lanes[node, word] >> lane & ONE
            state |= value * get_bit_mask(node)
            difference = difference | load_vector(lanes[node]) ^ broadcast_word(NO_BITS - value)
        classifier.packed.history.states[index, state_word] = state
    store_vector(classifier.differing_lanes, difference)
    lane_count = one_count = 0
    for i in range(VECTOR_WIDTH):
        equal_lanes = classifier.pending_lanes[i] & ~classifier.differing_lanes[i]
        classifier.pending_lanes[i] ^= equal_lanes
        lane_count += popcount(equal_lanes)
        one_count += popcount(equal_lanes & labels[i])
    return lane_count - one_count, one_count


@inline
def _find_attractor(classifier: Classifier, start: int) -> tuple[int, int, int]:
    """Return the output and transient of the state at `start`, and the new history length."""
    end, first_index = start, insert_state(classifier.packed.history, start)
    while first_index == end:
        if end - start == 2 * classifier.step_limit:
            return _NO_OUTPUT, classifier.step_limit, 0
        step_network(classifier.packed, end)
        end += 1
        first_index = insert_state(classifier.packed.history, end)
    if first_index >= start:
        output, attractor_index = _NO_OUTPUT, first_index
        if end - first_index <= classifier.step_limit:
            output = _count_active_nodes(classifier.packed, first_index, end)
    else:
        output = classifier.outputs[first_index]
        attractor_index = end + classifier.transients[first_index]
    for index in range(start, end):
        classifier.outputs[index] = output
        classifier.transients[index] = max(attractor_index - index, 0)
    return output, attractor_index - start, end


@inline
def _count_active_nodes(packed: PackedNetwork, start: int, end: int) -> int:
    """The number of nodes that are 1 for at least half of this cycle."""
    output = 0
    for node in range(len(packed.sources)):
        one_count = 0
        for index in range(start, end):
            one_count += packed.history.states[index, node >> 6] & get_bit_mask(node) != 0
        output += 2 * one_count >= end - start
    return output


@kernel
def run_density_search(classifier: Classifier, search: SearchState) -> None:
    while ask_candidate(search):
        genome, error_bound, shortcuts, _, _ = get_candidate(search)
        tell_error(search, classify_examples(classifier, genome, error_bound, shortcuts)[0])
