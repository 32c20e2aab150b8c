"""One robot's episode on the kinematic backend, compiled.

It gives exactly what `KinematicSimulator` and `Controller.step` give, but reads a sensor only on
ticks when its input node could change.
"""

import math
from typing import Any, NamedTuple

import numba
import numpy as np

from bn_controller.common.arrays import Floats
from bn_controller.common.jit import kernel, make_jitable
from bn_controller.common.records import Record, RecordArray
from bn_controller.coupling import Threshold, encode_sensor_type, encode_thresholds
from bn_controller.sensors import ONBOARD_TYPES, SENSOR_INDICES, SENSOR_OFFSETS
from bn_trainer.episodes.episode import (
    EpisodeConfig,
    Outcomes,
    Trajectory,
    TrajectoryRow,
    add_outcome,
)
from bn_trainer.episodes.episode_cache import SignalTrace
from bn_trainer.episodes.transition_cache import CachedPolicy, get_initial_state, get_transition
from bn_trainer.objective.scoring import (
    ObjectiveContext,
    build_tick_result,
    compute_safe_distance,
    reset_objective,
    select_variant,
    skip_ticks,
    update_objective,
)
from bn_trainer.objective.term import is_stopped
from bn_trainer.schema.robot import MAX_TICKS
from epuck_sim.backends.motion import (
    MAX_ARC_COUNT,
    Arcs,
    apply_displacement,
    fill_arcs,
    resolve_collisions,
)
from epuck_sim.geometry import Pose
from epuck_sim.robot.error_model import MAX_DELAY, RobotParameters
from epuck_sim.robot.faults import apply_wheel_faults
from epuck_sim.robot.motors import compute_body_velocity
from epuck_sim.robot.noise import NOISE_BOUND
from epuck_sim.sensors.ground import read_ground
from epuck_sim.sensors.proximity import read_proximity
from epuck_sim.sensors.ray_cast import (
    Clearance,
    RaySegments,
    can_sense_tangent,
    cast_rays,
    reduce_clearance,
    set_ray_length,
)
from epuck_sim.sensors.registry import compose_readers
from epuck_sim.trials import Trial, TrialArrays, get_trial
from epuck_sim.world.arrays import RAY_LENGTH

NO_TRAJECTORY = TrajectoryRow.allocate_array(0)

_PROXIMITY, _GROUND = SENSOR_INDICES["proximity"], SENSOR_INDICES["ground"]
# Only those two have a clearance. Any other sensor type is read on every tick.
_OTHER_SENSES = [row.name for row in ONBOARD_TYPES if row.name not in ("proximity", "ground")]
_OTHER_TYPES = tuple(SENSOR_INDICES[sense] for sense in _OTHER_SENSES)
read_other_sensors = compose_readers(*_OTHER_SENSES)
_QUEUE_LENGTH = MAX_DELAY + 1
TOLERANCE = 1e-9


class QueuedCommand(Record):
    left: float
    right: float
    leds: int


class RolloutContext(NamedTuple):
    """An objective, with the buffers that one thread needs to run episodes."""

    objective: ObjectiveContext
    tick: float
    values: Floats  # a buffer for readings
    queue: RecordArray[QueuedCommand]
    ray_segments: RecordArray[RaySegments]  # of one record, which numba converts faster so
    arcs: RecordArray[Arcs]

    @classmethod
    def allocate(cls, config: EpisodeConfig) -> "RolloutContext":
        values, queue = np.empty(SENSOR_OFFSETS[-1]), QueuedCommand.allocate_array(_QUEUE_LENGTH)
        objective = ObjectiveContext.allocate(config.objectives)
        records = RaySegments.allocate_array(1), Arcs.allocate_array(1)
        return cls(objective, config.tick, values, queue, *records)

    def allocate_rows(self, count: int) -> tuple[Any, Any, Any]:
        """Return `count` rows like `queue`, like the objective's `states` and like its `buffer`."""
        rows = map(np.asarray, (self.queue, self.objective.states, self.objective.buffer))
        queues, states, buffers = (np.zeros((count, len(row)), row.dtype) for row in rows)
        return queues, states, buffers


@kernel
def run_rollouts(
    context: RolloutContext,
    policy: CachedPolicy,
    trials: TrialArrays,
    first_row: int,
    out: Outcomes,
    trajectory: Trajectory,
    signals: SignalTrace,
) -> None:
    """Run a trial for each row of `out`. The last two receive as many ticks as they hold."""
    for i in range(len(out)):
        trial, outcome = get_trial(trials, first_row + i), out[i]
        objective = select_variant(context.objective, trial.variant)
        _run_rollout(context, objective, policy, trial, trajectory, signals)
        add_outcome(outcome, objective, trial.variant, 0.0, 0, 1)


