"""The launch files under the real `ros2 launch`, where ROS is installed."""

import json
import os
import re
import subprocess

import pytest
from support import REPOSITORY_ROOT

pytest.importorskip("launch_ros", reason="launch_ros comes only with a ROS install")

from std_msgs.msg import String
from support.ros import DEFAULT_TIMEOUT

from bn_controller.ros.topics import LATCHED


@pytest.mark.parametrize(
    "path", sorted((REPOSITORY_ROOT / "launch").glob("*.launch.py")), ids=lambda p: p.name
)
@pytest.mark.usefixtures("launch")
def test_every_argument_has_description(path):
    help_text = subprocess.check_output(["ros2", "launch", path, "--show-args"], text=True)
    assert "default:" in help_text and "no description given" not in help_text


def test_simulate_drives_with_default_arguments(graph, launch):
    statuses = graph.record_messages(String, "/sim/controller_node/status", LATCHED)
    process = launch("simulate")
    graph.wait_until(lambda: statuses and statuses[-1].data == "driving")
    process.stop_process()
    assert process.output.count("process has finished cleanly") == 2


def test_simulate_scores_each_of_several_robots(launch):
    arguments = "controller:=phototaxis", "robots:=2", "speed:=0", "trials:=1", "backend:=kinematic"
    process = launch("simulate", *arguments)
    assert process.popen.wait(DEFAULT_TIMEOUT) == 0
    # They share a lamp, so one may run into the other.
    assert all(f"robot{index} trial 1 " in process.output for index in (0, 1))
    assert "trial 1 passed" in process.output


def test_train_reports_outcome_and_drives_simulator_with_watch(graph, launch, tmp_path):
    arguments = "task:=thesis/obstacle_avoidance", "evaluations:=100", "watch:=true", "speed:=0"
    process = launch("train", *arguments, "set:=check.pybullet_trials=1", "out:=1e3", cwd=tmp_path)
    outcome = graph.wait_until(
        lambda: re.search(r"]: ([a-z ]+) after 100 evaluations: ", process.output)
    )
    graph.wait_until(lambda: " ticks" in process.output[outcome.end() :])
    process.stop_process()
    assert process.output.count("process has finished cleanly") == 3
    controller = json.loads((tmp_path / "1e3" / "controller.json").read_text())
    assert outcome[1] == ("solved" if controller["origin"]["scores"]["solved"] else "not solved")


@pytest.mark.parametrize(
    "name, argument, expected_message",
    [
        ("train", "tsk:=phototaxis", "unknown launch argument 'tsk'; did you mean 'task'"),
        ("simulate", "robot:=2", "did you mean 'robots'"),
        ("deploy", "forse:=true", "did you mean 'force'"),
        ("train", "speed:=1", "speed: has no effect without watch"),
        ("train", "calibration:=c.yaml", "calibration: has no effect without robot"),
    ],
)
def test_invalid_argument_starts_no_node(launch, name, argument, expected_message):
    process = launch(name, argument)
    assert process.popen.wait(DEFAULT_TIMEOUT) == 1
    assert expected_message in process.output and "process started" not in process.output


def test_train_refuses_watch_for_task_without_robot(launch, tmp_path):
    process = launch("train", "task:=paper/reach", "watch:=true", f"out:={tmp_path}/run")
    assert process.popen.wait(DEFAULT_TIMEOUT) == 1
    assert "parameter watch: has no effect" in process.output
    assert not (tmp_path / "run").exists()


def test_included_launch_ignores_parent_arguments_and_fails_with_its_node(graph, launch, tmp_path):
    (parent := tmp_path / "parent.launch.xml").write_text(
        f"""<launch><include file="{REPOSITORY_ROOT}/launch/train.launch.py">
        <arg name="task" value="missing"/></include></launch>"""
    )
    process = graph.run_command("ros2", "launch", "--noninteractive", parent, "parent_argument:=1")
    assert process.popen.wait(DEFAULT_TIMEOUT) == 1
    assert re.search(r"trainer_node-\d failed with exit status 2", process.output), process.output


def test_rviz_gets_local_discovery_environment(graph, launch, tmp_path):
    """The rviz2 package here is a script that prints its environment, so it creates no node."""
    (index := tmp_path / "share/ament_index/resource_index/packages").mkdir(parents=True)
    (index / "rviz2").touch()
    (executable := tmp_path / "lib/rviz2/rviz2").parent.mkdir(parents=True)
    executable.write_text(
        f"#!/bin/sh\nenv > {tmp_path}/partial\nmv {tmp_path}/partial {tmp_path}/env"
    )
    executable.chmod(0o755)
    prefixes = f"{tmp_path}:{os.environ['AMENT_PREFIX_PATH']}"
    environment = os.environ | {"AMENT_PREFIX_PATH": prefixes, "ROS_STATIC_PEERS": "127.0.0.1"}
    process = launch("simulate", "rviz:=true", "backend:=kinematic", env=environment)
    graph.wait_until(lambda: (tmp_path / "env").exists() and "a tick of" in process.output)
    process.stop_process()
    variables = (tmp_path / "env").read_text()
    assert "ROS_STATIC_PEERS" not in variables and "loopback.xml" in variables
