"""A physical e-puck on the same topics as a simulated one."""

import math
import os
import socket
import threading
import time
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from sensor_msgs.msg import BatteryState

from bn_controller.common.schema import InputError
from bn_controller.controller import Controller
from bn_controller.epuck import Command
from bn_controller.gate import require_verified
from bn_controller.hardware.bridge import DEFAULT_CONNECT_TIMEOUT, Bridge, create_link
from bn_controller.hardware.calibration import Calibration
from bn_controller.hardware.link import REPLY_TIMEOUT, Sample
from bn_controller.hardware.telemetry import Battery, Odometer
from bn_controller.hardware.watchdog import Watchdog
from bn_controller.ros.driver import BRIDGE_NODE_NAME, LOG_PERIOD, UNCONFIRMED_STOP
from bn_controller.ros.node import Node
from bn_controller.ros.topics import RELIABLE, SENSOR_TOPICS, RobotTopics, build_diagnostics
from bn_controller.sensors import NO_BOARD

DIAGNOSTICS_PERIOD = 0.5
DIAGNOSTICS_TIMEOUT = 4 * DIAGNOSTICS_PERIOD  # a bridge silent for this long has ended

_UNKNOWN_BATTERY_FIELDS = dict.fromkeys(
    ("temperature", "current", "charge", "capacity", "design_capacity"), math.nan
)
_PROCESS_LABEL = f"{socket.gethostname()} (process {os.getpid()})"


