"""The interface of both backends."""

import math
from abc import ABC, abstractmethod
from collections import deque
from dataclasses import dataclass
from typing import Self

import numpy as np

from bn_controller.common.arrays import Floats
from bn_controller.common.jit import kernel, specialise_kernel
from bn_controller.common.records import RecordArray
from bn_controller.common.schema import InputError
from bn_controller.epuck import MAX_SPEED, Command, clamp_wheel_speed
from bn_controller.sensors import (
    SENSOR_COUNTS,
    SENSOR_INDICES,
    SENSOR_OFFSETS,
    SENSOR_SLICES,
    Readings,
)
from epuck_sim.geometry import Pose, compute_clearance
from epuck_sim.robot.error_model import RobotParameters
from epuck_sim.robot.faults import apply_sensor_faults, apply_wheel_faults
from epuck_sim.robot.motors import compute_body_velocity
from epuck_sim.sensors.light import read_shaded_light
from epuck_sim.sensors.neighbours import receive_packets
from epuck_sim.sensors.registry import compose_readers
from epuck_sim.swarm import Swarm, get_pose, reset_swarm, update_lists
from epuck_sim.trials import Trial, TrialArrays, TrialBatch, get_trial
from epuck_sim.world.arrays import World

_read_all_sensors = compose_readers(*SENSOR_INDICES)


@kernel
def _read_sensors(trials: TrialArrays, pose: Pose, tick: int, values: Floats) -> None:
    _read_all_sensors(get_trial(trials, 0), pose, tick, values)


@kernel
def _read_swarm_light(
    trials: TrialArrays, swarm: Swarm, index: int, tick: int, out: Floats
) -> None:
    pose = get_pose(swarm.bodies[index])
    read_shaded_light(get_trial(trials, 0), pose, tick, swarm, index, out)


@kernel
def _receive_all_packets(
    trials: TrialArrays, swarm: Swarm, robots: RecordArray[RobotParameters], tick: int, out: Floats
) -> None:
    walls = get_trial(trials, 0).world.walls
    for body in swarm.bodies:
        body.wall_distance = compute_clearance(walls, body.x, body.y)
    update_lists(swarm)
    for index in range(len(robots)):
        receive_packets(walls, robots[index], swarm, index, tick, True, out[index])


@kernel
def _compute_velocity(
    parameters: RecordArray[RobotParameters], tick: int, left: float, right: float
) -> tuple[float, float]:
    left, right = clamp_wheel_speed(left, MAX_SPEED), clamp_wheel_speed(right, MAX_SPEED)
    return compute_body_velocity(parameters[0], tick, left, right)


@dataclass
class Robot:
    """The state of one simulated robot after the last tick."""

    trial: Trial
    pose: Pose
    delayed_commands: deque[Command]
    """The queue that implements the actuation delay."""
    command: Command
    """The command in effect."""
    velocity: tuple[float, float] = (0.0, 0.0)
    """Linear (m/s) and angular (rad/s), from the wheel speeds."""
    contact: bool = False

    def __post_init__(self) -> None:
        # A batch of one trial: numba converts an array argument faster than a record.
        self.trials = TrialBatch.from_trial(self.trial).arrays
        self.has_faults = bool(self.trial.robot_parameters.fault_count)


