"""The error of a trajectory towards a target state: the paper's equation 1 and variants."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bn_controller.common.jit import inline, kernel
from bn_controller.network import NetworkArrays
from bn_trainer.bitwise.bits import Words, popcount
from bn_trainer.bitwise.packed import PackedNetwork, load_network, step_network
from bn_trainer.bitwise.state_history import insert_state

NO_HIT = 0


class Goal(NamedTuple):
    start: Words
    target: Words
    rewards: NDArray[np.float64]  # f(t), for t from 0 to T
    first_scored_step: int  # z - tau: the first step that is scored
    earliest_hit: int  # a hit before this step scores 1
    z: int
    requires_fixed_point: bool  # the target must be a fixed point
    alpha: float  # the weight of the target distance against the fixed-point distance; else 1
    distances: NDArray[np.int32]  # scratch: each history state's Hamming distance to the target


class Orbit(NamedTuple):
    """Unless `period` is 0, the state of `last_step` equals that of `last_step - period`."""

    first_hit: int
    last_step: int
    period: int


@inline
def _count_differences(a: Words, b: Words) -> int:
    count = 0
    for word in range(len(a)):
        count += popcount(a[word] ^ b[word])
    return count


@kernel
def simulate_trajectory(goal: Goal, packed: PackedNetwork, shortcuts: bool) -> Orbit:
    """Append states to `packed.history` until later states cannot change the error."""
    for word in range(len(goal.start)):
        packed.history.states[0, word] = goal.start[word]
    insert_state(packed.history, 0)
    first_hit, period, t, end = NO_HIT, 0, 0, len(goal.rewards)
    while t < end and not period:
        step_network(packed, t)
        t += 1
        goal.distances[t] = _count_differences(packed.history.states[t], goal.target)
        if goal.distances[t] == 0 and first_hit == NO_HIT and t < len(goal.rewards):
            first_hit = t
            if shortcuts and not goal.earliest_hit <= t < goal.z:
                end = t + 1
        if shortcuts:
            period = t - insert_state(packed.history, t)
    return Orbit(first_hit, t, period)


@inline
def get_history_index(orbit: Orbit, t: int) -> int:
    """The index in the history of the state of step t."""
    return t if t <= orbit.last_step else orbit.last_step - (orbit.last_step - t) % orbit.period


@inline
def _get_next_index(orbit: Orbit, index: int) -> int:
    return index + 1 - orbit.period * (index == orbit.last_step)


@kernel
def compute_paper_error(goal: Goal, packed: PackedNetwork, orbit: Orbit) -> tuple[float, int]:
    """The error, and the history index of the best step."""
    if NO_HIT < orbit.first_hit < goal.earliest_hit:
        return 1.0, orbit.first_hit
    # From z on the reward is 1, so one period of the attractor is sufficient.
    stop = min(len(goal.rewards), max(orbit.last_step, goal.z) + orbit.period)
    node_count, index = len(packed.sources), get_history_index(orbit, goal.first_scored_step)
    max_reward, best_index, min_distance, closest_index = -1.0, index, node_count + 1, index
    for t in range(goal.first_scored_step, stop):
        reward = goal.rewards[t] * (node_count - goal.distances[index])
        if reward > max_reward:
            max_reward, best_index = reward, index
        # Ties in distance go to the higher reward, which rises until z.
        if goal.distances[index] < min_distance + (t <= goal.z):
            min_distance, closest_index = goal.distances[index], index
        index = _get_next_index(orbit, index)
    error = 1 - max_reward / node_count
    if not goal.requires_fixed_point:
        return error, best_index
    states, next_index = packed.history.states, _get_next_index(orbit, closest_index)
    changed_count = _count_differences(states[closest_index], states[next_index])
    return goal.alpha * error + (1 - goal.alpha) * changed_count / node_count, closest_index


@kernel
def score_network(goal: Goal, packed: PackedNetwork, network: NetworkArrays) -> tuple[float, int]:
    """A network's error, and the step of its first hit."""
    load_network(packed, network)
    # A literal True would make numba compile `simulate_trajectory` a second time.
    orbit = simulate_trajectory(goal, packed, np.bool_(True))  # type: ignore[arg-type]
    return compute_paper_error(goal, packed, orbit)[0], orbit.first_hit


@kernel
def compute_delay_error(goal: Goal, packed: PackedNetwork, orbit: Orbit) -> tuple[float, int]:
    """The error that `auto` minimises: first hit the target, then delay the hit until z.

    The paper's error scores all early hits equally, so it gives the search no gradient.
    """
    closest_index = 1
    for index in range(1, min(orbit.last_step + 1, len(goal.rewards))):
        if goal.distances[index] < goal.distances[closest_index]:
            closest_index = index
    distance = goal.distances[closest_index]
    if goal.requires_fixed_point and not distance:
        distance = goal.distances[_get_next_index(orbit, closest_index)]
    if distance:
        return 0.5 + 0.5 * distance / len(packed.sources), closest_index
    return 0.5 * max(goal.z - orbit.first_hit, 0) / goal.z, closest_index
