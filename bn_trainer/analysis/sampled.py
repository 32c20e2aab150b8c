"""The attractors that random start states reach, within a bounded amount of work.

Trajectories merge long before they cycle, so each is followed only until it meets an earlier one.
"""

from collections import Counter

import numpy as np

from bn_controller.common.jit import inline, kernel
from bn_controller.common.schema import require_integer
from bn_controller.network import Bits, MixedArrays, Network, update_mixed
from bn_trainer.analysis.attractors import Attractors
from bn_trainer.bitwise.bits import NO_BITS, Words, get_bit_mask
from bn_trainer.bitwise.state_history import StateHistory, allocate_state_history, insert_state

DEFAULT_SAMPLES = 10_000
MAX_SAMPLES = 10_000_000
# Work is counted in nodes and edges visited, not in seconds, so that a seed fixes the result.
_WORK_PER_SAMPLE = 300_000
_MIN_SAMPLES = 30  # over which the work is divided when no cycle is reached
_MAX_CAPACITY, _MAX_BITS = 2**21 - 1, 2**29  # of the state history
_NO_CYCLE = -1


def sample_attractors(
    network: Network, sample_count: int = DEFAULT_SAMPLES, seed: int = 0
) -> Attractors:
    """Follow up to `sample_count` start states, or fewer if trajectories are very long."""
    require_integer("samples", sample_count, 1, MAX_SAMPLES)
    node_count, rng = len(network), np.random.default_rng(seed)
    edge_count = sum(len(rule.inputs) for rule in network.functions.values())
    remaining_steps = _WORK_PER_SAMPLE * DEFAULT_SAMPLES // (node_count + edge_count)
    capacity = min(_MAX_CAPACITY, _MAX_BITS // node_count)
    step_limit = min(remaining_steps // _MIN_SAMPLES, capacity // 2)
    remaining_steps = remaining_steps * max(sample_count, DEFAULT_SAMPLES) // DEFAULT_SAMPLES

    history, buffer = allocate_state_history(node_count, capacity), np.empty(node_count, np.uint8)
    attractor_ids, depths = np.zeros((2, capacity), np.int32)  # per index of the history
    ids_by_key: dict[tuple[bytes, int], int] = {}  # keyed by minimum state and period
    basins: Counter[int] = Counter()
    oscillating, transients = np.zeros_like(history.states[0]), []
    start_count = end = 0
    while start_count < sample_count and remaining_steps > 0:
        start_count += 1
        begin = end if end + step_limit < capacity else 0
        start = rng.integers(0, 2, node_count, np.uint8)
        repeat_index, end = _follow_trajectory(
            network.mixed_arrays, start, buffer, history, begin, step_limit
        )
        remaining_steps -= end - begin
        if repeat_index == _NO_CYCLE:
            end = begin
            continue
        if repeat_index < begin:
            attractor_id = attractor_ids[repeat_index]
            transient = end - begin + depths[repeat_index]
        else:
            cycle = history.states[repeat_index:end]
            oscillating |= np.bitwise_or.reduce(cycle ^ cycle[0])
            min_state = cycle[np.lexsort(cycle.T)[0]].tobytes()
            attractor_id = ids_by_key.setdefault((min_state, len(cycle)), len(ids_by_key))
            transient = repeat_index - begin
        attractor_ids[begin:end] = attractor_id
        depths[begin:end] = np.maximum(transient - np.arange(end - begin), 0)
        basins[int(attractor_id)] += 1
        transients.append(transient)

    keys = list(ids_by_key)
    ranked = [(*keys[key_index], basin) for key_index, basin in basins.most_common()]
    packed = np.frombuffer(b"".join(state for state, _, _ in ranked), np.uint8)
    return Attractors(
        network,
        exhaustive=False,
        starts=start_count,
        periods=np.array([period for _, period, _ in ranked], np.int64),
        basins=np.array([basin for _, _, basin in ranked], np.int64),
        packed_states=packed.reshape(len(ranked), oscillating.nbytes),
        transients=np.bincount(np.array(transients, np.int64)),
        oscillating=np.unpackbits(oscillating.view(np.uint8), count=node_count, bitorder="little"),
    )


@kernel
def _follow_trajectory(
    network: MixedArrays,
    state: Bits,
    buffer: Bits,
    history: StateHistory,
    begin: int,
    step_limit: int,
) -> tuple[int, int]:
    """Append states from index `begin` until one repeats. Returns its two indices."""
    for index in range(begin, begin + step_limit + 1):
        _pack_state(state, history.states[index])
        repeat_index = insert_state(history, index)
        if repeat_index != index:
            return repeat_index, index
        update_mixed(network, state, buffer)
        state, buffer = buffer, state
    return _NO_CYCLE, begin + step_limit


@inline
def _pack_state(state: Bits, words: Words) -> None:
    for word in range(len(words)):
        value = NO_BITS
        for node in range(np.uint32(64 * word), np.uint32(min(64 * word + 64, len(state)))):
            value |= state[node] * get_bit_mask(node)
        words[word] = value