@numba.njit(inline="always")  # expanded in its caller, so that LLVM optimises it only once
def _run_rollout(
    context: RolloutContext,
    objective: ObjectiveContext,
    policy: CachedPolicy,
    trial: Trial,
    trajectory: Trajectory,
    signals: SignalTrace,
) -> None:
    values, segments = context.values, context.ray_segments[0]
    coupling, walls, robot = policy.coupling, trial.world.walls, trial.robot_parameters
    pose = Pose(robot.x, robot.y, math.cos(robot.heading), math.sin(robot.heading))
    reset_objective(objective, trial, pose)
    progress = objective.states[0].progress
    clear_queue(context.queue)

    proximity, ground = coupling.thresholds[_PROXIMITY], coupling.thresholds[_GROUND]
    other_threshold_count = 0
    for type_index in _OTHER_TYPES:
        other_threshold_count += len(coupling.thresholds[type_index])
    no_wall_bits = encode_open_space(proximity, values)
    set_ray_lengths(segments, proximity, robot)
    has_steady_ground = is_ground_steady(ground, robot)
    reads_floor = len(ground) or len(trajectory) or objective.parameters[0].reads_floor
    reads_stops = objective.parameters[0].reads_stops != 0

    # Lower bounds on the distance to a wall, and to a change of floor colour.
    clearance = Clearance(0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    floor_clearance = 0.0 if reads_floor else math.inf
    state, contact, left, right = get_initial_state(policy), False, 0.0, 0.0
    tick = ground_bits = colour = stripe = leds = arc_count = arc_end = 0
    # Without wheel noise, one arc serves for as long as the command lasts.
    arcs, arc, arc_step = context.arcs[0], np.uint64(0), np.uint64(robot.wheel_noise != 0)
    while True:
        if floor_clearance <= TOLERANCE:
            floor_clearance, colour, stripe = read_ground(trial, pose, tick, values)
            floor_clearance = floor_clearance if has_steady_ground else 0.0
            ground_bits = encode_thresholds(ground, values, 1.0)
        command, floor = (left, right, leds), (colour, stripe)
        result = build_tick_result(objective, trial, pose, command, contact, floor)
        if tick:
            if tick <= len(trajectory):
                record_arrival(trajectory[tick - 1], pose, contact, colour, stripe)
            if update_objective(objective, result):
                return
        wall_bits = no_wall_bits
        if _is_exhausted(clearance):
            clearance, ray_hit = cast_rays(walls, robot, segments, pose, values)
            if ray_hit:
                read_proximity(trial, pose, tick, values)
                wall_bits = encode_thresholds(proximity, values, 1.0)

        # Skip those two senses and the scoring, while neither they nor any term can change.
        start, first_tick, initial_leds = pose, tick, leds
        safe_distance = distance_travelled = rotation = 0.0
        is_clear = wall_bits == no_wall_bits and clearance.to_other_shapes > TOLERANCE
        if tick and is_clear and not len(trajectory):
            safe_distance = (
                min(floor_clearance, compute_safe_distance(objective, result)) - TOLERANCE
            )
        skip_limit = progress.skip_limit
        while True:
            symbol = wall_bits | ground_bits
            if other_threshold_count:
                read_other_sensors(trial, pose, tick, values)
                for type_index in _OTHER_TYPES:
                    symbol |= encode_sensor_type(coupling, type_index, values)
            transition = get_transition(policy, state, symbol)
            if tick < len(signals):
                signals[tick] = transition.signal
            state = transition.next_state
            command = transition.left, transition.right, int(transition.leds)
            if robot.delay:
                command = delay_command(context.queue, tick, robot.delay, command)
            if command[0] != left or command[1] != right:
                left, right, _ = command
                arc_count = arc_end = 0
                if reads_stops and is_stopped(left, right):
                    skip_limit = 0
            if tick >= arc_end:  # the longer a command has lasted, the more arcs are computed
                arc_count = min(4 * arc_count, MAX_ARC_COUNT) if arc_count else 1
                fill_arcs(arcs, robot, (left, right), context.tick, tick, arc_count)
                arc, arc_end = np.uint64(0), tick + arc_count if robot.wheel_noise else MAX_TICKS
            displacement = Pose(arcs.x[arc], arcs.y[arc], arcs.cos[arc], arcs.sin[arc])
            previous_pose, pose = pose, apply_displacement(pose, displacement)
            distance_travelled += abs(arcs.lengths[arc])
            rotation += arcs.angles[arc]
            leds, tick, arc = command[2], tick + 1, arc + arc_step
            rotation_arc_length = segments.radius * abs(rotation)
            remaining_clearance = reduce_clearance(
                clearance, start, pose, distance_travelled, rotation_arc_length
            )
            if (
                distance_travelled + rotation_arc_length >= safe_distance
                or remaining_clearance.to_other_shapes <= TOLERANCE
                or tick >= skip_limit
                or leds != initial_leds
            ) or (
                remaining_clearance.to_nearest_shape <= TOLERANCE
                and can_sense_tangent(remaining_clearance, robot, segments, pose, tick)
            ):
                break
        if tick > first_tick + 1:
            skip_ticks(objective, result, tick - first_tick - 1)
        if first_tick < len(trajectory):
            row = trajectory[first_tick]
            row.symbol, row.leds, row.left, row.right = symbol, leds, left, right

        clearance, contact = remaining_clearance, False
        floor_clearance = floor_clearance - distance_travelled - rotation_arc_length
        if clearance.body_only <= TOLERANCE and _is_exhausted(clearance):
            pose, contact = resolve_collisions(walls, previous_pose, pose)
            if contact and reads_floor:
                floor_clearance = 0.0


@make_jitable
def _is_exhausted(clearance: Clearance) -> bool:
    return clearance.to_nearest_shape <= TOLERANCE or clearance.to_other_shapes <= TOLERANCE


@make_jitable
def encode_open_space(thresholds: RecordArray[Threshold], values: Floats) -> int:
    """The proximity bits of a symbol when no ray hits."""
    for sensor in range(8):
        values[sensor] = math.inf
    return encode_thresholds(thresholds, values, 1.0)


@make_jitable
def clear_queue(queue: RecordArray[QueuedCommand]) -> None:
    for queued in queue:
        queued.left = queued.right = queued.leds = 0


@make_jitable
def delay_command(
    queue: RecordArray[QueuedCommand], tick: int, delay: int, command: tuple[float, float, int]
) -> tuple[float, float, int]:
    issued, applied = queue[(tick + delay) % _QUEUE_LENGTH], queue[tick % _QUEUE_LENGTH]
    issued.left, issued.right, issued.leds = command
    return applied.left, applied.right, applied.leds


@make_jitable
def apply_command(
    robot: RobotParameters,
    queue: RecordArray[QueuedCommand],
    tick: int,
    period: float,
    command: tuple[float, float, int],
) -> tuple[tuple[float, float, int], float, float]:
    """Return the command in effect, and the length and the angle of this tick's arc."""
    if robot.delay:
        command = delay_command(queue, tick, robot.delay, command)
    left, right, _ = command
    if robot.fault_count:
        left, right = apply_wheel_faults(robot, tick, period, left, right)
    speed, turn_rate = compute_body_velocity(robot, tick, left, right)
    return command, speed * period, turn_rate * period


@make_jitable
def record_arrival(row: TrajectoryRow, pose: Pose, contact: bool, colour: int, stripe: int) -> None:
    row.x, row.y, row.heading = pose.x, pose.y, math.atan2(pose.sin, pose.cos)
    row.contact, row.colour, row.stripe = contact, colour, stripe


@make_jitable
def set_ray_lengths(
    segments: RaySegments, thresholds: RecordArray[Threshold], robot: RobotParameters
) -> None:
    """End each ray at the distance beyond which a wall changes no input."""
    segments.radius = 0
    for sensor in range(8):
        set_ray_length(segments, robot, sensor, 0.0)
        segments.thresholds[sensor] = -math.inf
    for threshold in thresholds:
        sensor = int(threshold.sensor)
        reading = threshold.below if threshold.below < math.inf else threshold.above
        segments.thresholds[sensor] = max(segments.thresholds[sensor], reading + TOLERANCE)
        reading += NOISE_BOUND * robot.proximity_noise + TOLERANCE
        length = min(reading / robot.proximity_scales[sensor], RAY_LENGTH)
        set_ray_length(segments, robot, sensor, max(length, segments.length[sensor]))


@make_jitable
def is_ground_steady(thresholds: RecordArray[Threshold], robot: RobotParameters) -> bool:
    """Whether noise is too weak to change an input over a plain floor."""
    for threshold in thresholds:
        for level in robot.ground_levels:
            margin = min(abs(level - threshold.above), abs(level - threshold.below))
            if margin <= NOISE_BOUND * robot.ground_noise:
                return False
    return True
