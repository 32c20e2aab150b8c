"""Several robots in one world: their bodies, and lists of the robots near each.

The lists include a margin, so they are rebuilt only once a robot has moved half of it.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bn_controller.common.arrays import Floats
from bn_controller.common.jit import kernel, make_jitable
from bn_controller.common.records import Record, RecordArray
from bn_controller.common.splitmix import compute_splitmix
from bn_controller.epuck import BODY_RADIUS
from epuck_sim.geometry import Grid, Pose, compute_clearance
from epuck_sim.robot.error_model import RobotParameters
from epuck_sim.world.arrays import RAY_LENGTH

MAX_ROBOTS = 10_000
LANE_COUNT = 16  # a loop over a multiple of this runs wholly in SIMD lanes
PACKET_TICKS = 11  # a packet counts on the tick of its arrival, and on the next ten

_MARGIN = 0.1
_NEAR_RADIUS = 2 * BODY_RADIUS + RAY_LENGTH + _MARGIN
_NO_ROBOT = -1


class Body(Record):
    """It has the fields of a `Shape` in another order: numba warns of a record's subtype."""

    radius: float
    x: float
    y: float
    ux: float  # the heading
    uy: float
    half_length: float
    half_width: float
    key: np.uint64  # odd and random
    friction: float
    arc_length: float  # of its next move
    angle: float
    previous_x: float  # before its last move
    previous_y: float
    indexed_x: float  # when the lists were built
    indexed_y: float
    wall_distance: float  # from the centre; a lower bound
    contact: int
    is_broadcasting: int
    earlier_count: int  # the first entries of `near`: those with a lower index
    near_count: int
    far_count: int
    next_in_cell: int


class Swarm(NamedTuple):
    """Row i of each array but `cells` and the buffers belongs to robot i."""

    bodies: RecordArray[Body]
    near: NDArray[np.uint16]  # the robots that it may touch, or detect by proximity
    far: NDArray[np.uint16]  # the robots within `sight_radius`, and some more
    sight_radius: float
    cells: NDArray[np.int64]  # a square grid that wraps around; each holds a list's first robot
    packets: NDArray[np.int64]  # sums for each of the last `PACKET_TICKS` ticks, then their total
    offsets: Floats  # a buffer: x and y for each entry of one row of `far`
    senders: NDArray[np.uint16]  # a buffer

    @classmethod
    def allocate(cls, robot_count: int, packet_range: float) -> "Swarm":
        sight_radius = max(packet_range + BODY_RADIUS, _NEAR_RADIUS)
        near, far = (
            np.zeros((robot_count, min(robot_count, _count_discs(radius))), np.uint16)
            for radius in (_NEAR_RADIUS, sight_radius + _MARGIN)
        )
        cells = np.zeros((max(math.isqrt(robot_count), 3),) * 2, np.int64)
        packets = np.zeros((robot_count, PACKET_TICKS + 1, 5), np.int64)
        buffers = np.zeros((2, far.shape[1] + LANE_COUNT)), np.zeros(far.shape[1], np.uint16)
        bodies = Body.allocate_array(robot_count)
        return cls(bodies, near, far, sight_radius, cells, packets, *buffers)


def _count_discs(radius: float) -> int:
    """An upper bound on the robots whose centres fit in a circle."""
    return math.ceil((radius / BODY_RADIUS + 1) ** 2)


@make_jitable
def get_pose(body: Body) -> Pose:
    return Pose(body.x, body.y, body.ux, body.uy)


@kernel
def reset_swarm(swarm: Swarm, walls: Grid, robots: RecordArray[RobotParameters]) -> None:
    for index, body in enumerate(swarm.bodies):
        robot = robots[index]
        body.x, body.y, body.radius = robot.x, robot.y, BODY_RADIUS
        body.ux, body.uy = math.cos(robot.heading), math.sin(robot.heading)
        body.wall_distance = compute_clearance(walls, body.x, body.y)
        body.friction = robot.friction
        body.contact = body.is_broadcasting = 0
        body.key = compute_splitmix(np.uint64(0), index + 1) | np.uint64(1)
        for row in range(PACKET_TICKS + 1):
            for column in range(swarm.packets.shape[2]):
                swarm.packets[index, row, column] = 0
    _build_lists(swarm)


