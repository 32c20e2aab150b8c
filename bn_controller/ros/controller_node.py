"""A controller as a real-time node on an e-puck's topics."""

import math
import time
from collections import deque
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rclpy.parameter import Parameter
from std_msgs.msg import String, UInt8MultiArray, UInt32
from std_srvs.srv import SetBool, Trigger

from bn_controller.adaptation.controller import AdaptiveController
from bn_controller.common.schema import InputError
from bn_controller.controller import Controller
from bn_controller.epuck import Command
from bn_controller.gate import require_verified
from bn_controller.ros.adaptation import AdaptationRecorder
from bn_controller.ros.driver import LOG_PERIOD, UNCONFIRMED_STOP, Driver
from bn_controller.ros.markers import MarkerPublisher
from bn_controller.ros.network_markers import NetworkDrawing
from bn_controller.ros.node import Node
from bn_controller.ros.profiles import load_profile
from bn_controller.ros.topics import LATCHED, RELIABLE, PolledSubscription, build_diagnostics
from bn_controller.sensors import Readings

MAX_STOP_DELAY = 0.45  # seconds from a topic's last message to the zero command
DEFAULT_PROFILE = "bn_epuck"  # the only one for both a simulator and a physical robot
FORCE_KEY = "force"  # in the origin of a controller that `force_deploy` publishes
DRIVING, PAUSED = "driving", "paused"
NO_CLOCK = "no data on /clock, which use_sim_time needs"


