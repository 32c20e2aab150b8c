"""A swarm through topics, with a controller node for each robot."""

import json

import pytest
from support import BN_EPUCK
from support.swarm import ROOM, build_recruiter

pytest.importorskip("rclpy")

from std_msgs.msg import Float64MultiArray, String
from support.ros import DEFAULT_TIMEOUT
from visualization_msgs.msg import Marker, MarkerArray

from bn_trainer import load_task
from bn_trainer.ros.drawing import draw_paths

# Every robot starts on white, so all of them broadcast.
ON_WHITE = {"robots": 2, "start": {"origin": "spot", "radius": 0.075}, "time_limit": 2}


@pytest.fixture
def controller_path(tmp_path):
    build_recruiter(ROOM | ON_WHITE | {"errors": {"scale": 0}}).save(tmp_path / "swarm.json")
    return tmp_path / "swarm.json"


def test_robots_hear_each_other_and_markers_show_it(graph, controller_path):
    readings = graph.record_messages(Float64MultiArray, "robot0/neighbours")
    results = graph.record_messages(String, "robot1/result")
    frames = graph.record_messages(MarkerArray, "markers")
    graph.start_node("sim_node", controller=controller_path, backend="kinematic")
    for name in "robot0", "robot1":
        remaps = f"__ns:={graph.namespace}/{name}", f"/clock:={graph.namespace}/clock"
        graph.start_node("controller_node", *remaps, controller=controller_path, use_sim_time=True)
    graph.wait_until(lambda: results and any(message.data[5] > 5 for message in readings))
    assert json.loads(results[0].data)["score"] == 20

    def count_message_markers():
        return sum(m.ns == "messages" and m.action == Marker.ADD for m in frames[-1].markers)

    graph.wait_until(lambda: frames and count_message_markers() == 4)


def test_run_starts_a_controller_node_for_each_robot(graph, controller_path):
    options = [
        "--robot",
        "sim",
        "--backend",
        "kinematic",
        "--speed",
        "0",
        "--trials",
        "1",
        "--json",
    ]
    process = graph.run_command(*BN_EPUCK, "run", controller_path, *options)
    assert process.popen.wait(DEFAULT_TIMEOUT) == 0
    graph.wait_until(lambda: '"trials": 2' in process.output)


def test_launch_takes_the_robot_count_from_the_task(launch, controller_path):
    process = launch("simulate", f"controller:={controller_path}", "speed:=0", "trials:=1")
    assert process.popen.wait(DEFAULT_TIMEOUT) == 0
    assert "robot0 trial 1 passed" in process.output and "robot1 trial 1 passed" in process.output


def test_trainer_draws_the_paths_of_a_swarm():
    paths = [m for m in draw_paths(load_task(ROOM), build_recruiter()) if m.ns == "best paths"]
    assert len({(path.points[0].x, path.points[0].y) for path in paths}) == ROOM["robots"]


def test_bridge_refuses_a_controller_that_needs_the_board(graph, controller_path, tmp_path):
    parameters = {"robot": tmp_path / "port", "controller": controller_path, "force": True}
    process = graph.start_node("bridge_node", **parameters)
    assert process.popen.wait(DEFAULT_TIMEOUT) == 2
    graph.wait_until(lambda: "no range-and-bearing board" in process.output)
