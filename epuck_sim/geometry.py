"""Planar shapes, distance and ray queries, and a uniform grid that indexes the shapes."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bn_controller.common.arrays import Floats
from bn_controller.common.jit import inline, kernel, make_jitable
from bn_controller.common.records import Record, RecordArray

Point = tuple[float, float]

_MAX_CELL_COUNT = 2**14
_MIN_CELL_SIZE = 0.03


class Shape(Record):
    """A box along the unit vector (ux, uy), dilated by `radius`.

    A wall has only a length, a disc only a radius, and a segment of a floor line has both.
    """

    x: float
    y: float
    ux: float
    uy: float
    half_length: float
    half_width: float
    radius: float
    colour: int


type Shapes = RecordArray[Shape]


class Pose(NamedTuple):
    """A position, and a heading as a unit vector, which avoids trigonometry on each tick."""

    x: float
    y: float
    cos: float
    sin: float

    @property
    def heading(self) -> float:
        return math.atan2(self.sin, self.cos)


@inline
def transform_to_world(pose: Pose, forward: float, left: float) -> Point:
    """Transform a point from the robot's frame to the arena's frame."""
    return (
        pose.x + forward * pose.cos - left * pose.sin,
        pose.y + forward * pose.sin + left * pose.cos,
    )


@inline
def rotate_vector(x: float, y: float, cos: float, sin: float) -> Point:
    return x * cos - y * sin, x * sin + y * cos


@inline
def _transform_to_shape(shape: Shape, x: float, y: float) -> Point:
    return rotate_vector(x - shape.x, y - shape.y, shape.ux, -shape.uy)


@inline
def compute_distance(shape: Shape, x: float, y: float) -> float:
    """Return the signed distance from (x, y) to the boundary of `shape`; negative inside."""
    along, across = _transform_to_shape(shape, x, y)
    along, across = abs(along) - shape.half_length, abs(across) - shape.half_width
    outer_distance = math.sqrt(max(along, 0.0) ** 2 + max(across, 0.0) ** 2)
    return outer_distance + min(max(along, across), 0.0) - shape.radius


@inline
def compute_offset(shape: Shape, x: float, y: float) -> Point:
    """Return the vector from (x, y) to the nearest point of the box of `shape`, without radius."""
    along, across = _transform_to_shape(shape, x, y)
    along = min(max(along, -shape.half_length), shape.half_length) - along
    across = min(max(across, -shape.half_width), shape.half_width) - across
    return rotate_vector(along, across, shape.ux, shape.uy)


@inline
def compute_ray_length(shape: Shape, x: float, y: float, dx: float, dy: float) -> float:
    """Return the distance along a unit ray to a box or disc: 0 from inside, `inf` for no hit."""
    x, y = _transform_to_shape(shape, x, y)
    dx, dy = rotate_vector(dx, dy, shape.ux, -shape.uy)
    if shape.radius > 0:
        projection = -(x * dx + y * dy)
        discriminant = projection**2 - x * x - y * y + shape.radius**2
        if discriminant < 0:
            return math.inf
        half_chord = math.sqrt(discriminant)
        t_enter, t_exit = projection - half_chord, projection + half_chord
    else:
        x_enter, x_exit = _intersect_slab(x, dx, shape.half_length)
        y_enter, y_exit = _intersect_slab(y, dy, shape.half_width)
        t_enter, t_exit = max(x_enter, y_enter), min(x_exit, y_exit)
    return max(t_enter, 0.0) if t_enter <= t_exit and t_exit >= 0 else math.inf


@inline
def _intersect_slab(start: float, direction: float, half_extent: float) -> Point:
    """Return the ray parameters at entry to and exit from [-half_extent, half_extent]."""
    if direction == 0:
        return (-math.inf, math.inf) if abs(start) <= half_extent else (math.inf, -math.inf)
    reciprocal = 1 / direction
    first, second = (-half_extent - start) * reciprocal, (half_extent - start) * reciprocal
    return min(first, second), max(first, second)


class Grid(NamedTuple):
    """Cell i lists `shape_indices[cell_offsets[i]:cell_offsets[i + 1]]`, in ascending order."""

    shapes: Shapes
    x: float
    y: float
    cells_per_metre: float
    column_count: int
    row_count: int
    cell_offsets: NDArray[np.uint32]
    shape_indices: NDArray[np.uint32]
    unlisted_distances: Floats  # per cell, a lower bound on the distance to any unlisted shape


@inline
def get_cell_index(grid: Grid, x: float, y: float) -> int:
    """Return the index of the cell that contains (x, y), or of the nearest cell."""
    column = min(max(int((x - grid.x) * grid.cells_per_metre), 0), grid.column_count - 1)
    row = min(max(int((y - grid.y) * grid.cells_per_metre), 0), grid.row_count - 1)
    return np.uint32(row * grid.column_count + column)  # type: ignore[return-value]


@make_jitable
def get_entry_range(grid: Grid, cell: int) -> range:
    return range(grid.cell_offsets[cell], grid.cell_offsets[cell + 1])


@inline
def get_entry_shape(grid: Grid, entry: int) -> Shape:
    return grid.shapes[grid.shape_indices[np.uint32(entry)]]


@kernel
def compute_clearance(grid: Grid, x: float, y: float) -> float:
    """Return the distance to the nearest shape; beyond the grid's query radius, a lower bound."""
    cell = get_cell_index(grid, x, y)
    min_distance = grid.unlisted_distances[cell]
    for entry in get_entry_range(grid, cell):
        min_distance = min(min_distance, compute_distance(get_entry_shape(grid, entry), x, y))
    return min_distance


