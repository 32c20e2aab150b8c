"""Shared code of the launch files, which only pass arguments to nodes.

`ros2` runs on the system's Python, which cannot import packages from a virtual environment.
So the launch files must not import numba or pydantic, and hence nothing from `bn_controller`.
"""

import difflib
import json
import re
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib import resources
from typing import Any

from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription, OpaqueFunction, Shutdown
from launch.launch_context import LaunchContext
from launch.launch_description import LaunchDescription
from launch.utilities import normalize_to_list_of_substitutions, perform_substitutions
from launch_ros.actions import Node

from bn_trainer.ros.arguments import Argument
from epuck_sim.ros.names import list_robot_names

type Values = dict[str, Any]

RVIZ_ARGUMENTS = {"rviz": Argument(False, "Whether to open rviz.")}
SIMULATION_ARGUMENTS = {
    "namespace": Argument("sim", "The simulated robot's namespace."),
    "speed": Argument(1.0, "Real-time factor; 0 is as fast as possible."),
    "window": Argument(False, "Whether to open PyBullet's window."),
}
ADAPT_ARGUMENTS = {"adapt": Argument(False, "Whether the network changes while it runs.")}
ROBOT_ARGUMENTS = {
    "robot": Argument("", "A physical robot's serial port, or tcp://HOST:PORT."),
    "calibration": Argument("", "A calibration file, if not the one stored for that address."),
}

_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
# The launch configurations that launch itself reads.
_BUILTIN_ARGUMENT = re.compile("launch-prefix(-filter)?|emulate_tty|sig(term|kill)_timeout")


def build_description(
    arguments: Mapping[str, Argument],
    create_nodes: Callable[[Values], list[Node]],
    prerequisites: Mapping[str, Sequence[str]] | None = None,
) -> LaunchDescription:
    """Declare `arguments`, and launch the nodes that `create_nodes` returns for their values.

    An argument in `prerequisites` is refused unless one of those listed for it is set.
    """

    def start_nodes(context: LaunchContext) -> list[Node]:
        values = {
            name: _parse_value(name, context.launch_configurations[name], argument.default)
            for name, argument in arguments.items()
        }
        root = context.locals.event.launch_description
        for name in _find_given_arguments(root, description, context):
            if name not in arguments and not _BUILTIN_ARGUMENT.fullmatch(name):
                matches = difflib.get_close_matches(name.lower(), arguments, n=1)
                hint = f"use one of: {', '.join(arguments)}"
                hint = f"did you mean '{matches[0]}'?" if matches else hint
                raise ValueError(f"unknown launch argument '{name}'; {hint}")
            required = (prerequisites or {}).get(name)
            if required and not any(values[other] for other in required):
                raise ValueError(f"{name}: has no effect without {' or '.join(required)}")
        return create_nodes(values)

    declarations = [
        DeclareLaunchArgument(name, default_value=_format_value(default), description=text)
        for name, (default, text) in arguments.items()
    ]
    description = LaunchDescription([*declarations, OpaqueFunction(function=start_nodes)])
    return description


def create_node(executable: str, parameters: Values, **options: Any) -> Node:
    """One of the package's nodes. By default the launch ends when the node exits."""
    # launch_ros's parameter files leave strings such as 1e3 and y unquoted, and rcl converts them.
    ros_arguments = []
    for name, value in parameters.items():
        ros_arguments += ["-p", f"{name}:={json.dumps(value, ensure_ascii=False)}"]
    options = {"output": "screen", "on_exit": _end_launch} | options
    return Node(package="bn_epuck", executable=executable, ros_arguments=ros_arguments, **options)


def count_task_robots(controller: str, task: str) -> int:
    """Ask the interpreter of the node scripts. If that fails, `sim_node` reports the cause."""
    command = "python3", "-P", "-m", "bn_trainer.ros.robot_count", controller, task
    return int(subprocess.run(command, capture_output=True, check=False).stdout or 1)


def create_simulation_nodes(values: Values, sim_parameters: Values, **options: Any) -> list[Node]:
    """The simulator, and a controller node for each robot."""
    namespace = values["namespace"]
    sim_parameters = sim_parameters | select_values(values, "speed", "window") | {"lock_step": True}
    parameters = {"controller": sim_parameters.get("controller", ""), "use_sim_time": True}
    parameters["adapt"] = values.get("adapt", False)
    nodes = [create_node("sim_node", sim_parameters, namespace=namespace, **options)]
    for name in list_robot_names(sim_parameters.get("robots", 1)):
        robot_namespace = f"{namespace}/{name}".strip("/")
        nodes += [create_node("controller_node", parameters, namespace=robot_namespace, **options)]
    return nodes


def create_robot_nodes(
    values: Values, namespace: str, parameters: Values, retry: bool = False
) -> list[Node]:
    """The bridge and a controller node, which both get `parameters`.

    A killed bridge respawns until it connects. With `retry`, so does one that found no robot.
    """

    def handle_exit(event: Any, context: LaunchContext) -> Shutdown | None:
        nonlocal retry
        retry = retry or event.returncode < 0
        if retry and event.returncode not in (0, 2) and not context.is_shutdown:
            return None
        return _end_launch(event, context)

    bridge = create_node(
        "bridge_node",
        select_values(values, *ROBOT_ARGUMENTS) | parameters,
        namespace=namespace,
        respawn=True,
        respawn_delay=0.1,  # a pending shutdown is processed during this delay
        on_exit=handle_exit,
    )
    parameters = parameters | {"adapt": values.get("adapt", False)}
    return [bridge, create_node("controller_node", parameters, namespace=namespace)]


def create_rviz_nodes(values: Values) -> list[Node]:
    """rviz, if it is enabled. It shows the first robot's network."""
    if not values["rviz"]:
        return []
    first_robot = list_robot_names(values.get("robots", 1))[0]
    rviz = Node(
        package="rviz2",
        executable="rviz2",
        prefix="python3 -m bn_controller.ros.discovery",  # the interpreter of the node scripts
        namespace=values["namespace"],
        arguments=["-d", str(resources.files("bn_epuck_config") / "rviz" / "bn_epuck.rviz")],
        remappings=[("network_markers", f"{first_robot}/network_markers".lstrip("/"))],
    )
    return [rviz]


def select_values(values: Values, *names: str) -> Values:
    return {name: values[name] for name in names}


def _end_launch(event: Any, context: LaunchContext) -> Shutdown:
    """Shut down after a node's exit. Only an exception gives the launch a non-zero exit status."""
    if event.returncode > 0 or (event.returncode < 0 and not context.is_shutdown):
        raise RuntimeError(f"{event.process_name} failed with exit status {event.returncode}")
    return Shutdown()


def _find_given_arguments(
    entity: Any, description: LaunchDescription, context: LaunchContext
) -> Iterator[str]:
    """The argument names that `ros2 launch`, or an including file, passes to `description`.

    `context.launch_configurations` would also contain the including file's own arguments.
    """
    for child in entity.describe_sub_entities():
        if child is not description:
            yield from _find_given_arguments(child, description, context)
        elif isinstance(entity, IncludeLaunchDescription):
            for name, _ in entity.launch_arguments:
                yield perform_substitutions(context, normalize_to_list_of_substitutions(name))


def _format_value(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _parse_value(name: str, text: str, default: Any) -> Any:
    try:
        return _BOOLEANS[text.lower()] if isinstance(default, bool) else type(default)(text)
    except (KeyError, ValueError):
        example = _format_value(default)
        raise ValueError(f"{name}:={text}: expected a value such as {example}") from None
