"""Simulated robots on the e-puck's topics, with a simulation clock."""

import errno
import functools
import hashlib
import math
import os
import socket
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from typing import Any

from rclpy.duration import Duration
from rclpy.time import Time
from rosgraph_msgs.msg import Clock
from std_msgs.msg import UInt32
from std_srvs.srv import Trigger
from visualization_msgs.msg import Marker

from bn_controller.common.schema import InputError
from bn_controller.epuck import Command
from bn_controller.ros.markers import GREEN, MarkerPublisher
from bn_controller.ros.node import Node
from bn_controller.ros.topics import LATCHED, RELIABLE, BoardTopics, RobotTopics
from epuck_sim.backends.registry import create_simulator, validate_backend
from epuck_sim.backends.simulator import Simulator
from epuck_sim.ros.drawing import (
    draw_close_up,
    draw_fixtures,
    draw_floor,
    draw_messages,
    draw_path,
    draw_robot,
    draw_zones,
)
from epuck_sim.ros.names import list_robot_names

LOCK_STEP_TIMEOUT = 10.0  # seconds to wait for a controller's cmd_vel
DRAIN_TIME = 1.0  # seconds without a tick, before the first trial in lock step
PATH_SPACING, MAX_PATH_POINTS = 0.03, 1000
_CLOCK_CONFLICT = "another simulator publishes {}; stop it or change ROS_DOMAIN_ID"


