"""The model of the ground sensors."""

import math

import numpy as np

from bn_controller.common.arrays import Floats
from bn_controller.common.jit import make_jitable
from bn_controller.epuck import GROUND_POSITIONS
from epuck_sim.geometry import (
    Pose,
    compute_distance,
    get_cell_index,
    get_entry_range,
    get_entry_shape,
    transform_to_world,
)
from epuck_sim.robot.noise import sample_noise
from epuck_sim.trials import Trial

CENTRE_GROUND_SENSOR = 1
NOISE_CHANNELS = np.arange(2, 5)


@make_jitable
def read_ground(trial: Trial, pose: Pose, tick: int, out: Floats) -> tuple[float, int, int]:
    """Write `out`. Return the distance before any spot reaches an edge, and `get_floor_colour`."""
    parameters, safe_distance, centre_floor = trial.robot_parameters, math.inf, (0, 0)
    for sensor in range(3):
        x, y = transform_to_world(pose, GROUND_POSITIONS[sensor, 0], GROUND_POSITIONS[sensor, 1])
        level, edge_distance, colour, stripe = _read_floor(trial, x, y)
        if sensor == CENTRE_GROUND_SENSOR:
            centre_floor = colour, stripe
        level += parameters.ground_noise * sample_noise(parameters, tick, NOISE_CHANNELS[sensor])
        out[sensor] = min(max(level, 0.0), 1.0)
        safe_distance = min(safe_distance, edge_distance)
    return safe_distance - parameters.ground_spot / 2, centre_floor[0], centre_floor[1]


@make_jitable
def get_floor_colour(trial: Trial, pose: Pose) -> tuple[int, int]:
    """Return the true colour and the stripe index under the centre ground sensor."""
    position = GROUND_POSITIONS[CENTRE_GROUND_SENSOR]
    x, y = transform_to_world(pose, position[0], position[1])
    _, _, colour, stripe = _read_floor(trial, x, y)
    return colour, stripe


@make_jitable
def _read_floor(trial: Trial, x: float, y: float) -> tuple[float, float, int, int]:
    """Return the level at (x, y), the distance to an edge, the colour and the stripe index."""
    levels, spot_width = trial.robot_parameters.ground_levels, trial.robot_parameters.ground_spot
    stripe = _find_stripe_index(trial.edges, x)
    colour = int(trial.colours[stripe])
    level, edge_distance, neighbour = levels[colour], trial.edges[stripe] - x, stripe + 1
    if stripe and x - trial.edges[stripe - 1] < edge_distance:
        edge_distance, neighbour = x - trial.edges[stripe - 1], stripe - 1
    if edge_distance < spot_width / 2:
        level += (0.5 - edge_distance / spot_width) * (levels[trial.colours[neighbour]] - level)

    patches = trial.world.patches
    cell = get_cell_index(patches, x, y)
    edge_distance = min(edge_distance, patches.unlisted_distances[cell])
    for entry in get_entry_range(patches, cell):
        patch = get_entry_shape(patches, entry)
        distance = compute_distance(patch, x, y)
        edge_distance = min(edge_distance, abs(distance))
        if distance <= 0:
            colour = patch.colour
        if distance <= -spot_width / 2:
            level = levels[colour]
        elif distance < spot_width / 2:
            level += (0.5 - distance / spot_width) * (levels[patch.colour] - level)
    return level, edge_distance, colour, stripe


@make_jitable
def _find_stripe_index(edges: Floats, x: float) -> int:
    low, high = 0, len(edges) - 1
    while low < high:  # np.searchsorted would update reference counts on every call
        middle = (low + high) // 2
        low, high = (low, middle) if x < edges[middle] else (middle + 1, high)
    return low
