"""Feasibility checks for the terms that name a floor colour."""

import numpy as np

from bn_controller.common.arrays import Floats
from bn_controller.common.schema import InputError
from bn_controller.epuck import GROUND_POSITIONS
from bn_trainer.objective.term import StartSample
from epuck_sim.geometry import build_grid
from epuck_sim.world.free_space import compute_clearances
from epuck_sim.world.schema import COLOURS, Arena, Colour

_SENSOR_OFFSET = GROUND_POSITIONS[1, 0]  # from the robot's centre to the centre ground sensor


def require_reachable_colour(key: str, colour: Colour, sample: StartSample) -> None:
    if all(
        compute_colour_distances(sample.task.arena, colour, region.points).min() > region.spacing
        for region in sample.regions
    ):
        raise InputError(
            f"objective.{key}: the floor has no {colour} that the robot can reach; "
            "add it to the arena, or name another colour"
        )


def compute_colour_distances(arena: Arena, colour: Colour, points: Floats) -> Floats:
    """A lower bound on the travel from each point until the centre ground sensor is on `colour`."""
    is_sampled = any(name == colour and arena.is_sampled(item) for name, item in arena.markings)
    if is_sampled or colour == arena.floor or (arena.stripes and colour in arena.stripes.colours):
        return np.zeros(len(points))
    markings = arena.build_floor_shapes()
    grid = build_grid(markings[markings["colour"] == COLOURS.index(colour)], 2 * _SENSOR_OFFSET)
    return compute_clearances(grid, points) - _SENSOR_OFFSET
