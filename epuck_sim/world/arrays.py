"""A world as arrays for kernels."""

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from bn_controller.common.arrays import Floats
from bn_controller.common.records import Record, RecordArray
from bn_controller.epuck import BODY_RADIUS
from epuck_sim.geometry import Grid, Shape, Shapes, build_grid, build_segments, compute_bounds

RAY_LENGTH = 0.1  # exceeds the sensor range, because a sensor can underestimate a distance
MAX_SPOT_WIDTH = 0.04
WALL_HEIGHT = 0.08
WALL_QUERY_RADIUS, PATCH_QUERY_RADIUS = BODY_RADIUS + RAY_LENGTH, MAX_SPOT_WIDTH / 2


class LightSource(Record, aligned=True):
    x: float
    y: float
    power: float
    above_walls: bool
    height: float
    intensity: float  # 0 selects `power`


class Layers(NamedTuple):
    """The contents of a world. For a batch, each has a row per trial, padded with x = NaN."""

    solids: Any
    markings: Any
    lamps: Any
    zones: Any


class World(NamedTuple):
    """Later patches cover earlier ones and a trial's stripes."""

    walls: Grid
    patches: Grid
    lamps: RecordArray[LightSource]
    zones: Shapes  # in the order of `Arena.zone_names`

    @classmethod
    def from_layers(cls, layers: Layers) -> "World":
        walls = build_grid(layers.solids, WALL_QUERY_RADIUS)
        return cls(walls, build_grid(layers.markings, PATCH_QUERY_RADIUS), *layers[2:])

    @property
    def layers(self) -> Layers:
        return Layers(self.walls.shapes, self.patches.shapes, self.lamps, self.zones)

    def compute_key(self) -> Hashable:
        """Return a value that is equal for equal worlds."""
        solids, markings, lamps, zones = self.layers
        return solids.tobytes(), markings.tobytes(), zones.tobytes(), *lamps.tolist()

    def compute_bounds(self) -> tuple[Floats, Floats]:
        """Return the minimum and maximum (x, y) of the solids, floor markings and lamps."""
        lamps = [build_segments([(lamp.x, lamp.y)] * 2) for lamp in self.lamps]
        shapes = self.walls.shapes, self.patches.shapes, *lamps
        return compute_bounds(concatenate_arrays(shapes, Shape.dtype))


def concatenate_arrays(arrays: Iterable[Any], dtype: DTypeLike) -> Any:
    """Unlike `np.concatenate`, this accepts no arrays and keeps a record's exact `dtype`."""
    return np.concatenate([np.empty(0, dtype), *arrays], dtype=dtype)