@kernel
def update_lists(swarm: Swarm) -> None:
    """Call this after the robots have moved."""
    for body in swarm.bodies:
        if (body.x - body.indexed_x) ** 2 + (body.y - body.indexed_y) ** 2 > (_MARGIN / 2) ** 2:
            _build_lists(swarm)
            return


@kernel
def _build_lists(swarm: Swarm) -> None:
    bodies, side = swarm.bodies, len(swarm.cells)
    for column in range(side):
        for row in range(side):
            swarm.cells[column, row] = _NO_ROBOT
    for index, body in enumerate(bodies):
        body.indexed_x, body.indexed_y, body.near_count, body.far_count = body.x, body.y, 0, 0
        columns, rows = _list_cells(swarm, body.x), _list_cells(swarm, body.y)
        for column in columns:
            for row in rows:
                other = swarm.cells[column, row]
                while other != _NO_ROBOT:
                    dx, dy = bodies[other].x - body.x, bodies[other].y - body.y
                    _append_entry(swarm, index, other, dx * dx + dy * dy)
                    _append_entry(swarm, other, index, dx * dx + dy * dy)
                    other = bodies[other].next_in_cell
        body.earlier_count, body.next_in_cell = body.near_count, swarm.cells[columns[1], rows[1]]
        swarm.cells[columns[1], rows[1]] = index


@make_jitable
def _list_cells(swarm: Swarm, coordinate: float) -> tuple[int, int, int]:
    """The index of the cell at `coordinate`, between those of its two neighbours."""
    side = len(swarm.cells)
    cell = math.floor(coordinate / (swarm.sight_radius + _MARGIN)) % side
    return (cell if cell else side) - 1, cell, cell + 1 if cell + 1 < side else 0


@make_jitable
def _append_entry(swarm: Swarm, index: int, other: int, squared_distance: float) -> None:
    """Each entry is written, and kept only if in range: a branch would be mispredicted."""
    body, row = swarm.bodies[np.uint64(index)], np.uint64(index)
    swarm.near[row, np.uint64(body.near_count)] = swarm.far[row, np.uint64(body.far_count)] = other
    is_near = squared_distance < _NEAR_RADIUS**2
    is_far = squared_distance < (swarm.sight_radius + _MARGIN) ** 2
    body.near_count = min(body.near_count + is_near, swarm.near.shape[1] - 1)
    body.far_count = min(body.far_count + is_far, swarm.far.shape[1] - 1)


@make_jitable
def blocks_segment(x: float, y: float, dx: float, dy: float) -> bool:
    """Whether a robot at (x, y) lies on the segment from the origin to (dx, dy), ends excluded."""
    along, across, squared_length = x * dx + y * dy, x * dy - y * dx, dx * dx + dy * dy
    is_between = (along > 0) & (along < squared_length)
    return is_between & (across * across < BODY_RADIUS**2 * squared_length)


@make_jitable
def is_shaded(swarm: Swarm, index: int, dx: float, dy: float, length: float) -> bool:
    """Whether another robot lies within `length` of robot `index`, along a unit vector."""
    bodies, body, is_blocked = swarm.bodies, swarm.bodies[index], False
    segment = dx * length, dy * length
    if length < _NEAR_RADIUS - _MARGIN - BODY_RADIUS:
        for entry in range(body.near_count):
            other = bodies[swarm.near[index, entry]]
            is_blocked |= blocks_segment(other.x - body.x, other.y - body.y, *segment)
        return is_blocked
    step_count = int(length / swarm.sight_radius) + 1
    if 9 * step_count >= len(bodies):  # to test every robot is faster than to visit the cells
        for other in bodies:
            is_blocked |= blocks_segment(other.x - body.x, other.y - body.y, *segment)
        return is_blocked
    for step in range(step_count):
        distance = (step + 0.5) * swarm.sight_radius
        for column in _list_cells(swarm, body.x + distance * dx):
            for row in _list_cells(swarm, body.y + distance * dy):
                entry = swarm.cells[column, row]
                while entry != _NO_ROBOT:
                    other = bodies[entry]
                    if blocks_segment(other.x - body.x, other.y - body.y, *segment):
                        return True
                    entry = other.next_in_cell
    return False
