"""The e-puck's sensor types, and one tick's readings."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from bn_controller.epuck import PROXIMITY_RANGE

BLACK_RANGE = 0.016  # the drivers report the floor's darkness as a range, with white at 0


class SensorType(NamedTuple):
    name: str
    """The value of `sense` in a coupling, and the field of `Readings`."""
    sensor_count: int
    max_value: float
    topic_prefix: str
    max_range: float | None = None
    """The `max_range` of its ROS `Range` messages. None selects `Illuminance`."""
    is_inverted: bool = False
    """Whether its messages hold `max_range * (1 - value)`."""
    mirrored_sensors: tuple[int, ...] = ()
    """The index of each sensor with left and right swapped. By default the order is reversed."""


# In the order of the fields of `Readings`.
SENSOR_TYPES = (
    SensorType("proximity", 8, PROXIMITY_RANGE, "ps", PROXIMITY_RANGE),
    SensorType("light", 8, 1, "ls"),
    SensorType("ground", 3, 1, "gs", BLACK_RANGE, is_inverted=True),
    SensorType("neighbours", 10, 1e6, "", mirrored_sensors=(0, 1, 4, 3, 2, 5, 6, 9, 8, 7)),
)
ONBOARD_TYPES = SENSOR_TYPES[:3]  # `neighbours` needs a range-and-bearing board
NO_BOARD = "it uses `neighbours` or `broadcast`, and the bridge has no range-and-bearing board"
SENSOR_COUNTS = {sensor_type.name: sensor_type.sensor_count for sensor_type in SENSOR_TYPES}
SENSOR_INDICES = {name: index for index, name in enumerate(SENSOR_COUNTS)}
# Type i has the values from offset i to offset i + 1 in an array of all readings.
SENSOR_OFFSETS = (0, *itertools.accumulate(SENSOR_COUNTS.values()))
SENSOR_SLICES = {name: slice(*SENSOR_OFFSETS[i : i + 2]) for name, i in SENSOR_INDICES.items()}
MESSAGE_SENSOR = 5  # the first of the `neighbours` values that count only packets with the bit


@dataclass(frozen=True)
class Readings:
    """One tick's sensor values."""

    proximity: Sequence[float]
    """8 distances from the sensor in metres, `inf` when out of range."""
    light: Sequence[float]
    """8 levels from 0 (dark) to 1."""
    ground: Sequence[float]
    """3 levels from 0 (black) to 1 (white)."""
    neighbours: Sequence[float] = (0.0,) * SENSOR_COUNTS["neighbours"]
    """The robots heard on this tick, and their direction: 0 to 1 to the front, right, back and
    left. Then the same five for messages. Directions and the message count span 11 ticks."""
