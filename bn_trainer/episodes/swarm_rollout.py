"""A swarm's episode on the kinematic backend, compiled. It gives what `run_episode` gives.

It skips no tick, so it also runs a single robot that has faults or a range-and-bearing board.
"""

import math
from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from bn_controller.common.arrays import Floats
from bn_controller.common.jit import kernel, make_jitable
from bn_controller.common.records import Record, RecordArray
from bn_controller.coupling import CouplingArrays, encode_sensor_type, encode_thresholds
from bn_controller.epuck import BODY_RADIUS, BROADCAST_BIT, LED_MASK
from bn_controller.sensors import MESSAGE_SENSOR, SENSOR_INDICES, SENSOR_OFFSETS
from bn_trainer.episodes import rollout
from bn_trainer.episodes.episode import EpisodeConfig, Outcomes, add_outcome
from bn_trainer.episodes.transition_cache import (
    CachedPolicy,
    get_initial_state,
    get_transition,
    reserve_states,
)
from bn_trainer.objective.scoring import (
    ObjectiveContext,
    build_tick_result,
    reset_objective,
    select_variant,
    update_objective,
)
from epuck_sim.backends.pushing import move_swarm
from epuck_sim.robot.faults import apply_sensor_faults
from epuck_sim.sensors.ground import read_ground
from epuck_sim.sensors.light import read_shaded_light
from epuck_sim.sensors.neighbours import receive_packets
from epuck_sim.sensors.proximity import read_proximity
from epuck_sim.sensors.ray_cast import RaySegments, cast_swarm_rays
from epuck_sim.swarm import Swarm, get_pose, reset_swarm
from epuck_sim.trials import Trial, TrialArrays, get_trial

_PROXIMITY, _LIGHT, _GROUND, _NEIGHBOURS = (
    SENSOR_INDICES[sense] for sense in ("proximity", "light", "ground", "neighbours")
)


class _RobotState(Record):
    left: float  # the command in effect
    right: float
    bits: int
    no_wall_bits: int
    ground_bits: int
    colour: int
    stripe: int
    floor_clearance: float  # a lower bound on the travel before any of those three changes
    is_ground_steady: int
    is_done: int


class SwarmContext(NamedTuple):
    """The buffers that one thread needs. Row i of each of the first six belongs to robot i."""

    robots: RecordArray[_RobotState]
    state_ids: NDArray[np.int64]
    ray_segments: RecordArray[RaySegments]
    queues: Any
    objective_states: Any
    objective_buffers: NDArray[np.int64]
    objectives: Any
    swarm: Swarm
    values: Floats
    tick: float

    @classmethod
    def allocate(cls, config: EpisodeConfig, single: rollout.RolloutContext) -> "SwarmContext":
        count = config.robot_count
        return cls(
            _RobotState.allocate_array(count),
            np.zeros(count, np.int64),
            RaySegments.allocate_array(count),
            *single.allocate_rows(count),
            config.objectives,
            Swarm.allocate(count, config.packet_range),
            single.values,
            float(config.tick),
        )


@make_jitable
def get_objective(context: SwarmContext, index: int, variant: int) -> ObjectiveContext:
    states, buffer = context.objective_states, context.objective_buffers[index]
    objective = ObjectiveContext(context.objectives, states[index], buffer, states[0])
    return select_variant(objective, variant)


@kernel
def run_swarm_rollouts(
    context: SwarmContext,
    policy: CachedPolicy,
    trials: TrialArrays,
    swarms: Any,
    out: Outcomes,
    trajectories: Any,
) -> None:
    """`swarms` has a row for each trial. `trajectories` has a row for each robot, of any length."""
    robot_count = len(context.robots)
    for row in range(len(out)):
        trial = get_trial(trials, row)
        _run_rollout(context, policy, trial, swarms[row], trajectories)
        for index in range(robot_count):
            objective = get_objective(context, index, trial.variant)
            add_outcome(out[row], objective, trial.variant, 0.0, index, robot_count)


@numba.njit(inline="always")
def _select_robot(trial: Trial, parameters: Any, index: int) -> Trial:
    return Trial(trial.world, parameters[index], trial.edges, trial.colours, trial.variant)


