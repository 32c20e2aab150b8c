"""From a controller to an emulated robot's wheels, by each route."""

import json
import re
import signal
import subprocess
from pathlib import Path

import psutil
import pytest
from support import BN_EPUCK, CASES, wait_until
from support.hardware_rig import connect_bridge, create_test_vector_board, serve_board

import bn_trainer
from bn_controller import Controller, InputError
from bn_controller.gate import compute_network_digest
from bn_controller.hardware.calibration import SCENES, Calibration
from bn_trainer.episodes.emulation import EmulationRunner
from bn_trainer.schema.loader import load_task
from epuck_sim.emulator.firmware import VARIANTS, Board, Counts

pytest.importorskip("rclpy")
from geometry_msgs.msg import Twist
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Range
from std_msgs.msg import String
from std_srvs.srv import Trigger
from support.hardware_trials import run_hardware_episode
from support.ros import DEFAULT_TIMEOUT

from bn_controller.ros.bridge_node import BridgeNode
from bn_controller.ros.controller_node import ControllerNode
from bn_controller.ros.node import spin_nodes
from bn_controller.ros.topics import LATCHED

BOTH_LINKS = pytest.mark.parametrize("variant", ["epuck2", "epuck2-wifi"])
SHORT_TRIAL_SETTINGS = {
    "obstacle_avoidance": {"start.x": 1, "start.heading": 130},
    "phototaxis": {"start.distance": 0.7},
    "sequence": {"arena.stripes.count": 2, "arena.stripes.width": 0.3},
}
FORWARD_PATH = CASES / "forward.json"
SMALL_CHECK = "check.trials=20 check.pybullet_trials=1"


@pytest.fixture(autouse=True)
def _isolate_directories(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)


def start_run_command(graph, controller, robot, *options):
    return graph.run_command(
        *BN_EPUCK, "run", controller, "--robot", robot, "--namespace", graph.namespace, *options
    )


def create_clear_board(variant="epuck2"):
    return Board(VARIANTS[variant], counts=Counts())


def assert_robot_stays_stopped(graph, board):
    final_count = board.command_count + 20

    def has_finished():
        assert board.rates == (0, 0)
        return board.command_count > final_count

    graph.wait_until(has_finished)


def send_line(process, line):
    process.popen.stdin.write(f"{line}\n".encode())
    process.popen.stdin.flush()


@BOTH_LINKS
@pytest.mark.parametrize("name", SHORT_TRIAL_SETTINGS)
def test_shipped_controller_passes_trial_over_link(name, variant):
    score = run_hardware_episode(name, variant, settings=SHORT_TRIAL_SETTINGS[name])
    assert not score.failure
    assert score.ticks > 50


@BOTH_LINKS
@pytest.mark.parametrize(("side", "sensor"), [(-1, 0), (1, 7)])
def test_front_obstacle_activates_sensor_on_its_side(variant, side, sensor):
    scene = {
        "arena.obstacles": [{"centre": [1.06, side * 0.018], "radius": 0.008}],
        "start": {"x": 1, "y": 0, "heading": 0},
        "errors.scale": 0,
    }
    EmulationRunner(load_task("obstacle_avoidance", scene), board := Board(VARIANTS[variant]))
    with serve_board(board) as server, connect_bridge(server) as (_, samples):
        distances = Calibration().convert_sample(wait_until(lambda: samples)[-1]).proximity
    assert [i for i, metres in enumerate(distances) if metres < 0.05] == [sensor]


def test_emulate_calibrate_and_run_work_as_documented(graph, tmp_path):
    emulator = graph.run_command(*BN_EPUCK, "emulate", "phototaxis", stdin=subprocess.PIPE)
    graph.wait_until(lambda: "Serving on" in emulator.output)
    port = tmp_path / "epuck-port"

    uncalibrated = start_run_command(graph, "phototaxis", port)
    assert uncalibrated.popen.wait(DEFAULT_TIMEOUT) == 2
    assert f"bn-epuck calibrate --robot {port} --only light" in uncalibrated.output

    calibrator = graph.run_command(*BN_EPUCK, "calibrate", "--robot", port, stdin=subprocess.PIPE)
    for step, scene in enumerate(scene for scenes in SCENES.values() for scene in scenes):
        graph.wait_until(lambda step=step: calibrator.output.count("Press Enter") > step)
        send_line(emulator, scene)
        graph.wait_until(lambda scene=scene: f"{scene}: {scene}" in emulator.output)
        send_line(calibrator, "")
    assert calibrator.popen.wait(DEFAULT_TIMEOUT) == 0, calibrator.output
    send_line(emulator, "arena")

    def query_wheel_rates():
        query_count = emulator.output.count("where:")
        send_line(emulator, "where")
        graph.wait_until(lambda: emulator.output.count("where:") > query_count)
        return [int(rate) for rate in re.findall(r"wheels (\S+) and (\S+)", emulator.output)[-1]]

    process = start_run_command(graph, "phototaxis", port, "--json")
    graph.wait_until(lambda: any(query_wheel_rates()))
    process.stop_process()
    assert query_wheel_rates() == [0, 0]
    assert json.loads(process.output.splitlines()[-1])["samples"] > 0
    emulator.stop_process(signal.SIGTERM)
    assert not port.is_symlink()


