"""The controller's end of a robot's topics."""

import math
from collections.abc import Mapping
from typing import Any

from geometry_msgs.msg import Twist, TwistStamped
from std_msgs.msg import Bool, Float64MultiArray, Int32

from bn_controller.coupling import Coupling
from bn_controller.epuck import LED_COUNT, Command
from bn_controller.ros.node import Node
from bn_controller.ros.profiles import Profile, SensorDecoder
from bn_controller.ros.topics import (
    BROADCAST_TOPIC,
    LED_TOPICS,
    MESSAGE_TYPES,
    NEIGHBOURS_TOPIC,
    RELIABLE,
    SENSOR_TOPICS,
    PolledSubscription,
    build_twist,
    report_type_mismatch,
)
from bn_controller.sensors import SENSOR_COUNTS, Readings

RED = 0xFF0000  # the e-puck2's odd LEDs take a colour
BRIDGE_NODE_NAME = "bridge_node"
LOG_PERIOD = 10.0  # the minimum seconds between two log lines about a recurring fault
UNCONFIRMED_STOP = "a stop is requested and not confirmed"


class _Sensor:
    def __init__(self, node: Node, sense: str, index: int) -> None:
        if sense in SENSOR_TOPICS:
            self.poller = PolledSubscription(
                node, MESSAGE_TYPES[sense], SENSOR_TOPICS[sense][index]
            )
        else:
            self.poller = PolledSubscription(node, Float64MultiArray, NEIGHBOURS_TOPIC)
        self.topic: str = self.poller.subscription.topic_name
        self.value, self.receive_time = math.nan, -math.inf


class Driver:
    """Reads the sensors that a coupling needs, and commands wheels and LEDs."""

    def __init__(self, node: Node, profile: Profile) -> None:
        self._node, self._profile = node, profile
        self._sensors: Mapping[tuple[str, int], _Sensor] = {}
        self._decoder = SensorDecoder(profile)
        self._velocity_publishers = [
            node.create_publisher(TwistStamped if profile.stamped else Twist, topic, RELIABLE)
            for topic in profile.velocity_topics
        ]
        self.velocity_topics = [publisher.topic_name for publisher in self._velocity_publishers]
        self._leds = []
        for index, name in enumerate(LED_TOPICS):
            if index in profile.bool_leds:
                off, on = Bool(data=False), Bool(data=True)
            else:
                off, on = Int32(data=0), Int32(data=RED if index % 2 else 1)
            self._leds.append((node.create_publisher(type(on), name, RELIABLE), (off, on)))
        self._broadcast_publisher: Any = None
        self._coupled_leds: set[int] = set()
        self._led_states = (False,) * LED_COUNT
        for topic in self.velocity_topics:
            report_type_mismatch(node, topic, profile.stamped)

    def set_coupling(self, coupling: Coupling) -> None:
        """Subscribe to exactly the sensors of `coupling`."""
        keys = [
            (sense, index) for sense in SENSOR_COUNTS for index in coupling.list_used_sensors(sense)
        ]
        for key in self._sensors.keys() - keys:
            self._node.destroy_subscription(self._sensors[key].poller.subscription)
        self._sensors = {key: self._sensors.get(key) or _Sensor(self._node, *key) for key in keys}
        self._coupled_leds = {led for output in coupling.outputs.values() for led in output.leds}
        if coupling.needs_board and not self._broadcast_publisher:
            self._broadcast_publisher = self._node.create_publisher(Bool, BROADCAST_TOPIC, RELIABLE)

    def read_sensors(self, now: float, timeout: float) -> tuple[Readings, str]:
        """The newest values, and a fault that names each topic that is NaN or past `timeout`."""
        values = {sense: [math.nan] * count for sense, count in SENSOR_COUNTS.items()}
        stale_topics, nan_topics = [], []
        for (sense, index), sensor in self._sensors.items():
            if (message := sensor.poller.take_message()) is not None:
                sensor.value = self._decoder.decode_message(sense, index, message)
                sensor.receive_time = now
            values[sense][index] = sensor.value
            if not 0 <= now - sensor.receive_time <= timeout:  # negative if a simulator restarts
                stale_topics.append(sensor.topic)
            elif math.isnan(sensor.value):
                nan_topics.append(sensor.topic)
        faults = {"no data on": stale_topics, "NaN on": nan_topics}
        fault = "; ".join(
            f"{kind} {', '.join(dict.fromkeys(names))}" for kind, names in faults.items() if names
        )
        return Readings(**values), fault

    def has_subscriber(self) -> bool:
        return any(publisher.get_subscription_count() for publisher in self._velocity_publishers)

    def has_bridge_subscriber(self) -> bool:
        return any(name == BRIDGE_NODE_NAME for name, _ in self._list_subscribers())

    def is_robot_simulated(self) -> bool:
        """Whether `cmd_vel` is known to reach a simulator and no physical robot.

        A subscriber that publishes a clock is a simulator. One that publishes ranges without a
        clock is a physical robot's driver. Others, such as recorders, decide nothing.
        """
        has_simulator = self._profile.simulated
        for name, namespace in self._list_subscribers():
            try:
                topics = self._node.get_publisher_names_and_types_by_node(name, namespace)
            except RuntimeError:  # the node's name is not discovered yet
                return False
            types = {type_name for _, type_names in topics for type_name in type_names}
            has_clock = "rosgraph_msgs/msg/Clock" in types
            # The name is known first: discovery can report a bridge's publishers later.
            if name == BRIDGE_NODE_NAME or ("sensor_msgs/msg/Range" in types and not has_clock):
                return False
            has_simulator |= has_clock
        return has_simulator

    def send_command(self, command: Command) -> None:
        # LEDs first, because a simulator in lock step advances when the velocity arrives.
        for index, (publisher, messages) in enumerate(self._leds):
            if command.leds[index] != self._led_states[index]:
                publisher.publish(messages[command.leds[index]])
        self._led_states = command.leds
        if self._broadcast_publisher:
            self._broadcast_publisher.publish(Bool(data=command.broadcast))
        gain = self._profile.speed_gain
        message = build_twist(gain * command.left, gain * command.right, self._profile.axle)
        if self._profile.stamped:
            message = TwistStamped(twist=message)
            message.header.stamp = self._node.get_stamp_time().to_msg()
        for publisher in self._velocity_publishers:
            publisher.publish(message)

    def republish_leds(self) -> None:
        """For a robot that lost a message, or subscribed after it."""
        for index in self._coupled_leds:
            publisher, messages = self._leds[index]
            publisher.publish(messages[self._led_states[index]])

    def stop_robot(self) -> None:
        """Send a final zero command, and wait for its delivery."""
        self.send_command(Command())
        self._node.flush_publishers(*self._velocity_publishers)

    def _list_subscribers(self) -> list[tuple[str, str]]:
        """The name and namespace of each node that subscribes to `cmd_vel`."""
        return [
            (endpoint.node_name, endpoint.node_namespace)
            for topic in self.velocity_topics
            for endpoint in self._node.get_subscriptions_info_by_topic(topic)
        ]
