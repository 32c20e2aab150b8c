"""Lower bounds on the trajectory errors of a network's neighbours, a few hundred at a time.

A repair search rejects nearly all neighbours. One whose lower bound is too high needs no
simulation. Counts are bit-sliced here: digit d of every lane's count is one vector.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bn_controller.common.jit import inline, kernel
from bn_controller.network import Indices, NetworkArrays
from bn_trainer.bitwise.bits import ALL_BITS, NO_BITS, Words, get_bit_mask
from bn_trainer.bitwise.lanes import (
    LANE_COUNT,
    SlicedNetworks,
    allocate_lanes,
    load_lanes,
    step_lanes,
)
from bn_trainer.bitwise.packed import select_bits
from bn_trainer.bitwise.vectors import (
    Vector,
    allocate_vectors,
    broadcast_word,
    load_vector,
    store_vector,
)
from bn_trainer.fitness.trajectory_error import Goal

UNKNOWN_BOUND = -1.0


class NeighbourBatch(NamedTuple):
    lower_bounds: NDArray[np.float64]  # for the flip of each table entry
    flipped_entries: Indices  # the entry flipped in each lane
    lanes: SlicedNetworks
    target: Words
    carries: Words
    difference_count: Words
    min_distance: Words  # to the target, over the steps so far
    changed_count: Words  # nodes that change after the step of `min_distance`


def allocate_neighbours(node_count: int, entry_count: int) -> NeighbourBatch:
    digit_count = (node_count + 1).bit_length()
    vector_counts = node_count, node_count, digit_count, digit_count, digit_count
    return NeighbourBatch(
        np.full(entry_count, UNKNOWN_BOUND),
        np.zeros(LANE_COUNT, np.uint32),
        allocate_lanes(node_count),
        *(allocate_vectors(count) for count in vector_counts),
    )


@kernel
def compute_lower_bounds(
    goal: Goal, batch: NeighbourBatch, network: NetworkArrays, lane_count: int
) -> None:
    """Bound the first `lane_count` of `flipped_entries`, assuming a reward of 1 at each step."""
    lanes, node_count = batch.lanes, len(batch.target)
    load_lanes(lanes, network)
    for lane, entry in enumerate(batch.flipped_entries[:lane_count]):
        node = np.searchsorted(network.table_starts, entry, "right") - 1
        start, end = int(network.table_starts[node]), int(network.table_starts[node + 1])
        for row in range(entry - start, 8, end - start):
            lanes.tables[node, row, lane >> 6] ^= get_bit_mask(lane)
    _broadcast_state(goal.start, lanes.states[0])
    _broadcast_state(goal.target, batch.target)

    batch.min_distance[:] = ALL_BITS
    for t in range(len(goal.rewards)):
        state, next_state = lanes.states[t & 1], lanes.states[~t & 1]
        step_lanes(lanes, state, next_state)
        if t >= goal.first_scored_step:
            _count_differences(batch, state, batch.target)
            is_closer = _compare_less(batch.difference_count, batch.min_distance, t <= goal.z)
            _copy_where(is_closer, batch.difference_count, batch.min_distance)
            if goal.requires_fixed_point:
                _count_differences(batch, state, next_state)
                _copy_where(is_closer, batch.difference_count, batch.changed_count)

    for lane, entry in enumerate(batch.flipped_entries[:lane_count]):
        distance = goal.alpha * _extract_count(batch.min_distance, lane)
        change = (1 - goal.alpha) * _extract_count(batch.changed_count, lane)
        batch.lower_bounds[entry] = (distance + change) / node_count


@inline
def _broadcast_state(state: Words, lanes: Words) -> None:
    for node in range(len(lanes)):
        is_set = state[node >> 6] & get_bit_mask(node)
        store_vector(lanes[node], broadcast_word(ALL_BITS if is_set else NO_BITS))


@inline
def _count_differences(batch: NeighbourBatch, a: Words, b: Words) -> None:
    """Full adders sum each digit's column, and their carries form the next column."""
    column, height = batch.carries, len(a)
    for node in range(height):
        store_vector(column[node], load_vector(a[node]) ^ load_vector(b[node]))
    for digit in range(len(batch.difference_count)):
        total = load_vector(column[height - 1]) if height & 1 else broadcast_word(NO_BITS)
        height >>= 1
        for i in range(height):
            x, y = load_vector(column[2 * i]), load_vector(column[2 * i + 1])
            store_vector(column[i], select_bits(x ^ y, x, total))
            total = total ^ (x ^ y)
        store_vector(batch.difference_count[digit], total)


@inline
def _compare_less(a: Words, b: Words, or_equal: bool) -> Vector:
    is_less = broadcast_word(ALL_BITS if or_equal else NO_BITS)
    for digit in range(len(a)):
        b_digit = load_vector(b[digit])
        is_less = select_bits(load_vector(a[digit]) ^ b_digit, is_less, b_digit)
    return is_less


@inline
def _copy_where(mask: Vector, count: Words, destination: Words) -> None:
    for digit in range(len(count)):
        old, new = load_vector(destination[digit]), load_vector(count[digit])
        store_vector(destination[digit], select_bits(mask, old, new))


@inline
def _extract_count(count: Words, lane: int) -> int:
    number = 0
    for digit in range(len(count)):
        number |= (count[digit, lane >> 6] & get_bit_mask(lane) != 0) << digit
    return number
