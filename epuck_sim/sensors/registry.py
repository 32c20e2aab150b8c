"""The model of each of `SENSOR_TYPES`."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bn_controller.common.arrays import Floats
from bn_controller.common.jit import make_jitable
from bn_controller.sensors import SENSOR_INDICES, SENSOR_OFFSETS
from epuck_sim.geometry import Pose
from epuck_sim.sensors import ground, light, neighbours, proximity
from epuck_sim.trials import Trial


class SensorModel(NamedTuple):
    read_values: Callable[[Trial, Pose, int, Floats], object]
    """Jitable: writes a single robot's readings at a pose and a tick to its last argument."""
    noise_channels: NDArray[np.int64]
    error_keys: tuple[str, ...] = ()
    """The keys of `ErrorModel` that affect only this sensor type."""


SENSOR_MODELS = {
    "proximity": SensorModel(
        proximity.read_proximity,
        proximity.NOISE_CHANNELS,
        ("proximity_scale", "proximity_bearing", "proximity_noise", "proximity_ring"),
    ),
    "light": SensorModel(
        light.read_light,
        light.NOISE_CHANNELS,
        ("lamp_brightness", "light_noise", "light_bearing", "light_offset"),
    ),
    "ground": SensorModel(
        ground.read_ground, ground.NOISE_CHANNELS, ("ground_level", "ground_noise", "ground_spot")
    ),
    "neighbours": SensorModel(
        neighbours.read_no_neighbours, neighbours.NOISE_CHANNELS, ("packet_loss", "packet_range")
    ),
}


def compose_readers(sense: str, *other_senses: str) -> Callable[[Trial, Pose, int, Floats], None]:
    """Chain these types' models into one jitable function: numba cannot cache a loop over them.

    It writes to an array of all readings, whose proximity values are first the rays' true lengths.
    """
    read_values, index = SENSOR_MODELS[sense].read_values, SENSOR_INDICES[sense]
    read_remaining = compose_readers(*other_senses) if other_senses else _read_nothing
    start, end = SENSOR_OFFSETS[index : index + 2]

    def read_sensors(trial: Trial, pose: Pose, tick: int, values: Floats) -> None:
        read_values(trial, pose, tick, values[start:end])
        read_remaining(trial, pose, tick, values)

    return make_jitable(read_sensors, "_".join(["read", sense, *other_senses]))


@make_jitable
def _read_nothing(trial: Trial, pose: Pose, tick: int, values: Floats) -> None:
    pass
