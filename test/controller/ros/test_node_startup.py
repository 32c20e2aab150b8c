"""Behaviour common to all node executables: discovery, arguments and exit status."""

import os
import sys
from pathlib import Path

import psutil
import pytest
from support import BN_EPUCK, REPOSITORY_ROOT

pytest.importorskip("rclpy")

from std_msgs.msg import String
from support.ros import DEFAULT_TIMEOUT

from bn_controller import InputError
from bn_controller.ros.bridge_node import BridgeNode
from bn_controller.ros.controller_node import ControllerNode
from bn_controller.ros.discovery import ALLOW_REMOTE, restrict_discovery
from bn_controller.ros.node import Node, spin_nodes
from bn_controller.ros.topics import LATCHED
from bn_trainer.cli.commands import app
from bn_trainer.ros.sim_node import SimNode
from bn_trainer.ros.trainer_node import TrainerNode

RANGE = "ROS_AUTOMATIC_DISCOVERY_RANGE"
SUBNET_ENVIRONMENT = {  # never passed to a process
    RANGE: "SUBNET",
    "ROS_STATIC_PEERS": "peer",
    "ROS_DISCOVERY_SERVER": "peer",
    "FASTRTPS_DEFAULT_PROFILES_FILE": "peer",
}
CONTROLLER_NODE = sys.executable, REPOSITORY_ROOT / "scripts" / "controller_node"


@pytest.fixture(autouse=True)
def restore_environment():
    """`spin_nodes` modifies the environment."""
    original = dict(os.environ)
    yield
    os.environ.clear()
    os.environ.update(original)


def read_parameter(default, *arguments):
    def create_node():
        node = Node("reader")
        node.value, node.is_finished = node.declare_constant("value", default, ""), True
        assert node.get_parameter("value").value == node.value
        return node

    return spin_nodes(create_node, args=["--ros-args", *arguments])[0].value


@pytest.mark.parametrize("environment", [{}, SUBNET_ENVIRONMENT, {RANGE: "SYSTEM_DEFAULT"}])
def test_discovery_is_restricted_to_localhost_by_default(environment):
    restrict_discovery(environment := dict(environment))
    assert environment[RANGE] == "LOCALHOST" and "peer" not in environment.values()
    (profile,) = (value for name, value in environment.items() if "PROFILES_FILE" in name)
    assert Path(profile).is_file()


@pytest.mark.parametrize("original", [SUBNET_ENVIRONMENT | {ALLOW_REMOTE: "1"}, {RANGE: "OFF"}])
def test_discovery_is_unchanged_when_remote_is_allowed_or_range_is_off(original):
    restrict_discovery(environment := dict(original))
    assert environment == original


@pytest.mark.parametrize(
    "environment", [{ALLOW_REMOTE: "yes"}, {"RMW_IMPLEMENTATION": "rmw_zenoh_cpp"}]
)
def test_unenforceable_discovery_setting_is_refused(environment):
    with pytest.raises(InputError, match=ALLOW_REMOTE):
        restrict_discovery(environment)


def test_node_listens_only_on_loopback(graph):
    statuses = graph.record_messages(String, "controller_node/status", LATCHED)
    process = graph.start_node("controller_node")
    graph.wait_until(lambda: statuses)
    first_port = 7400 + 250 * int(os.environ["ROS_DOMAIN_ID"])  # the RTPS port mapping
    addresses = [socket.laddr for socket in psutil.Process(process.popen.pid).net_connections()]
    assert {ip for ip, port in addresses if first_port <= port < first_port + 250} == {"127.0.0.1"}


@pytest.mark.parametrize(
    "node_class, assignment, expected_name",
    [
        (TrainerNode, "evaluation:=10", "evaluations"),
        (SimNode, "sead:=1", "seed"),
        (ControllerNode, "controler:=sequence", "controller"),
        (BridgeNode, "robt:=port", "robot"),
    ],
)
def test_unknown_parameter_is_refused_with_suggestion(node_class, assignment, expected_name):
    with pytest.raises(InputError, match=f"unknown parameter .* did you mean '{expected_name}'"):
        spin_nodes(node_class, args=["--ros-args", "-p", assignment])


@pytest.mark.parametrize("text", ["010", "1.50", "no", "[a]", "a #b", "p={never: a & b}", "é\\"])
def test_text_parameter_is_not_parsed_as_yaml(text):
    assert read_parameter("", "-p", f"value:={text}") == text


