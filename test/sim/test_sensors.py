"""The sensor tables, and the noise channels that their rows declare."""

import dataclasses

import numpy as np

from bn_controller.sensors import SENSOR_COUNTS, Readings
from epuck_sim.robot import motors
from epuck_sim.robot.error_model import ErrorModel, RobotParameters
from epuck_sim.robot.noise import sample_noise
from epuck_sim.sensors.registry import SENSOR_MODELS


def test_sensor_tables_agree_with_readings_and_share_no_noise_channel():
    fields = [field.name for field in dataclasses.fields(Readings)]
    assert fields == list(SENSOR_COUNTS) == list(SENSOR_MODELS)
    models = SENSOR_MODELS.values()
    assert {key for model in models for key in model.error_keys} <= ErrorModel.model_fields.keys()
    channels = np.hstack([motors.NOISE_CHANNELS, *(model.noise_channels for model in models)])
    assert len(set(channels)) == len(channels)


def test_noise_channels_of_different_blocks_are_uncorrelated():
    robot = RobotParameters.allocate(seed=7)
    noise = np.array([[sample_noise(robot, tick, c) for tick in range(401)] for c in (0, 24, 48)])
    correlations = np.corrcoef(np.vstack([noise[:, 1:], noise[:, :-1]]))
    assert np.abs(correlations - np.eye(6)).max() < 0.2
