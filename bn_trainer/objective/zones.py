"""What the terms that name a zone share."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from bn_controller.common.arrays import Floats
from bn_controller.common.jit import make_jitable
from bn_trainer.objective.term import Bound, StartSample, TaskContext, TermParameters, TickResult
from epuck_sim.geometry import Point, Shapes, compute_bounding_radius, compute_distance
from epuck_sim.world.figures import NO_INDEX
from epuck_sim.world.free_space import Region, compute_row_clearances
from epuck_sim.world.schema import MAX_ZONES, Arena, Position, ZoneName

ZoneNames = Annotated[tuple[ZoneName, ...], Field(min_length=1, max_length=MAX_ZONES)]


class ZoneListParameters(TermParameters):
    zones: Annotated[NDArray[np.int16], np.int16, MAX_ZONES]
    zone_count: int


def build_zone_list(task: TaskContext, names: Sequence[str]) -> dict[str, Any]:
    """The values of `ZoneListParameters`."""
    indices = np.searchsorted(task.arena.zone_names, names)
    return {"zones": np.resize(indices, MAX_ZONES), "zone_count": len(names)}


def encode_point(arena: Arena, point: Position) -> tuple[int, float, float]:
    """The arguments of `resolve_point` for a zone's name or fixed coordinates."""
    if isinstance(point, str):
        return arena.zone_names.index(point), 0, 0
    return NO_INDEX, point[0][0], point[1][0]


@make_jitable
def resolve_point(zones: Shapes, zone: int, x: float, y: float) -> Point:
    return (x, y) if zone == NO_INDEX else (zones[zone].x, zones[zone].y)


@make_jitable
def compute_zone_distance(tick: TickResult, zone: int) -> float:
    """From the robot's centre to the zone; 0 inside it."""
    return max(compute_distance(tick.trial.world.zones[zone], tick.pose.x, tick.pose.y), 0.0)


def get_sampled_zones(sample: StartSample, name: str) -> Any:
    """The shape of the zone `name` for each start."""
    return sample.zones[:, sample.task.arena.zone_names.index(name)]


def get_centres(shapes: Any) -> Floats:
    return np.column_stack([shapes["x"], shapes["y"]])


def compute_start_distances(sample: StartSample, name: str) -> Floats:
    """From each start to the zone `name`; 0 inside it."""
    return compute_row_clearances(get_sampled_zones(sample, name)[:, None], sample.positions).clip(
        0
    )


def compute_region_gaps(sample: StartSample, region: Region, points: Floats) -> Floats:
    """A lower bound on the distance from each of `points` to a robot that starts in `region`."""
    task, lattice = sample.task, region.points
    if not region.is_bounded:
        points = np.clip(points, lattice.min(0), lattice.max(0))
    if (points == points[0]).all():
        distances = np.full(len(points), np.hypot(*(lattice - points[0]).T).min())
    else:
        from scipy.spatial import KDTree  # slow to import

        distances, _ = KDTree(lattice, balanced_tree=False).query(points)
    overshoot = task.max_speed * task.tick * bool(task.arena.corridor)  # past x = 0
    return distances - region.spacing / math.sqrt(2) - overshoot


def list_zone_bounds(
    key: str, names: Iterable[str], sample: StartSample, region: Region
) -> Iterator[Bound]:
    """The limits that walls impose on entering each of the zones `names`."""
    for name in dict.fromkeys(names):
        zones = get_sampled_zones(sample, name)
        gaps = compute_region_gaps(sample, region, get_centres(zones))
        is_unmet = region.start_mask & (gaps > compute_bounding_radius(zones))
        message = f"objective.{key}: walls keep the robot's centre out of the zone '{name}'"
        yield Bound(is_unmet, np.zeros(len(zones)), message)