class Simulator(ABC):
    """Robots in a world: `reset`, then `read_sensors` and `step` once per tick."""

    def __init__(self, tick: float) -> None:
        self.tick = tick
        self.robots: list[Robot] = []
        self.swarm: Swarm | None = None  # with several robots
        self.tick_count = 0
        self._values = np.empty(SENSOR_OFFSETS[-1])
        self._ray_lengths = self._values[SENSOR_SLICES["proximity"]]

    @property
    def world(self) -> World:
        return self.robots[0].trial.world

    def reset(self, *trials: Trial) -> None:
        """Start one robot for each trial. All share the first's world, stripes and variant.

        A trial of a swarm starts each of its robots.
        """
        self.robots, self.tick_count = [], 0
        robots = [robot for trial in trials for robot in trial.list_robots()]
        for parameters in robots:
            x, y, heading = map(float, (parameters.x, parameters.y, parameters.heading))
            pose = Pose(x, y, math.cos(heading), math.sin(heading))
            delayed_commands = deque([Command()] * int(parameters.delay))
            trial = trials[0]._replace(robot_parameters=parameters, swarm=None)
            self.robots.append(Robot(trial, pose, delayed_commands, Command()))
        example_arguments = self.robots[0].trials, self.robots[0].pose, 0, self._values
        self._read_sensors = specialise_kernel(_read_sensors, *example_arguments)
        self.swarm = None
        if len(robots) > 1:
            self._parameters = RobotParameters.build_array(robots)
            self._neighbours = np.zeros((len(robots), SENSOR_COUNTS["neighbours"]))
            self.swarm = Swarm.allocate(len(robots), self._parameters["packet_range"].max())
            reset_swarm(self.swarm, self.world.walls, self._parameters)
            self._exchange_packets(self.swarm)
        self._reset_bodies()

    def read_sensors(self, index: int = 0) -> Readings:
        return Readings(*map(self.read_values(index).tolist().__getitem__, SENSOR_SLICES.values()))

    def read_values(self, index: int = 0) -> Floats:
        """All readings in one array, which the next call overwrites."""
        robot, values = self.robots[index], self._values
        self._cast_rays(index, self._ray_lengths)
        self._read_sensors(robot.trials, robot.pose, self.tick_count, values)
        if self.swarm:
            light = values[SENSOR_SLICES["light"]]
            _read_swarm_light(robot.trials, self.swarm, index, self.tick_count, light)
            values[SENSOR_SLICES["neighbours"]] = self._neighbours[index]
        if robot.has_faults:
            apply_sensor_faults(robot.trial.robot_parameters, self.tick_count, self.tick, 0, values)
        return values

    def step(self, *commands: Command) -> None:
        """Advance one tick, given one command for each robot."""
        if len(commands) != len(self.robots):
            raise InputError(f"{len(self.robots)} robots were given {len(commands)} commands")
        for index, command in enumerate(commands):
            if not math.isfinite(command.left + command.right):
                raise InputError(
                    f"wheel speeds must be finite, not {command.left}, {command.right}"
                )
            robot = self.robots[index]
            robot.delayed_commands.append(command)
            robot.command = applied = robot.delayed_commands.popleft()
            speeds = float(applied.left), float(applied.right)
            if robot.has_faults:
                parameters = robot.trial.robot_parameters
                speeds = apply_wheel_faults(parameters, self.tick_count, self.tick, *speeds)
            robot.velocity = _compute_velocity(
                robot.trials.robot_parameters, self.tick_count, *speeds
            )
        self._move_bodies()
        self.tick_count += 1
        if self.swarm:
            self._exchange_packets(self.swarm)

    def _exchange_packets(self, swarm: Swarm) -> None:
        rows = [(*robot.pose, robot.command.broadcast) for robot in self.robots]
        np.asarray(swarm.bodies)[["x", "y", "ux", "uy", "is_broadcasting"]] = rows
        arguments = self._parameters, self.tick_count, self._neighbours
        _receive_all_packets(self.robots[0].trials, swarm, *arguments)

    @abstractmethod
    def _reset_bodies(self) -> None:
        """Set each body to its robot's pose, with zero velocity."""

    @abstractmethod
    def _cast_rays(self, index: int, rays: Floats) -> None:
        """Write the true length of a robot's 8 rays; `inf` for no hit."""

    @abstractmethod
    def _move_bodies(self) -> None:
        """Move each robot at its `velocity` for one tick, and set its `pose` and `contact`."""

    def close(self) -> None:  # noqa: B027
        """Release the backend's resources."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
