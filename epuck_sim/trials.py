"""Trials: a world with its stripes, and a robot's start pose and sampled errors."""

import functools
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numba
import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from bn_controller.common.arrays import Floats
from bn_controller.common.records import RecordArray
from bn_controller.common.schema import InputError, Schema
from bn_controller.epuck import BODY_RADIUS
from epuck_sim.robot.error_model import ErrorModel, RobotParameters
from epuck_sim.world.arrays import RAY_LENGTH, Layers, World, concatenate_arrays
from epuck_sim.world.free_space import compute_clearances, compute_row_clearances
from epuck_sim.world.sampling import get_layer_sampler, sample_stripes
from epuck_sim.world.schema import Arena, CoordinateRange, Length, ZoneName
from epuck_sim.world.table import WorldTable, build_world_table, get_world


class Start(Schema):
    """The start is (x, y), offset by `distance` along `bearing`. Each value is a range."""

    origin: ZoneName | None = None
    """A zone from whose centre x and y are measured."""
    x: CoordinateRange | None = None
    """By default 0, or without `origin` the last stripe edge."""
    y: CoordinateRange = (0, 0)
    distance: CoordinateRange = (0, 0)
    radius: Length | None = None
    """Instead of `distance`: the offset is uniform over a disc."""
    bearing: CoordinateRange = (0, 360)
    heading: CoordinateRange = (0, 360)
    gap: float = Field(default=0, ge=0, le=RAY_LENGTH)
    """A start with less clearance than this is resampled."""

    @model_validator(mode="after")
    def _validate_offset(self) -> Self:
        if self.radius and any(self.distance):
            raise ValueError("give either `radius` or `distance`")
        return self

    @property
    def distance_range(self) -> tuple[float, float]:
        return (0, self.radius) if self.radius else self.distance


class Trial(NamedTuple):
    """`colours[i]` is the floor's colour for x below `edges[i]` and from `edges[i - 1]`."""

    world: World
    robot_parameters: RobotParameters
    edges: Floats
    colours: NDArray[np.uint8]
    variant: int = 0
    swarm: Any = None
    """With several robots, the parameters of each. The first is `robot_parameters`."""

    def list_robots(self) -> list[RobotParameters]:
        return [self.robot_parameters] if self.swarm is None else list(self.swarm)

    @property
    def has_stripes(self) -> bool:
        return bool(np.isfinite(self.edges[0]))


class TrialArrays(NamedTuple):
    """A `TrialBatch` for kernels, which read it with `get_trial`."""

    worlds: WorldTable
    indices: NDArray[np.int64]  # a row is the four indices into `worlds`, and the variant
    robot_parameters: RecordArray[RobotParameters]
    edges: Floats
    colours: NDArray[np.uint8]


@numba.njit(inline="always")  # expanded in its callers: numba cannot return a record in a tuple
def get_trial(trials: TrialArrays, row: int) -> Trial:
    world, variant = get_world(trials.worlds, trials.indices[row]), trials.indices[row, 4]
    parameters = trials.robot_parameters[row]
    return Trial(world, parameters, trials.edges[row], trials.colours[row], variant)


