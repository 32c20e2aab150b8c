"""controller_node in its own process, against stubs of the drivers that it supports."""

import math
import os
import signal
import sys

import pytest

pytest.importorskip("rclpy")

from geometry_msgs.msg import Twist, TwistStamped
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Illuminance, Range
from std_msgs.msg import Bool, Int32, String, UInt8MultiArray, UInt32
from std_srvs.srv import SetBool, Trigger
from support.ros import DEFAULT_TIMEOUT
from visualization_msgs.msg import MarkerArray

from bn_controller import Controller, Coupling, InputError, Network, Rule
from bn_controller.ros.profiles import load_profile
from bn_controller.ros.topics import (
    BEST_EFFORT,
    LATCHED,
    RELIABLE,
    build_twist,
    compute_wheel_speeds,
)

SENSES = {
    "wall": {"sense": "proximity", "sensors": [0, 7], "below": 0.03},
    "lamp": {"sense": "light", "sensors": [2], "above": 0.5},
    "black": {"sense": "ground", "sensors": [1], "below": 0.25},
}
# The node, with its kernel signatures read before the first tick and again at exit.
KERNEL_CHECK_SCRIPT = """
import sys
from bn_controller.coupling import encode_observation, compute_command
from bn_controller.ros.controller_node import ControllerNode
from bn_controller.ros.node import spin_nodes

def get_signatures():
    return [kernel.signatures for kernel in (encode_observation, compute_command)]

def create_node():
    global initial_signatures
    assert not any(get_signatures())
    node = ControllerNode(sys.argv[1], controller=sys.argv[2], force=True)
    initial_signatures = get_signatures()
    assert all(initial_signatures), "a kernel is left for the first tick"
    return node

spin_nodes(create_node)
assert get_signatures() == initial_signatures, "a tick compiled"
"""
STOPPED_CLOCK_SCRIPT = """
import sys
from bn_controller.ros.controller_node import ControllerNode
from bn_controller.ros.node import spin_nodes

def create_node():
    node = ControllerNode(sys.argv[1], controller=sys.argv[2], force=True)
    node.get_clock()._set_ros_time_is_active(True)  # it now stays at 0
    return node

spin_nodes(create_node)
"""


def create_reflex_controller(senses=("wall", "lamp"), speed=0.05):
    """Pivots at a wall, lights LEDs 0 and 1 at the other sense, and latches any wall."""
    rules = {name: Rule.create_identity(name) for name in senses} | {
        "left": Rule((), "1"),
        "right": Rule(("wall",), "10"),
        "leds": Rule((senses[1],), "01"),
        "memory": Rule(("wall", "memory"), "0111"),
    }
    outputs = {side: {"wheel": side, "speeds": (0, speed)} for side in ("left", "right")}
    inputs = {name: SENSES[name] for name in senses}
    coupling = Coupling(inputs=inputs, outputs=outputs | {"leds": {"leds": (0, 1)}})
    return Controller(Network(rules), coupling)


@pytest.fixture
def controller(tmp_path):
    create_reflex_controller().save(tmp_path / "controller.json")
    return tmp_path / "controller.json"


class StubRobot:
    """Publishes `values` on their topics at 50 Hz, and records the commands that it receives."""

    def __init__(self, graph, qos=RELIABLE, velocity=Twist, clock=False, **values):
        self.graph, self.values = graph, {"ps0": math.inf, "ps7": math.inf, "ls2": 0.0} | values
        self.commands = graph.record_messages(velocity, "cmd_vel")
        self.publishers = {
            name: graph.node.create_publisher(Illuminance if "ls" in name else Range, name, qos)
            for name in self.values
        }
        self.clock = clock and graph.node.create_publisher(Clock, "clock", 1)
        self.nanoseconds = 0
        self.timer = graph.node.create_timer(0.02, self.publish_values)

    def publish_values(self):
        for name, value in self.values.items():
            message = Illuminance(illuminance=value) if "ls" in name else Range(range=value)
            self.publishers[name].publish(message)
        if self.clock:
            self.nanoseconds += 20_000_000
            message = Clock()
            message.clock.sec, message.clock.nanosec = divmod(self.nanoseconds, 10**9)
            self.clock.publish(message)

    def wait_for_speeds(self, left, right, axle=0.053):
        def has_speeds():
            twist = getattr(self.commands[-1], "twist", self.commands[-1])
            return compute_wheel_speeds(twist, axle) == pytest.approx((left, right), abs=1e-4)

        self.graph.wait_for_messages(self.commands, 1)
        self.graph.wait_until(has_speeds)


