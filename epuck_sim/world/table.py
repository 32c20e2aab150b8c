"""The worlds of a batch in a few flat arrays, with no Python object for each."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from bn_controller.common.arrays import Floats
from bn_controller.common.jit import kernel, make_jitable
from bn_controller.common.records import Record, RecordArray
from epuck_sim.geometry import Grid, Shape, Shapes, compute_extents, fill_cells
from epuck_sim.world.arrays import (
    PATCH_QUERY_RADIUS,
    WALL_QUERY_RADIUS,
    Layers,
    LightSource,
    World,
    concatenate_arrays,
)

# A sampled world may serve only one episode, so its grids are coarse.
_CELLS_PER_SHAPE, _MIN_CELL_SIZE = 16, 0.08
_GRID_DTYPES: tuple[DTypeLike, ...] = Shape.dtype, np.uint32, np.uint32, np.float64


class _GridHeader(Record):
    x: float
    y: float
    cells_per_metre: float
    column_count: int
    row_count: int


class _GridTable(NamedTuple):
    headers: RecordArray[_GridHeader]
    starts: NDArray[np.int64]  # row i: where grid i starts in each of the next four arrays
    shapes: Shapes
    cell_offsets: NDArray[np.uint32]
    shape_indices: NDArray[np.uint32]
    unlisted_distances: Floats


class WorldTable(NamedTuple):
    """A world is four indices: of its two grids, and of its rows of `starts` for the other two."""

    grids: _GridTable
    starts: NDArray[np.int64]  # row i: where entry i starts in each of the next two arrays
    lamps: RecordArray[LightSource]
    zones: Shapes


def build_world_table(
    worlds: Sequence[World], world_indices: NDArray[np.int64], sampled: Layers | None
) -> tuple[WorldTable, NDArray[np.int64]]:
    """Return the table, and each trial's four indices into it.

    A trial has `worlds[world_indices[row]]`, except for each layer that `sampled` has for its row.
    """
    tables = [_wrap_grid(grid) for world in worlds for grid in (world.walls, world.patches)]
    lamps, zones = [world.lamps for world in worlds], [world.zones for world in worlds]
    lengths: list[Any] = [(len(world.lamps), len(world.zones)) for world in worlds]
    indices = world_indices[:, None] * (2, 2, 1, 1) + (0, 1, 0, 0)
    if sampled:
        masks = [~np.isnan(layer["x"]) for layer in sampled]
        counts, rows = (
            np.column_stack([mask.sum(axis=1) for mask in masks]),
            np.arange(len(indices)),
        )
        for layer, query_radius in enumerate((WALL_QUERY_RADIUS, PATCH_QUERY_RADIUS)):
            if len(own_rows := np.flatnonzero(counts[:, layer])):
                grid_count = sum(len(table.headers) for table in tables)
                indices[own_rows, layer] = grid_count + rows[: len(own_rows)]
                tables.append(_build_grids(sampled[layer], masks[layer], own_rows, query_radius))
        indices[:, 2:] = np.where(counts[:, 2:], len(worlds) + rows[:, None], indices[:, 2:])
        lamps.append(sampled.lamps[masks[2]])
        zones.append(sampled.zones[masks[3]])
        lengths.append(counts[:, 2:])
    table = WorldTable(
        _concatenate_tables(tables),
        _compute_starts(lengths, 2),
        concatenate_arrays(lamps, LightSource.dtype),
        concatenate_arrays(zones, Shape.dtype),
    )
    return table, indices


def _compute_starts(lengths: Sequence[Any], column_count: int) -> NDArray[np.int64]:
    return np.vstack([[0] * column_count, *lengths]).cumsum(axis=0)


def _wrap_grid(grid: Grid) -> _GridTable:
    header = grid.x, grid.y, grid.cells_per_metre, grid.column_count, grid.row_count
    arrays: Any = grid.shapes, grid.cell_offsets, grid.shape_indices, grid.unlisted_distances
    starts = np.array([[0] * 4, list(map(len, arrays))])
    return _GridTable(_GridHeader.build_array([header]), starts, *arrays)


def _concatenate_tables(tables: Sequence[_GridTable]) -> _GridTable:
    return _GridTable(
        concatenate_arrays((table.headers for table in tables), _GridHeader.dtype),
        _compute_starts([table.starts[1:] - table.starts[:-1] for table in tables], 4),
        *(concatenate_arrays((t[i] for t in tables), d) for i, d in enumerate(_GRID_DTYPES, 2)),
    )


def _build_grids(
    layer: Any, mask: NDArray[np.bool_], rows: NDArray[np.int64], query_radius: float
) -> _GridTable:
    """Build a grid for each of `rows`, which are the rows of `layer` that have a shape."""
    shapes, shape_counts = layer[mask], mask.sum(axis=1)[rows]
    first_shapes = shape_counts.cumsum() - shape_counts
    centres = np.array([shapes["x"], shapes["y"]])
    extents = np.array(compute_extents(shapes)) + query_radius
    low = np.minimum.reduceat(centres - extents, first_shapes, axis=1)
    size = np.maximum.reduceat(centres + extents, first_shapes, axis=1) - low
    cell_sizes = np.sqrt(size.prod(axis=0) / (_CELLS_PER_SHAPE * shape_counts))
    cell_sizes = cell_sizes.clip(max(_MIN_CELL_SIZE, 1.5 * query_radius))
    headers = _GridHeader.allocate_array(len(rows))
    headers["x"], headers["y"], headers["cells_per_metre"] = *low, 1 / cell_sizes
    headers["column_count"], headers["row_count"] = np.ceil(size / cell_sizes)
    cell_counts = headers["column_count"] * headers["row_count"]
    lengths = np.column_stack([shape_counts, cell_counts + 1, 0 * rows, cell_counts])
    starts = _compute_starts([lengths], 4)
    offsets, distances = np.zeros(starts[-1, 1], np.uint32), np.empty(starts[-1, 3])
    table = _GridTable(headers, starts, shapes, offsets, offsets[:0], distances)
    _fill_grids(table, query_radius)
    starts[1:, 2] = offsets[starts[1:, 1] - 1].cumsum()
    table = table._replace(shape_indices=np.empty(starts[-1, 2], np.uint32))
    _fill_grids(table, query_radius)
    return table


@kernel
def _fill_grids(table: _GridTable, query_radius: float) -> None:
    for index in range(len(table.headers)):
        grid = _get_grid(table, index)
        fill_cells(grid, query_radius, query_radius + 1 / grid.cells_per_metre)


@make_jitable
def get_world(table: WorldTable, indices: NDArray[np.int64]) -> World:
    starts, lamp_row, zone_row = table.starts, indices[2], indices[3]
    return World(
        _get_grid(table.grids, indices[0]),
        _get_grid(table.grids, indices[1]),
        table.lamps[starts[lamp_row, 0] : starts[lamp_row + 1, 0]],
        table.zones[starts[zone_row, 1] : starts[zone_row + 1, 1]],
    )


@make_jitable
def _get_grid(table: _GridTable, index: int) -> Grid:
    header, starts = table.headers[index], table.starts
    return Grid(
        table.shapes[starts[index, 0] : starts[index + 1, 0]],
        header.x,
        header.y,
        header.cells_per_metre,
        header.column_count,
        header.row_count,
        table.cell_offsets[starts[index, 1] : starts[index + 1, 1]],
        table.shape_indices[starts[index, 2] : starts[index + 1, 2]],
        table.unlisted_distances[starts[index, 3] : starts[index + 1, 3]],
    )
