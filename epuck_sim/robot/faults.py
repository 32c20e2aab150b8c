"""Faults of sensors and wheels, which each robot draws at the start of a trial."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self, get_args

import numpy as np
from pydantic import Field, model_validator

from bn_controller.common.arrays import Floats
from bn_controller.common.jit import kernel
from bn_controller.common.schema import Schema
from bn_controller.epuck import PROXIMITY_RANGE
from bn_controller.sensors import SENSOR_COUNTS, SENSOR_OFFSETS, SENSOR_SLICES
from epuck_sim.robot.error_model import RobotParameters
from epuck_sim.robot.noise import sample_uniform_noise

Mode = Literal["dead", "stuck", "random"]

_DEAD, _STUCK, _RANDOM = range(3)
# A fault's mask has a bit for each of the robot's own sensors, and then for each wheel.
_SENSOR_COUNT = SENSOR_OFFSETS[3]
_LEFT_BIT, _RIGHT_BIT = 1 << _SENSOR_COUNT, 2 << _SENSOR_COUNT
_FIRST_NOISE_CHANNEL = 42
_TOLERANCE = 1e-9


class Fault(Schema):
    """Either `sense` with `sensors` and `mode`, or `wheel` with `gain`."""

    sense: Literal["proximity", "light", "ground"] | None = None
    sensors: Annotated[tuple[int, ...], Field(min_length=1, max_length=8)] | None = None
    """By default, all of them."""
    mode: Mode | None = None
    """By default, dead."""
    wheel: Literal["left", "right"] | None = None
    gain: Annotated[float, Field(ge=0, le=1)] | None = None
    at: float = Field(default=0, ge=0)
    """Seconds from the start of the trial."""
    chance: float = Field(default=1, gt=0, le=1)

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        is_wheel_fault = self.wheel and self.gain is not None
        has_sensor_keys = self.sense or self.sensors or self.mode
        if (
            has_sensor_keys
            if is_wheel_fault
            else not self.sense or self.wheel or self.gain is not None
        ):
            raise ValueError(
                "give either `sense` with `sensors` and `mode`, or `wheel` with `gain`"
            )
        if self.sense and not {*(self.sensors or ())} <= {*range(SENSOR_COUNTS[self.sense])}:
            raise ValueError(
                f"{self.sense} sensors are numbered 0 to {SENSOR_COUNTS[self.sense] - 1}"
            )
        return self

    @property
    def mask(self) -> int:
        if not self.sense:
            return _LEFT_BIT if self.wheel == "left" else _RIGHT_BIT
        sensors = {*(self.sensors or range(SENSOR_COUNTS[self.sense]))}
        return sum(1 << sensor for sensor in sensors) << SENSOR_SLICES[self.sense].start


def sample_faults(robots: Any, faults: Sequence[Fault], rng: np.random.Generator) -> None:
    """Set the faults in an array of `RobotParameters`. Of two on one part, the later one holds."""
    robots["fault_count"] = len(faults)
    for index, fault in enumerate(sorted(faults, key=lambda fault: fault.at)):
        is_drawn, level = rng.random((2, *robots.shape))
        robots["fault_masks"][..., index] = fault.mask * (is_drawn < fault.chance)
        robots["fault_modes"][..., index] = get_args(Mode).index(fault.mode or "dead")
        robots["fault_times"][..., index] = fault.at
        robots["fault_levels"][..., index] = level if fault.sense else fault.gain


@kernel
def apply_sensor_faults(
    robot: RobotParameters, tick: int, period: float, first: int, values: Floats
) -> None:
    """`values` is the part of an array of all readings that starts at the index `first`."""
    for fault in range(robot.fault_count):
        mask, mode = robot.fault_masks[fault], robot.fault_modes[fault]
        if tick * period + _TOLERANCE < robot.fault_times[fault]:
            continue
        for sensor in range(first, min(first + len(values), _SENSOR_COUNT)):
            if mask >> sensor & 1:
                level = robot.fault_levels[fault] if mode == _STUCK else 0.0
                if mode == _RANDOM:
                    level = (
                        1 + sample_uniform_noise(robot, tick, _FIRST_NOISE_CHANNEL + sensor)
                    ) / 2
                if sensor < SENSOR_OFFSETS[1]:  # half of the levels mean open space
                    level = 2 * (1 - level) * PROXIMITY_RANGE if level > 0.5 else math.inf
                values[sensor - first] = level


@kernel
def apply_wheel_faults(
    robot: RobotParameters, tick: int, period: float, left: float, right: float
) -> tuple[float, float]:
    left_gain = right_gain = 1.0
    for fault in range(robot.fault_count):
        if tick * period + _TOLERANCE >= robot.fault_times[fault]:
            mask, gain = robot.fault_masks[fault], robot.fault_levels[fault]
            left_gain = gain if mask & _LEFT_BIT else left_gain
            right_gain = gain if mask & _RIGHT_BIT else right_gain
    return left * left_gain, right * right_gain
