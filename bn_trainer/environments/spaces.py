"""Observations and actions as flat arrays, and their conversion to `Readings` and `Command`."""

import math
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Space
from numpy.typing import ArrayLike

from bn_controller import Command, InputError, Readings
from bn_controller.common.arrays import Floats
from bn_controller.common.jit import inline
from bn_controller.epuck import LED_COUNT, MAX_SPEED, PROXIMITY_RANGE, clamp_wheel_speed
from bn_controller.sensors import ONBOARD_TYPES, SENSOR_SLICES

ACTION_SIZE = 2 + LED_COUNT
LED_THRESHOLD = 0.5
MAX_READINGS = np.array([float(s.max_value) for s in ONBOARD_TYPES for _ in range(s.sensor_count)])


def create_observation_space() -> Space[Any]:
    return Box(np.zeros_like(MAX_READINGS), MAX_READINGS.copy(), dtype=np.float64)


def create_action_space() -> Space[Any]:
    low, high = [-MAX_SPEED] * 2 + [0] * LED_COUNT, [MAX_SPEED] * 2 + [1] * LED_COUNT
    return Box(np.array(low), np.array(high), dtype=np.float64)


def encode_readings(readings: Readings) -> Floats:
    """Return a new observation. A proximity of `inf` becomes `PROXIMITY_RANGE`."""
    values = [
        value for sensor_type in ONBOARD_TYPES for value in getattr(readings, sensor_type.name)
    ]
    return np.minimum(values, MAX_READINGS)


def decode_observation(observation: ArrayLike) -> Readings:
    """The inverse of `encode_readings`."""
    values = parse_array("observation", observation, MAX_READINGS.shape).tolist()
    proximity, *others = (values[SENSOR_SLICES[row.name]] for row in ONBOARD_TYPES)
    return Readings(
        [value if value < PROXIMITY_RANGE else math.inf for value in proximity], *others
    )


def encode_command(command: Command) -> Floats:
    """Return the action with the effect of `command`."""
    return np.array([command.left, command.right, *command.leds], np.float64)


@inline
def decode_action(action: Floats) -> tuple[float, float, int]:
    """Return the clamped wheel speeds, and one bit per LED."""
    leds = 0
    for led in range(LED_COUNT):
        leds |= int(action[2 + led] > LED_THRESHOLD) << led
    return clamp_wheel_speed(action[0], MAX_SPEED), clamp_wheel_speed(action[1], MAX_SPEED), leds


def parse_array(name: str, values: Any, shape: tuple[int, ...]) -> Floats:
    """Return the argument `name` as a contiguous array, or raise InputError."""
    try:
        array = np.ascontiguousarray(values, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name}: expected numbers of shape {shape}, not {values!r:.60}") from None
    if array.shape != shape:
        raise InputError(f"{name}: expected the shape {shape}, not {np.shape(values)}")
    if not np.isfinite(array).all():
        index = np.argwhere(~np.isfinite(array))[0].tolist()
        raise InputError(f"{name}{index}: expected a finite number, not {array[*index]}")
    return array
