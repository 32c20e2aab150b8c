"""The model of the light sensors."""

import math

import numpy as np

from bn_controller.common.arrays import Floats
from bn_controller.common.jit import make_jitable
from bn_controller.epuck import BODY_HEIGHT, IR_HEIGHT
from epuck_sim.geometry import (
    Grid,
    Point,
    Pose,
    Shape,
    compute_ray_length,
    get_cell_index,
    get_entry_range,
    get_entry_shape,
    rotate_vector,
)
from epuck_sim.robot.error_model import RobotParameters
from epuck_sim.robot.noise import sample_noise, sample_uniform_noise
from epuck_sim.swarm import Swarm, is_shaded
from epuck_sim.trials import Trial
from epuck_sim.world.arrays import WALL_HEIGHT, WALL_QUERY_RADIUS, LightSource

NOISE_CHANNELS = np.array([*range(13, 21), *range(24, 32)])  # the factors, then the offsets
_MAX_SCANNED_SHAPES = 32  # to test so few is faster than to follow the ray through the grid


@make_jitable
def read_light(trial: Trial, pose: Pose, tick: int, out: Floats) -> None:
    read_shaded_light(trial, pose, tick, None, 0, out)


@make_jitable
def read_shaded_light(
    trial: Trial, pose: Pose, tick: int, swarm: Swarm | None, index: int, out: Floats
) -> None:
    """For robot `index` of `swarm`, whose other robots cast shadows."""
    world, parameters, wall_distance = trial.world, trial.robot_parameters, 0.0
    for sensor in range(8):
        out[sensor] = 0.0
    for lamp in world.lamps:
        dx, dy = lamp.x - pose.x, lamp.y - pose.y
        distance = max(math.sqrt(dx * dx + dy * dy), 1e-6)
        dx, dy = dx / distance, dy / distance
        if not lamp.above_walls:
            if swarm is not None:
                if is_shaded(
                    swarm, index, dx, dy, distance * _compute_low_share(lamp, BODY_HEIGHT)
                ):
                    continue
                wall_distance = swarm.bodies[index].wall_distance
            length = distance * _compute_low_share(lamp, WALL_HEIGHT)
            if length > wall_distance and is_occluded(world.walls, pose.x, pose.y, dx, dy, length):
                continue
        _add_lamp(lamp, parameters, distance, rotate_vector(dx, dy, pose.cos, -pose.sin), out)
    if parameters.light_noise:
        for sensor in range(8):
            noise = sample_noise(parameters, tick, NOISE_CHANNELS[sensor])
            out[sensor] *= 1 + parameters.light_noise * noise
    if parameters.light_offset:
        for sensor in range(8):
            noise = sample_uniform_noise(parameters, tick, NOISE_CHANNELS[8 + sensor])
            out[sensor] += parameters.light_offset * noise
    for sensor in range(8):
        out[sensor] = min(max(0.0, out[sensor]), 1.0)


@make_jitable
def _compute_low_share(lamp: LightSource, height: float) -> float:
    """The share of the ray to `lamp` that is below `height`."""
    return (height - IR_HEIGHT) / (lamp.height - IR_HEIGHT) if lamp.height > height else 1.0


@make_jitable
def _add_lamp(
    lamp: LightSource, parameters: RobotParameters, distance: float, direction: Point, out: Floats
) -> None:
    forward, left = direction
    squared_distance = distance**2 + max(lamp.height - IR_HEIGHT, 0.0) ** 2
    if not lamp.intensity:
        level = lamp.power * parameters.lamp_gain / squared_distance
        for sensor in range(8):
            cos = forward * parameters.light_cos[sensor] + left * parameters.light_sin[sensor]
            out[sensor] += level * max(cos, 0.0)
    elif squared_distance <= (2.5 * lamp.intensity) ** 2:
        level = parameters.lamp_gain * math.exp(-2 * math.sqrt(squared_distance) / lamp.intensity)
        for sensor in range(8):
            cos = forward * parameters.light_cos[sensor] + left * parameters.light_sin[sensor]
            out[sensor] += level * _compute_linear_response(min(max(cos, 0.0), 1.0))


@make_jitable
def _compute_linear_response(cos: float) -> float:
    """1 - angle / 90 degrees, to 1e-4. The cubic is fitted, since `acos` cannot be vectorised."""
    return 1 - math.sqrt(1 - cos) * (1 + cos * (-0.13527 + cos * (0.04747 - 0.01195 * cos)))


@make_jitable
def is_occluded(walls: Grid, x: float, y: float, dx: float, dy: float, length: float) -> bool:
    """Whether a solid lies within `length` of (x, y), along a unit vector."""
    length -= 1e-3  # the wall that a lamp is mounted on does not occlude it
    if len(walls.shapes) <= _MAX_SCANNED_SHAPES and length > 2 * WALL_QUERY_RADIUS:
        is_blocked = False
        for shape in walls.shapes:
            is_blocked = is_blocked or _blocks_ray(shape, x, y, dx, dy, length)
        return is_blocked
    ray_distance = 0.0
    while ray_distance < length:
        cell = get_cell_index(walls, x + ray_distance * dx, y + ray_distance * dy)
        for entry in get_entry_range(walls, cell):
            if _blocks_ray(get_entry_shape(walls, entry), x, y, dx, dy, length):
                return True
        ray_distance += walls.unlisted_distances[cell]
    return False


@make_jitable
def _blocks_ray(shape: Shape, x: float, y: float, dx: float, dy: float, length: float) -> bool:
    """Most shapes are rejected without a division: they lie beside the ray, or it beside them."""
    offset_x, offset_y = x - shape.x, y - shape.y
    start, slope = offset_y * shape.ux - offset_x * shape.uy, dy * shape.ux - dx * shape.uy
    end, half_width = start + slope * length, shape.half_width + shape.radius
    extent = abs(slope) * shape.half_length + half_width
    if (abs(offset_x * dy - offset_y * dx) > extent) | (
        abs(start + end) - abs(end - start) > 2 * half_width
    ):
        return False
    return compute_ray_length(shape, x, y, dx, dy) < length