@pytest.mark.parametrize(
    "signal_number, qos",
    [(signal.SIGINT, RELIABLE), (signal.SIGTERM, BEST_EFFORT), (signal.SIGHUP, RELIABLE)],
)
def test_controller_node_drives_with_either_qos_and_stops_on_signal(
    graph, controller, signal_number, qos
):
    robot = StubRobot(graph, qos)
    node = graph.start_node("controller_node", controller=controller, force=True)
    robot.wait_for_speeds(0.05, 0.05)
    # Some drivers stop when commands do, so a constant output is still sent on every tick.
    graph.wait_until(lambda: sum(command.linear.x > 0 for command in robot.commands) >= 5)
    node.popen.send_signal(signal_number)
    graph.wait_until(lambda: node.popen.poll() is not None)
    node.stop_process()
    graph.wait_until(lambda: robot.commands[-1] == Twist(), timeout=10)


@pytest.mark.parametrize("signal_number", [signal.SIGTSTP, signal.SIGQUIT])
def test_controller_node_stops_pipuck_on_terminal_signal(graph, controller, signal_number):
    robot = StubRobot(graph, ls2=4000.0)
    node = graph.start_node("controller_node", controller=controller, profile="pipuck", force=True)
    graph.wait_until(lambda: robot.commands and robot.commands[-1].linear.x > 0)
    node.stop_process(signal_number)
    graph.wait_until(lambda: robot.commands[-1] == Twist(), timeout=10)


def test_controller_node_sends_zero_and_names_stale_or_nan_topics(graph, controller):
    robot = StubRobot(graph)
    robot.values.clear()
    node = graph.start_node("controller_node", controller=controller, force=True)
    ps0, ps7, ls2 = (f"{graph.namespace}/{name}" for name in ("ps0", "ps7", "ls2"))
    graph.wait_until(lambda: f"no data on {ps0}, {ps7}, {ls2}" in node.output)
    robot.values.update(ps0=math.inf, ps7=math.inf)
    graph.wait_until(lambda: f"no data on {ls2}" in node.output)
    graph.wait_for_messages(robot.commands, 1)  # the log can precede the discovery of cmd_vel
    assert all(command == Twist() for command in robot.commands)
    robot.values.update(ls2=0.0)
    robot.wait_for_speeds(0.05, 0.05)
    robot.values.update(ps7=math.nan)
    robot.wait_for_speeds(0, 0)
    graph.wait_until(lambda: f"NaN on {ps7}" in node.output)
    robot.values.update(ps7=0.01)
    robot.wait_for_speeds(0.05, 0)


def test_controller_node_sends_zero_within_half_second_of_stale_topic(graph, controller):
    """On the simulated clock, so that the machine's load has no effect."""
    robot = StubRobot(graph, velocity=TwistStamped, clock=True)
    node = graph.start_node(
        "controller_node", controller=controller, stamped=True, use_sim_time=True, force=True
    )
    robot.wait_for_speeds(0.05, 0.05)
    robot.timer.cancel()

    def get_stamp(command):
        return command.header.stamp.sec * 10**9 + command.header.stamp.nanosec

    def advance_tick():
        robot.nanoseconds += 80_000_000
        robot.publish_values()
        graph.wait_until(lambda: get_stamp(robot.commands[-1]) == robot.nanoseconds)
        return robot.commands[-1].twist

    assert advance_tick().linear.x > 0
    del robot.values["ps0"]
    assert [advance_tick().linear.x > 0 for _ in range(5)] == [True, True, False, False, False]
    graph.wait_until(lambda: f"no data on {graph.namespace}/ps0" in node.output)


def test_controller_node_reports_cmd_vel_without_subscriber(graph, controller):
    robot = StubRobot(graph)
    statuses = graph.record_messages(String, "controller_node/status", LATCHED)
    node = graph.start_node("controller_node", "cmd_vel:=other", controller=controller, force=True)
    expected = f"no subscriber on {graph.namespace}/other"
    graph.wait_until(lambda: statuses and statuses[-1].data == expected and expected in node.output)
    assert not robot.commands
    graph.record_messages(Twist, "other")
    graph.wait_until(lambda: statuses[-1].data == "driving")


