"""The model of the range-and-bearing board. A packet needs a line of sight, and may be lost."""

import math

import numpy as np

from bn_controller.common.arrays import Floats
from bn_controller.common.jit import make_jitable
from bn_controller.epuck import BODY_RADIUS
from epuck_sim.geometry import Grid, Pose, rotate_vector
from epuck_sim.robot.error_model import RobotParameters
from epuck_sim.robot.noise import CHANNELS_PER_WORD, sample_word
from epuck_sim.sensors.light import is_occluded
from epuck_sim.swarm import LANE_COUNT, PACKET_TICKS, Swarm, blocks_segment
from epuck_sim.trials import Trial

NOISE_CHANNELS = np.arange(36, 36 + CHANNELS_PER_WORD)

_FIXED_POINT = 2.0**32  # integer sums return to exactly 0 once their packets expire


@make_jitable
def read_no_neighbours(trial: Trial, pose: Pose, tick: int, out: Floats) -> None:
    for index in range(len(out)):
        out[index] = 0.0


@make_jitable
def receive_packets(
    walls: Grid,
    robot: RobotParameters,
    swarm: Swarm,
    index: int,
    tick: int,
    hears_silent: bool,
    out: Floats,
) -> None:
    """Call this once per tick. Without `hears_silent`, only the message readings are valid."""
    body, offsets = swarm.bodies[index], swarm.offsets
    padded_count = np.uint64(-(-body.far_count // LANE_COUNT) * LANE_COUNT)
    for lane in range(LANE_COUNT):  # a robot at the origin blocks nothing
        offsets[0, np.uint64(body.far_count + lane)] = offsets[
            1, np.uint64(body.far_count + lane)
        ] = 0.0
    count = forward = left = message_count = message_forward = message_left = 0
    for candidate in range(_list_senders(robot, swarm, index, tick, hears_silent)):
        entry = swarm.senders[candidate]
        dx, dy, is_blocked = offsets[0, entry], offsets[1, entry], False
        for other in range(padded_count):
            is_blocked |= blocks_segment(offsets[0, other], offsets[1, other], dx, dy)
        if is_blocked:
            continue
        distance, sender = math.sqrt(dx * dx + dy * dy), swarm.bodies[swarm.far[index, entry]]
        if distance + 1e-6 > body.wall_distance + sender.wall_distance and is_occluded(
            walls, body.x, body.y, dx / distance, dy / distance, distance
        ):
            continue
        gap_centimetres = max(100 * (distance - 2 * BODY_RADIUS), 0.0)
        scale = _FIXED_POINT / max((1 + gap_centimetres) * distance, 1e-6)
        x, y = rotate_vector(dx * scale, dy * scale, body.ux, -body.uy)
        count, forward, left = count + 1, forward + int(x), left + int(y)
        if sender.is_broadcasting:
            message_count += 1
            message_forward, message_left = message_forward + int(x), message_left + int(y)
    expired, totals = swarm.packets[index, tick % PACKET_TICKS], swarm.packets[index, PACKET_TICKS]
    for column, value in enumerate((forward, left, message_count, message_forward, message_left)):
        totals[column] += value - expired[column]
        expired[column] = value
    _write_group(count, totals[0], totals[1], out[:5])
    _write_group(totals[2], totals[3], totals[4], out[5:])


@make_jitable
def _list_senders(
    robot: RobotParameters, swarm: Swarm, index: int, tick: int, hears_silent: bool
) -> int:
    """Fill `offsets`, and list in `senders` the entries in range whose packet is not lost.

    One random word times a sender's key decides its packet, whatever the order of the senders.
    """
    body, count = swarm.bodies[index], 0
    word = sample_word(robot, tick, NOISE_CHANNELS[0]) | np.uint64(1)
    min_value, max_square = np.uint64(robot.packet_loss * 2.0**53), robot.packet_range**2
    for entry in range(body.far_count):
        other = swarm.bodies[swarm.far[index, entry]]
        dx, dy = other.x - body.x, other.y - body.y
        swarm.offsets[0, entry], swarm.offsets[1, entry] = dx, dy
        swarm.senders[np.uint64(count)] = entry
        arrives = (word * other.key) >> np.uint64(11) >= min_value
        is_sent = hears_silent | (other.is_broadcasting != 0)
        count += arrives & is_sent & (dx * dx + dy * dy < max_square)
    return count


@make_jitable
def _write_group(count: int, forward: int, left: int, out: Floats) -> None:
    """A count, and a vector's direction as its components to the front, right, back and left."""
    x, y = float(forward), float(left)
    scale = 1 / math.sqrt(x * x + y * y) if forward or left else 0.0
    out[0], out[1], out[2] = count, max(0.0, x * scale), max(0.0, -y * scale)
    out[3], out[4] = max(0.0, -x * scale), max(0.0, y * scale)
