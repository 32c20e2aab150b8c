"""The parts of an arena that each trial samples."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bn_controller.common.arrays import Floats
from bn_controller.common.schema import InputError
from epuck_sim.geometry import Shape, build_segments
from epuck_sim.world.arrays import Layers
from epuck_sim.world.figures import NO_INDEX, Template, Templates, sample_shapes, separate_shapes
from epuck_sim.world.schema import COLOURS, MAX_VARIANTS, Arena, Figure, Position, get_colour_index

_VALIDATION_COUNT, _MIN_FIT_SHARE = 40, 0.5


class _Group(NamedTuple):
    """A list of figures or points. A figure has as many templates as its largest `count`."""

    templates: Templates
    count_ranges: NDArray[np.int64]  # for each figure
    owners: NDArray[np.int64]  # for each template, the index of its figure


class LayerSampler:
    """Samples the layers of an arena that differ between trials. Any other has no columns."""

    def __init__(self, arena: Arena) -> None:
        self._arena, self._world = arena, arena.world
        self._zone_indices = {name: index for index, name in enumerate(arena.zone_names)}
        zones = [zone for _, zone in sorted((arena.zones or {}).items())]
        self._zones = self._build_group(zones)
        self._zones.templates["zone"] = NO_INDEX
        self._zone_roots = [self._zone_indices[arena.find_root_zone(n)] for n in arena.zone_names]
        self._walls = [self._build_group(wall) for wall in arena.walls if arena.is_sampled(wall)]
        self._obstacle_indices = [i for i, o in enumerate(arena.obstacles) if arena.is_sampled(o)]
        self._obstacles = self._build_group([arena.obstacles[i] for i in self._obstacle_indices])
        self._patches = self._build_group(arena.patches)
        self._lines = [(line, self._build_group(line.points)) for line in arena.lines]
        lamp_positions = [lamp.position for lamp in arena.lamps]
        self._lamps = self._build_group(lamp_positions)
        self.has_solids = bool(self._walls or self._obstacle_indices)
        self._has_markings = any(arena.is_sampled(item) for _, item in arena.markings)
        has_points = arena.is_sampled(lamp_positions) or any(map(arena.is_sampled, zones))
        self.is_active = self.has_solids or self._has_markings or has_points

    def sample_layers(
        self, count: int, rng: np.random.Generator
    ) -> tuple[Layers, NDArray[np.bool_]]:
        """Return the layers of `count` worlds, and for each whether `arena.gap` holds."""
        zones = self._sample_zones(count, rng)
        solids, failures = self._sample_solids(self._obstacles, zones, rng)
        markings = [zones[:, :0]]
        if self._has_markings:
            markings = [_sample_group(self._patches, zones, rng)]
            markings += [line.build_shapes(_sample_path(g, zones, rng)) for line, g in self._lines]
        lamps = np.tile(self._world.lamps, (count, 1))
        lamps["x"], lamps["y"] = np.moveaxis(_sample_path(self._lamps, zones, rng), -1, 0)
        return Layers(solids, _join_columns(markings), lamps, zones), failures == NO_INDEX

    def validate_gap(self) -> None:
        """Raise InputError unless the largest counts of obstacles usually fit."""
        if self._arena.gap is None or not self._obstacle_indices:
            return
        rng, group = np.random.default_rng(0), self._obstacles
        group = group._replace(count_ranges=group.count_ranges[:, [1, 1]])
        _, failures = self._sample_solids(group, self._sample_zones(_VALIDATION_COUNT, rng), rng)
        if np.mean(failures == NO_INDEX) < _MIN_FIT_SHARE:
            index = self._obstacle_indices[group.owners[failures.max()]]
            raise InputError(
                f"arena.obstacles.{index}: no room with arena.gap {self._arena.gap:g} to every "
                "other solid; lower the gap, the count or the size, or widen `centre`"
            )

    def _sample_zones(self, count: int, rng: np.random.Generator) -> Any:
        zones = _sample_group(self._zones, np.empty((count, 0), Shape.dtype), rng)
        zones["x"], zones["y"] = zones["x"][:, self._zone_roots], zones["y"][:, self._zone_roots]
        return zones

    def _sample_solids(
        self, group: _Group, zones: Any, rng: np.random.Generator
    ) -> tuple[Any, NDArray[np.int64]]:
        failures = np.full(len(zones), NO_INDEX)
        if not self.has_solids:
            return zones[:, :0], failures
        fixed_solids = np.asarray(self._world.walls.shapes)
        walls = _join_columns(
            [np.broadcast_to(fixed_solids, (len(zones), len(fixed_solids)))]
            + [build_segments(_sample_path(wall, zones, rng)) for wall in self._walls]
        )
        obstacles, gap = _sample_group(group, zones, rng), self._arena.gap
        if gap is not None and len(group.templates):
            seeds = _sample_seeds(len(zones), rng)
            failures = separate_shapes(group.templates, zones, seeds, walls, gap, obstacles)
        return _join_columns([walls, obstacles]), failures

    def _build_group(self, items: Sequence[Figure | Position]) -> _Group:
        templates, counts = Template.allocate_array(len(items)), np.ones((len(items), 2), np.int64)
        for index, (item, template) in enumerate(zip(items, templates, strict=True)):
            point = item.centre if isinstance(item, Figure) else item
            if isinstance(point, str):
                template.zone = self._zone_indices[point]
            else:
                template.zone, template.ranges[:2] = NO_INDEX, point
            if isinstance(item, Figure):
                template.ranges[2:], template.colour = item.dimensions, get_colour_index(item)
                counts[index] = item.count_range
        owners = np.arange(len(items)).repeat(counts[:, 1])
        return _Group(templates[owners], counts, owners)


@functools.lru_cache(maxsize=MAX_VARIANTS)
def get_layer_sampler(arena: Arena) -> LayerSampler:
    return LayerSampler(arena)


def _sample_seeds(count: int, rng: np.random.Generator) -> NDArray[np.uint64]:
    return rng.integers(2**64, size=count, dtype=np.uint64)


def _sample_group(group: _Group, zones: Any, rng: np.random.Generator) -> Any:
    """Return a row of shapes for each row of `zones`. Those beyond a `count` have x = NaN."""
    shapes = np.empty((len(zones), len(group.templates)), Shape.dtype)
    if len(group.templates):
        sample_shapes(group.templates, zones, _sample_seeds(len(zones), rng), shapes)
    low, high = group.count_ranges.T
    if (low < high).any():
        counts = rng.integers(low, high, (len(zones), len(low)), endpoint=True)
        copy_indices = np.arange(len(group.owners)) - (high.cumsum() - high)[group.owners]
        shapes["x"][copy_indices >= counts[:, group.owners]] = np.nan
    return shapes


def _sample_path(group: _Group, zones: Any, rng: np.random.Generator) -> Floats:
    points = _sample_group(group, zones, rng)
    return np.stack([points["x"], points["y"]], -1)


def _join_columns(arrays: Sequence[Any]) -> Any:
    return np.ascontiguousarray(np.concatenate(arrays, axis=1, dtype=Shape.dtype))


def sample_stripes(
    arena: Arena, count: int, rng: np.random.Generator
) -> tuple[Floats, NDArray[np.uint8]]:
    """Return `edges` and `colours` for `count` trials, as in `TrialBatch`."""
    stripes = arena.stripes
    column_count = stripes.max_count + 2 if stripes else 1  # including the plain floor at both ends
    edges = np.full((count, column_count), np.inf)
    colours = np.full((count, column_count), COLOURS.index(arena.floor), np.uint8)
    if stripes:
        edges[:, 0] = 0
        edges[:, 1:-1] = rng.uniform(*stripes.width, (count, stripes.max_count)).cumsum(axis=1)
        palette = [COLOURS.index(colour) for colour in stripes.colours]
        colours[:, 2:-1:2] = rng.choice(palette, (count, stripes.count[1]))
        coloured_counts = rng.integers(*stripes.count, (count, 1), endpoint=True)
        unused = np.arange(column_count) > 2 * coloured_counts + 1
        edges[unused], colours[unused] = np.inf, COLOURS.index(arena.floor)
    return edges, colours
