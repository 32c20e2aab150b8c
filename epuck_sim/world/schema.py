"""The arena schema, which both backends share. Units are metres and degrees."""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, Self, get_args

import numpy as np
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    TypeAdapter,
    model_validator,
)

from bn_controller.common.arrays import Floats
from bn_controller.common.schema import Schema, format_unknown_name
from epuck_sim.geometry import Shape, Shapes, build_segments
from epuck_sim.world.arrays import Layers, LightSource, World, concatenate_arrays

MAX_SHAPES = 5_000
MAX_STRIPES = 500
MAX_ZONES = 1_000
MAX_VARIANTS = 64

_SMOOTHING_STEPS = 3

Colour = Literal["black", "grey", "white"]
COLOURS: tuple[Colour, ...] = get_args(Colour)


def _parse_range(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else (value, value)


def _validate_range(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError(f"write the smaller end first: [{bounds[1]}, {bounds[0]}]")
    return bounds


def _dump_range(bounds: tuple[float, float]) -> Any:
    return bounds[0] if bounds[0] == bounds[1] else list(bounds)


def _parse_point(value: Any) -> Any:
    return value if isinstance(value, str) else _create_point_adapter().validate_python(value)


def _dump_point(point: Any) -> Any:
    return point if isinstance(point, str) else list(map(_dump_range, point))


@functools.cache
def _create_point_adapter() -> TypeAdapter[Any]:
    return TypeAdapter(tuple[CoordinateRange, CoordinateRange], config={"allow_inf_nan": False})


# A range is `[low, high]`, or one number for both bounds.
RANGE_VALIDATORS = BeforeValidator(_parse_range), AfterValidator(_validate_range)
_COMPACT_RANGE = *RANGE_VALIDATORS, PlainSerializer(_dump_range)
Range = tuple[float, float]
Coordinate = Annotated[float, Field(ge=-1000, le=1000)]
CoordinateRange = Annotated[tuple[Coordinate, Coordinate], *RANGE_VALIDATORS]
Length = Annotated[float, Field(gt=0, le=1000)]
ZoneName = Annotated[str, Field(min_length=1, max_length=64, pattern=r"^[^.]*$")]
# The ranges of x and y, or the name of a zone for its centre.
Position = Annotated[
    tuple[Range, Range] | str, PlainValidator(_parse_point), PlainSerializer(_dump_point)
]
Polyline = Annotated[tuple[Position, ...], Field(min_length=2, max_length=MAX_SHAPES)]
_LengthRange = Annotated[tuple[Length, Length], *_COMPACT_RANGE]
_FigureCount = Annotated[int, Field(ge=0, le=MAX_SHAPES)]
_StripeCount = Annotated[int, Field(ge=1, le=MAX_STRIPES)]
_StripeWidth = Annotated[float, Field(ge=0.05, le=10)]


class Figure(Schema):
    """A disc (`radius`) or a box (`size`, rotated by `angle`)."""

    centre: Position
    radius: _LengthRange | None = None
    size: tuple[_LengthRange, _LengthRange] | None = None
    angle: Annotated[Range, *_COMPACT_RANGE] = (0.0, 0.0)

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        if (self.radius is None) == (self.size is None):
            raise ValueError("give either `radius` for a disc or `size` for a box")
        return self

    @property
    def dimensions(self) -> tuple[Range, ...]:
        """The ranges of the length, the width, the radius and the angle."""
        return *(self.size or ((0, 0), (0, 0))), self.radius or (0, 0), self.angle

    @property
    def count_range(self) -> tuple[int, int]:
        return 1, 1


class Obstacle(Figure):
    count: Annotated[tuple[_FigureCount, _FigureCount], *_COMPACT_RANGE] | None = None

    @property
    def count_range(self) -> tuple[int, int]:
        return self.count or (1, 1)


class Patch(Obstacle):
    colour: Colour = "black"


class Line(Schema):
    """A polyline on the floor. With `loop`, it is closed and its corners are rounded."""

    points: Polyline
    width: Length = 0.03
    colour: Colour = "black"
    loop: bool = False

    @property
    def segment_count(self) -> int:
        return len(self.points) << _SMOOTHING_STEPS if self.loop else len(self.points) - 1

    def build_shapes(self, path: Floats) -> Shapes:
        """`path` has a row (x, y) for each of `points`, and may have batch axes."""
        if self.loop:
            for _ in range(_SMOOTHING_STEPS):  # Chaikin's corner cutting
                delta = np.roll(path, -1, axis=-2) - path
                path = np.stack([path + delta / 4, path + 3 * delta / 4], -2)
                path = path.reshape(*path.shape[:-3], -1, 2)
            path = np.concatenate([path, path[..., :1, :]], axis=-2)
        return build_segments(path, self.width / 2, COLOURS.index(self.colour))


class Stripes(Schema):
    """Coloured bands along +x from 0, sampled per trial, with plain floor on both sides of each."""

    count: Annotated[tuple[_StripeCount, _StripeCount], *RANGE_VALIDATORS]
    width: Annotated[tuple[_StripeWidth, _StripeWidth], *RANGE_VALIDATORS]
    colours: tuple[Colour, ...] = Field(default=("black", "grey"), min_length=1)

    @property
    def max_count(self) -> int:
        """The maximum number of stripes, including those of the floor's colour."""
        return 2 * self.count[1] + 1


class Corridor(Schema):
    """Along the x axis, open at x = 0. The default `length` fits the stripes."""

    width: Length = 0.5
    length: Length | None = None


class Lamp(Schema):
    position: Position
    power: float = Field(default=0.95, gt=0)
    """The reading of a sensor that faces it at 1 m. It follows the inverse-square law."""
    above_walls: bool = False
    """If true, nothing occludes it."""
    height: Length | None = None
    """A solid then casts a shadow of limited length. By default it is at the sensors' height."""
    intensity: Length | None = None
    """Selects ARGoS's law, exp(-2 * distance / intensity), instead of `power`."""

    def find_unused_keys(self) -> dict[str, str]:
        return {"power": "the lamp has an `intensity`"} if self.intensity else {}


class Arena(Schema):
    corridor: Corridor | None = None
    enclosure: tuple[Length, Length] | None = None
    """Four walls, from the origin to this corner."""
    walls: tuple[Polyline, ...] = ()
    obstacles: tuple[Obstacle, ...] = ()
    floor: Colour = "white"
    stripes: Stripes | None = None
    patches: tuple[Patch, ...] = ()
    lines: tuple[Line, ...] = ()
    lamps: tuple[Lamp, ...] = Field(default=(), max_length=100)
    zones: Annotated[dict[ZoneName, Figure], Field(max_length=MAX_ZONES)] | None = None
    gap: Annotated[float, Field(ge=0, le=1000)] | None = None
    """The minimum distance from a sampled obstacle to any wall or other obstacle."""

    def __hash__(self) -> int:
        """For caches. The default hash fails on `zones`, and takes time for every point."""
        return hash((self.enclosure, self.corridor, self.walls[:1], self.obstacles[:1]))

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        if self.stripes and self.floor in self.stripes.colours:
            raise ValueError(f"{self.floor} stripes are invisible on a {self.floor} floor")
        if self.corridor and not self.corridor.length and not self.stripes:
            raise ValueError("a corridor without stripes needs a `length`")
        if self.corridor and self.corridor_length < self._stripes_length:
            raise ValueError(f"the stripes need {self._stripes_length:g} m; remove corridor.length")
        if (count := self.max_shape_count) > MAX_SHAPES:
            raise ValueError(f"{count:,} walls, obstacles and patches; the limit is {MAX_SHAPES:,}")
        for key, point in self._list_points():
            if isinstance(point, str):
                self.validate_zone(key, point)
        for name in self.zone_names:
            self.find_root_zone(name)
        return self

    def _list_points(self) -> Iterator[tuple[str, Position]]:
        """Every point, with its key."""
        polylines = {f"walls.{i}": wall for i, wall in enumerate(self.walls)}
        polylines |= {f"lines.{i}.points": line.points for i, line in enumerate(self.lines)}
        for key, points in polylines.items():
            yield from ((f"{key}.{i}", point) for i, point in enumerate(points))
        yield from ((f"{key}.centre", figure.centre) for key, figure in self.figures.items())
        yield from ((f"lamps.{i}.position", lamp.position) for i, lamp in enumerate(self.lamps))

    @property
    def figures(self) -> dict[str, Figure]:
        """Every obstacle, patch and zone, by its key."""
        figures: dict[str, Figure] = {
            f"obstacles.{i}": obstacle for i, obstacle in enumerate(self.obstacles)
        }
        figures |= {f"patches.{i}": patch for i, patch in enumerate(self.patches)}
        return figures | {f"zones.{name}": zone for name, zone in (self.zones or {}).items()}

    @property
    def zone_names(self) -> list[str]:
        """A zone's index is its position in this list."""
        return sorted(self.zones or ())

    def validate_zone(self, key: str, name: str) -> None:
        if not self.zones:
            raise ValueError(f"{key}: unknown zone '{name}'; define it in arena.zones")
        if name not in self.zones:
            raise ValueError(f"{key}: {format_unknown_name('zone', name, self.zone_names)}")

    def find_root_zone(self, name: str) -> str:
        """The zone that states the coordinates of the centre of the zone `name`."""
        zones = self.zones or {}
        for _ in zones:
            if not isinstance(centre := zones[name].centre, str):
                return name
            name = centre
        raise ValueError(f"zones.{name}.centre: the names form a cycle; give coordinates")

    def get_point_ranges(self, point: Position) -> tuple[Range, Range]:
        while isinstance(point, str):
            point = (self.zones or {})[point].centre
        return point

    def is_sampled(self, item: Figure | Sequence[Position]) -> bool:
        """Whether a figure or a list of points differs between trials."""
        if isinstance(item, Figure):
            has_range = any(low < high for low, high in item.dimensions)
            return has_range or item.count_range != (1, 1) or self.is_sampled([item.centre])
        return any(low < high for point in item for low, high in self.get_point_ranges(point))

    @property
    def max_solid_count(self) -> int:
        wall_count = sum(len(wall) - 1 for wall in self.walls)
        wall_count += 3 * bool(self.corridor) + 4 * bool(self.enclosure)
        return wall_count + sum(obstacle.count_range[1] for obstacle in self.obstacles)

    @property
    def max_shape_count(self) -> int:
        """Of solids and floor markings."""
        patch_count = sum(patch.count_range[1] for patch in self.patches)
        return self.max_solid_count + patch_count + sum(line.segment_count for line in self.lines)

    @property
    def markings(self) -> list[tuple[Colour, Figure | Polyline]]:
        """The colour and the geometry of each patch and line."""
        patches = [(patch.colour, patch) for patch in self.patches]
        return [*patches, *((line.colour, line.points) for line in self.lines)]

    @property
    def _stripes_length(self) -> float:
        return self.stripes.max_count * self.stripes.width[1] if self.stripes else 0.0

    @property
    def corridor_length(self) -> float:
        return (self.corridor.length or self._stripes_length + 0.5) if self.corridor else 0.0

    @property
    def is_striped_corridor(self) -> bool:
        """Whether stripes are the only floor markings, and a corridor gives them a direction."""
        return bool(self.corridor and self.stripes and not (self.patches or self.lines))

    def build_solid_shapes(self) -> Shapes:
        """Return the walls and obstacles that are the same in every trial."""
        polylines: list[Any] = [self._get_path(w) for w in self.walls if not self.is_sampled(w)]
        if self.corridor:
            end, half_width = self.corridor_length, self.corridor.width / 2
            polylines.append(
                ((0, half_width), (end, half_width), (end, -half_width), (0, -half_width))
            )
        if self.enclosure:
            x, y = self.enclosure
            polylines.append(((0, 0), (x, 0), (x, y), (0, y), (0, 0)))
        obstacles = self._build_figures([o for o in self.obstacles if not self.is_sampled(o)])
        return concatenate_arrays([*map(build_segments, polylines), obstacles], Shape.dtype)

    def build_floor_shapes(self) -> Shapes:
        """Return the patches and lines that are the same in every trial."""
        patches = self._build_figures([p for p in self.patches if not self.is_sampled(p)])
        fixed_lines = [line for line in self.lines if not self.is_sampled(line.points)]
        lines = [line.build_shapes(self._get_path(line.points)) for line in fixed_lines]
        return concatenate_arrays([patches, *lines], Shape.dtype)

    def _get_path(self, points: Sequence[Position]) -> Floats:
        """Return the low end of each point's ranges, as a row (x, y)."""
        return np.array([self.get_point_ranges(point) for point in points], float)[:, :, 0]

    def _build_figures(self, figures: Sequence[Figure]) -> Shapes:
        """Return each figure at the low end of its ranges."""
        rows = []
        for figure in figures:
            length, width, radius, angle = (low for low, _ in figure.dimensions)
            axis = math.cos(math.radians(angle)), math.sin(math.radians(angle))
            (centre,), colour = self._get_path([figure.centre]), get_colour_index(figure)
            rows.append((*centre, *axis, length / 2, width / 2, radius, colour))
        return Shape.build_array(rows)

    @property
    def world(self) -> World:
        """The fixed solids and markings, and each lamp and zone at the low end of its ranges."""
        return _build_world(self)


def get_colour_index(figure: Figure) -> int:
    return COLOURS.index(figure.colour) if isinstance(figure, Patch) else 0


@functools.lru_cache(maxsize=MAX_VARIANTS)
def _build_world(arena: Arena) -> World:
    lamps = LightSource.build_array(
        [
            (x, y, lamp.power, lamp.above_walls, lamp.height or 0, lamp.intensity or 0)
            for lamp in arena.lamps
            for x, y in arena._get_path([lamp.position])
        ]
    )
    zones = arena._build_figures([zone for _, zone in sorted((arena.zones or {}).items())])
    shapes = arena.build_solid_shapes(), arena.build_floor_shapes()
    return World.from_layers(Layers(*shapes, lamps, zones))
