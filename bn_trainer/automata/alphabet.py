"""The combinations of inputs that readings can give. A floor is never white and black at once."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from bn_controller.coupling import Coupling, Input

Integers = NDArray[np.int64]
Interval = tuple[float, float]

MAX_SYMBOLS = 4096
_UNBOUNDED = (-math.inf, math.inf)


class StateLimitError(Exception):
    """An exhaustive search would exceed the limit that the message states."""


def list_possible_symbols(
    coupling: Coupling, ground: Mapping[int, Interval] | None = None
) -> Integers:
    """Every symbol, in order, with these ground sensors' readings limited to their intervals.

    Relative light levels count as independent of each other, which can only add symbols.
    """
    channels: dict[tuple[str, int, bool], dict[int, Input]] = {}
    for bit, entry in enumerate(coupling.inputs.values()):
        for sensor in entry.sensors:
            channels.setdefault((entry.sense, sensor, entry.relative), {})[bit] = entry
    symbols = {0}
    for (sense, sensor, _), entries in channels.items():
        interval = ground.get(sensor, _UNBOUNDED) if ground and sense == "ground" else _UNBOUNDED
        channel_symbols = {
            sum(
                1 << bit
                for bit, e in entries.items()
                if e.value_range[0] < level <= e.value_range[1]
            )
            for level in list_distinct_levels(entries.values(), interval)
        }
        symbols = {symbol | bits for symbol in symbols for bits in channel_symbols}
        if len(symbols) > MAX_SYMBOLS:
            raise StateLimitError(f"over {MAX_SYMBOLS:,} combinations of inputs")
    return np.array(sorted(symbols), np.int64)


def list_distinct_levels(entries: Iterable[Input], interval: Interval) -> list[float]:
    """One reading from each subinterval into which the inputs' thresholds divide `interval`."""
    low, high = interval
    thresholds = {t for entry in entries for t in entry.value_range if math.isfinite(t)}
    return [*sorted(t for t in thresholds if low <= t < high), high]


def complete_symbols(symbols: Integers, subset: Coupling, coupling: Coupling) -> Integers:
    """Extend the symbols of `subset` to possible symbols of `coupling`."""
    names = list(subset.inputs), list(coupling.inputs)
    try:
        possible = list_possible_symbols(coupling)
    except StateLimitError:
        return reorder_bits(symbols, *names)
    projections, first = np.unique(reorder_bits(possible, *names[::-1]), return_index=True)
    return possible[first[np.searchsorted(projections, symbols)]]


def reorder_bits(words: Integers, names: Sequence[str], target_names: Sequence[str]) -> Integers:
    """Words with one bit for each of `names`, as words for `target_names`. Other bits are 0."""
    result = np.zeros_like(words)
    for bit, name in enumerate(names):
        if name in target_names:
            result |= (words >> bit & 1) << target_names.index(name)
    return result