@dataclass(frozen=True, eq=False)
class TrialBatch:
    """One trial per row, and each distinct world once. Rows of `edges` are padded with `inf`."""

    worlds: tuple[World, ...]
    world_indices: NDArray[np.int64]
    robot_parameters: RecordArray[RobotParameters]
    edges: Floats
    colours: NDArray[np.uint8]
    variants: NDArray[np.int64]
    sampled_layers: Layers | None = None
    """A layer that is not empty in a trial's row replaces that layer of its world."""
    swarms: Any = None
    """With several robots, a row of `Trial.swarm` for each trial."""

    @classmethod
    def from_world(
        cls,
        world: World,
        parameters: RecordArray[RobotParameters],
        edges: Floats,
        colours: NDArray[np.uint8],
        variant: int = 0,
    ) -> "TrialBatch":
        zeros = np.zeros(len(parameters), np.int64)
        return cls((world,), zeros, parameters, edges, colours, zeros + variant)

    @classmethod
    def from_trial(cls, trial: Trial) -> "TrialBatch":
        parameters = RobotParameters.build_array([trial.robot_parameters])
        floor = trial.edges[None], trial.colours[None]
        batch = cls.from_world(trial.world, parameters, *floor, trial.variant)
        return batch if trial.swarm is None else replace(batch, swarms=trial.swarm[None])

    @classmethod
    def concatenate_batches(cls, *batches: "TrialBatch") -> "TrialBatch":
        entries: dict[Hashable, tuple[int, World]] = {}
        world_indices = []
        for batch in batches:
            indices = [
                entries.setdefault(w.compute_key(), (len(entries), w))[0] for w in batch.worlds
            ]
            world_indices.append(np.array(indices, np.int64)[batch.world_indices])
        swarms = [batch.swarms for batch in batches if batch.swarms is not None]
        return cls(
            tuple(world for _, world in entries.values()),
            np.concatenate(world_indices),
            concatenate_arrays((b.robot_parameters for b in batches), RobotParameters.dtype),
            _stack_stripes([batch.edges for batch in batches]),
            _stack_stripes([batch.colours for batch in batches]),
            np.concatenate([batch.variants for batch in batches]),
            _stack_layers(batches),
            np.concatenate(swarms, dtype=RobotParameters.dtype) if swarms else None,
        )

    @property
    def size(self) -> int:
        return len(self.robot_parameters)

    @property
    def positions(self) -> Floats:
        """The start of each trial, as a row (x, y)."""
        return np.column_stack([self.robot_parameters["x"], self.robot_parameters["y"]])

    @property
    def zones(self) -> Any:
        """A row of shapes for each trial. All trials must be of one arena."""
        if self.sampled_layers:
            return self.sampled_layers.zones
        zones = np.asarray(self.worlds[0].zones)
        return np.broadcast_to(zones, (self.size, len(zones)))

    @functools.cached_property
    def arrays(self) -> TrialArrays:
        """The grids of sampled layers are built here, so only for trials that are run."""
        table, indices = build_world_table(self.worlds, self.world_indices, self.sampled_layers)
        indices = np.column_stack([indices, self.variants])
        return TrialArrays(table, indices, self.robot_parameters, self.edges, self.colours)

    def list_trials(self) -> list[Trial]:
        worlds = [self.worlds[index] for index in self.world_indices]
        if self.sampled_layers:
            worlds = [get_world(self.arrays.worlds, row) for row in self.arrays.indices]
        rows = self.robot_parameters, self.edges, self.colours, self.variants.tolist()
        swarms = [None] * self.size if self.swarms is None else self.swarms
        return list(map(Trial, worlds, *rows, swarms))

    def select_rows(self, rows: slice | Iterable[int]) -> "TrialBatch":
        rows = np.arange(self.size)[rows] if isinstance(rows, slice) else np.fromiter(rows, int)
        used_indices, world_indices = np.unique(self.world_indices[rows], return_inverse=True)
        layers = self.sampled_layers
        return TrialBatch(
            tuple(self.worlds[index] for index in used_indices),
            world_indices,
            self.robot_parameters[rows],
            self.edges[rows],
            self.colours[rows],
            self.variants[rows],
            layers and Layers(*(layer.take(rows, axis=0) for layer in layers)),
            None if self.swarms is None else self.swarms[rows],
        )

    def compute_start_clearances(self) -> Floats:
        """The distance from each start to the nearest solid. All trials must be of one arena."""
        if self.sampled_layers and self.sampled_layers.solids.size:
            return compute_row_clearances(self.sampled_layers.solids, self.positions)
        return compute_clearances(self.worlds[0].walls, self.positions)


def _stack_stripes(arrays: Sequence[Any]) -> Any:
    """Stack `edges` or `colours`, and repeat the last column of the narrower ones."""
    width = max(array.shape[1] for array in arrays)
    return np.vstack(
        [a if a.shape[1] == width else a.take(range(width), 1, mode="clip") for a in arrays]
    )