@kernel
def fill_clearances(grid: Grid, xs: Floats, ys: Floats, out: Floats) -> None:
    for i in range(len(out)):
        out[i] = compute_clearance(grid, xs[i], ys[i])


def build_grid(shapes: Shapes, query_radius: float) -> Grid:
    """Build a grid whose cells list every shape within `query_radius` of any of their points."""
    low, high = compute_bounds(shapes)
    low, size = low - query_radius, high - low + 2 * query_radius
    cell_size = max(_MIN_CELL_SIZE, math.sqrt(size.prod() / _MAX_CELL_COUNT))
    column_count, row_count = (math.ceil(side / cell_size) for side in size)
    cell_offsets = np.zeros(column_count * row_count + 1, np.uint32)
    arrays = cell_offsets, cell_offsets[:0], np.empty(column_count * row_count)
    grid = Grid(
        shapes, float(low[0]), float(low[1]), 1 / cell_size, column_count, row_count, *arrays
    )
    fill_cells(grid, query_radius, math.inf)
    grid = grid._replace(shape_indices=np.empty(cell_offsets[-1], np.uint32))
    fill_cells(grid, query_radius, math.inf)
    return grid


@kernel
def fill_cells(grid: Grid, query_radius: float, horizon: float) -> None:
    """One pass of a counting sort: it counts if `shape_indices` is empty, and else fills that.

    Only the cells within `horizon` of a shape are visited, so that bounds `unlisted_distances`.
    """
    offsets, unlisted, side_length = (
        grid.cell_offsets,
        grid.unlisted_distances,
        1 / grid.cells_per_metre,
    )
    is_counting = not len(grid.shape_indices)
    for cell in range(len(unlisted)):
        unlisted[cell] = horizon
    for index in range(len(grid.shapes) - 1, -1, -1):
        shape = grid.shapes[index]
        x_extent, y_extent = compute_extents(shape)
        columns = _get_cell_range(grid, shape.x - grid.x, x_extent + horizon, grid.column_count)
        for row in _get_cell_range(grid, shape.y - grid.y, y_extent + horizon, grid.row_count):
            for column in columns:
                cell = row * grid.column_count + column
                x, y = grid.x + (column + 0.5) * side_length, grid.y + (row + 0.5) * side_length
                distance = compute_distance(shape, x, y) - side_length * math.sqrt(0.5)
                if distance > query_radius:
                    unlisted[cell] = min(unlisted[cell], distance)
                elif is_counting:
                    offsets[cell] += 1
                else:
                    offsets[cell] -= 1
                    grid.shape_indices[offsets[cell]] = index
    for cell in range(len(unlisted) * is_counting):
        offsets[cell + 1] += offsets[cell]


