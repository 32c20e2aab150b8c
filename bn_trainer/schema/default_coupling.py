"""The coupling of a task that states none: the inputs and outputs among which `auto` selects."""

import functools
from typing import Any

from bn_controller.coupling import DARK_THRESHOLD, Coupling
from bn_controller.epuck import LED_COUNT

DEFAULT_SPEED = 0.05
_WALL_DISTANCE = 0.05  # leaves room for a tick's delay and for a sensor that reads 20% long
_CLOSE_DISTANCE = 0.025  # for passages in which both sides are within `_WALL_DISTANCE`

_WALL_SENSORS = {
    "wall_front": ([0, 1, 6, 7], _WALL_DISTANCE),
    "wall_ahead": ([0, 7], _WALL_DISTANCE),
    "wall_front_right": ([0, 1], _WALL_DISTANCE),
    "wall_front_left": ([6, 7], _WALL_DISTANCE),
    "wall_right": ([1, 2], _WALL_DISTANCE),
    "wall_left": ([5, 6], _WALL_DISTANCE),
    "wall_behind": ([3, 4], _WALL_DISTANCE),
    "wall_close_right": ([0, 1, 2], _CLOSE_DISTANCE),
    "wall_close_left": ([5, 6, 7], _CLOSE_DISTANCE),
}
_LAMP_SENSORS = {  # with levels relative to the brightest sensor
    "lamp_ahead": ([0, 7], 0.8),
    "lamp_right": ([2, 3], 0.5),
    "lamp_left": ([4, 5], 0.5),
    "lamp_behind": ([3, 4], 0.8),
}
_BRIGHTNESS_LEVELS = {"lamp_visible": DARK_THRESHOLD, "lamp_bright": 0.9}
_NEIGHBOUR_SENSORS = {  # a count, or a component of a unit vector
    "robot_heard": (0, 0),
    "robots_many": (0, 2),
    "robots_ahead": (1, 0.5),
    "robots_right": (2, 0.5),
    "robots_left": (4, 0.5),
    "message": (5, 0),
    "messages_many": (5, 8),
    "message_ahead": (6, 0.5),
    "message_right": (7, 0.5),
    "message_left": (9, 0.5),
}
_COLOUR_RANGES = {
    "black": {"below": 0.25},
    "grey": {"above": 0.25, "below": 0.75},
    "white": {"above": 0.75},
}


@functools.lru_cache(maxsize=64)
def build_default_coupling(
    has_solids: bool,
    has_lamps: bool,
    floor: str,
    colours: frozenset[str],
    has_leds: bool,
    is_swarm: bool,
    speed: float,
) -> Coupling:
    """Offer the senses that the arena can excite. `colours` are those painted on the `floor`."""
    inputs: dict[str, Any] = {}
    if has_solids:
        for name, (sensors, distance) in _WALL_SENSORS.items():
            inputs[name] = {"sense": "proximity", "sensors": sensors, "below": distance}
    if has_lamps:
        for name, (sensors, level) in _LAMP_SENSORS.items():
            inputs[name] = {"sense": "light", "sensors": sensors, "above": level, "relative": True}
        for name, level in _BRIGHTNESS_LEVELS.items():
            inputs[name] = {"sense": "light", "sensors": list(range(8)), "above": level}
    markings = [colour for colour in _COLOUR_RANGES if colour in colours and colour != floor]
    for colour in markings:
        for suffix, sensor in ("", 1), ("_left", 0), ("_right", 2):
            inputs[colour + suffix] = {
                "sense": "ground",
                "sensors": [sensor],
                **_COLOUR_RANGES[colour],
            }
    if len(markings) > 1:
        inputs[floor] = {"sense": "ground", "sensors": [1], **_COLOUR_RANGES[floor]}
    if is_swarm:
        for name, (sensor, level) in _NEIGHBOUR_SENSORS.items():
            inputs[name] = {"sense": "neighbours", "sensors": [sensor], "above": level}
    outputs: dict[str, Any] = {
        f"{wheel}_{direction}": {"wheel": wheel, "speeds": [0, sign * speed]}
        for wheel in ("left", "right")
        for direction, sign in (("forward", 1), ("reverse", -1))
    }
    if has_leds:
        outputs["leds"] = {"leds": list(range(LED_COUNT))}
    if is_swarm:
        outputs["broadcast"] = {"broadcast": True}
    return Coupling.model_validate({"inputs": inputs, "outputs": outputs})
