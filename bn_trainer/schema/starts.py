"""Validation that every position in a start's ranges lies inside the arena."""

import numpy as np

from bn_controller.common.schema import InputError
from epuck_sim.robot.error_model import ErrorModel
from epuck_sim.trials import Start, sample_trials
from epuck_sim.world.schema import Arena

_TOLERANCE = 1e-9  # m


def validate_start(arena: Arena, start: Start) -> None:
    """Raise InputError if `start` extends past the enclosure or corridor, or has no free space."""
    if start.origin:
        arena.validate_zone("origin", start.origin)
    boundaries: dict[str, tuple[tuple[float, float], ...]] = {}
    if arena.enclosure:
        boundaries["enclosure"] = (0, arena.enclosure[0]), (0, arena.enclosure[1])
    if arena.corridor:
        half_width = arena.corridor.width / 2
        boundaries["corridor"] = (0, arena.corridor_length), (-half_width, half_width)
    ranges = _compute_start_ranges(arena, start)
    for name, limits in boundaries.items():
        for axis, (low, high), (minimum, maximum) in zip("xy", ranges, limits, strict=True):
            if low < minimum - _TOLERANCE or high > maximum + _TOLERANCE or high <= minimum:
                raise InputError(
                    f"the robot would start outside the {name}: start.{axis}, with `distance` and "
                    f"`bearing`, spans {low:.4g} to {high:.4g}; keep it inside {minimum:g} to "
                    f"{maximum:g}"
                )
    sample_trials(arena, start, ErrorModel(), 1, np.random.default_rng(0))


def _compute_start_ranges(arena: Arena, start: Start) -> list[tuple[float, float]]:
    """The exact ranges of x and of y."""
    x_range, y_range = start.x or (0, 0), start.y
    if start.origin:
        x_range, y_range = np.add(arena.get_point_ranges(start.origin), (x_range, y_range))
    elif not start.x and (stripes := arena.stripes):
        x_range = tuple((2 * np.array(stripes.count) + 1) * stripes.width)
    low, high = start.bearing
    axis_bearings = 90 * (np.ceil(low / 90) + np.arange(4))
    bearings = np.radians([low, high, *axis_bearings[axis_bearings <= high]])
    offsets = np.outer(start.distance_range, np.exp(1j * bearings))
    return [
        (base[0] + offset.min(), base[1] + offset.max())
        for base, offset in ((x_range, offsets.real), (y_range, offsets.imag))
    ]
