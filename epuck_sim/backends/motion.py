"""Kinematic motion: a disc with exact differential drive that slides along walls."""

import math
from typing import Annotated

import numpy as np

from bn_controller.common.arrays import Floats
from bn_controller.common.jit import inline, kernel, make_jitable
from bn_controller.common.records import Record
from bn_controller.epuck import BODY_RADIUS
from epuck_sim.geometry import (
    Grid,
    Point,
    Pose,
    Shape,
    compute_distance,
    compute_offset,
    get_cell_index,
    get_entry_range,
    get_entry_shape,
    rotate_vector,
    transform_to_world,
)
from epuck_sim.robot.error_model import RobotParameters
from epuck_sim.robot.motors import compute_body_velocity

_CONTACT_DISTANCE = BODY_RADIUS - 1e-9  # the tolerance keeps a resolved overlap from recurring
_MAX_SMALL_ANGLE = 0.2  # rad
MAX_ARC_COUNT = 32

_ArcColumn = Annotated[Floats, np.float64, MAX_ARC_COUNT]


class Arcs(Record, aligned=True):
    """The arguments and the results of `compute_arc` for consecutive ticks."""

    lengths: _ArcColumn
    angles: _ArcColumn
    x: _ArcColumn
    y: _ArcColumn
    cos: _ArcColumn
    sin: _ArcColumn


@inline
def compute_arc(arc_length: float, angle: float) -> Pose:
    """Return the end pose of an arc of `arc_length` m and `angle` rad, relative to its start."""
    if abs(angle) < _MAX_SMALL_ANGLE:
        return _compute_small_arc(arc_length, angle)
    half_angle = angle / 2
    return _build_arc(
        arc_length, half_angle, math.cos(half_angle), math.sin(half_angle) / half_angle
    )


@inline
def _compute_small_arc(arc_length: float, angle: float) -> Pose:
    """Here the Taylor series is as accurate as libm, and can be vectorised."""
    half_angle = angle / 2
    square = half_angle * half_angle
    cos = 1 + square * (-1 / 2 + square * (1 / 24 + square * (-1 / 720 + square * (1 / 40320))))
    sinc = 1 + square * (-1 / 6 + square * (1 / 120 + square * (-1 / 5040)))
    return _build_arc(arc_length, half_angle, cos, sinc)


@inline
def _build_arc(arc_length: float, half_angle: float, cos: float, sinc: float) -> Pose:
    sin, chord = half_angle * sinc, arc_length * sinc
    return Pose(chord * cos, chord * sin, 1 - 2 * sin * sin, 2 * sin * cos)


@inline
def fill_arcs(
    arcs: Arcs, robot: RobotParameters, command: Point, period: float, first_tick: int, count: int
) -> None:
    """Compute the motion of `count` ticks of `period` seconds under one command."""
    if count > 1:
        _fill_lanes(arcs, robot, command, period, first_tick, count)
        return
    speed, turn_rate = compute_body_velocity(robot, first_tick, command[0], command[1])
    arcs.lengths[0], arcs.angles[0] = speed * period, turn_rate * period
    arcs.x[0], arcs.y[0], arcs.cos[0], arcs.sin[0] = compute_arc(speed * period, turn_rate * period)


@kernel
def _fill_lanes(
    arcs: Arcs, robot: RobotParameters, command: Point, period: float, first_tick: int, count: int
) -> None:
    """Separate loops, so that each runs in SIMD lanes."""
    large_count = 0
    for i in range(count):
        speed, turn_rate = compute_body_velocity(robot, first_tick + i, command[0], command[1])
        arcs.lengths[i], arcs.angles[i] = speed * period, turn_rate * period
    for i in range(count):
        length, angle = arcs.lengths[i], arcs.angles[i]
        arcs.x[i], arcs.y[i], arcs.cos[i], arcs.sin[i] = _compute_small_arc(length, angle)
        large_count += abs(angle) >= _MAX_SMALL_ANGLE
    for i in range(count if large_count else 0):
        arcs.x[i], arcs.y[i], arcs.cos[i], arcs.sin[i] = compute_arc(
            arcs.lengths[i], arcs.angles[i]
        )


@inline
def apply_displacement(pose: Pose, displacement: Pose) -> Pose:
    x, y = transform_to_world(pose, displacement.x, displacement.y)
    cos, sin = rotate_vector(pose.cos, pose.sin, displacement.cos, displacement.sin)
    return Pose(x, y, cos, sin)


@inline
def resolve_collisions(walls: Grid, previous: Pose, pose: Pose) -> tuple[Pose, bool]:
    """Return the collision-free pose after a move from `previous`, and whether it had contact."""
    for iteration in range(4):
        wall_contact = False
        for entry in get_entry_range(walls, get_cell_index(walls, pose.x, pose.y)):
            pose, overlapped = _resolve_overlap(get_entry_shape(walls, entry), pose)
            wall_contact |= overlapped
        if not wall_contact:
            if _is_path_blocked(walls, previous, pose):
                break
            return pose, iteration > 0
    return Pose(previous.x, previous.y, pose.cos, pose.sin), True  # the robot only rotates


@kernel
def _is_path_blocked(walls: Grid, start: Pose, end: Pose) -> bool:
    """Return whether a move between collision-free poses crosses a wall or too narrow a gap."""
    dx, dy = end.x - start.x, end.y - start.y
    if dx * dx + dy * dy >= (2 * _CONTACT_DISTANCE) ** 2:  # no shorter move can cross a wall
        return True
    entries, close_count = get_entry_range(walls, get_cell_index(walls, end.x, end.y)), 0
    max_distance = BODY_RADIUS + 2 * (abs(dx) + abs(dy)) + 1e-6
    for entry in entries:
        close_count += compute_distance(get_entry_shape(walls, entry), end.x, end.y) < max_distance
    if close_count < 2:  # a gap has two sides
        return False
    left = right = math.inf
    for entry in entries:
        shape = get_entry_shape(walls, entry)
        x, y = _compute_segment_offset(shape, start.x, start.y, dx, dy)
        distance = math.sqrt(x * x + y * y) - shape.radius
        if dx * y > dy * x:
            left = min(left, distance)
        else:
            right = min(right, distance)
    return left + right < 2 * _CONTACT_DISTANCE - 1e-9


@make_jitable
def _compute_segment_offset(shape: Shape, x: float, y: float, dx: float, dy: float) -> Point:
    """Return the shortest offset to `shape` from the segment from (x, y) to (x + dx, y + dy).

    The distance is convex along the segment, so bisection on its slope finds the minimum.
    """
    low, high, fraction = 0.0, 1.0, 1.0
    for iteration in range(20):
        offset_x, offset_y = compute_offset(shape, x + fraction * dx, y + fraction * dy)
        slope = -(offset_x * dx + offset_y * dy)
        low, high = (fraction, high) if slope < 0 else (low, fraction)
        if low == high or abs(slope) < 1e-12:
            break
        fraction = (low + high) / 2 if iteration else 0.0  # test both endpoints first
    return offset_x, offset_y


@make_jitable
def _resolve_overlap(shape: Shape, pose: Pose) -> tuple[Pose, bool]:
    dx, dy = compute_offset(shape, pose.x, pose.y)
    offset_length = math.sqrt(dx * dx + dy * dy)
    if offset_length - shape.radius >= _CONTACT_DISTANCE:
        return pose, False
    depth = (BODY_RADIUS + shape.radius - offset_length) / max(offset_length, 1e-12)
    return Pose(pose.x - depth * dx, pose.y - depth * dy, pose.cos, pose.sin), True
