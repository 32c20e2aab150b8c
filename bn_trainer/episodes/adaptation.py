"""Adaptation of one robot on the kinematic backend, in one uninterrupted episode."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from bn_controller.adaptation.controller import AdaptiveController
from bn_controller.adaptation.loop import Loop, run_tick
from bn_controller.adaptation.reward import compute_reward
from bn_controller.common.jit import kernel, specialise_kernel
from bn_controller.common.records import Record
from bn_controller.coupling import encode_observation, encode_thresholds
from bn_controller.epuck import BODY_RADIUS
from bn_controller.sensors import SENSOR_INDICES, SENSOR_OFFSETS
from bn_trainer.episodes import rollout
from bn_trainer.episodes.episode import EpisodeConfig
from bn_trainer.objective.terms.navigate import measure_distance
from epuck_sim.backends.motion import apply_displacement, compute_arc, resolve_collisions
from epuck_sim.geometry import Pose, compute_clearance
from epuck_sim.robot.faults import apply_sensor_faults
from epuck_sim.sensors.ground import read_ground
from epuck_sim.sensors.proximity import read_proximity
from epuck_sim.sensors.ray_cast import cast_rays
from epuck_sim.trials import TrialArrays, TrialBatch, get_trial

_PROXIMITY, _LIGHT, _GROUND = (SENSOR_INDICES[s] for s in ("proximity", "light", "ground"))


class Epoch(NamedTuple):
    end_tick: int
    score: float
    """As the term `navigate` measures it."""
    sensed_score: float
    """As the robot does, with its faults."""


class _Robot(Record):
    x: float
    y: float
    cos: float
    sin: float
    tick: int


def run_adaptation(
    controller: AdaptiveController, config: EpisodeConfig, trials: TrialBatch, tick_count: int
) -> Iterator[Epoch]:
    """Run the first of `trials`. An epoch that `tick_count` interrupts is not reported."""
    start, status = trials.robot_parameters[0], controller.loop.status
    robot = _Robot.allocate(x=start.x, y=start.y)
    robot.cos, robot.sin = math.cos(start.heading), math.sin(start.heading)
    context = rollout.RolloutContext.allocate(config)
    context.values.fill(0)
    arguments = controller.loop, context, trials.arrays, robot, tick_count
    run_epoch, tick = specialise_kernel(_run_epoch, *arguments), 0
    while tick < tick_count:
        score, sensed_score, tick = run_epoch(*arguments)
        if tick < tick_count or not status.tick_count:
            yield Epoch(tick, score, sensed_score)


@kernel
def _run_epoch(
    loop: Loop, context: rollout.RolloutContext, trials: TrialArrays, state: _Robot, end_tick: int
) -> tuple[float, float, int]:
    trial, thresholds, values = get_trial(trials, 0), loop.coupling.thresholds, context.values
    walls, robot, segments = trial.world.walls, trial.robot_parameters, context.ray_segments[0]
    rollout.set_ray_lengths(segments, thresholds[_PROXIMITY], robot)
    reads_only_proximity = not len(thresholds[_LIGHT]) + len(thresholds[_GROUND])
    pose, first_tick = Pose(state.x, state.y, state.cos, state.sin), state.tick
    clearance, reward = compute_clearance(walls, pose.x, pose.y), 0.0
    for tick in range(first_tick, end_tick):
        for sensor in range(8):
            values[sensor] = math.inf
        if clearance <= segments.radius and cast_rays(walls, robot, segments, pose, values)[1]:
            read_proximity(trial, pose, tick, values)
        if not reads_only_proximity:
            rollout.read_other_sensors(trial, pose, tick, values)
            read_ground(trial, pose, tick, values[SENSOR_OFFSETS[_GROUND] :])
        if robot.fault_count:
            apply_sensor_faults(robot, tick, context.tick, 0, values)
        if reads_only_proximity:
            symbol = encode_thresholds(thresholds[_PROXIMITY], values, 1.0)
        else:
            symbol = encode_observation(loop.coupling, values)
        command = run_tick(loop, symbol, values)
        command, length, angle = rollout.apply_command(
            robot, context.queue, tick, context.tick, command
        )
        previous_pose, pose = pose, apply_displacement(pose, compute_arc(length, angle))
        contact = False
        if clearance - abs(length) <= BODY_RADIUS + rollout.TOLERANCE:
            pose, contact = resolve_collisions(walls, previous_pose, pose)
        clearance, state.tick = compute_clearance(walls, pose.x, pose.y), tick + 1
        if not contact:
            distance = measure_distance(walls, robot, pose)
            reward += compute_reward(distance, command[0], command[1], loop.status.top_speed)
        if not loop.status.tick_count:
            break
    state.x, state.y, state.cos, state.sin = pose
    return reward / (state.tick - first_tick), loop.status.last_score, state.tick