class ControllerNode(Node):
    """Steps a network on its own timer, and sends zero whenever the network cannot run."""

    def __init__(self, namespace: str | None = None, **parameters: Any) -> None:
        super().__init__("controller_node", namespace, **parameters)
        path = self.declare_constant("controller", "", "A controller file or run directory.")
        profile_name = self.declare_constant("profile", DEFAULT_PROFILE, "A name or a YAML file.")
        profile = load_profile(profile_name)
        stamped = self.declare_constant("stamped", profile.stamped, "Send cmd_vel as TwistStamped.")
        self._is_paused = self.declare_constant("paused", False, "Whether to start paused.")
        self._force = self.declare_constant("force", False, "Run controllers the gate refuses.")
        adapts = self.declare_constant("adapt", False, "Change the network while it runs.")
        self.reject_unknown_parameters()
        if adapts and self._force:
            raise InputError(
                "parameter force: adaptation starts only from a controller that passes the gate"
            )
        if profile.use_sim_time:
            if self.has_override("use_sim_time") and not self.get_parameter("use_sim_time").value:
                raise InputError(f"parameter use_sim_time: profile {profile_name} requires true")
            self.set_parameters([Parameter("use_sim_time", value=True)])
        self.has_physical_robot = profile_name != DEFAULT_PROFILE and not profile.simulated
        use_sim_time = self.get_parameter("use_sim_time").value
        self._tick_clock = self.get_clock() if use_sim_time else self.steady_clock
        controller = Controller.load(path) if path else None

        # Created first, so that the other timers fire just after a tick and do not delay it.
        self._timer = self.create_timer(0.1, self._run_tick, clock=self._tick_clock)
        self.create_steady_timer(1.0, self._publish_diagnostics)
        self._driver = Driver(self, profile.model_copy(update={"stamped": stamped}))
        self._state_publisher = self.create_publisher(UInt8MultiArray, "network_state", RELIABLE)
        self._status_publisher = self.create_publisher(String, "~/status", LATCHED)
        self._diagnostics_publisher = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._marker_publisher = MarkerPublisher(self, "network_markers", self._draw_network)
        self._trial_subscription = PolledSubscription(self, UInt32, "trial", LATCHED)
        self._controller: Controller | None = None
        self._drawing: NetworkDrawing | None = None
        self._recorder = AdaptationRecorder(self) if adapts else None
        self._refusal = self._status = self._logged_status = ""
        self._log_times: dict[str, float] = {}
        self._tick_count = self._reported_tick_count = 0
        self._tick_delays: deque[float] = deque(maxlen=1000)
        if controller:
            self._set_controller(controller, path, self._force)
        self.create_subscription(String, "controller", self._handle_controller, LATCHED)
        topic = self.resolve_topic_name("controller")
        self._idle_status = f"no controller; set the parameter, or publish one on {topic}"
        self.create_service(SetBool, "~/pause", self._handle_pause)
        self.create_service(Trigger, "~/reset", self._handle_reset)

    def close(self) -> None:
        self._driver.stop_robot()
        if self._recorder:
            self._recorder.close()

    def _set_controller(self, controller: Controller, source: str, force: bool) -> None:
        """Raises InputError if the gate refuses `controller` and the robot is known to be physical.

        Otherwise a refused controller is kept, and runs on each tick on which it is simulated.
        """
        refusal = ""
        try:
            if self._recorder or not force:
                require_verified(controller, source)
        except InputError as error:
            if self.has_physical_robot or self._driver.has_bridge_subscriber():
                raise
            refusal = f"cmd_vel does not reach only a simulator, and {error}"
        # The first step compiles or loads the kernels, which must not happen between two ticks.
        controller.step(Readings([0.0] * 8, [0.0] * 8, [0.0] * 3))
        controller.reset()
        if self._recorder:
            controller = AdaptiveController(controller, seed=time.time_ns())
            controller.compile_step()
            self._recorder.set_controller(controller)
        self._controller, self._refusal, self._drawing = controller, refusal, None
        self._driver.set_coupling(controller.coupling)
        self._marker_publisher.clear_markers()
        self._timer.timer_period_ns = round(controller.tick * 1e9)
        self.get_logger().info(f"{len(controller.network)} nodes, a tick of {controller.tick:g} s")

    def _handle_controller(self, message: String) -> None:
        source = "the new controller"
        try:
            controller = Controller.from_json(message.data, source)
            force = self._force or controller.origin.get(FORCE_KEY) is True
            self._set_controller(controller, source, force)
        except (InputError, OSError) as error:
            self.get_logger().error(f"refused {error}")

    def _run_tick(self) -> None:
        start_time = time.perf_counter()
        remaining_ns = self._timer.time_until_next_call() or 0
        timer_delay = (self._timer.timer_period_ns - remaining_ns) / 1e9
        command, status = self._compute_command()
        self._driver.send_command(command)
        self._tick_delays.append(max(timer_delay, 0) + time.perf_counter() - start_time)
        self._driver.republish_leds()
        self._tick_count += 1
        if self._recorder:
            self._recorder.record_tick()
        if self._controller and self._state_publisher.get_subscription_count():
            self._state_publisher.publish(UInt8MultiArray(data=self._controller.state.tobytes()))
        if not self._driver.has_subscriber():
            fault = f"no subscriber on {' or '.join(self._driver.velocity_topics)}"
            status = fault if status == DRIVING else f"{status}; {fault}"
        self._set_status(status)

    def _compute_command(self) -> tuple[Command, str]:
        if (controller := self._controller) is None:
            return Command(), self._idle_status
        if self._trial_subscription.take_message() is not None:
            controller.reset()
        # A message can wait a tick to be read, and its age is next tested a tick later.
        timeout = max(MAX_STOP_DELAY - 2 * controller.tick, 0)
        now = self._tick_clock.now().nanoseconds / 1e9
        readings, fault = self._driver.read_sensors(now, timeout)
        if self._is_paused or fault:
            return Command(), PAUSED if self._is_paused else fault
        if self._refusal and not self._driver.is_robot_simulated():
            return Command(), self._refusal
        return controller.step(readings), DRIVING

    def _handle_pause(self, request: SetBool.Request, _: SetBool.Response) -> SetBool.Response:
        self._is_paused = request.data
        self._log_times.clear()  # a requested change is logged without delay
        return SetBool.Response(success=True, message=PAUSED if self._is_paused else "resumed")

    def _handle_reset(self, request: Trigger.Request, _: Trigger.Response) -> Trigger.Response:
        if self._controller is None:
            return Trigger.Response(success=False, message=self._idle_status)
        self._controller.reset()
        return Trigger.Response(success=True, message="every node is 0")

    def _set_status(self, status: str) -> None:
        if status != self._status:
            if self._status == DRIVING:
                self._log_status(status)
            self._status = status
            self._status_publisher.publish(String(data=status))

    def _log_status(self, status: str) -> None:
        """Log a changed status, unless the same one was logged within `LOG_PERIOD`."""
        is_recent = self.get_monotonic_time() - self._log_times.get(status, -math.inf) < LOG_PERIOD
        if status == self._logged_status or is_recent:
            return
        self._logged_status, self._log_times[status] = status, self.get_monotonic_time()
        if status in (DRIVING, PAUSED):
            self.get_logger().info(status)
        else:
            has_robot = self._driver.has_subscriber()
            self.get_logger().warning(f"{status}; {UNCONFIRMED_STOP}" if has_robot else status)

    def _publish_diagnostics(self) -> None:
        has_ticked = self._tick_count > self._reported_tick_count
        if self.has_physical_robot and self._tick_clock is not self.steady_clock and not has_ticked:
            # /clock has stopped, and a driver with no command timeout would keep its speed.
            self._driver.send_command(Command())
            self._set_status(NO_CLOCK)
        self._reported_tick_count = self._tick_count
        status = self._status or NO_CLOCK
        self._log_status(status)
        values = {"ticks": str(self._tick_count)}
        if self._tick_delays:
            values["timer_to_publish_p99_ms"] = f"{1e3 * np.percentile(self._tick_delays, 99):.3f}"
        level = DiagnosticStatus.OK if status in (DRIVING, PAUSED) else DiagnosticStatus.WARN
        self._diagnostics_publisher.publish(build_diagnostics(self, level, status, values))

    def _draw_network(self) -> list[Any]:
        if self._controller is None:
            return []
        self._drawing = self._drawing or NetworkDrawing(self._controller)
        return self._drawing.build_markers() + (
            [self._recorder.draw_score()] if self._recorder else []
        )