@make_jitable
def _get_cell_range(grid: Grid, centre: float, extent: float, cell_count: int) -> range:
    low, high = (centre - extent) * grid.cells_per_metre, (centre + extent) * grid.cells_per_metre
    return range(int(max(low, 0.0)), int(min(high + 1, cell_count)))


@make_jitable
def compute_extents(shape: Any) -> Any:
    """Return half the size of the bounding box of one shape, or of each in an array."""
    cos, sin = np.abs(shape["ux"]), np.abs(shape["uy"])
    length, width, radius = shape["half_length"], shape["half_width"], shape["radius"]
    return cos * length + sin * width + radius, sin * length + cos * width + radius


@make_jitable
def compute_bounding_radius(shape: Any) -> Any:
    """Return the radius of the circumscribed circle of one shape, or of each in an array."""
    return np.sqrt(shape["half_length"] ** 2 + shape["half_width"] ** 2) + shape["radius"]


def compute_corners(shapes: Shapes) -> Floats:
    """Return the corners of each shape's box, without radius, as an array (shapes, 4, 2)."""
    centre = np.stack([shapes["x"], shapes["y"]], -1)
    along = np.stack([shapes["ux"], shapes["uy"]], -1) * shapes["half_length"][:, None]
    across = np.stack([-shapes["uy"], shapes["ux"]], -1) * shapes["half_width"][:, None]
    signs = (1, 1), (-1, 1), (-1, -1), (1, -1)
    return np.stack([centre + a * along + b * across for a, b in signs], 1)


def compute_outline(shape: Shape) -> list[Point]:
    """Return a polyline within 0.02 mm of a box or disc; for a wall, its two endpoints."""
    if shape.radius:
        side_count = math.ceil(math.pi * math.sqrt(shape.radius / 4e-5))
        angles = np.linspace(0, math.tau, max(side_count, 8) + 1)
        points = np.stack([np.cos(angles), np.sin(angles)], 1) * shape.radius
        points += shape.x, shape.y
    else:
        indices = [0, 1, 2, 3, 0] if shape.half_width else [0, 1]
        points = compute_corners(Shape.build_array([shape]))[0, indices]
    return list(map(tuple, points.tolist()))


def compute_bounds(shapes: Shapes) -> tuple[Floats, Floats]:
    """Return the minimum and maximum (x, y) of the bounding box of `shapes`."""
    if not len(shapes):
        return np.zeros(2), np.zeros(2)
    points, radii = compute_corners(shapes), shapes["radius"][:, None, None]
    return (points - radii).min((0, 1)), (points + radii).max((0, 1))


def build_segments(
    points: Sequence[Point] | Floats, radius: float = 0.0, colour: int = 0
) -> Shapes:
    """Return one shape for each segment of the polyline `points`, which may have batch axes."""
    path = np.asarray(points, float)
    dx, dy = np.moveaxis(np.diff(path, axis=-2), -1, 0)
    angles = np.arctan2(dy, dx)
    shapes: Any = np.zeros(dx.shape, Shape.dtype)
    shapes["x"], shapes["y"] = path[..., :-1, 0] + dx / 2, path[..., :-1, 1] + dy / 2
    shapes["ux"], shapes["uy"] = np.cos(angles), np.sin(angles)
    shapes["half_length"] = np.hypot(dx, dy) / 2
    shapes["radius"], shapes["colour"] = radius, colour
    return shapes
