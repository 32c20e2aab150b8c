"""Odometry and battery state from a robot's samples."""

import math
from typing import NamedTuple

from bn_controller.hardware.link import MAX_STEP_RATE, compute_step_length

EMPTY_VOLTS, FULL_VOLTS = 3.4, 4.2


class Odometer:
    """Dead reckoning from the steps sent to the motors, which also count if the robot is stuck."""

    def __init__(self, wheel_radius: float, axle: float) -> None:
        self._step_length, self._axle = compute_step_length(wheel_radius), axle
        self.x = self.y = self.heading = 0.0
        self.speeds = 0.0, 0.0
        self._previous: tuple[tuple[int, ...], float] | None = None

    def update_pose(self, steps: tuple[int, ...], time: float) -> None:
        previous_steps, previous_time = self._previous or (steps, time)
        self._previous, duration = (steps, time), time - previous_time
        pairs = zip(steps, previous_steps, strict=True)
        step_deltas = [(new - old + 2**15) % 2**16 - 2**15 for new, old in pairs]
        # A change above `MAX_STEP_RATE` means a power cycle, which clears the counters.
        if duration <= 0 or max(map(abs, step_deltas)) > MAX_STEP_RATE * (duration + 1):
            return
        left, right = (self._step_length * count for count in step_deltas)
        rotation = (right - left) / self._axle
        self.x += (left + right) / 2 * math.cos(self.heading + rotation / 2)
        self.y += (left + right) / 2 * math.sin(self.heading + rotation / 2)
        self.heading = math.remainder(self.heading + rotation, math.tau)
        self.speeds = left / duration, right / duration


class Battery(NamedTuple):
    volts: float = math.nan
    """NaN where the firmware does not report it."""
    is_low: bool = False

    @classmethod
    def from_counts(cls, firmware: str, counts: int | None) -> "Battery":
        if counts is None:
            return cls()
        if firmware.startswith("e-puck2"):
            volts = counts / 819.2
        elif counts <= 1:  # an e-puck1 before hardware 1.3 reports only 1 (ok) or 0 (low)
            return cls(is_low=not counts)
        else:
            volts = EMPTY_VOLTS + (FULL_VOLTS - EMPTY_VOLTS) * (counts - 2070) / (2560 - 2070)
        return cls(volts, volts < EMPTY_VOLTS + 0.1)

    @property
    def charge(self) -> float:
        """From 0 to 1, or NaN."""
        return min(max((self.volts - EMPTY_VOLTS) / (FULL_VOLTS - EMPTY_VOLTS), 0.0), 1.0)