@pytest.mark.parametrize(
    "default, text, expected",
    [("", "'010'", "010"), (0, "010", 10), (1.0, "2", 2.0), (False, "True", True)],
)
def test_parameter_has_type_of_its_default(default, text, expected):
    value = read_parameter(default, "-p", f"value:={text}")
    assert value == expected and type(value) is type(default)


def test_parameter_for_another_node_is_refused():
    assert read_parameter(0, "-p", "reader:value:=1") == 1
    with pytest.raises(InputError, match="addresses /raeder and this node is /reader"):
        read_parameter(0, "-p", "raeder:value:=1")
    with pytest.raises(InputError, match="addresses /reader and this node is /a/reader"):
        read_parameter(0, "-p", "reader:value:=1", "-r", "__ns:=/a")


@pytest.mark.parametrize(
    "template, is_addressed",
    [
        *[(f"{name}: %s", True) for name in ("/**", "/a/reader", "a/reader", "/*/reader")],
        *[(f"{name}: %s", False) for name in ("reader", "/*", "/**/raeder")],
        ("/a: {reader: %s}", True),
        ("other: {ros__parameters: {x: 1}}\n/**/reader: %s", True),
    ],
)
def test_parameter_file_applies_to_node_or_is_refused(tmp_path, template, is_addressed):
    (path := tmp_path / "parameters.yaml").write_text(template % "{ros__parameters: {value: 1}}")
    arguments = "--params-file", str(path), "-r", "__ns:=/a"
    if is_addressed:
        assert read_parameter(0, *arguments) == 1
    else:
        with pytest.raises(InputError, match="has no effect"):
            read_parameter(0, *arguments)


def test_unquoted_number_in_parameter_file_is_refused_as_text(tmp_path):
    (path := tmp_path / "parameters.yaml").write_text("/**:\n  ros__parameters:\n    value: 010\n")
    with pytest.raises(InputError, match="parameter value: expected a quoted string"):
        read_parameter("", "--params-file", str(path))


@pytest.mark.parametrize(
    "arguments",
    [
        "-p value",
        "-r __ns:=1bad",
        "--unknown-flag",
        "--params-file missing.yaml",
        "-p use_sim_time:=maybe",
        "-p value:=1.5",
        f"-p value:={2**63}",
    ],
)
def test_invalid_ros_arguments_are_refused(arguments):
    with pytest.raises(InputError):
        read_parameter(0, *arguments.split())


@pytest.mark.parametrize(
    "arguments, expected_message",
    [("--ros-args -p controller", "invalid ROS arguments"), ("paused:=true", "--ros-args -p")],
)
def test_executable_exits_with_status_2_on_invalid_arguments(graph, arguments, expected_message):
    graph.run_command(*CONTROLLER_NODE, *arguments.split()).assert_refused(expected_message)


def test_executable_prints_one_line_when_memory_is_exhausted(graph, tmp_path):
    (path := tmp_path / "objective.py").write_text("bytearray(2**62)\n")
    process = graph.start_node("sim_node", backend="kinematic", objective=f"{path}:compute_error")
    assert process.popen.wait(DEFAULT_TIMEOUT) == 1
    assert process.output == "error: out of memory\n"


@pytest.mark.parametrize(
    "command", [CONTROLLER_NODE, (*BN_EPUCK, "run", "sequence", "--robot", "sim")]
)
def test_rclpy_of_another_python_is_reported(graph, tmp_path, command):
    (tmp_path / "rclpy").mkdir()
    (tmp_path / "rclpy" / "__init__.py").write_text("import rclpy._rclpy_pybind11\n")
    search_path = os.pathsep.join([str(tmp_path), str(REPOSITORY_ROOT)])
    process = graph.run_command(*command, env=os.environ | {"PYTHONPATH": search_path})
    assert process.popen.wait(DEFAULT_TIMEOUT) == 1
    assert "Traceback" not in process.output
    for expected in str(tmp_path / "rclpy"), sys.executable, "must match":
        assert expected in process.output


def test_run_refuses_simulation_option_for_physical_robot_even_at_its_default(tmp_path):
    arguments = ["run", "sequence", "--robot", str(tmp_path / "port"), "--speed", "1"]
    with pytest.raises(InputError, match="--speed is only for --robot sim"):
        app(arguments, standalone_mode=False)