@numba.njit(inline="always")  # expanded in its caller, so that LLVM optimises it only once
def _run_rollout(
    context: SwarmContext, policy: CachedPolicy, trial: Trial, parameters: Any, trajectories: Any
) -> None:
    swarm, coupling, robot_count = context.swarm, policy.coupling, len(context.robots)
    reset_swarm(swarm, trial.world.walls, parameters)
    for index in range(robot_count):
        _reset_robot(context, coupling, _select_robot(trial, parameters, index), index)
        context.state_ids[index] = get_initial_state(policy)
    hears_silent = False
    for threshold in coupling.thresholds[_NEIGHBOURS]:
        hears_silent |= threshold.sensor < MESSAGE_SENSOR
    tick, running_count, capacity = 0, robot_count, trajectories.shape[1]
    reads_floor = len(coupling.thresholds[_GROUND]) or capacity
    reads_floor = reads_floor or get_objective(context, 0, trial.variant).parameters[0].reads_floor
    while True:
        for index, robot in enumerate(context.robots):
            body, own_trial = swarm.bodies[index], _select_robot(trial, parameters, index)
            body.is_broadcasting = robot.bits & BROADCAST_BIT
            if robot.is_done:
                continue
            if reads_floor:
                _update_floor(context, coupling, own_trial, index, tick)
            if tick:
                pose, contact = get_pose(body), body.contact != 0
                command, floor = (robot.left, robot.right, robot.bits), (robot.colour, robot.stripe)
                if tick <= capacity:
                    rollout.record_arrival(trajectories[index, tick - 1], pose, contact, *floor)
                objective = get_objective(context, index, trial.variant)
                result = build_tick_result(objective, own_trial, pose, command, contact, floor)
                robot.is_done = update_objective(objective, result)
                running_count -= robot.is_done
        if not running_count:
            return

        reserve_states(policy.transition_cache, context.state_ids)
        for index, robot in enumerate(context.robots):
            own_trial, symbol, command = _select_robot(trial, parameters, index), 0, (0.0, 0.0, 0)
            if not robot.is_done:
                symbol = _read_symbol(context, coupling, own_trial, index, tick, hears_silent)
                transition = get_transition(policy, context.state_ids[index], symbol)
                context.state_ids[index] = transition.next_state
                command = transition.left, transition.right, int(transition.leds)
            body, queue = swarm.bodies[index], context.queues[index]
            command, body.arc_length, body.angle = rollout.apply_command(
                parameters[index], queue, tick, context.tick, command
            )
            robot.left, robot.right, robot.bits = command
            if tick < capacity:
                row = trajectories[index, tick]
                row.symbol, row.left, row.right = symbol, robot.left, robot.right
                row.leds, row.broadcast = robot.bits & LED_MASK, robot.bits >= BROADCAST_BIT
        move_swarm(swarm, trial.world.walls)
        tick += 1


@make_jitable
def _reset_robot(context: SwarmContext, coupling: CouplingArrays, trial: Trial, index: int) -> None:
    robot, parameters = context.robots[index], trial.robot_parameters
    proximity, ground = coupling.thresholds[_PROXIMITY], coupling.thresholds[_GROUND]
    robot.left = robot.right = robot.floor_clearance = 0.0
    robot.bits = robot.ground_bits = robot.is_done = 0
    robot.is_ground_steady = (
        rollout.is_ground_steady(ground, parameters) and not parameters.fault_count
    )
    robot.no_wall_bits = rollout.encode_open_space(proximity, context.values)
    rollout.set_ray_lengths(context.ray_segments[index], proximity, parameters)
    rollout.clear_queue(context.queues[index])
    pose = get_pose(context.swarm.bodies[index])
    reset_objective(get_objective(context, index, trial.variant), trial, pose)


@make_jitable
def _update_floor(
    context: SwarmContext, coupling: CouplingArrays, trial: Trial, index: int, tick: int
) -> None:
    robot, body = context.robots[index], context.swarm.bodies[index]
    step = math.sqrt((body.x - body.previous_x) ** 2 + (body.y - body.previous_y) ** 2)
    robot.floor_clearance -= step + BODY_RADIUS * abs(body.angle)
    if robot.floor_clearance <= rollout.TOLERANCE:
        values = context.values
        clearance, robot.colour, robot.stripe = read_ground(trial, get_pose(body), tick, values)
        _apply_faults(context, trial, tick, _GROUND, values)
        robot.floor_clearance = clearance if robot.is_ground_steady else 0.0
        robot.ground_bits = encode_thresholds(coupling.thresholds[_GROUND], values, 1.0)


@make_jitable
def _read_symbol(
    context: SwarmContext,
    coupling: CouplingArrays,
    trial: Trial,
    index: int,
    tick: int,
    hears_silent: bool,
) -> int:
    swarm, robot, values = context.swarm, context.robots[index], context.values
    walls, parameters = trial.world.walls, trial.robot_parameters
    pose, symbol, segments = get_pose(swarm.bodies[index]), robot.no_wall_bits, context.ray_segments
    if len(coupling.thresholds[_PROXIMITY]) and (
        cast_swarm_rays(walls, swarm, index, parameters, segments[index], values)
        or parameters.fault_count
    ):
        read_proximity(trial, pose, tick, values)
        _apply_faults(context, trial, tick, _PROXIMITY, values)
        symbol = encode_thresholds(coupling.thresholds[_PROXIMITY], values, 1.0)
    if len(coupling.thresholds[_LIGHT]):
        read_shaded_light(trial, pose, tick, swarm, index, values[SENSOR_OFFSETS[_LIGHT] :])
        _apply_faults(context, trial, tick, _LIGHT, values[SENSOR_OFFSETS[_LIGHT] :])
        symbol |= encode_sensor_type(coupling, _LIGHT, values)
    if len(coupling.thresholds[_NEIGHBOURS]):
        receive_packets(walls, parameters, swarm, index, tick, hears_silent, values)
        symbol |= encode_thresholds(coupling.thresholds[_NEIGHBOURS], values, 1.0)
    return symbol | robot.ground_bits


@make_jitable
def _apply_faults(
    context: SwarmContext, trial: Trial, tick: int, type_index: int, values: Floats
) -> None:
    if trial.robot_parameters.fault_count:
        first, end = SENSOR_OFFSETS[type_index], SENSOR_OFFSETS[type_index + 1]
        apply_sensor_faults(
            trial.robot_parameters, tick, context.tick, first, values[: end - first]
        )
