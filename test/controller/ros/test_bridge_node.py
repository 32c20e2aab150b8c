"""bridge_node in a process of its own, between real DDS and an emulated robot."""

import math
import signal
import time

import pytest
from support.hardware_rig import create_test_vector_board, find_watchdogs, hold_outage, serve_board

from bn_controller import Controller, Coupling, Network, Rule
from bn_controller.hardware.calibration import Calibration, Ground, Light

pytest.importorskip("rclpy")
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import Twist
from nav_msgs.msg import Odometry
from sensor_msgs.msg import BatteryState, Illuminance, Range
from std_msgs.msg import Int32

from bn_controller.ros.driver import LOG_PERIOD, UNCONFIRMED_STOP
from bn_controller.ros.topics import build_twist

CALIBRATION = Calibration(
    light=Light(dark=[4000] * 8, span=3500),
    ground=Ground(black=[300] * 3, grey=[600] * 3, white=[900] * 3),
)


@pytest.fixture(autouse=True)
def _isolate_config_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))


def save_forward_controller(path, sense="proximity"):
    """A controller that reads one sense and drives straight on."""
    coupling = Coupling(
        inputs={"near": {"sense": sense, "sensors": [0], "below": 0.03}},
        outputs={"left": {"wheel": "left"}, "right": {"wheel": "right"}},
    )
    rules = {"near": Rule.create_identity("near"), "left": Rule((), "1"), "right": Rule((), "1")}
    Controller(Network(rules), coupling).save(path)
    return path


def publish_twist_until(graph, board, twist, condition):
    velocity = graph.node.create_publisher(Twist, "cmd_vel", 1)
    graph.wait_until(lambda: velocity.publish(twist) or condition(board))
    return velocity


@pytest.mark.parametrize("variant", ["epuck2", "epuck2-wifi"])
def test_bridge_node_publishes_sensors_and_applies_commands(graph, variant, tmp_path):
    CALIBRATION.save(tmp_path / "robot.yaml")
    with serve_board(board := create_test_vector_board(variant)) as server:
        bridge = graph.start_node(
            "bridge_node", "/diagnostics:=diagnostics",
            robot=server.address, calibration=tmp_path / "robot.yaml",
        )  # fmt: skip
        ranges = [graph.record_messages(Range, f"ps{i}") for i in range(8)]
        lights = [graph.record_messages(Illuminance, f"ls{i}") for i in range(8)]
        ground_ranges = [graph.record_messages(Range, f"gs{i}") for i in range(3)]
        battery, odometry = (
            graph.record_messages(BatteryState, "battery"),
            graph.record_messages(Odometry, "odom"),
        )
        reports = graph.record_messages(DiagnosticArray, "diagnostics")
        graph.wait_until(lambda: all([*ranges, *lights, *ground_ranges, battery, odometry]))
        assert [messages[-1].range for messages in ranges] == pytest.approx(
            [math.inf] * 3 + [0.031, 0.031, 0.016, 0.007, 0], abs=0.001
        )
        assert [messages[-1].illuminance for messages in lights] == pytest.approx(
            [i / 7 for i in range(8)]
        )
        assert [messages[-1].range for messages in ground_ranges] == pytest.approx(
            [0.016, 0.008, 0]
        )
        assert battery[-1].voltage == pytest.approx(3.91, abs=0.01)
        graph.wait_until(lambda: reports and reports[-1].status[0].message == "connected")
        assert reports[-1].status[0].hardware_id == server.address

        led = graph.node.create_publisher(Int32, "led3", 1)
        graph.wait_until(lambda: led.publish(Int32(data=1)) or board.leds[3])
        publish_twist_until(
            graph,
            board,
            build_twist(0.05, -0.025),
            lambda board: board.requested_speeds == (388, -194),
        )
        board.steps = 1500, -500
        graph.wait_until(lambda: odometry[-1].pose.pose.position.x > 0.06)
        publish_twist_until(
            graph,
            board,
            build_twist(5.0, 5.0),
            lambda board: board.requested_speeds == (1000, 1000),
        )
        publish_twist_until(
            graph, board, build_twist(math.nan, 0.05), lambda board: board.rates == (0, 0)
        )
        bridge.stop_process()


@pytest.mark.parametrize(
    ("variant", "signal_number"),
    [
        ("epuck2", signal.SIGINT),
        ("epuck2-wifi", signal.SIGTERM),
        ("epuck1", signal.SIGHUP),
        ("epuck2", signal.SIGTSTP),
    ],
)
def test_bridge_node_stops_motors_on_signal(graph, variant, signal_number):
    with serve_board(board := create_test_vector_board(variant)) as server:
        bridge = graph.start_node("bridge_node", robot=server.address)
        velocity = publish_twist_until(
            graph, board, build_twist(0.05, 0.05), lambda board: any(board.rates)
        )
        bridge.popen.send_signal(signal_number)
        graph.wait_until(
            lambda: velocity.publish(build_twist(0.05, 0.05)) or bridge.popen.poll() == 0
        )
        assert board.rates == (0, 0)
        assert "Traceback" not in bridge.output
        assert f"bn-epuck calibrate --robot {server.address} --only light" in bridge.output


