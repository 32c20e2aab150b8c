"""The e-puck's topics: their names, types and units, and the robot's endpoints."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any, cast

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from geometry_msgs.msg import Pose, Quaternion, TransformStamped, Twist, TwistStamped
from nav_msgs.msg import Odometry
from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.event_handler import SubscriptionEventCallbacks
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import Illuminance, Range
from std_msgs.msg import Bool, Float64MultiArray, Int32

from bn_controller.epuck import (
    AXLE,
    COMMAND_TIMEOUT,
    LED_COUNT,
    MAX_SPEED,
    Command,
    scale_wheel_speeds,
)
from bn_controller.ros.node import Node
from bn_controller.sensors import ONBOARD_TYPES, SENSOR_INDICES, SENSOR_TYPES, Readings

try:
    from tf2_msgs.msg import TFMessage
except ImportError:  # part of every ROS install, but not of the `ros` extra
    TFMessage = None

SENSOR_TOPICS = {
    row.name: [f"{row.topic_prefix}{i}" for i in range(row.sensor_count)] for row in ONBOARD_TYPES
}
MESSAGE_TYPES = {row.name: Range if row.max_range else Illuminance for row in ONBOARD_TYPES}
NEIGHBOURS_TOPIC, BROADCAST_TOPIC = "neighbours", "broadcast"
LED_TOPICS = [f"led{i}" for i in range(LED_COUNT)]
FIXED_FRAME = "odom"

# A reliable publisher and a best-effort subscription each match either reliability.
RELIABLE = QoSProfile(depth=1)
BEST_EFFORT = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def build_twist(left: float, right: float, axle: float = AXLE) -> Twist:
    twist = Twist()
    twist.linear.x, twist.angular.z = (left + right) / 2, (right - left) / axle
    return twist


def compute_wheel_speeds(twist: Twist, axle: float = AXLE) -> tuple[float, float]:
    """Wheel speeds: both scaled to `MAX_SPEED`, and zero if one is not finite."""
    offset = twist.angular.z * axle / 2
    return scale_wheel_speeds(twist.linear.x - offset, twist.linear.x + offset, MAX_SPEED)


def build_pose(x: float, y: float, heading: float = 0.0, z: float = 0.0) -> Pose:
    pose = Pose(orientation=Quaternion(z=math.sin(heading / 2), w=math.cos(heading / 2)))
    pose.position.x, pose.position.y, pose.position.z = float(x), float(y), float(z)
    return pose


def build_diagnostics(
    node: Node, level: bytes, message: str, values: Mapping[str, object], hardware_id: str = ""
) -> DiagnosticArray:
    status = DiagnosticStatus(
        level=level,
        name=node.get_fully_qualified_name(),
        message=message,
        hardware_id=hardware_id,
        values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
    )
    report = DiagnosticArray(status=[status])
    report.header.stamp = node.get_stamp_time().to_msg()
    return report


def report_type_mismatch(node: Node, topic: str, stamped: bool) -> None:
    """Log an error whenever a node appears that gives `cmd_vel` the other type."""
    local_type, remote_type = ("TwistStamped", "Twist") if stamped else ("Twist", "TwistStamped")
    stamped_value, reported = "false" if stamped else "true", False

    def check_endpoints() -> None:
        nonlocal reported
        endpoints = node.get_publishers_info_by_topic(topic)
        endpoints += node.get_subscriptions_info_by_topic(topic)
        # DDS discovers an endpoint before its node's name; a later check reports such an endpoint.
        mismatches = [
            endpoint
            for endpoint in endpoints
            if endpoint.topic_type == f"geometry_msgs/msg/{remote_type}"
            and endpoint.node_name != "_NODE_NAME_UNKNOWN_"
        ]
        if mismatches and not reported:
            node.get_logger().error(
                f"{topic} is a {local_type} here but a {remote_type} in {mismatches[0].node_name}, "
                "so no command arrives; change one of them, such as this one with "
                f"stamped:={stamped_value}"
            )
        reported = bool(mismatches)

    node.create_steady_timer(1.0, check_endpoints)


class _NonExecutingGroup(MutuallyExclusiveCallbackGroup):
    def can_execute(self, entity: object) -> bool:
        return False


class PolledSubscription:
    """A subscription that is read on demand, so that a fast topic costs no more than a slow one."""

    def __init__(
        self, node: Node, message_type: type, topic: str, qos: QoSProfile = BEST_EFFORT
    ) -> None:
        events = SubscriptionEventCallbacks(use_default_callbacks=False)
        self.subscription = node.create_subscription(
            message_type,
            topic,
            lambda _: None,
            qos,
            callback_group=_NonExecutingGroup(),
            event_callbacks=events,
        )

    def take_message(self) -> Any:
        """The newest message since the last call, or None."""
        with self.subscription.handle:
            result = self.subscription.handle.take_message(self.subscription.msg_type, False)
        return result and result[0]


class BoardTopics:
    """The endpoints of a simulated range-and-bearing board."""

    def __init__(self, node: Node, prefix: str) -> None:
        prefix = prefix and f"{prefix}/"
        self._publisher = node.create_publisher(
            Float64MultiArray, prefix + NEIGHBOURS_TOPIC, RELIABLE
        )
        self._subscription = PolledSubscription(node, Bool, prefix + BROADCAST_TOPIC)
        self._is_broadcasting = False

    def add_broadcast(self, command: Command) -> Command:
        if (message := self._subscription.take_message()) is not None:
            self._is_broadcasting = message.data
        return replace(command, broadcast=self._is_broadcasting)

    def publish_readings(self, readings: Readings) -> None:
        if self._publisher.get_subscription_count():
            self._publisher.publish(Float64MultiArray(data=readings.neighbours))


class RobotTopics:
    """The robot's publishers and subscriptions, the same for a simulated robot and a physical one.

    `on_command` is called on each `cmd_vel`. `prefix` is a namespace under the node's own.
    """

    def __init__(
        self,
        node: Node,
        stamped: bool = False,
        axle: float = AXLE,
        prefix: str = "",
        on_command: Callable[[], None] = lambda: None,
    ) -> None:
        self._node, self._stamped, self._axle, self._on_command = node, stamped, axle, on_command
        prefix = prefix and f"{prefix}/"
        self._frame_prefix = f"{node.get_namespace().rstrip('/')}/{prefix}".lstrip("/")
        self._sensor_publishers = {
            sense: [
                (
                    node.create_publisher(MESSAGE_TYPES[sense], prefix + name, RELIABLE),
                    self._create_message(sense, name),
                )
                for name in names
            ]
            for sense, names in SENSOR_TOPICS.items()
        }
        self._odom_publisher = node.create_publisher(Odometry, prefix + "odom", RELIABLE)
        self._tf_publisher = TFMessage and node.create_publisher(TFMessage, "/tf", 100)
        self._led_subscriptions = [
            PolledSubscription(node, Int32, prefix + name) for name in LED_TOPICS
        ]
        self._led_states = [False] * LED_COUNT
        self.velocity_subscription = node.create_subscription(
            TwistStamped if stamped else Twist,
            prefix + "cmd_vel",
            cast(Any, self._handle_velocity),  # rclpy's annotation lacks the form with message info
            BEST_EFFORT,
        )
        report_type_mismatch(node, self.velocity_subscription.topic_name, stamped)
        self.clear_command()

    def clear_command(self) -> None:
        """Discard the last `cmd_vel`, so that the wheel speeds are zero until the next."""
        self._wheel_speeds, self._command_time = (0.0, 0.0), -math.inf

    def get_command(self) -> Command:
        """The current command. Its speeds are zero `COMMAND_TIMEOUT` after the last `cmd_vel`."""
        for i, subscription in enumerate(self._led_subscriptions):
            if (message := subscription.take_message()) is not None:
                self._led_states[i] = message.data != 0
        # Rounded, so that on a simulated clock a command always lasts the same number of ticks.
        is_fresh = round(self._node.get_monotonic_time() - self._command_time, 6) < COMMAND_TIMEOUT
        left, right = self._wheel_speeds if is_fresh else (0.0, 0.0)
        return Command(left, right, tuple(self._led_states))

    def publish_readings(
        self, readings: Readings, senses: Collection[str] = tuple(SENSOR_TOPICS)
    ) -> None:
        """Publish the readings of `senses`, which must exclude absent or uncalibrated ones."""
        stamp = self._node.get_stamp_time().to_msg()
        for sense in senses:
            publishers, values = self._sensor_publishers[sense], getattr(readings, sense)
            row = SENSOR_TYPES[SENSOR_INDICES[sense]]
            for (publisher, message), value in zip(publishers, values, strict=True):
                if not publisher.get_subscription_count():
                    continue
                message.header.stamp = stamp
                if row.max_range is None:
                    message.illuminance = float(value)
                else:
                    message.range = float(row.max_range * (1 - value) if row.is_inverted else value)
                publisher.publish(message)

    def publish_odometry(self, x: float, y: float, heading: float, command: Command) -> None:
        """Send a pose in the fixed frame on `odom` and, where tf2_msgs is installed, on `/tf`."""
        if not any(
            p and p.get_subscription_count() for p in (self._odom_publisher, self._tf_publisher)
        ):
            return
        odometry = Odometry(child_frame_id=self._frame_prefix + "base_link")
        odometry.header.stamp = self._node.get_stamp_time().to_msg()
        odometry.header.frame_id = FIXED_FRAME
        odometry.pose.pose = pose = build_pose(x, y, heading)
        odometry.twist.twist = build_twist(command.left, command.right, self._axle)
        self._odom_publisher.publish(odometry)
        if self._tf_publisher:
            tf = TransformStamped(header=odometry.header, child_frame_id=odometry.child_frame_id)
            tf.transform.translation.x, tf.transform.translation.y = float(x), float(y)
            tf.transform.rotation = pose.orientation
            self._tf_publisher.publish(TFMessage(transforms=[tf]))

    def _create_message(self, sense: str, name: str) -> Range | Illuminance:
        message = MESSAGE_TYPES[sense]()
        message.header.frame_id = self._frame_prefix + name
        if max_range := SENSOR_TYPES[SENSOR_INDICES[sense]].max_range:
            message.radiation_type, message.field_of_view = Range.INFRARED, 0.26
            message.max_range = max_range
        return message

    def _handle_velocity(self, message: Twist | TwistStamped, info: dict[str, int]) -> None:
        self._wheel_speeds = compute_wheel_speeds(
            message.twist if self._stamped else message, self._axle
        )
        self._command_time = self._node.get_receive_time(info)
        self._on_command()