def _stack_layers(batches: Sequence[TrialBatch]) -> Layers | None:
    starts = np.cumsum([0, *(batch.size for batch in batches)])
    parts = [
        (i, b.sampled_layers) for i, b in zip(starts, batches, strict=False) if b.sampled_layers
    ]
    if not parts:
        return None
    stacks = []
    for arrays in zip(*(layers for _, layers in parts), strict=True):
        stack = np.zeros((starts[-1], max(array.shape[1] for array in arrays)), arrays[0].dtype)
        stack["x"] = np.nan
        for (start, _), array in zip(parts, arrays, strict=True):
            stack[start : start + len(array), : array.shape[1]] = array
        stacks.append(stack)
    return Layers(*stacks)


def sample_trials(
    arena: Arena,
    start: Start,
    errors: ErrorModel,
    count: int,
    rng: np.random.Generator,
    world: World | None = None,
) -> TrialBatch:
    """Sample `count` trials whose starts overlap no solid: in `world`, or each in its own."""
    is_sampled = world is None and get_layer_sampler(arena).is_active
    batches: list[TrialBatch] = []
    accepted_count = sampled_count = 0
    while accepted_count < count:
        if sampled_count >= 1000 and accepted_count < sampled_count / 100:
            raise InputError("the robot would start inside a wall or an obstacle; move the start")
        size = count - accepted_count + 16 if is_sampled else max(count, 64)
        batch, is_valid = sample_unchecked_trials(arena, start, errors, size, rng, world)
        is_valid &= batch.compute_start_clearances() > BODY_RADIUS + start.gap
        accepted_rows = np.flatnonzero(is_valid)[: count - accepted_count]
        if len(accepted_rows) == batch.size == count:
            return batch  # a copy would cost as much as the sampling
        batches.append(batch.select_rows(accepted_rows))
        accepted_count += len(accepted_rows)
        sampled_count += batch.size
    return batches[0] if len(batches) == 1 else TrialBatch.concatenate_batches(*batches)


def sample_unchecked_trials(
    arena: Arena,
    start: Start,
    errors: ErrorModel,
    count: int,
    rng: np.random.Generator,
    world: World | None = None,
) -> tuple[TrialBatch, NDArray[np.bool_]]:
    """Return trials whose starts may overlap a solid, and for each whether `arena.gap` holds."""
    edges, colours = sample_stripes(arena, count, rng)
    parameters = sample_robots(start, errors, count, rng, get_default_x(start, edges))
    batch = TrialBatch.from_world(world or arena.world, parameters, edges, colours)
    is_valid = np.ones(count, bool)
    if world is None and (sampler := get_layer_sampler(arena)).is_active:
        layers, is_valid = sampler.sample_layers(count, rng)
        batch = replace(batch, sampled_layers=layers)
    add_origins(parameters, arena, start, batch)
    return batch, is_valid


def get_default_x(start: Start, edges: Floats) -> Floats:
    """The x of each trial, if `start` states none."""
    return edges.max(axis=1, where=np.isfinite(edges) & (not start.origin), initial=0)


def sample_robots(
    start: Start, errors: ErrorModel, count: int, rng: np.random.Generator, default_x: Floats
) -> RecordArray[RobotParameters]:
    """Their positions are relative to `start.origin`."""
    if start.radius:
        radius = start.radius * np.sqrt(rng.random(count))
    else:
        radius = rng.uniform(*start.distance, count)
    bearing = np.radians(rng.uniform(*start.bearing, count))
    parameters = errors.sample_parameters(count, rng)
    x = rng.uniform(*start.x, count) if start.x else default_x
    parameters["x"] = x + radius * np.cos(bearing)
    parameters["y"] = rng.uniform(*start.y, count) + radius * np.sin(bearing)
    parameters["heading"] = np.radians(rng.uniform(*start.heading, count))
    return parameters


def add_origins(robots: Any, arena: Arena, start: Start, trials: TrialBatch) -> None:
    """Make positions absolute. The last axis of `robots` has one entry for each of `trials`."""
    if start.origin:
        origins = trials.zones[:, arena.zone_names.index(start.origin)]
        robots["x"] += origins["x"]
        robots["y"] += origins["y"]
