"""A cache of each trial's latest episode, as the policy's inputs and outputs at each tick.

An episode depends only on the commands. A candidate that gives the cached outputs for the cached
inputs has the same episode, and needs no simulation.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bn_controller.common.jit import kernel
from bn_controller.coupling import MAX_INPUTS
from bn_trainer.episodes.transition_cache import CachedPolicy, get_initial_state, get_transition

SignalTrace = NDArray[np.uint64]
NO_SIGNAL_TRACE: SignalTrace = np.empty(0, np.uint64)

_MAX_CACHED_TICKS = 2**22
_SYMBOL_MASK = np.uint64(2**MAX_INPUTS - 1)


class EpisodeCache(NamedTuple):
    """One row per trial. An episode that is longer than a row of `signals` is not cached."""

    signals: SignalTrace
    tick_counts: NDArray[np.int64]


def allocate_episode_cache(trial_count: int, tick_limit: int) -> EpisodeCache:
    shape = trial_count, min(tick_limit, _MAX_CACHED_TICKS // max(trial_count, 1))
    return EpisodeCache(np.empty(shape, np.uint64), np.zeros(trial_count, np.int64))


@kernel
def matches_cached_episode(policy: CachedPolicy, cache: EpisodeCache, trial_index: int) -> bool:
    signals, tick_count = cache.signals[trial_index], cache.tick_counts[trial_index]
    if not 0 < tick_count <= len(signals):
        return False
    state, is_fixed_point = get_initial_state(policy), False
    for tick in range(tick_count):
        if not is_fixed_point or signals[tick] != signals[tick - 1]:
            step = get_transition(policy, state, np.int64(signals[tick] & _SYMBOL_MASK))  # type: ignore[arg-type]
            if step.signal != signals[tick]:
                return False
            state, is_fixed_point = step.next_state, step.next_state == state
    return True


@kernel
def cache_episode(policy: CachedPolicy, symbols: NDArray[np.int64], signals: SignalTrace) -> None:
    """Run `policy` on `symbols` to fill `signals`. This also flags the used table entries."""
    state = get_initial_state(policy)
    for tick, symbol in enumerate(symbols):
        step = get_transition(policy, state, symbol)
        state = step.next_state
        if tick < len(signals):
            signals[tick] = step.signal