class BridgeNode(Node):
    """Publishes only the senses that are present and calibrated."""

    has_physical_robot = True

    def __init__(self, namespace: str | None = None, **parameters: Any) -> None:
        super().__init__(BRIDGE_NODE_NAME, namespace, **parameters)
        address = self.declare_constant("robot", "", "A serial port, or tcp://HOST:PORT.")
        calibration_path = self.declare_constant("calibration", "", "By default, this address's.")
        path = self.declare_constant("controller", "", "Refuse to start if this one cannot run.")
        force = self.declare_constant("force", False, "Accept `controller` if the gate refuses it.")
        stamped = self.declare_constant("stamped", False, "Whether cmd_vel is a TwistStamped.")
        period = self._declare_duration(
            "period", 0.0, 10, "The maximum time between readings; by default, the link's."
        )
        reply_timeout = self._declare_duration(
            "reply_timeout", REPLY_TIMEOUT, 1, "The timeout of a reply."
        )
        connect_timeout = self._declare_duration(
            "patience", DEFAULT_CONNECT_TIMEOUT, 3600, "The timeout of the first connection."
        )
        self.reject_unknown_parameters()
        link = create_link(address)
        link.reply_timeout = reply_timeout
        calibration = Calibration.load_for_address(link.address, calibration_path)
        self._calibration, self._calibration_path = calibration, calibration_path
        self._controller = Controller.load(path) if path else None
        if self._controller and self._controller.coupling.needs_board:  # even with `force`
            raise InputError(f"{path}: {NO_BOARD}")
        if self._controller and not force:
            require_verified(self._controller, path)
        elif force and not path:
            raise InputError(
                "parameter force: has no effect without `controller`; give it to controller_node"
            )

        self._topics = RobotTopics(self, stamped, calibration.axle, on_command=self._send_command)
        self._battery_publisher = self.create_publisher(BatteryState, "battery", RELIABLE)
        self._diagnostics_publisher = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._odometer = Odometer(calibration.wheel_radius, calibration.axle)
        self._battery = Battery()
        self._missing_senses: dict[str, str] = {}
        self._command_lock = threading.Lock()
        self._other_bridge, self._other_bridge_time = "", -math.inf
        self._logged_fault_count, self._logged_problem = 0, "connecting"
        self._fault_log_time = -math.inf
        self.create_subscription(DiagnosticArray, "/diagnostics", self._detect_other_bridge, 10)
        self.create_steady_timer(DIAGNOSTICS_PERIOD, self._publish_diagnostics)
        self._watchdog = Watchdog(link.address)
        self.bridge = Bridge(
            link,
            self._publish_sample,
            on_heartbeat=self._watchdog.send_heartbeat,
            period=period or None,
            connect_timeout=connect_timeout,
            wheel_radius=calibration.wheel_radius,
        )
        self.bridge.start_thread()

    def close(self) -> None:
        try:
            self.bridge.close()
        finally:
            if self.bridge.is_stop_confirmed or not self.bridge.has_answered:
                self._watchdog.stop_process()
            else:
                process_id = self._watchdog.detach_process()
                self.get_logger().error(
                    f"{UNCONFIRMED_STOP}; watchdog process {process_id} retries until it is"
                )

    def _declare_duration(
        self, name: str, default: float, maximum: float, description: str
    ) -> float:
        value = self.declare_constant(name, default, description)
        if self.has_override(name) and not 0 < value <= maximum:
            raise InputError(
                f"parameter {name}: expected over 0 and up to {maximum} seconds, not {value}"
            )
        return value

    def _send_command(self) -> None:
        with self._command_lock:
            command = Command() if self._find_conflict() else self._topics.get_command()
            self.bridge.send_command(command)

    def _detect_other_bridge(self, diagnostics: DiagnosticArray) -> None:
        """Record the diagnostics of another robot's bridge in this namespace."""
        own_identity = self.bridge.link.address, _PROCESS_LABEL
        for status in diagnostics.status:
            host = next((pair.value for pair in status.values if pair.key == "host"), "")
            is_namesake = status.name == self.get_fully_qualified_name()
            if is_namesake and (status.hardware_id, host) != own_identity:
                self._other_bridge = f"{status.hardware_id} on {host}"
                self._other_bridge_time = self.get_monotonic_time()

    def _find_conflict(self) -> str:
        if self.get_monotonic_time() - self._other_bridge_time > DIAGNOSTICS_TIMEOUT:
            return ""
        return (
            f"the robot at {self._other_bridge} is in {self.get_namespace()} too, so neither "
            "accepts commands; give one of them another --namespace (namespace:= in a launch)"
        )

    def _publish_sample(self, sample: Sample) -> None:
        """Runs in the bridge's thread."""
        link, odometer = self.bridge.link, self._odometer
        self._set_missing_senses(
            self._calibration.find_unavailable_senses(sample, link.address, self._calibration_path)
        )
        senses = [sense for sense in SENSOR_TOPICS if sense not in self._missing_senses]
        self._topics.publish_readings(self._calibration.convert_sample(sample), senses)
        odometer.update_pose(sample.steps, time.monotonic())
        speeds = Command(*odometer.speeds)
        self._topics.publish_odometry(odometer.x, odometer.y, odometer.heading, speeds)
        self._battery = Battery.from_counts(link.firmware, sample.battery)
        with self._command_lock:  # LEDs can change without a cmd_vel
            self.bridge.set_leds(self._topics.get_command().leds)

    def _set_missing_senses(self, missing_senses: dict[str, str]) -> None:
        for sense, advice in missing_senses.items() - self._missing_senses.items():
            if not self._controller:
                self.get_logger().warning(f"no {sense} topics: {advice}")
            elif self._controller.coupling.list_used_sensors(sense):
                raise InputError(f"the controller needs {sense} readings, but {advice}")
        self._missing_senses = missing_senses

    def _describe_problem(self) -> str:
        """Why there are no samples, and whether the robot may still move; "" while connected."""
        bridge, problem = self.bridge, self.bridge.problem
        may_be_moving = problem and bridge.has_answered and not bridge.is_stop_confirmed
        return f"{problem}; {UNCONFIRMED_STOP}" if may_be_moving else problem

    def _log_link_state(self) -> None:
        """Log the first connection and fault promptly, and then a count once per `LOG_PERIOD`."""
        bridge, link = self.bridge, self.bridge.link
        problem, fault_count = bridge.problem, bridge.fault_count
        if not problem and self._logged_problem == "connecting":
            self._logged_problem = ""
            self.get_logger().info(f"{link.address}: {link.firmware} is ready")
        has_recovered = self._logged_problem and not problem
        has_changed = has_recovered or fault_count > self._logged_fault_count
        if has_changed and self.get_monotonic_time() - self._fault_log_time >= LOG_PERIOD:
            self._logged_fault_count, self._fault_log_time = fault_count, self.get_monotonic_time()
            self._logged_problem = problem if bridge.sample_count else "connecting"
            state = self._describe_problem() or f"{bridge.last_fault}; recovered"
            self.get_logger().warning(f"{link.address}: link fault {fault_count}: {state}")

    def _publish_diagnostics(self) -> None:
        bridge, battery = self.bridge, self._battery
        bridge.raise_thread_error()
        self._log_link_state()
        level, message = DiagnosticStatus.OK, "connected"
        if conflict := self._find_conflict():
            level, message = DiagnosticStatus.ERROR, conflict
            self.get_logger().error(message, throttle_duration_sec=LOG_PERIOD)
        elif problem := self._describe_problem():
            level = DiagnosticStatus.ERROR
            message = f"{problem}. {bridge.link.troubleshooting_hint}"
        elif battery.is_low:
            level, message = DiagnosticStatus.WARN, "the battery is low"
            self.get_logger().warning(message, throttle_duration_sec=60)
        values = {
            "host": _PROCESS_LABEL,
            "firmware": bridge.link.firmware,
            "samples": bridge.sample_count,
            "faults": bridge.fault_count,
            "connections": bridge.connection_count,
            "round_trip_ms": f"{1e3 * bridge.round_trip_time:.2f}",
            "stop_confirmed": str(bridge.is_stop_confirmed).lower(),
        }
        if bridge.sample_count:
            values |= dict.fromkeys(SENSOR_TOPICS, "ok") | self._missing_senses
        diagnostics = build_diagnostics(self, level, message, values, bridge.link.address)
        self._diagnostics_publisher.publish(diagnostics)
        if not bridge.problem:
            state = BatteryState(header=diagnostics.header, present=True, **_UNKNOWN_BATTERY_FIELDS)
            state.voltage, state.percentage = battery.volts, battery.charge
            self._battery_publisher.publish(state)