def test_controller_node_ticks_while_ros_clock_is_stopped(graph, controller):
    """A clock that has stepped backwards is, until it catches up, a stopped one."""
    robot = StubRobot(graph)
    graph.run_command(sys.executable, "-c", STOPPED_CLOCK_SCRIPT, graph.namespace, controller)
    robot.wait_for_speeds(0.05, 0.05)
    del robot.values["ps0"]
    robot.wait_for_speeds(0, 0)


def test_controller_node_stops_physical_robot_when_sim_clock_stops(graph, controller):
    robot = StubRobot(graph, clock=True, ls2=4000.0)
    graph.start_node(
        "controller_node", controller=controller, profile="pipuck", use_sim_time=True, force=True
    )
    graph.wait_until(lambda: robot.commands and robot.commands[-1].linear.x > 0)
    robot.clock = None
    graph.wait_until(lambda: robot.commands[-1] == Twist())


def test_controller_node_logs_missing_clock(graph, controller):
    node = graph.start_node("controller_node", controller=controller, use_sim_time=True, force=True)
    graph.wait_until(lambda: "no data on /clock" in node.output)


def test_controller_node_logs_cmd_vel_type_mismatch(graph, controller):
    StubRobot(graph, velocity=TwistStamped)
    node = graph.start_node("controller_node", controller=controller, force=True)
    graph.wait_until(lambda: "stamped:=true" in node.output)
    assert "cmd_vel is a Twist here but a TwistStamped in probe" in node.output


def test_controller_node_pauses_resets_and_replaces_controller(graph, controller):
    robot = StubRobot(graph, ps0=0.01, gs1=0.0)
    states = graph.record_messages(UInt8MultiArray, "network_state")
    frames = graph.record_messages(MarkerArray, "network_markers")
    node = graph.start_node("controller_node", controller=controller, force=True)

    def wait_for_memory(value):
        graph.wait_until(lambda: states and states[-1].data[-1] == value)

    trials = graph.node.create_publisher(UInt32, "trial", LATCHED)
    for reset in (
        lambda: graph.call_service(Trigger, "controller_node/reset"),
        lambda: trials.publish(UInt32(data=1)),
    ):
        robot.values.update(ps0=0.01)
        wait_for_memory(1)
        robot.values.update(ps0=math.inf)
        robot.wait_for_speeds(0.05, 0.05)
        assert states[-1].data[-1] == 1
        reset()
        wait_for_memory(0)
    graph.wait_until(
        lambda: [c.r == 1 for c in frames[-1].markers[-1].colors] == [0, 0, 1, 1, 0, 0]
    )

    assert graph.call_service(SetBool, "controller_node/pause", data=True).success
    robot.wait_for_speeds(0, 0)
    graph.call_service(SetBool, "controller_node/pause", data=False)
    robot.wait_for_speeds(0.05, 0.05)

    controller_publisher = graph.node.create_publisher(String, "controller", LATCHED)
    controller_publisher.publish(
        String(data=create_reflex_controller().to_json().replace('"0111"', '"01"'))
    )
    graph.wait_until(lambda: "refused the new controller: node 'memory'" in node.output)
    robot.wait_for_speeds(0.05, 0.05)
    controller_publisher.publish(
        String(data=create_reflex_controller(("wall", "black"), speed=0.1).to_json())
    )
    robot.wait_for_speeds(0.1, 0.1)
    graph.wait_until(lambda: robot.publishers["ls2"].get_subscription_count() == 0)


def test_controller_node_accepts_latched_controller_on_remapped_topic(graph):
    controller_publisher = graph.node.create_publisher(String, "best", LATCHED)
    controller_publisher.publish(String(data=create_reflex_controller().to_json()))
    robot = StubRobot(graph, front=0.01)
    graph.start_node("controller_node", "controller:=best", "ps0:=front", force=True)
    robot.wait_for_speeds(0.05, 0)


