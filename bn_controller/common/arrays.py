"""Array types and conversions that all three packages use."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def pack_integer(bits: np.ndarray) -> int:
    """The integer, of any length, whose bit i is `bits[i]`."""
    return int.from_bytes(np.packbits(bits, bitorder="little").tobytes(), "little")
