"""Adaptation in controller_node."""

import pytest
from support import build_wired_controller

pytest.importorskip("rclpy")

from geometry_msgs.msg import Twist
from std_msgs.msg import Float64
from std_srvs.srv import SetBool
from support.ros import DEFAULT_TIMEOUT
from visualization_msgs.msg import MarkerArray

from bn_controller import Controller
from bn_controller.common.files import write_yaml
from bn_controller.network import Rule
from bn_trainer import load_task


@pytest.fixture
def forward_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    always = Rule((), "1")
    build_wired_controller(load_task("navigation"), left=always, right=always).save("forward.json")
    return tmp_path / "forward.json"


def test_node_publishes_scores_saves_a_changed_network_and_pauses(graph, forward_path, tmp_path):
    settings = {
        "arena": {"enclosure": [0.2, 0.2]},
        "start": {"x": 0.1, "y": 0.1},
        "time_limit": 1e4,
    }
    write_yaml(tmp_path / "box.yaml", load_task("navigation", settings).as_dict())
    scores, text = graph.record_messages(Float64, "adaptation_score"), forward_path.read_text()
    frames, commands = (
        graph.record_messages(MarkerArray, "network_markers"),
        graph.record_messages(Twist, "cmd_vel"),
    )
    graph.start_node("sim_node", task=tmp_path / "box.yaml", backend="kinematic", speed=0)
    graph.start_node("controller_node", controller=forward_path, adapt=True, use_sim_time=True)
    graph.wait_until(lambda: scores and frames and "epoch" in frames[-1].markers[-1].text)
    (path,) = tmp_path.glob("runs/adapt-*/controller.json")
    original_rules = Controller.load(forward_path).network.rules
    graph.wait_until(lambda: Controller.load(path).network.rules != original_rules)
    assert forward_path.read_text() == text and all(0 <= score.data <= 1 for score in scores)
    graph.call_service(SetBool, "controller_node/pause", data=True)
    graph.wait_until(lambda: all(command == Twist() for command in commands[-30:]))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"profile": "pipuck"}, "must not move a physical robot"),
        ({"force": True}, "passes the gate"),
    ],
)
def test_only_a_verified_controller_adapts_on_a_physical_robot(
    graph, forward_path, parameters, message
):
    process = graph.start_node("controller_node", controller=forward_path, adapt=True, **parameters)
    assert process.popen.wait(DEFAULT_TIMEOUT) == 2
    graph.wait_until(lambda: message in process.output)
