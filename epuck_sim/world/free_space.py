"""The connected regions in which a robot's centre can move, overestimated on a lattice."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bn_controller.common.arrays import Floats
from bn_controller.common.jit import kernel
from bn_controller.epuck import BODY_RADIUS
from epuck_sim.geometry import Grid, compute_distance, fill_clearances
from epuck_sim.world.arrays import World
from epuck_sim.world.schema import Arena

# A wall separates regions only at a spacing under BODY_RADIUS / sqrt(2). The larger spacing that
# _MAX_POINT_COUNT forces in an arena of over 400 m² merges regions, which is still an overestimate.
_SPACING_RANGE = 0.005, 0.02
_POINT_COUNT, _MAX_POINT_COUNT = 40_000, 1_000_000


class Region(NamedTuple):
    """Each position in the region is within `spacing / 2` of one of `points` on both axes."""

    points: Floats
    spacing: float
    is_bounded: bool
    """If false, the region also extends beyond `points`, without limit."""
    start_mask: NDArray[np.bool_]
    """Which of the starts lie in it."""


def compute_clearances(grid: Grid, points: Floats) -> Floats:
    """A lower bound on the distance from each row (x, y) to the nearest shape."""
    distances = np.empty(len(points))
    fill_clearances(grid, points[:, 0].copy(), points[:, 1].copy(), distances)
    return distances


def compute_row_clearances(shapes: Any, points: Floats) -> Floats:
    """The signed distance from each row (x, y) to the nearest in its own row of `shapes`."""
    distances = np.full(len(points), math.inf)
    _reduce_distances(np.ascontiguousarray(shapes), np.ascontiguousarray(points), distances)
    return distances


@kernel
def _reduce_distances(shapes: Any, points: Floats, out: Floats) -> None:
    for row in range(len(out)):
        for shape in shapes[row]:
            if not math.isnan(shape.x):
                out[row] = min(out[row], compute_distance(shape, points[row, 0], points[row, 1]))


def find_regions(arena: Arena, world: World, starts: Floats) -> list[Region]:
    """The regions of `world` that contain `starts`, which are rows (x, y) clear of every wall."""
    from scipy import ndimage  # slow to import

    corners = np.vstack([*world.compute_bounds(), starts])
    low, high = corners.min(axis=0) - 4 * BODY_RADIUS, corners.max(axis=0) + 4 * BODY_RADIUS
    area = np.prod(high - low)
    spacing = float(np.clip(math.sqrt(area / _POINT_COUNT), *_SPACING_RANGE))
    spacing = max(spacing, math.sqrt(area / _MAX_POINT_COUNT))
    shape = np.ceil((high - low) / spacing).astype(int) + 1
    points = low + spacing * np.indices(shape).reshape(2, -1).T

    is_free = compute_clearances(world.walls, points) > BODY_RADIUS - spacing / math.sqrt(2)
    if arena.enclosure:
        is_free &= ((points > -spacing) & (points < np.add(arena.enclosure, spacing))).all(axis=1)
    if arena.corridor:
        is_free &= points[:, 0] > -spacing  # an episode ends at x = 0
    labels, _ = ndimage.label(is_free.reshape(shape), np.ones((3, 3)))
    start_labels = labels[*np.rint((starts - low) / spacing).astype(int).T]
    outer_label = labels[-1, -1]
    return [
        Region(
            points[labels.ravel() == label], spacing, label != outer_label, start_labels == label
        )
        for label in np.unique(start_labels)
    ]
