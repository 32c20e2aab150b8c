"""The model of the proximity sensors."""

import math

import numpy as np

from bn_controller.common.arrays import Floats
from bn_controller.common.jit import make_jitable
from bn_controller.epuck import PROXIMITY_RANGE
from epuck_sim.geometry import Pose
from epuck_sim.robot.error_model import RobotParameters
from epuck_sim.robot.noise import sample_noise
from epuck_sim.trials import Trial

NOISE_CHANNELS = np.arange(5, 13)


@make_jitable
def read_proximity(trial: Trial, pose: Pose, tick: int, rays: Floats) -> None:
    """Convert the true length of each sensor's ray to its reading, in place."""
    for sensor in range(8):
        if rays[sensor] < math.inf:
            reading = convert_ray_length(trial.robot_parameters, tick, sensor, rays[sensor])
            rays[sensor] = max(reading, 0.0) if reading <= PROXIMITY_RANGE else math.inf


@make_jitable
def convert_ray_length(parameters: RobotParameters, tick: int, sensor: int, length: float) -> float:
    """The reading, before it is limited to the sensor's range."""
    reading = length * parameters.proximity_scales[sensor]
    if parameters.proximity_noise:
        reading += parameters.proximity_noise * sample_noise(
            parameters, tick, NOISE_CHANNELS[sensor]
        )
    return reading