class WorldNode(Node, ABC):
    """Runs trials in sequence. A subclass calls `start_simulator`, and samples and scores trials.

    The first trial waits for a non-zero command, so start-up does not count as its time.
    """

    def __init__(self, name: str, namespace: str | None = None, **parameters: Any) -> None:
        self._clock_lock = socket.socket(socket.AF_UNIX)  # first, since `destroy_node` needs it
        super().__init__(name, namespace, **parameters)
        self.context.on_shutdown(self._clock_lock.close)
        default_count = self.declare_world_parameters()
        robot_count = self.declare_constant("robots", default_count, "By default, the task's.")
        try:
            self.robot_names = list_robot_names(robot_count)
        except ValueError as error:
            raise InputError(f"parameter {error}") from None
        self._backend = self.declare_constant("backend", "pybullet", "pybullet or kinematic.")
        self._window = self.declare_constant("window", False, "Whether to open PyBullet's window.")
        self._speed = self.declare_constant(
            "speed", 1.0, "Real-time factor; 0 is as fast as possible."
        )
        self._lock_step = self.declare_constant(
            "lock_step", False, "Whether ticks wait for cmd_vel."
        )
        stamped = self.declare_constant("stamped", False, "Whether cmd_vel is a TwistStamped.")
        self._nanoseconds, self.trial_number = 0, 0
        self.zone_names: Sequence[str] = ()  # of the current trial
        self.may_start_stopped = False  # whether a zero command starts the first trial too
        self._started, self._restart_requested, self._tick_due = False, False, False
        self._controlled_robots: set[int] = set()  # robots that have received a command
        self._pending_robots: set[int] = set()  # those with no command for this tick
        self._last_tick_time = 0.0
        self._drain_deadline = 0.0  # no tick before this time
        self._robots = [
            RobotTopics(
                self, stamped, prefix=name, on_command=functools.partial(self._handle_command, i)
            )
            for i, name in enumerate(self.robot_names)
        ]
        self._boards = [BoardTopics(self, name) for name in self.robot_names]
        self._trial_publishers = self.create_robot_publishers(UInt32, "trial", LATCHED)
        self._lock_clock_topic()
        self._clock_publisher = self.create_publisher(Clock, "/clock", RELIABLE)
        self._arena_markers = MarkerPublisher(self, "arena_markers", self._draw_arena, live=False)
        MarkerPublisher(self, "markers", self._draw_robots)
        self.create_service(Trigger, "~/reset", self._handle_reset)
        self._timer = self.create_steady_timer(0.1, self._handle_timer)
        self.create_steady_timer(1.0, self._check_clock_publishers)
        self._simulator: Simulator | None = None

    @property
    def simulator(self) -> Simulator:
        assert self._simulator, "call `start_simulator` first"
        return self._simulator

    def validate_parameters(self) -> None:
        """A subclass calls this after it has declared its own parameters."""
        self.reject_unknown_parameters()
        validate_backend(self._backend)
        if self._speed != 0 and not 0.01 <= self._speed <= 1000:
            raise InputError(f"parameter speed: must be 0.01 to 1000, or 0, not {self._speed:g}")
        if self._window and self._backend != "pybullet":
            raise InputError("parameter window: requires backend:=pybullet")
        if self._window and not os.environ.get("DISPLAY"):
            raise InputError("parameter window: requires a display; set DISPLAY")
        # Without lock step, a controller would miss ticks above real time.
        if not (self._lock_step or 0 < self._speed <= 1):
            if self.has_override("lock_step"):
                raise InputError(f"parameter lock_step: must be true at speed {self._speed:g}")
            self._lock_step = True

    def start_simulator(self, tick: float) -> None:
        """Replace the simulator, and begin a trial in it."""
        self.close()
        self._simulator = create_simulator(self._backend, tick, self._window)
        self._update_timer_period()
        self._begin_next_trial()
        self._publish_state()

    @abstractmethod
    def declare_world_parameters(self) -> int:
        """Declare those that select the world, and return its number of robots."""

    @abstractmethod
    def begin_trial(self) -> None:
        """Reset `simulator`, with one robot for each of `robot_names`."""

    @abstractmethod
    def run_tick(self, commands: Sequence[Command]) -> None:
        """Step `simulator` with `commands`, and call `request_restart` when the trial ends."""

    @abstractmethod
    def format_caption(self) -> str:
        """The trial's status text, for rviz."""

    def create_robot_publishers(self, message_type: type, topic: str, qos: Any) -> list[Any]:
        return [
            self.create_publisher(message_type, f"{name}/{topic}".lstrip("/"), qos)
            for name in self.robot_names
        ]

    def request_restart(self) -> None:
        """Begin a new trial at the next tick."""
        self._restart_requested = True

    def get_stamp_time(self) -> Time:
        return Time(nanoseconds=self._nanoseconds)

    def get_monotonic_time(self) -> float:
        return self._nanoseconds / 1e9

    def get_receive_time(self, info: dict[str, int]) -> float:
        return self.get_monotonic_time()

    def close(self) -> None:
        if self._simulator:
            self._simulator.close()

    def destroy_node(self) -> None:
        self._clock_lock.close()
        super().destroy_node()

    def _lock_clock_topic(self) -> None:
        """Make a second sim_node on this computer exit before it publishes a clock.

        The lock is a name in Linux's abstract socket namespace, released when its process exits.
        """
        topic = self.resolve_topic_name("/clock")
        digest = hashlib.sha256(f"{self.context.get_domain_id()}{topic}".encode()).hexdigest()
        try:
            self._clock_lock.bind(f"\0bn_epuck/{digest}")
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                raise InputError(_CLOCK_CONFLICT.format(topic)) from None

    def _check_clock_publishers(self) -> None:
        """Detect any other simulator. Discovery has no time bound, so this check never ends."""
        if self.count_publishers(topic := self._clock_publisher.topic_name) > 1:
            raise InputError(_CLOCK_CONFLICT.format(topic))

    def _update_timer_period(self) -> None:
        speed = self._speed if self._started and self._speed else 1
        self._timer.timer_period_ns = round(1e9 * self.simulator.tick / speed)

    def _handle_reset(
        self, request: Trigger.Request, response: Trigger.Response
    ) -> Trigger.Response:
        self.request_restart()
        return Trigger.Response(success=True, message=f"trial {self.trial_number + 1} is next")

    def _handle_timer(self) -> None:
        self._tick_due = True
        if self._pending_robots and time.monotonic() - self._last_tick_time > LOCK_STEP_TIMEOUT:
            topic_names = ", ".join(
                self._robots[i].velocity_subscription.topic_name
                for i in sorted(self._pending_robots)
            )
            self.get_logger().warning(f"lock step is waiting for {topic_names}", once=True)
            self._pending_robots.clear()
        self._advance_if_ready()

    def _handle_command(self, robot_index: int) -> None:
        self._controlled_robots.add(robot_index)
        self._pending_robots.discard(robot_index)
        self._advance_if_ready()

    def _advance_if_ready(self) -> None:
        if time.monotonic() < self._drain_deadline:
            return
        is_due = self._tick_due or (self._started and not self._speed)
        if is_due and self._simulator and not self._pending_robots and not self.is_finished:
            self._tick_due = False
            self._advance_tick()

    def _advance_tick(self) -> None:
        commands = [
            board.add_broadcast(robot.get_command())
            for robot, board in zip(self._robots, self._boards, strict=True)
        ]
        is_moving = any(command.left or command.right for command in commands)
        if not self._started and (
            is_moving or (self.may_start_stopped and self._controlled_robots)
        ):
            self._started = not self._lock_step or self._are_controllers_ready()
            self._update_timer_period()
            if self._started and self._lock_step and not self._restart_requested:
                # Restart this trial, so that its score is independent of the start-up order. A
                # controller may still answer earlier ticks, and those commands must not count.
                self.trial_number -= 1
                self.request_restart()
                self._drain_deadline = time.monotonic() + DRAIN_TIME
                return
        if self._started and not self._restart_requested:
            self.run_tick(commands)
        if self._restart_requested and not self.is_finished:
            self._begin_next_trial()
        self._publish_state()

    def _are_controllers_ready(self) -> bool:
        """A `trial` message that a new controller received late would reset it in mid-episode."""
        return len(self._controlled_robots) == len(self._robots) and all(
            publisher.wait_for_all_acked(Duration()) for publisher in self._trial_publishers
        )

    def _begin_next_trial(self) -> None:
        self._restart_requested = False
        self.trial_number += 1
        self.begin_trial()
        self._paths = [deque([robot.pose[:2]], MAX_PATH_POINTS) for robot in self.simulator.robots]
        self._arena_markers.clear_markers()
        for robot, publisher in zip(self._robots, self._trial_publishers, strict=True):
            robot.clear_command()
            publisher.publish(UInt32(data=self.trial_number))

    def _publish_state(self) -> None:
        self._nanoseconds += round(1e9 * self.simulator.tick)
        self._readings = [self.simulator.read_sensors(i) for i in range(len(self._robots))]
        for topics, robot, readings, path in zip(
            self._robots, self.simulator.robots, self._readings, self._paths, strict=True
        ):
            topics.publish_readings(readings)
            topics.publish_odometry(robot.pose.x, robot.pose.y, robot.pose.heading, robot.command)
            if math.dist(path[-1], robot.pose[:2]) > PATH_SPACING:
                path.append(robot.pose[:2])
        for board, readings in zip(self._boards, self._readings, strict=True):
            board.publish_readings(readings)
        # Published last, so that a controller woken by the clock has this tick's readings.
        self._clock_publisher.publish(Clock(clock=self.get_stamp_time().to_msg()))
        if self._lock_step:
            self._pending_robots = set(self._controlled_robots)
            self._last_tick_time = time.monotonic()

    def _draw_arena(self) -> list[Marker]:
        if not self._simulator:
            return []
        trial = self.simulator.robots[0].trial
        return [
            draw_floor(trial),
            *draw_fixtures(trial.world),
            *draw_zones(trial.world, self.zone_names),
        ]

    def _draw_robots(self) -> list[Marker]:
        if not self._simulator:
            return []
        robots = self.simulator.robots
        markers = draw_close_up(robots[0], self._readings[0], self.format_caption())
        for robot, readings, path in zip(robots, self._readings, self._paths, strict=True):
            markers += [*draw_robot(robot, readings), draw_path("trail", path, GREEN)]
            markers += draw_messages(robot, readings)
        return markers
