"""The objective of Braccini et al.: drive straight and fast, away from obstacles."""

import math

from bn_controller.common.jit import inline

SENSING_DISTANCE = 0.047  # a proximity reading beyond which an obstacle costs nothing

_SENSOR_DEPTH = 0.006  # from a sensor to the body's rim
_SATURATION_GAP = 0.1 * (SENSING_DISTANCE - _SENSOR_DEPTH)


@inline
def compute_reward(distance: float, left: float, right: float, top_speed: float) -> float:
    """From 0 to 1, for the nearest proximity reading and the commanded wheel speeds.

    The obstacle's level falls as 1 / gap, from 1 to 0.1, as on a foot-bot of the e-puck's size.
    """
    level = _SATURATION_GAP / max(distance - _SENSOR_DEPTH, _SATURATION_GAP)
    level = 1.0 if level > 0.9 else level * (distance <= SENSING_DISTANCE)
    straightness = 1 - math.sqrt(min(abs(left - right) / top_speed, 1.0))
    return (1 - level) * straightness * min(max((left + right) / (2 * top_speed), 0.0), 1.0)
