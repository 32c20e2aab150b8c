"""Proximity ray casts of bounded length, and the clearance within which they cannot hit."""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from bn_controller.common.arrays import Floats
from bn_controller.common.jit import make_jitable
from bn_controller.common.records import Record
from bn_controller.epuck import BODY_RADIUS
from epuck_sim.geometry import (
    Grid,
    Pose,
    Shape,
    compute_offset,
    compute_ray_length,
    get_cell_index,
    get_entry_range,
    get_entry_shape,
    rotate_vector,
    transform_to_world,
)
from epuck_sim.robot.error_model import RobotParameters
from epuck_sim.sensors.proximity import convert_ray_length
from epuck_sim.swarm import Swarm, get_pose

_TOLERANCE = 1e-9


class RaySegments(Record):
    """Each ray's relevant length, its endpoint in the robot's frame, and their bounding radius."""

    length: Annotated[Floats, np.float64, 8]
    x: Annotated[Floats, np.float64, 8]
    y: Annotated[Floats, np.float64, 8]
    radius: float
    thresholds: Annotated[Floats, np.float64, 8]  # the largest reading that changes an input


class Clearance(NamedTuple):
    """Lower bounds on the distance that the body and the ray segments can move without a hit.

    A convex shape lies behind the tangent at its nearest point, so only motion along the unit
    vector (x, y) reduces the distance to the nearest shape.
    """

    to_nearest_shape: float
    x: float
    y: float
    to_other_shapes: float
    body_only: float  # from the body alone, to any shape
    to_tangent: float  # from the centre


@make_jitable
def set_ray_length(
    segments: RaySegments, parameters: RobotParameters, sensor: int, length: float
) -> None:
    """Set one ray's length. `radius` never decreases, so the caller resets it for a new robot."""
    x = parameters.ray_x[sensor] + length * parameters.ray_cos[sensor]
    y = parameters.ray_y[sensor] + length * parameters.ray_sin[sensor]
    segments.length[sensor], segments.x[sensor], segments.y[sensor] = length, x, y
    segments.radius = max(segments.radius, math.sqrt(x * x + y * y), BODY_RADIUS)


@make_jitable
def cast_rays(
    walls: Grid, parameters: RobotParameters, segments: RaySegments, pose: Pose, rays: Floats
) -> tuple[Clearance, bool]:
    """Write each hit's distance to `rays`. Return the clearance, and whether any ray hit."""
    for sensor in range(8):
        rays[sensor] = math.inf
    cell = get_cell_index(walls, pose.x, pose.y)
    body_distance, any_hit = walls.unlisted_distances[cell], False
    nearest, x, y, others = math.inf, 0.0, 0.0, body_distance - segments.radius
    to_tangent = math.inf
    for entry in get_entry_range(walls, cell):
        shape = get_entry_shape(walls, entry)
        distance, margin, dx, dy, hit = cast_rays_at_shape(shape, parameters, segments, pose, rays)
        body_distance, any_hit = min(body_distance, distance), any_hit | hit
        others = min(others, max(nearest, margin))
        if margin < nearest:
            nearest, x, y, to_tangent = margin, dx, dy, distance
    return Clearance(nearest, x, y, others, body_distance - BODY_RADIUS, to_tangent), any_hit


@make_jitable
def cast_swarm_rays(
    walls: Grid,
    swarm: Swarm,
    index: int,
    parameters: RobotParameters,
    segments: RaySegments,
    rays: Floats,
) -> bool:
    """As `cast_rays`, for robot `index` among the others. Returns whether any ray hit."""
    body, any_hit = swarm.bodies[index], False
    pose, max_square = get_pose(body), (segments.radius + BODY_RADIUS) ** 2
    if body.wall_distance <= segments.radius:
        _, any_hit = cast_rays(walls, parameters, segments, pose, rays)
    else:
        for sensor in range(8):
            rays[sensor] = math.inf
    for entry in range(body.near_count):
        other: Any = swarm.bodies[swarm.near[index, entry]]
        if (other.x - body.x) ** 2 + (other.y - body.y) ** 2 <= max_square:
            any_hit |= cast_rays_at_shape(other, parameters, segments, pose, rays)[4]
    return any_hit


@make_jitable
def cast_rays_at_shape(
    shape: Shape, parameters: RobotParameters, segments: RaySegments, pose: Pose, rays: Floats
) -> tuple[float, float, float, float, bool]:
    """Return the centre's and the segments' distance to the tangent, its normal, and any hit."""
    dx, dy = compute_offset(shape, pose.x, pose.y)
    forward, left = rotate_vector(dx, dy, pose.cos, -pose.sin)
    offset_length = math.sqrt(dx * dx + dy * dy)
    distance, max_projection, hit = offset_length - shape.radius, 0.0, False
    for sensor in range(8):
        projection = segments.x[sensor] * forward + segments.y[sensor] * left
        max_projection = max(max_projection, projection)
    if max_projection >= distance * offset_length:
        for sensor in range(8):
            if segments.x[sensor] * forward + segments.y[sensor] * left >= distance * offset_length:
                length = compute_sensor_distance(shape, parameters, pose, sensor)
                if length <= segments.length[sensor]:
                    rays[sensor], hit = min(rays[sensor], length), True
    reciprocal = 1 / offset_length
    margin = distance - max(BODY_RADIUS, max_projection * reciprocal)
    return distance, margin, dx * reciprocal, dy * reciprocal, hit


@make_jitable
def compute_sensor_distance(
    shape: Shape, parameters: RobotParameters, pose: Pose, sensor: int
) -> float:
    x, y = transform_to_world(pose, parameters.ray_x[sensor], parameters.ray_y[sensor])
    cos, sin = parameters.ray_cos[sensor], parameters.ray_sin[sensor]
    cos, sin = rotate_vector(cos, sin, pose.cos, pose.sin)
    return compute_ray_length(shape, x, y, cos, sin)


@make_jitable
def reduce_clearance(
    clearance: Clearance,
    start: Pose,
    end: Pose,
    distance_travelled: float,
    rotation_arc_length: float,
) -> Clearance:
    """Return the clearance that remains after a motion from `start` to `end`."""
    approach = (end.x - start.x) * clearance.x + (end.y - start.y) * clearance.y
    nearest = clearance.to_nearest_shape - approach - rotation_arc_length
    others = clearance.to_other_shapes - distance_travelled - rotation_arc_length
    body_only, to_tangent = (
        clearance.body_only - distance_travelled,
        clearance.to_tangent - approach,
    )
    return Clearance(nearest, clearance.x, clearance.y, others, body_only, to_tangent)


@make_jitable
def can_sense_tangent(
    clearance: Clearance, parameters: RobotParameters, segments: RaySegments, pose: Pose, tick: int
) -> bool:
    """Whether the nearest shape can touch the body, or change an input with this tick's noise."""
    forward, left = rotate_vector(clearance.x, clearance.y, pose.cos, -pose.sin)
    distance = clearance.to_tangent - _TOLERANCE
    for sensor in range(8):
        if segments.x[sensor] * forward + segments.y[sensor] * left >= distance:
            gap = distance - parameters.ray_x[sensor] * forward - parameters.ray_y[sensor] * left
            length = gap / (
                parameters.ray_cos[sensor] * forward + parameters.ray_sin[sensor] * left
            )
            if convert_ray_length(parameters, tick, sensor, length) <= segments.thresholds[sensor]:
                return True
    return distance <= BODY_RADIUS
