"""Bit operations on 64-bit words."""

import numpy as np
from numpy.typing import NDArray

from bn_controller.common.jit import inline

Words = NDArray[np.uint64]

# numba promotes mixed signed and unsigned operands to float, so constants must be unsigned.
NO_BITS, ONE, ALL_BITS = np.uint64(0), np.uint64(1), np.uint64(2**64 - 1)
_PAIRS, _NIBBLES, _BYTES, _BYTE_ONES = (np.uint64(2**64 // n) for n in (3, 5, 17, 255))


@inline
def get_bit_mask(position: int) -> np.uint64:
    """The word with one bit set. Positions wrap at 64."""
    return ONE << np.uint64(position & 63)


@inline
def popcount(word: np.uint64) -> int:
    """The number of bits set. LLVM turns this idiom into one instruction."""
    word -= word >> ONE & _PAIRS
    word = (word & _NIBBLES) + (word >> np.uint64(2) & _NIBBLES)
    word = word + (word >> np.uint64(4)) & _BYTES
    return int(np.int64(word * _BYTE_ONES >> np.uint64(56)))


@inline
def find_lowest_bit(word: np.uint64) -> int:
    """The position of the lowest bit set."""
    return popcount(~word & word - ONE)
