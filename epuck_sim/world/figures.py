"""Kernels that sample discs and boxes from their ranges, optionally with a minimum gap."""

import math
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from bn_controller.common.arrays import Floats
from bn_controller.common.jit import kernel, make_jitable
from bn_controller.common.records import Record, RecordArray
from bn_controller.common.splitmix import compute_splitmix
from epuck_sim.geometry import (
    Shape,
    Shapes,
    compute_bounding_radius,
    compute_distance,
    rotate_vector,
)

NO_INDEX = -1
_VALUE_COUNT = 6
_ATTEMPTS_PER_FIGURE, _ATTEMPTS_PER_ROW = 100, 10
_HASH_SIDE = 32  # the spatial hash wraps around after this many cells


class Template(Record):
    """The ranges of one shape: x, y, length, width, radius, and angle in degrees."""

    ranges: Annotated[Floats, np.float64, (_VALUE_COUNT, 2)]
    zone: int  # x and y are relative to its centre, unless it is `NO_INDEX`
    colour: int


type Templates = RecordArray[Template]


@kernel
def sample_shapes(templates: Templates, zones: Any, seeds: NDArray[np.uint64], out: Any) -> None:
    """Fill each row of `out` with a shape per template. `zones` and `seeds` have the same rows."""
    for row in range(len(out)):
        for index in range(len(templates)):
            _sample_shape(templates[index], zones[row], seeds[row], index, out[row, index])


@make_jitable
def _sample_shape(
    template: Template, zones: Shapes, seed: np.uint64, counter: int, out: Shape
) -> None:
    out.x, out.y = (
        _sample_value(template, seed, counter, 0),
        _sample_value(template, seed, counter, 1),
    )
    if template.zone != NO_INDEX:
        out.x, out.y = out.x + zones[template.zone].x, out.y + zones[template.zone].y
    out.half_length = _sample_value(template, seed, counter, 2) / 2
    out.half_width = _sample_value(template, seed, counter, 3) / 2
    out.radius, out.colour = _sample_value(template, seed, counter, 4), template.colour
    angle = math.radians(_sample_value(template, seed, counter, 5))
    out.ux, out.uy = math.cos(angle), math.sin(angle)


@make_jitable
def _sample_value(template: Template, seed: np.uint64, counter: int, index: int) -> float:
    bits = compute_splitmix(seed, counter * _VALUE_COUNT + index) >> np.uint64(11)
    low, high = template.ranges[index, 0], template.ranges[index, 1]
    return low + (high - low) * float(bits) * 2.0**-53


def separate_shapes(
    templates: Templates, zones: Any, seeds: NDArray[np.uint64], walls: Any, gap: float, out: Any
) -> NDArray[np.int64]:
    """Resample the shapes of `out` until each is `gap` from the others and from its row of `walls`.

    Return for each row the index of a shape that did not fit, or `NO_INDEX`.
    """
    length, width, radius = templates["ranges"][:, 2:5, 1].T
    cell_size = (np.hypot(length, width) + 2 * radius).max() + gap
    links = np.empty(len(templates) + _HASH_SIDE**2, np.int32)
    failures = np.empty(len(out), np.int64)
    _separate_rows(templates, zones, seeds, walls, gap, cell_size, links, out, failures)
    return failures


@kernel
def _separate_rows(
    templates: Templates,
    zones: Any,
    seeds: NDArray[np.uint64],
    walls: Any,
    gap: float,
    cell_size: float,
    links: NDArray[np.int32],  # a spatial hash: each shape's successor, then each bucket's head
    out: Any,
    failures: NDArray[np.int64],
) -> None:
    for row in range(len(out)):
        shapes, counter = out[row], 0
        for _ in range(_ATTEMPTS_PER_ROW):
            for link in range(len(links)):
                links[link] = NO_INDEX
            index = attempt_count = 0
            while index < len(shapes) and attempt_count < _ATTEMPTS_PER_FIGURE:
                shape = shapes[index]
                if not math.isnan(shape.x):
                    _sample_shape(templates[index], zones[row], seeds[row], counter, shape)
                    counter, attempt_count = counter + 1, attempt_count + 1
                    if not _insert_shape(shapes, index, walls[row], gap, cell_size, links):
                        continue
                index, attempt_count = index + 1, 0
            failures[row] = index if attempt_count else NO_INDEX
            if not attempt_count:
                break


@make_jitable
def _insert_shape(
    shapes: Shapes,
    index: int,
    walls: Shapes,
    gap: float,
    cell_size: float,
    links: NDArray[np.int32],
) -> bool:
    """Add `shapes[index]` to the spatial hash, unless it is within `gap` of a shape or a wall."""
    shape = shapes[index]
    for wall in walls:
        if not _are_separated(shape, wall, gap):
            return False
    column, row = math.floor(shape.x / cell_size), math.floor(shape.y / cell_size)
    for neighbour in range(9):
        other = links[_get_head(links, column + neighbour % 3 - 1, row + neighbour // 3 - 1)]
        while other != NO_INDEX:
            if not _are_separated(shape, shapes[other], gap):
                return False
            other = links[other]
    head = _get_head(links, column, row)
    links[index], links[head] = links[head], index
    return True


@make_jitable
def _get_head(links: NDArray[np.int32], column: int, row: int) -> int:
    return len(links) - 1 - (row % _HASH_SIDE * _HASH_SIDE + column % _HASH_SIDE)


@kernel
def _are_separated(first: Shape, second: Shape, gap: float) -> bool:
    if compute_distance(second, first.x, first.y) - compute_bounding_radius(first) >= gap:
        return True
    if not first.half_length:  # for a disc, that test is exact
        return False
    first_distance, is_first_outside = _measure_corners(first, second)
    second_distance, is_second_outside = _measure_corners(second, first)
    return (is_first_outside or is_second_outside) and min(first_distance, second_distance) >= gap


@make_jitable
def _measure_corners(shape: Shape, other: Shape) -> tuple[float, bool]:
    """From the corners of `shape` to `other`; and whether `other` has a separating axis."""
    distance = math.inf
    for corner in range(4):
        along, across = (
            (1 - corner // 2 * 2) * shape.half_length,
            (1 - corner % 2 * 2) * shape.half_width,
        )
        dx, dy = rotate_vector(along, across, shape.ux, shape.uy)
        distance = min(distance, compute_distance(other, shape.x + dx, shape.y + dy))
    x, y = rotate_vector(shape.x - other.x, shape.y - other.y, other.ux, -other.uy)
    cos, sin = rotate_vector(shape.ux, shape.uy, other.ux, -other.uy)
    x_extent = other.half_length + abs(cos) * shape.half_length + abs(sin) * shape.half_width
    y_extent = other.half_width + abs(sin) * shape.half_length + abs(cos) * shape.half_width
    return distance - shape.radius, abs(x) > x_extent or abs(y) > y_extent
