"""Many episodes on the kinematic backend, which one kernel advances by a tick."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bn_controller.common.arrays import Floats
from bn_controller.common.jit import kernel, make_jitable
from bn_controller.common.records import Record, RecordArray
from bn_controller.epuck import PROXIMITY_RANGE
from bn_controller.sensors import ONBOARD_TYPES
from bn_trainer.environments.spaces import MAX_READINGS, decode_action
from bn_trainer.episodes.episode import EpisodeConfig
from bn_trainer.episodes.rollout import RolloutContext, apply_command, clear_queue
from bn_trainer.objective.scoring import (
    ObjectiveContext,
    build_tick_result,
    compute_outcome,
    is_truncated,
    reset_objective,
    select_variant,
    update_objective,
)
from epuck_sim.backends.motion import apply_displacement, compute_arc, resolve_collisions
from epuck_sim.geometry import Pose
from epuck_sim.robot.faults import apply_sensor_faults
from epuck_sim.robot.noise import NOISE_BOUND
from epuck_sim.sensors.ground import get_floor_colour
from epuck_sim.sensors.ray_cast import RaySegments, cast_rays, set_ray_length
from epuck_sim.sensors.registry import compose_readers
from epuck_sim.trials import Trial, TrialArrays, get_trial
from epuck_sim.world.arrays import RAY_LENGTH

_TOLERANCE = 1e-9
_read_all_sensors = compose_readers(*(row.name for row in ONBOARD_TYPES))


class EpisodeState(Record, aligned=True):
    """One environment after its latest step."""

    trial_row: int
    x: float
    y: float
    cos: float
    sin: float
    clearance: float  # a lower bound on the distance from the body to any solid
    error: float
    reward: float
    ticks: int
    variant: int
    failure: int  # an index into `FAILURE_CAUSES`; 0 until the episode ends
    is_terminated: bool
    is_truncated: bool


class EpisodeBatch(NamedTuple):
    """Row i of each array belongs to environment i."""

    episodes: RecordArray[EpisodeState]
    ray_segments: RecordArray[RaySegments]
    queues: Any  # rows like `RolloutContext.queue`
    objective_states: Any  # rows like `ObjectiveContext.states`
    objective_buffers: NDArray[np.int64]
    objectives: Any  # shared: `ObjectiveContext.parameters`
    tick: float

    @classmethod
    def allocate(cls, config: EpisodeConfig, size: int) -> "EpisodeBatch":
        rows = RolloutContext.allocate(config).allocate_rows(size)
        arrays = EpisodeState.allocate_array(size), RaySegments.allocate_array(size)
        return cls(*arrays, *rows, config.objectives, float(config.tick))


@kernel
def advance_batch(
    batch: EpisodeBatch,
    trials: TrialArrays,
    reset_mask: NDArray[np.bool_],
    actions: Floats,
    observations: Floats,
) -> None:
    """Start the episodes of `reset_mask`, and step the others unless `actions` has no rows."""
    for index in range(len(batch.episodes)):
        episode, segments = batch.episodes[index], batch.ray_segments[index]
        trial, queue = get_trial(trials, episode.trial_row), batch.queues[index]
        states, buffer = batch.objective_states[index], batch.objective_buffers[index]
        objective = select_variant(
            ObjectiveContext(batch.objectives, states, buffer, states), trial.variant
        )
        if reset_mask[index]:
            _start_episode(episode, objective, trial, queue, segments)
        elif len(actions):
            _step_episode(episode, objective, trial, queue, actions[index], batch.tick)
        pose, values = _get_pose(episode), observations[index]
        clearance, _ = cast_rays(trial.world.walls, trial.robot_parameters, segments, pose, values)
        episode.clearance = clearance.body_only
        _read_all_sensors(trial, pose, episode.ticks, values)
        if trial.robot_parameters.fault_count:
            apply_sensor_faults(trial.robot_parameters, episode.ticks, batch.tick, 0, values)
        for sensor in range(len(MAX_READINGS)):
            values[sensor] = min(values[sensor], MAX_READINGS[sensor])


@make_jitable
def _get_pose(episode: EpisodeState) -> Pose:
    return Pose(episode.x, episode.y, episode.cos, episode.sin)


@make_jitable
def _start_episode(
    episode: EpisodeState,
    objective: ObjectiveContext,
    trial: Trial,
    queue: Any,
    segments: RaySegments,
) -> None:
    robot = trial.robot_parameters
    episode.x, episode.y = robot.x, robot.y
    episode.cos, episode.sin = math.cos(robot.heading), math.sin(robot.heading)
    episode.error = episode.reward = 0.0
    episode.ticks, episode.failure, episode.variant = 0, 0, trial.variant
    episode.is_terminated = episode.is_truncated = False
    reset_objective(objective, trial, _get_pose(episode))
    clear_queue(queue)
    segments.radius = 0
    max_reading = PROXIMITY_RANGE + NOISE_BOUND * robot.proximity_noise + _TOLERANCE
    for sensor in range(8):  # any hit beyond this length reads out of range
        length = min(max_reading / robot.proximity_scales[sensor], RAY_LENGTH)
        set_ray_length(segments, robot, sensor, length)


@make_jitable
def _step_episode(
    episode: EpisodeState,
    objective: ObjectiveContext,
    trial: Trial,
    queue: Any,
    action: Floats,
    tick: float,
) -> None:
    robot, previous_pose = trial.robot_parameters, _get_pose(episode)
    command, length, angle = apply_command(robot, queue, episode.ticks, tick, decode_action(action))
    pose, contact = apply_displacement(previous_pose, compute_arc(length, angle)), False
    if episode.clearance - abs(length) <= _TOLERANCE:
        pose, contact = resolve_collisions(trial.world.walls, previous_pose, pose)
    episode.x, episode.y, episode.cos, episode.sin = pose

    floor = 0, 0
    if objective.parameters[0].reads_floor:
        floor = get_floor_colour(trial, pose)
    result = build_tick_result(objective, trial, pose, command, contact, floor)
    is_done = update_objective(objective, result)
    error, episode.ticks, failure = compute_outcome(objective, 0.0)
    episode.reward, episode.error = episode.error - error, error
    if is_done:
        episode.failure, episode.is_truncated = failure, is_truncated(objective)
        episode.is_terminated = not episode.is_truncated