def test_run_requires_force_for_unsolved_controller(graph):
    controller = Controller.load("obstacle_avoidance")
    controller.origin["scores"]["solved"] = False
    controller.save("failed.json")
    with serve_board(board := create_clear_board("epuck2-wifi")) as server:
        for options, advice in [((), "--force"), (("--force", "--speed", "0.5"), "only for")]:
            refused = start_run_command(graph, "failed.json", server.address, *options)
            assert refused.popen.wait(DEFAULT_TIMEOUT) == 2
            assert advice in refused.output
        assert not board.command_count
        forced = start_run_command(graph, "failed.json", server.address, "--force")
        graph.wait_until(lambda: any(board.rates))
        forced.stop_process()
        assert board.rates == (0, 0)


@pytest.mark.parametrize(
    ("task", "settings", "expected"),
    [
        ("obstacle_avoidance", {"proof.properties.p": {"never": "left & right"}}, "is refuted"),
        ("thesis/obstacle_avoidance", {}, "must not move a physical robot"),
    ],
)
def test_bridge_node_refuses_run_without_full_verdict(task, settings, expected):
    bn_trainer.train(task, out="run", evaluations=3000, settings=settings, jobs=1)
    controller = Controller.load("run")
    assert controller.origin["network_digest"] == compute_network_digest(controller.network)
    with (
        serve_board(board := create_clear_board()) as server,
        pytest.raises(InputError, match=expected),
    ):
        spin_nodes(lambda: BridgeNode(robot=server.address, controller="run"))
    assert not board.command_count


@pytest.mark.parametrize("profile", ["pipuck", "user.yaml"])
def test_controller_node_refuses_unverified_controller_with_physical_profile(profile):
    Path("user.yaml").write_text("use_sim_time: true")
    with pytest.raises(InputError, match="must not move a physical robot"):
        spin_nodes(lambda: ControllerNode(controller=str(FORWARD_PATH), profile=profile))


def test_controller_topic_moves_bridge_only_with_verified_controller(graph):
    publisher = graph.node.create_publisher(String, "controller", LATCHED)
    with serve_board(board := create_clear_board()) as server:
        bridge = graph.start_node("bridge_node", robot=server.address)
        node = graph.start_node("controller_node")
        graph.wait_until(lambda: "is ready" in bridge.output)
        publisher.publish(String(data=FORWARD_PATH.read_text()))
        graph.wait_until(lambda: "must not move a physical robot" in node.output)
        assert_robot_stays_stopped(graph, board)
        publisher.publish(String(data=Controller.load("obstacle_avoidance").to_json()))
        graph.wait_until(lambda: any(board.rates))
        bridge.stop_process()


@pytest.mark.parametrize("profile", ["bn_epuck", "webots"])
def test_unverified_controller_stops_when_bridge_joins_simulator(graph, profile):
    """The test's node is the simulator: it publishes a clock and subscribes to cmd_vel."""
    clock = graph.node.create_publisher(Clock, "clock", 1)
    ranges = [graph.node.create_publisher(Range, f"ps{index}", 1) for index in range(8)]

    def publish_tick():
        for publisher in ranges:
            publisher.publish(Range(range=1.0))
        clock.publish(Clock(clock=graph.node.get_clock().now().to_msg()))

    graph.node.create_timer(0.05, publish_tick)
    commands = graph.record_messages(Twist, "cmd_vel")
    node = graph.start_node(
        "controller_node", controller=FORWARD_PATH, profile=profile, stamped=False,
        use_sim_time=True,
    )  # fmt: skip
    graph.wait_until(lambda: commands and commands[-1].linear.x > 0)
    with serve_board(board := create_clear_board()) as server:
        bridge = graph.start_node("bridge_node", robot=server.address)
        assert_robot_stays_stopped(graph, board)
        graph.wait_until(lambda: commands[-1] == Twist() and "must not move" in node.output)
        bridge.stop_process()
    graph.wait_until(lambda: commands[-1].linear.x > 0)


def test_unverified_controller_does_not_drive_unknown_driver(graph):
    """A Pi-puck's driver, with the default profile."""
    ranges = [graph.node.create_publisher(Range, f"ps{index}", 1) for index in range(8)]
    graph.node.create_timer(0.05, lambda: [topic.publish(Range(range=1.0)) for topic in ranges])
    commands = graph.record_messages(Twist, "cmd_vel")
    node = graph.start_node("controller_node", controller=FORWARD_PATH)
    graph.wait_until(lambda: "must not move a physical robot" in node.output)
    graph.wait_for_messages(commands, 5)
    assert all(command == Twist() for command in commands)


