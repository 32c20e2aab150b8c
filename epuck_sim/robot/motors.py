"""The motor model: from wheel commands to the body's velocity."""

import numpy as np

from bn_controller.common.jit import inline
from bn_controller.epuck import MAX_SPEED, clamp_wheel_speed
from epuck_sim.robot.error_model import RobotParameters
from epuck_sim.robot.noise import sample_noise

NOISE_CHANNELS = np.arange(2)
_MAX_MOTOR_SPEED = 1.1 * MAX_SPEED  # at the longest tick, under `BODY_RADIUS` per tick


@inline
def compute_body_velocity(
    parameters: RobotParameters, tick: int, left: float, right: float
) -> tuple[float, float]:
    """Return the linear (m/s) and angular (rad/s) velocity for a wheel command."""
    left, right = left * parameters.wheel_gains[0], right * parameters.wheel_gains[1]
    if parameters.wheel_noise:
        left *= 1 + parameters.wheel_noise * sample_noise(parameters, tick, NOISE_CHANNELS[0])
        right *= 1 + parameters.wheel_noise * sample_noise(parameters, tick, NOISE_CHANNELS[1])
    left = clamp_wheel_speed(left, _MAX_MOTOR_SPEED)
    right = clamp_wheel_speed(right, _MAX_MOTOR_SPEED)
    return (left + right) / 2, (right - left) * (1 / parameters.axle)  # the reciprocal is faster