def test_bridge_node_stops_motors_when_controller_node_is_killed(graph, tmp_path):
    with serve_board(board := create_test_vector_board("epuck2")) as server:
        bridge = graph.start_node("bridge_node", robot=server.address)
        controller = graph.start_node(
            "controller_node", controller=save_forward_controller(tmp_path / "c.json"), force=True
        )
        graph.wait_until(lambda: board.requested_speeds == (388, 388))
        controller.popen.kill()
        controller.popen.wait()
        graph.wait_until(lambda: board.rates == (0, 0))
        bridge.stop_process()


@pytest.mark.parametrize(
    ("sense", "calibration", "module", "cause"),
    [
        ("light", Calibration(), True, "not calibrated"),
        ("ground", CALIBRATION, False, "no ground sensors"),
    ],
)
def test_bridge_node_refuses_controller_with_missing_sense(
    graph, tmp_path, sense, calibration, module, cause
):
    calibration.save(path := tmp_path / "robot.yaml")
    controller = save_forward_controller(tmp_path / "c.json", sense)
    with serve_board(board := create_test_vector_board("epuck2", ground_module=module)) as server:
        graph.start_node("controller_node", controller=controller, force=True)
        bridge = graph.start_node(
            "bridge_node", robot=server.address, controller=controller, calibration=path, force=True
        )
        graph.wait_until(lambda: bridge.popen.poll() is not None)
    assert (bridge.popen.returncode, board.requested_speeds) == (2, (0, 0))
    assert cause in bridge.output
    assert (
        f"calibrate --robot {server.address} --calibration {path} --only {sense}" in bridge.output
    )


def test_bridge_nodes_stop_motors_when_sharing_namespace(graph):
    first_board, second_board = (
        create_test_vector_board("epuck2"),
        create_test_vector_board("epuck2-wifi"),
    )
    with serve_board(first_board) as first, serve_board(second_board) as second:
        bridge = graph.start_node("bridge_node", robot=first.address)
        publish_twist_until(
            graph, first_board, twist := build_twist(0.05, 0.05), lambda board: any(board.rates)
        )
        second_bridge = graph.start_node("bridge_node", robot=second.address)
        publish_twist_until(
            graph,
            first_board,
            twist,
            lambda _: all("neither" in b.output for b in (bridge, second_bridge)),
        )
        stop_history = []

        def have_stayed_stopped(_):
            stop_history.append(first_board.rates == second_board.rates == (0, 0))
            return stop_history[-100:] == [True] * 100

        publish_twist_until(graph, first_board, twist, have_stayed_stopped)
        second_bridge.stop_process()
        publish_twist_until(graph, first_board, twist, lambda board: any(board.rates))
        bridge.stop_process()


def test_bridge_node_bounds_fault_log_rate(graph):
    with serve_board(create_test_vector_board("epuck2")) as server:
        bridge = graph.start_node("bridge_node", robot=server.address)
        graph.wait_until(lambda: "is ready" in bridge.output)
        start_time, start_length = time.monotonic(), len(bridge.output)
        server.faults, server.fault_rate = ["lose"], 0.5
        graph.wait_until(lambda: server.fault_count >= 10 and "link fault" in bridge.output)
        lines = bridge.output[start_length:].splitlines()
        log_lines = [line for line in lines if server.address + ":" in line]
        assert len(log_lines) <= 1 + (time.monotonic() - start_time) / LOG_PERIOD
        server.fault_rate = 0
        bridge.stop_process()


def test_nodes_report_unconfirmed_stop_and_watchdog_completes_it_after_exit(graph, tmp_path):
    with serve_board(board := create_test_vector_board("epuck2")) as server:
        bridge = graph.start_node("bridge_node", "/diagnostics:=diagnostics", robot=server.address)
        controller = graph.start_node(
            "controller_node", controller=save_forward_controller(tmp_path / "c"), force=True
        )
        reports = graph.record_messages(DiagnosticArray, "diagnostics")
        graph.wait_until(lambda: reports and any(board.rates))
        with hold_outage(server):
            board.set_speeds(400, 400)
            graph.wait_until(lambda: UNCONFIRMED_STOP in reports[-1].status[0].message)
            graph.wait_until(lambda: f"/ps0; {UNCONFIRMED_STOP}" in controller.output)
            bridge.popen.terminate()
            assert bridge.popen.wait() == 1
            assert "may still be moving" in bridge.output
            assert any(board.rates)
        graph.wait_until(lambda: not find_watchdogs(server))
        assert board.rates == (0, 0)


def test_bridge_node_exits_when_robot_is_unspecified_or_missing(graph, tmp_path):
    unspecified = graph.start_node("bridge_node")
    missing = graph.start_node("bridge_node", robot=tmp_path / "rfcomm0", patience=0.5)
    assert (unspecified.popen.wait(), missing.popen.wait()) == (2, 1)
    assert "robot: give a serial port" in unspecified.output
    assert "selector" in missing.output
    assert "Traceback" not in missing.output