@BOTH_LINKS
@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT])
def test_run_stops_motors_and_leaves_no_process_after_signal(graph, variant, signal_number):
    with serve_board(board := create_clear_board(variant)) as server:
        process = start_run_command(graph, "obstacle_avoidance", server.address)
        graph.wait_until(lambda: any(board.rates))
        (watchdog,) = psutil.Process(process.popen.pid).children()
        process.popen.send_signal(signal_number)
        graph.wait_until(
            lambda: not watchdog.is_running() or watchdog.status() == psutil.STATUS_ZOMBIE
        )
        assert board.rates == (0, 0)


def test_trainer_node_moves_robot_only_through_deploy_services(graph, tmp_path):
    def call_service(service):
        response = graph.call_service(Trigger, service)
        return "done" if response.success else response.message

    def start_trainer(task, settings, **options):
        reports = graph.record_messages(String, "trainer_node/progress", LATCHED)
        out = f"{task}_{len(settings)}"
        trainer = graph.start_node(
            "trainer_node", task=task, out=out, set=settings, jobs=1, linger=True,
            deploy_to=graph.namespace, **options,
        )  # fmt: skip
        graph.wait_until(
            lambda: any(f'{tmp_path / out}"' in r.data and "finished" in r.data for r in reports)
        )
        return trainer

    with serve_board(board := create_clear_board()) as server:
        trainer = start_trainer("phototaxis", SMALL_CHECK, evaluations=1)
        assert "no bridge_node" in call_service("force_deploy")
        bridge = graph.start_node("bridge_node", robot=server.address)
        controller_node = graph.start_node("controller_node")
        graph.wait_until(lambda: "calibrate --robot" in call_service("force_deploy"))
        assert "has not passed" in call_service("deploy")
        trainer.stop_process()

        trainer = start_trainer("obstacle_avoidance", SMALL_CHECK)
        assert "of 20 kinematic trials" in call_service("deploy")
        graph.wait_until(lambda: call_service("force_deploy") == "done")
        graph.wait_until(lambda: any(board.rates))
        trainer.stop_process()
        controller_node.stop_process()
        graph.wait_until(lambda: board.requested_speeds == (0, 0))

        graph.start_node("controller_node")
        trainer = start_trainer("obstacle_avoidance", "")
        commands = board.command_count
        graph.wait_until(lambda: board.command_count > commands + 5)
        assert board.requested_speeds == (0, 0)
        graph.wait_until(lambda: call_service("deploy") == "done")
        graph.wait_until(lambda: any(board.rates))
        bridge.stop_process()


def test_deploy_launch_respawns_killed_bridge_and_stops_motors(graph, launch):
    with serve_board(board := create_clear_board()) as server:
        process = launch(
            "deploy", "controller:=obstacle_avoidance", f"robot:={server.address}",
            f"namespace:={graph.namespace}",
        )  # fmt: skip
        graph.wait_until(lambda: any(board.rates))
        # With its controller suspended and its watchdog dead, only a new bridge can stop the robot.
        bridge, controller = (
            psutil.Process(int(re.search(rf"{name}_node-\d.*pid \[(\d+)", process.output)[1]))
            for name in ("bridge", "controller")
        )
        controller.suspend()
        (watchdog,) = bridge.children()
        watchdog.kill()
        bridge.kill()
        try:
            board.set_speeds(400, 400)  # in case the old bridge had time to stop it
            graph.wait_until(lambda: board.rates == (0, 0))
        finally:
            controller.resume()
        graph.wait_until(lambda: any(board.rates))
        process.stop_process()
        assert board.rates == (0, 0)


def test_deploy_launch_exits_when_robot_is_uncalibrated(graph, launch):
    with serve_board(board := create_test_vector_board("epuck2-wifi")) as server:
        process = launch("deploy", "controller:=sequence", f"robot:={server.address}")
        process.popen.wait(DEFAULT_TIMEOUT)
    assert process.output.count("the controller needs ground readings") == 1
    assert board.requested_speeds == (0, 0)


def test_train_launch_requires_force_deploy_for_unsolved_network(graph, launch):
    messages = graph.record_messages(String, "controller", LATCHED)
    with serve_board(board := create_clear_board()) as server:
        process = launch(
            "train", "task:=obstacle_avoidance", "evaluations:=1", f"set:={SMALL_CHECK}",
            "watch:=true", f"robot:={server.address}", f"robot_namespace:={graph.namespace}",
        )  # fmt: skip
        graph.wait_until(lambda: "not solved" in process.output and board.command_count > 5)
        assert not graph.call_service(Trigger, "/deploy").success
        assert not messages and board.requested_speeds == (0, 0)
        graph.wait_until(lambda: graph.call_service(Trigger, "/force_deploy").success)
        graph.wait_until(lambda: messages)
        process.stop_process()
