"""The compiled geometry compared with reference implementations on polygon outlines."""

import math
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from epuck_sim.backends.motion import apply_displacement, compute_arc
from epuck_sim.geometry import (
    Pose,
    build_segments,
    compute_clearance,
    compute_distance,
    compute_outline,
    compute_ray_length,
)
from epuck_sim.world.schema import Arena, Obstacle

seeds = st.integers(0, 2**32)
OUTLINE_ERROR = 3e-5


def sample_shape(rng):
    centre, size = tuple(rng.uniform(-0.3, 0.3, 2)), tuple(rng.uniform(0.05, 0.4, 2))
    return [
        Arena(obstacles=[Obstacle(centre=centre, radius=size[0])]).build_solid_shapes(),
        Arena(
            obstacles=[Obstacle(centre=centre, size=size, angle=rng.uniform(0, 360))]
        ).build_solid_shapes(),
        build_segments([centre, size]),
    ][rng.integers(3)][0]


def list_edges(shape):
    return [(complex(*a), complex(*b)) for a, b in pairwise(compute_outline(shape))]


def compute_reference_distance(shape, point):
    distances, sides = [], []
    for a, b in list_edges(shape):
        relative = (point - a) / (b - a)
        distances.append(abs(a + min(max(relative.real, 0), 1) * (b - a) - point))
        sides.append(relative.imag > 0)
    return min(distances) * (-1 if len(sides) > 1 and all(sides) else 1)


def compute_reference_ray_length(shape, point, direction):
    hits = [math.inf]
    for a, b in list_edges(shape):
        a, b = (a - point) / direction, (b - point) / direction
        if a.imag * b.imag < 0:
            hits.append(a.real + (b.real - a.real) * a.imag / (a.imag - b.imag))
    return min(hit for hit in hits if hit >= 0)


@given(seeds)
def test_distances_and_rays_match_polygon_reference(seed):
    rng = np.random.default_rng(seed)
    shape = sample_shape(rng)
    for x, y, angle in rng.uniform(-1, 1, (5, 3)) * (0.6, 0.6, math.pi):
        point, direction = complex(x, y), np.exp(1j * angle)
        expected_distance = compute_reference_distance(shape, point)
        assert compute_distance(shape, x, y) == pytest.approx(expected_distance, abs=OUTLINE_ERROR)
        expected_length = (
            0 if expected_distance < 0 else compute_reference_ray_length(shape, point, direction)
        )
        assert compute_ray_length(shape, x, y, direction.real, direction.imag) == pytest.approx(
            expected_length, abs=1e-3
        )


@given(seeds)
def test_grid_clearance_is_exact_nearby_and_lower_bound_elsewhere(seed):
    rng = np.random.default_rng(seed)
    figures = [Obstacle(centre=tuple(centre), radius=0.03) for centre in rng.uniform(0, 2, (12, 2))]
    walls = Arena(enclosure=(2, 2), obstacles=figures).world.walls
    for x, y in rng.uniform(-0.5, 2.5, (20, 2)):
        expected = min(compute_distance(shape, x, y) for shape in walls.shapes)
        assert min(expected, 0.137) <= compute_clearance(walls, x, y) <= expected


@given(st.floats(-0.02, 0.02), st.floats(-1.2, 1.2), st.floats(-math.pi, math.pi))
def test_arc_matches_integrated_velocity(arc_length, rotation, heading):
    fractions = (np.arange(2000) + 0.5) / 2000
    end = 1 + 2j + arc_length * np.exp(1j * (heading + rotation * fractions)).mean()
    pose = apply_displacement(
        Pose(1.0, 2.0, math.cos(heading), math.sin(heading)), compute_arc(arc_length, rotation)
    )
    expected = end.real, end.imag, math.cos(heading + rotation), math.sin(heading + rotation)
    assert pose == pytest.approx(expected, abs=1e-9)
