"""The e-puck: its geometry, sensor readings, commands and wheel speed limits.

SI units. The frame is x forward, y left, angles counter-clockwise. Sensors and LEDs are in
hardware order: clockwise from the front, ground sensors from the left.
"""

import math
from dataclasses import dataclass

import numpy as np

from bn_controller.common.jit import inline, kernel

BODY_RADIUS = 0.037
BODY_HEIGHT = 0.045
WHEEL_RADIUS = 0.0205
AXLE = 0.053
MAX_SPEED = 0.1288  # of a wheel: 1000 steps/s, the e-puck1 firmware's limit
COMMAND_TIMEOUT = 0.5  # seconds after the last command at which the motors stop

# Each infrared device senses both proximity and light. Values from the Webots model.
IR_BEARINGS = np.radians([-17.0, -46.0, -90.0, -151.0, 151.0, 90.0, 46.0, 17.0])
IR_POSITIONS = 1e-3 * np.array(
    [(30, -10), (22, -25), (0, -31), (-30, -15), (-30, 15), (0, 31), (22, 25), (30, 10)]
)
IR_HEIGHT = 0.033
PROXIMITY_RANGE = 0.07

GROUND_POSITIONS = 1e-3 * np.array([(30, 9), (30, 0), (30, -9)])
LED_BEARINGS = np.radians([0.0, -49.0, -90.0, -143.0, 180.0, 143.0, 90.0, 49.0])
LED_COUNT = 8
# Kernels hold the LEDs and the broadcast bit in one integer.
LED_MASK, BROADCAST_BIT = 2**LED_COUNT - 1, 2**LED_COUNT
# Which LEDs are lit, for each value of their bits.
LED_STATES = [tuple(bool(bits >> i & 1) for i in range(LED_COUNT)) for bits in range(2**LED_COUNT)]


@dataclass(frozen=True)
class Command:
    """Wheel speeds in m/s and the ring of LEDs. The default stops the robot."""

    left: float = 0.0
    right: float = 0.0
    leds: tuple[bool, ...] = (False,) * LED_COUNT
    broadcast: bool = False
    """The bit in the packets of a range-and-bearing board."""


def build_command(left: float, right: float, bits: int) -> Command:
    return Command(left, right, LED_STATES[bits & LED_MASK], bits >= BROADCAST_BIT)


@inline
def clamp_wheel_speed(speed: float, limit: float) -> float:
    """Clamp one wheel's `speed` to [-limit, limit], independently of the other wheel."""
    return min(max(speed, -limit), limit)


@kernel
def scale_wheel_speeds(left: float, right: float, limit: float) -> tuple[float, float]:
    """Scale both speeds by one factor to at most `limit`. Both are 0 if either is not finite."""
    if not (math.isfinite(left) and math.isfinite(right)):
        return 0.0, 0.0
    divisor = max(abs(left), abs(right), limit) / limit
    return left / divisor, right / divisor
