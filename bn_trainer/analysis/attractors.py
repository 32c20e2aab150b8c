"""The result of an exhaustive or a sampled attractor search."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bn_controller.network import Bits, Network


class Attractor(NamedTuple):
    period: int
    basin: int
    """The number of start states that reach this attractor. 0 for an unsampled fixed point."""
    state: Bits
    """The state of the cycle that is the smallest number, with the first node as the low bit."""


@dataclass(frozen=True, eq=False)
class Attractors:
    """A sequence of attractors, largest basin first. There can be millions, hence the arrays."""

    network: Network
    exhaustive: bool
    starts: int
    """The number of start states: all that `clamped` permits, or the size of the sample."""
    periods: NDArray[np.integer]
    basins: NDArray[np.integer]
    packed_states: NDArray[np.uint8]
    transients: NDArray[np.int64]
    """Entry t counts the start states that are t steps from their attractor."""
    oscillating: Bits
    """Per node: whether it changes along some attractor."""
    fixed_point_count: int | None = None
    """Exact, including any that are not listed. None if the solver exceeded its limits."""
    frozen_core: Mapping[str, int] = field(default_factory=dict)
    """Nodes that provably have one value on all attractors. Complete if `exhaustive`."""
    clamped: tuple[str, ...] = ()
    """Nodes with a constant rule that have that value in every start state."""

    @property
    def count(self) -> int:
        """The number of attractors known, which exceeds `len` if fixed points are not listed."""
        if self.fixed_point_count is None:
            return len(self)
        return self.fixed_point_count + int(np.count_nonzero(self.periods > 1))

    @property
    def mean_period(self) -> float | None:
        unlisted_count = self.count - len(self)
        return (int(self.periods.sum()) + unlisted_count) / self.count if self.count else None

    @property
    def unresolved(self) -> int:
        """Sampled starts that reached no attractor within the step limit."""
        return self.starts - int(self.transients.sum())

    @property
    def mean_transient(self) -> float | None:
        steps = np.arange(len(self.transients))
        return float(np.average(steps, weights=self.transients)) if len(steps) else None

    @property
    def frozen(self) -> list[str]:
        """The nodes that are constant along every attractor found."""
        pairs = zip(self.network.names, self.oscillating, strict=True)
        return [name for name, oscillates in pairs if not oscillates and len(self.transients)]

    def get_states(self, selection: int | slice = slice(None)) -> Bits:
        """One state of each selected attractor, as rows."""
        packed = self.packed_states[selection]
        return np.unpackbits(packed, axis=-1, count=len(self.network), bitorder="little")

    def __len__(self) -> int:
        return len(self.periods)

    def __getitem__(self, index: int) -> Attractor:
        return Attractor(int(self.periods[index]), int(self.basins[index]), self.get_states(index))

    def __iter__(self) -> Iterator[Attractor]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        kind = "all" if self.exhaustive else "sampled"
        return f"<{len(self):,} attractors from {kind} {self.starts:,} states>"
