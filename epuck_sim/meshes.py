"""An arena's floor as triangles, for rviz and for PyBullet's window."""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from epuck_sim.geometry import Shape
from epuck_sim.trials import Trial

Vertex = tuple[float, float, float]

GREY_LEVELS = 0.02, 0.5, 1.0  # in the order of `COLOURS`
WALL_COLOUR = 0.75, 0.45, 0.25


def triangulate_floor(trial: Trial) -> Iterator[tuple[list[Vertex], int]]:
    """Yield the vertices and colour of the floor, each stripe and each marking, in ascending z."""
    (left, bottom), (right, top) = trial.world.compute_bounds()
    floor_colour = trial.colours[0]
    bands = [
        ((left, right), floor_colour),
        *zip(pairwise(trial.edges), trial.colours[1:], strict=True),
    ]
    layers = [
        ([(start, bottom), (end, bottom), (end, top), (start, top)], colour)
        for i, ((start, end), colour) in enumerate(bands)
        if i == 0 or colour != floor_colour
    ]
    layers += [(build_polygon(shape), shape.colour) for shape in trial.world.patches.shapes]
    for layer, ((first, *others), colour) in enumerate(layers):
        z = 0.004 * (layer / len(layers) - 1.5) if layer else -0.01
        fan = [vertex for pair in pairwise(others) for vertex in (first, *pair)]
        yield [(float(x), float(y), z) for x, y in fan], colour


def build_polygon(shape: Shape, corner_point_count: int | None = None) -> list[tuple[float, float]]:
    """Return a rounded box's vertices, anticlockwise. The default point count is the minimum."""
    if corner_point_count is None:
        corner_point_count = (3 if shape.half_length else 9) if shape.radius else 1
    points = []
    for quadrant, (along, across) in enumerate([(1, 1), (-1, 1), (-1, -1), (1, -1)]):
        for angle in np.linspace(quadrant, quadrant + 1, corner_point_count) * math.pi / 2:
            u = along * shape.half_length + shape.radius * math.cos(angle)
            v = across * shape.half_width + shape.radius * math.sin(angle)
            ux, uy = shape.ux, shape.uy
            points.append((shape.x + u * ux - v * uy, shape.y + u * uy + v * ux))
    return points
