"""One tick of adaptation. It sees only what the robot senses and commands, and needs no reset.

An *epoch* runs one candidate of the search. Its error is the mean loss of its ticks.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bn_controller.adaptation.reward import SENSING_DISTANCE, compute_reward
from bn_controller.common.arrays import Floats
from bn_controller.common.jit import kernel, make_jitable
from bn_controller.common.records import Record
from bn_controller.coupling import CouplingArrays, compute_command
from bn_controller.network import Bits
from bn_controller.search.engine import SearchState, ask_candidate, get_candidate, tell_error

_MIN_ERROR = 1e-9  # the search would end at 0
_NO_SENSOR = 8
FORWARD, LEFT, RIGHT = range(3)


class LoopStatus(Record):
    top_speed: float
    epoch_ticks: int
    max_loss: float  # an epoch ends early at this loss
    reflex_distance: float  # 0 for no reflex
    reflex_loss: float  # of a tick; any other loses at most 1
    reflex_turn: float  # while the reflex acts: 1 to the left, or -1
    max_blind_rotation: float  # as a sum of speed differences
    blind_rotations: Annotated[Floats, np.float64, 2]  # since the right or left sensors last read
    obstacle_side: int  # an index into those, after the last turn
    tick_count: int  # in this epoch
    loss: float
    reward: float
    epoch_count: int
    last_score: float  # the mean reward of the last epoch


class Loop(NamedTuple):
    status: LoopStatus
    search: SearchState
    coupling: CouplingArrays
    state: Bits
    next_state: Bits
    blame: Floats  # the loss while each proximity sensor was the nearest, and while none was
    responses: NDArray[np.int64]  # the action that the search may give to each sensor


@kernel
def start_epoch(loop: Loop) -> None:
    status, search_status = loop.status, loop.search.pool.status
    status.tick_count = status.loss = status.reward = 0
    search_status.evaluation_limit = search_status.evaluation_count + 1
    ask_candidate(loop.search)


@make_jitable
def run_tick(loop: Loop, symbol: int, proximity: Floats) -> tuple[float, float, int]:
    """Return the command, as `compute_command` does."""
    status, genome = loop.status, get_candidate(loop.search).genome
    left, right, bits = compute_command(
        genome, loop.coupling, symbol, loop.state, loop.next_state, None
    )
    for node in range(len(loop.state)):
        loop.state[node] = loop.next_state[node]
    nearest, distance = _NO_SENSOR, math.inf
    for sensor in range(8):
        if proximity[sensor] <= min(distance, SENSING_DISTANCE):
            nearest, distance = sensor, proximity[sensor]
    reward = compute_reward(distance, left, right, status.top_speed)
    if _is_blind(status, proximity, nearest, right - left):
        reward, nearest = 0.0, 0
    loss = 1 - reward
    status.reflex_turn = _compute_reflex_turn(status, proximity, left + right)
    if status.reflex_turn:
        right = status.reflex_turn * status.top_speed
        left, reward, loss = -right, 0.0, status.reflex_loss
    loop.blame[nearest] += loss
    status.tick_count += 1
    status.loss += loss
    status.reward += reward
    if status.tick_count == status.epoch_ticks or status.loss >= status.max_loss:
        _finish_epoch(loop)
    return left, right, bits


@kernel
def _finish_epoch(loop: Loop) -> None:
    status = loop.status
    status.epoch_count += 1
    status.last_score = status.reward / status.tick_count
    # A turn should leave an obstacle on the side whose sensors are the more active.
    right_activity, left_activity = loop.blame[1] + loop.blame[2], loop.blame[6] + loop.blame[5]
    loop.responses[0] = loop.responses[7] = LEFT if right_activity > left_activity else RIGHT
    tell_error(loop.search, max(status.loss / status.tick_count, _MIN_ERROR))
    start_epoch(loop)


@make_jitable
def _is_blind(status: LoopStatus, proximity: Floats, nearest: int, turn: float) -> bool:
    """Whether the last turn left an obstacle on a side whose sensors seem to be dead.

    The robot would scrape along that obstacle unaware, with a perfect reward.
    """
    rotations = status.blind_rotations
    if nearest == _NO_SENSOR:
        return rotations[status.obstacle_side] > status.max_blind_rotation
    if turn:
        status.obstacle_side = turn < 0
        rotations[status.obstacle_side] += abs(turn)
    rotations[0] *= min(proximity[1], proximity[2]) > SENSING_DISTANCE
    rotations[1] *= min(proximity[6], proximity[5]) > SENSING_DISTANCE
    return False


@make_jitable
def _compute_reflex_turn(status: LoopStatus, proximity: Floats, speed: float) -> float:
    """A robot that moves towards a close obstacle turns on the spot, one way until it is clear."""
    right, left = min(proximity[0], proximity[1]), min(proximity[6], proximity[7])
    if speed < 0:
        right, left = proximity[4], proximity[3]
    if not speed or min(left, right) >= status.reflex_distance:
        return 0.0
    return status.reflex_turn or (1.0 if right < left else -1.0)


@kernel
def step_loop(loop: Loop, symbol: int, proximity: Floats) -> tuple[float, float, int]:
    return run_tick(loop, symbol, proximity)