def test_controller_node_applies_webots_profile(graph, controller):
    robot = StubRobot(graph, velocity=TwistStamped, clock=True, ps0=0.0695, ps7=0.0708, ls2=1.0)
    even, odd = graph.record_messages(Int32, "led0"), graph.record_messages(Int32, "led1")
    graph.start_node("controller_node", controller=controller, profile="webots")
    robot.wait_for_speeds(0.05, 0.05)
    assert graph.wait_for_messages(even, 2)[-1].data == 0
    assert robot.commands[-1].header.stamp.sec <= robot.nanoseconds / 1e9
    robot.values.update(ps0=0.02, ls2=1.9)
    robot.wait_for_speeds(0.05, 0, axle=0.052 * 1.095)
    graph.wait_until(lambda: odd and (even[-1].data, odd[-1].data) == (1, 0xFF0000))


def test_controller_node_applies_pipuck_profile(graph, controller):
    robot = StubRobot(graph, ps0=0.0816, ps7=0.0816, ls2=4000.0, gs1=-0.0003)
    even, odd = graph.record_messages(Bool, "led0"), graph.record_messages(Int32, "led1")
    graph.start_node("controller_node", controller=controller, profile="pipuck", force=True)
    expected_speed = 0.05 * 0.0068 / (2 * math.pi / 1000)  # so that its slow wheels make 0.05 m/s
    robot.wait_for_speeds(expected_speed, expected_speed)
    assert graph.wait_for_messages(even, 2)[-1].data is False
    robot.values.update(ps0=-1.0, ls2=300.0)
    robot.wait_for_speeds(expected_speed, 0, axle=0.05685)
    graph.wait_until(lambda: odd and (even[-1].data, odd[-1].data) == (True, 0xFF0000))

    controller_publisher = graph.node.create_publisher(String, "controller", LATCHED)
    controller_publisher.publish(String(data=create_reflex_controller(("wall", "black")).to_json()))
    graph.wait_until(lambda: robot.publishers["gs1"].get_subscription_count() and not even[-1].data)
    robot.values.update(gs1=0.017)
    graph.wait_until(lambda: even[-1].data)


@pytest.mark.parametrize("cache", ["empty", "unwritable"])
def test_controller_node_compiles_before_first_tick(graph, controller, tmp_path, cache):
    cache_directory = tmp_path / "cache" if cache == "empty" else controller / "under_a_file"
    robot = StubRobot(graph)
    command = sys.executable, "-c", KERNEL_CHECK_SCRIPT, graph.namespace, controller
    node = graph.run_command(*command, env=os.environ | {"NUMBA_CACHE_DIR": str(cache_directory)})
    graph.wait_until(lambda: robot.commands or node.popen.poll() is not None)
    assert robot.commands, node.output
    robot.wait_for_speeds(0.05, 0.05)
    node.stop_process()


@pytest.mark.parametrize(
    "parameters, expected",
    [
        ({"controller": "missing.json"}, "missing.json: No such file"),
        ({"stamped": "yes please"}, "parameter stamped: expected true or false"),
    ],
)
def test_controller_node_exits_with_status_2_on_invalid_parameter(graph, parameters, expected):
    node = graph.start_node("controller_node", **parameters)
    assert node.popen.wait(DEFAULT_TIMEOUT) == 2
    assert expected in node.output and "Traceback" not in node.output


def test_load_profile_rejects_invalid_name_or_file(tmp_path):
    assert load_profile("bn_epuck") == type(load_profile("webots"))()
    with pytest.raises(InputError, match="did you mean 'pipuck'"):
        load_profile("pi-puck")
    (tmp_path / "flat.yaml").write_text("dark: 1")
    with pytest.raises(InputError, match=r"flat\.yaml: `dark` and `bright` must differ"):
        load_profile(str(tmp_path / "flat.yaml"))


def test_twist_conversion_round_trips_and_limits_wheel_speeds():
    assert compute_wheel_speeds(build_twist(0.02, -0.05)) == pytest.approx((0.02, -0.05))
    assert build_twist(0.0, 0.05).angular.z > 0
    assert compute_wheel_speeds(build_twist(1.0, 0.5)) == pytest.approx((0.1288, 0.0644))
    assert (
        compute_wheel_speeds(build_twist(math.nan, 0.05))
        == compute_wheel_speeds(build_twist(math.inf, 0.0))
        == (0, 0)
    )
