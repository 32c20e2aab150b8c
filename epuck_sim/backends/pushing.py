"""The kinematic motion of several robots, which push each other as equal masses."""

import math

from bn_controller.common.jit import kernel, make_jitable
from bn_controller.epuck import BODY_RADIUS
from epuck_sim.backends.motion import apply_displacement, compute_arc, resolve_collisions
from epuck_sim.geometry import Grid, Pose, compute_clearance, rotate_vector
from epuck_sim.swarm import Body, Swarm, get_pose, update_lists

MAX_OVERLAP = 1e-3  # m, between two bodies

_CONTACT_DISTANCE = 2 * BODY_RADIUS - 1e-9
_ITERATION_COUNT = 3


@kernel
def move_swarm(swarm: Swarm, walls: Grid) -> None:
    """Move every body along its arc at once, and set its `contact`."""
    for body in swarm.bodies:
        body.previous_x, body.previous_y, body.contact = body.x, body.y, False
        if body.arc_length or body.angle:
            arc = compute_arc(body.arc_length, body.angle)
            body.x, body.y, body.ux, body.uy = apply_displacement(get_pose(body), arc)
            _resolve_wall_contact(body, walls)
    for _ in range(_ITERATION_COUNT):
        if _separate_bodies(swarm) <= MAX_OVERLAP / 10:
            break
    has_contact = False
    for body in swarm.bodies:
        if body.contact:
            has_contact = True
            _resolve_wall_contact(body, walls)
    while has_contact and _revert_blocked_moves(swarm, walls):
        pass
    update_lists(swarm)


@kernel
def _resolve_wall_contact(body: Body, walls: Grid) -> None:
    body.wall_distance = compute_clearance(walls, body.x, body.y)
    step = abs(body.x - body.previous_x) + abs(body.y - body.previous_y)
    if body.wall_distance <= BODY_RADIUS + step:
        previous = Pose(body.previous_x, body.previous_y, body.ux, body.uy)
        pose, contact = resolve_collisions(walls, previous, get_pose(body))
        if contact:
            body.x, body.y, body.contact = pose.x, pose.y, True
            body.wall_distance = compute_clearance(walls, body.x, body.y)


@make_jitable
def _separate_bodies(swarm: Swarm) -> float:
    """Returns the largest overlap."""
    max_overlap = 0.0
    for index, body in enumerate(swarm.bodies):
        for entry in range(body.earlier_count):
            other = swarm.bodies[swarm.near[index, entry]]
            dx, dy = other.x - body.x, other.y - body.y
            if dx * dx + dy * dy < _CONTACT_DISTANCE**2:
                max_overlap = max(max_overlap, _separate_pair(body, other))
    return max_overlap


@make_jitable
def _separate_pair(body: Body, other: Body) -> float:
    """Each yields by half of the overlap, which also limits how much sliding friction undoes."""
    dx, dy = other.x - body.x, other.y - body.y
    distance = max(math.sqrt(dx * dx + dy * dy), 1e-12)
    dx, dy, overlap = dx / distance, dy / distance, 2 * BODY_RADIUS - distance
    slip_x = body.x - body.previous_x - other.x + other.previous_x
    slip_y = body.y - body.previous_y - other.y + other.previous_y
    limit = body.friction * overlap
    x, y = rotate_vector(
        overlap / 2, min(max(slip_y * dx - slip_x * dy, -limit), limit) / 2, dx, dy
    )
    body.x, body.y, other.x, other.y = body.x - x, body.y - y, other.x + x, other.y + y
    body.contact = other.contact = True
    return overlap


@make_jitable
def _revert_blocked_moves(swarm: Swarm, walls: Grid) -> bool:
    """Two bodies that still overlap only rotate. Returns whether any position changed."""
    has_changed = False
    for index, body in enumerate(swarm.bodies):
        for entry in range(body.earlier_count):
            other = swarm.bodies[swarm.near[index, entry]]
            squared_distance = (other.x - body.x) ** 2 + (other.y - body.y) ** 2
            if squared_distance < (2 * BODY_RADIUS - MAX_OVERLAP) ** 2:
                has_changed |= _revert_move(body, walls) | _revert_move(other, walls)
    return has_changed


@kernel
def _revert_move(body: Body, walls: Grid) -> bool:
    has_moved = body.x != body.previous_x or body.y != body.previous_y
    body.x, body.y, body.contact = body.previous_x, body.previous_y, True
    body.wall_distance = compute_clearance(walls, body.x, body.y)
    return has_moved
