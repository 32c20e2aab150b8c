"""trainer_node in a subprocess."""

import json
import sys

import pytest
from support import REPOSITORY_ROOT

pytest.importorskip("rclpy")

from std_msgs.msg import String
from std_srvs.srv import Trigger
from support.ros import DEFAULT_TIMEOUT
from visualization_msgs.msg import MarkerArray

from bn_controller import Controller
from bn_controller.ros.topics import LATCHED
from bn_trainer import train
from bn_trainer.ros.trainer_node import parse_set_parameter

TASK = "thesis/obstacle_avoidance"
SMALL_CHECK = {"check.trials": 10, "check.pybullet_trials": 1}


def test_trainer_node_writes_same_run_as_train(graph, tmp_path):
    options = {"seed": 3, "algorithm": "ils-sd", "evaluations": 200}
    run = train(TASK, out=tmp_path / "direct", settings=SMALL_CHECK, **options)
    changes = " ".join(f"{key}={value}" for key, value in SMALL_CHECK.items())
    node = graph.start_node(
        "trainer_node", task=TASK, out=tmp_path / "node", set=changes, **options
    )
    assert node.popen.wait(DEFAULT_TIMEOUT) == 0, node.output
    assert "of 10 trials passed" in node.output
    files = sorted(path.name for path in run.folder.iterdir())
    assert sorted(path.name for path in (tmp_path / "node").iterdir()) == files
    for name in "controller.json", "history.csv", "settings.yaml":
        assert (tmp_path / "node" / name).read_text() == (run.folder / name).read_text()


def test_trainer_node_trains_paper_task_into_numeric_directory(graph, tmp_path):
    run = train("paper/window", out=tmp_path / "direct", algorithm="auto", settings={"z": 50})
    arguments = "--ros-args -p task:=paper/window -p algorithm:=auto -p set:=z=50 -p out:=010"
    node = graph.run_command(
        sys.executable, REPOSITORY_ROOT / "scripts/trainer_node", *arguments.split(), cwd=tmp_path
    )
    assert node.popen.wait(DEFAULT_TIMEOUT) == 0, node.output
    assert run.solved
    assert Controller.load(tmp_path / "010").to_json() == run.controller.to_json()


@pytest.mark.parametrize("parameter", [{"watch": True}, {"deploy_to": "epuck"}])
def test_trainer_node_refuses_robot_parameter_for_paper_task(graph, tmp_path, parameter):
    out = tmp_path / "run"
    node = graph.start_node("trainer_node", task="paper/reach", out=out, **parameter)
    node.assert_refused("has no robot")
    assert not out.exists()

    train("paper/reach", out=out, evaluations=1)
    graph.start_node("trainer_node", resume=True, out=out, **parameter).assert_refused("no robot")


def test_trainer_node_publishes_progress_and_stops_on_request(graph, tmp_path):
    reports = graph.record_messages(String, "trainer_node/progress", LATCHED)
    frames = graph.record_messages(MarkerArray, "training_markers", LATCHED)
    statuses = graph.record_messages(String, "controller_node/status", LATCHED)
    node = graph.start_node(
        "trainer_node",
        task="thesis/sequence",
        out=tmp_path,
        evaluations=10**9,
        jobs=1,
        linger=True,
        watch=True,
    )
    # Neither node has a task parameter: both subscribe to the trainer's controller.
    sim_process = graph.start_node("sim_node", "controller:=best_controller", backend="kinematic")
    graph.start_node("controller_node", "controller:=best_controller", use_sim_time=True)
    graph.wait_until(lambda: statuses and statuses[-1].data == "driving")
    graph.wait_until(lambda: reports and json.loads(reports[-1].data)["evaluations"] > 100)
    graph.wait_until(
        lambda: frames and {"curve", "best paths"} <= {m.ns for m in frames[-1].markers}
    )

    assert graph.call_service(Trigger, "trainer_node/stop").success
    graph.wait_until(lambda: json.loads(reports[-1].data)["stage"] == "stopped")
    assert not graph.call_service(Trigger, "trainer_node/stop").success
    late_messages = graph.record_messages(String, "best_controller", LATCHED)
    best = Controller.from_json(graph.wait_until(lambda: late_messages)[0].data)
    assert best.to_json() == (tmp_path / "controller.json").read_text()
    assert best.origin["scores"]["error"] == json.loads(reports[-1].data)["error"]
    sim_process.stop_process()
    node.stop_process()


def test_run_is_resumable_after_sigint(graph, tmp_path):
    reports = graph.record_messages(String, "trainer_node/progress", LATCHED)
    options = {"task": "thesis/sequence", "evaluations": 10**9, "seed": 5, "jobs": 1}
    node = graph.start_node("trainer_node", out=tmp_path, **options)
    graph.wait_until(lambda: reports and json.loads(reports[-1].data)["evaluations"] > 100)
    node.stop_process()
    evaluation_count = Controller.load(tmp_path).origin["scores"]["evaluations"]

    graph.start_node("trainer_node", out=tmp_path, **options).assert_refused("not empty")

    resumed = graph.start_node("trainer_node", out=tmp_path, resume=True, jobs=1)
    graph.wait_until(lambda: json.loads(reports[-1].data)["evaluations"] > evaluation_count)
    resumed.stop_process()
    assert Controller.load(tmp_path).origin["seed"] == 5


@pytest.mark.parametrize(
    "text, expected",
    [
        (" ", {}),
        ("start.x=[0.1, 0.3]", {"start.x": [0.1, 0.3]}),
        ("a=[1, 2]  b.c=3", {"a": [1, 2], "b.c": 3}),
        ("a='[1, 2]' 'b=x y' c=\"4\"", {"a": [1, 2], "b": "x y", "c": 4}),
        ("p={never: left & right} q=a & b", {"p": {"never": "left & right"}, "q": "a & b"}),
        ("p={a: x y=1, b: '], z=2'} q=1", {"p": {"a": "x y=1", "b": "], z=2"}, "q": 1}),
    ],
)
def test_set_parameter_accepts_spaces_inside_values(text, expected):
    assert parse_set_parameter(text) == expected
