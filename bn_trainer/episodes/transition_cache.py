"""A cache of a controller's state transitions, filled on demand.

A useful controller visits some tens of states. Each gets an ID and each transition is computed
once, so that a tick is one lookup for any node count.
"""

from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bn_controller.common.jit import kernel, make_jitable
from bn_controller.common.records import Record, RecordArray
from bn_controller.common.splitmix import compute_splitmix
from bn_controller.coupling import MAX_INPUTS, CouplingArrays, compute_command
from bn_controller.network import Bits, NetworkArrays

_STATE_CAPACITY = 2048
_SLOT_COUNT = 8192


class Transition(Record):
    state: int
    symbol: Annotated[int, np.uint32]
    leds: Annotated[int, np.uint32]
    next_state: int
    left: float
    right: float
    signal: Annotated[int, np.uint64]  # for the episode cache: the output bits, then the symbol


class _IdRange(Record):
    first_id: int
    state_count: int


class TransitionCache(NamedTuple):
    """State `first_id + i` is row i of `states`. IDs are never reused, so nothing is erased."""

    ids: _IdRange
    states: Bits
    state_words: NDArray[np.uint64]  # the same memory as `states`
    ids_by_hash: NDArray[np.int64]
    transitions: RecordArray[Transition]

    @classmethod
    def allocate_cache(cls, node_count: int, robot_count: int = 1) -> "TransitionCache":
        capacity = _STATE_CAPACITY + 3 * (robot_count - 1)
        words = np.zeros((capacity, -(-node_count // 8)), np.uint64)
        slots = np.zeros(_SLOT_COUNT, np.int64), Transition.allocate_array(_SLOT_COUNT)
        return cls(
            _IdRange.allocate(first_id=1, state_count=1), words.view(np.uint8), words, *slots
        )


class CachedPolicy(NamedTuple):
    network: NetworkArrays
    coupling: CouplingArrays
    transition_cache: TransitionCache
    used_entries: Bits  # the table entries used since the cache was invalidated


@make_jitable
def get_initial_state(policy: CachedPolicy) -> int:
    """The ID of the state in which every node is 0."""
    return policy.transition_cache.ids.first_id


@kernel
def invalidate_cache(policy: CachedPolicy) -> None:
    """Must be called after each change to the network."""
    _start_id_range(policy.transition_cache)
    for entry in range(len(policy.used_entries)):
        policy.used_entries[entry] = 0


@make_jitable
def _start_id_range(cache: TransitionCache) -> None:
    cache.ids.first_id += cache.ids.state_count
    cache.ids.state_count = 1


@make_jitable
def reserve_states(cache: TransitionCache, states: NDArray[np.int64]) -> None:
    """Make room for one new state per robot, and replace each of `states` by its valid ID."""
    ids, words = cache.ids, cache.state_words
    first_spare_row = len(words) - len(states)
    if ids.state_count + len(states) < first_spare_row:
        return
    for index in range(len(states)):
        _copy_row(words, states[index] - ids.first_id, first_spare_row + index)
    _start_id_range(cache)
    for index in range(len(states)):
        _copy_row(words, first_spare_row + index, ids.state_count)
        states[index] = _intern_state(cache)


@make_jitable
def _copy_row(words: NDArray[np.uint64], source: int, target: int) -> None:
    for column in range(words.shape[1]):
        words[target, column] = words[source, column]


@make_jitable
def get_transition(policy: CachedPolicy, state: int, symbol: int) -> Transition:
    """The transition from `state` on `symbol`. The next call may overwrite the record."""
    slot = np.uint64(state + (symbol * 0x9E3779B1 >> 16)) % np.uint64(_SLOT_COUNT)
    cached = policy.transition_cache.transitions[slot]
    if cached.state != state or cached.symbol != symbol:
        _compute_transition(policy, state, symbol, cached)
    return cached


@kernel
def _compute_transition(policy: CachedPolicy, state: int, symbol: int, result: Transition) -> None:
    cache, ids = policy.transition_cache, policy.transition_cache.ids
    before, after = cache.states[state - ids.first_id], cache.states[ids.state_count]
    result.state, result.symbol = state, symbol
    result.left, result.right, result.leds = compute_command(
        policy.network, policy.coupling, symbol, before, after, policy.used_entries
    )
    output_bits = 0
    for output in policy.coupling.outputs:
        output_bits = 2 * output_bits + int(after[output.node])
    result.signal = output_bits << MAX_INPUTS | int(symbol)
    for node in policy.coupling.input_nodes:  # the next tick overwrites them
        before[node] = after[node] = 0
    result.next_state = _intern_state(cache)


@make_jitable
def _intern_state(cache: TransitionCache) -> int:
    """Return the ID of the state in the first unused row, and assign one if it is new."""
    ids, words = cache.ids, cache.state_words
    row, digest = ids.state_count, np.uint64(0)
    for word in words[row]:
        digest = compute_splitmix(digest, word)
    slot = digest % np.uint64(_SLOT_COUNT)
    cached_row = cache.ids_by_hash[slot] - ids.first_id
    is_cached = cached_row >= 0
    for column in range(words.shape[1]):
        is_cached = is_cached and words[cached_row, column] == words[row, column]
    if is_cached:
        return cache.ids_by_hash[slot]
    if row == len(words) - 1:
        _start_id_range(cache)
        _copy_row(words, row, 1)
    cache.ids_by_hash[slot] = ids.first_id + ids.state_count
    ids.state_count += 1
    return cache.ids_by_hash[slot]
