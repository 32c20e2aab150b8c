"""SplitMix64, for kernels: a hash, and random bits whose whole state is one counter."""

import numpy as np

from bn_controller.common.jit import inline


@inline
def compute_splitmix(seed: np.uint64, counter: int | np.uint64) -> np.uint64:
    """The 64-bit output at index `counter` of the stream `seed`."""
    bits = seed + np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inline
def compute_uniform(seed: np.uint64, counter: int) -> float:
    """The same output as a number in [0, 1)."""
    return (compute_splitmix(seed, counter) >> np.uint64(11)) * 2.0**-53
