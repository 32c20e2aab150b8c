"""The visited states in order, with a hash table that detects a repeated state.

Writing to an index invalidates all later ones, so the history never needs clearing.
"""

from typing import NamedTuple

import numpy as np

from bn_controller.common.jit import inline
from bn_controller.network import Indices
from bn_trainer.bitwise.bits import NO_BITS, Words

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class StateHistory(NamedTuple):
    states: Words  # [index, word], 64 nodes to a word
    slots: Indices  # a hash table of indices; `state_slots` identifies stale entries
    state_slots: Indices  # the slot of each index


def allocate_state_history(node_count: int, capacity: int) -> StateHistory:
    return StateHistory(
        np.zeros((capacity, -(-node_count // 64)), np.uint64),
        np.zeros(2 ** (4 * capacity).bit_length(), np.uint32),
        np.zeros(capacity, np.uint32),
    )


@inline
def insert_state(history: StateHistory, index: int) -> int:
    """Insert the state at `index`, and return the first index that has this state."""
    digest = NO_BITS
    for word in history.states[index]:
        digest = (digest ^ word ^ word >> np.uint64(32)) * _HASH_MULTIPLIER
    mask = np.uint64(len(history.slots) - 1)
    slot = digest >> np.uint64(36) & mask
    while True:
        earlier_index = history.slots[slot]
        if (earlier_index >= index) | (history.state_slots[earlier_index] != slot):
            history.slots[slot], history.state_slots[index] = index, slot
            return index
        difference = NO_BITS
        for word in range(history.states.shape[1]):
            difference |= history.states[earlier_index, word] ^ history.states[index, word]
        if not difference:
            return int(earlier_index)
        slot = slot + np.uint64(1) & mask
