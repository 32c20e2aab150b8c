"""The base class of the project's nodes, with validated parameters, and their lifecycle."""

import contextlib
import itertools
import json
import os
import re
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ClassVar

import rclpy
import rclpy.node
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.clock import Clock, ClockType
from rclpy.duration import Duration
from rclpy.event_handler import PublisherEventCallbacks
from rclpy.exceptions import NameValidationException, ParameterException
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from rclpy.publisher import Publisher
from rclpy.signals import SignalHandlerOptions
from rclpy.time import Time
from rclpy.timer import Timer

from bn_controller.common.files import read_yaml
from bn_controller.common.schema import InputError, format_unknown_name
from bn_controller.common.signals import stop_on_signals
from bn_controller.ros.discovery import restrict_discovery

_STOP_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP
_ROBOT_STOP_SIGNALS = signal.SIGTSTP, signal.SIGQUIT  # by default, they would skip `close`
_TYPE_DESCRIPTIONS = {
    bool: "true or false",
    int: "a 64-bit integer",
    float: "a number",
    str: "a quoted string",
}
_BOOLEANS = dict.fromkeys(("true", "yes", "y", "on"), True)
_BOOLEANS |= dict.fromkeys(("false", "no", "n", "off"), False)
_RCLPY_PARAMETERS = "use_sim_time", "start_type_description_service"


class Node(rclpy.node.Node):
    """A node for `spin_nodes`. `parameters` are overrides for Python callers."""

    has_physical_robot = False
    """Whether Ctrl-Z and SIGQUIT too must stop the node cleanly."""
    parameter_targets: ClassVar[dict[str, list[str]]] = {}
    """The node name patterns of each command-line source of parameters, set by `spin_nodes`."""

    def __init__(self, name: str, namespace: str | None = None, **parameters: Any) -> None:
        overrides = [Parameter(key, value=value) for key, value in parameters.items()]
        super().__init__(name, namespace=namespace, parameter_overrides=overrides)
        self.steady_clock = Clock(clock_type=ClockType.STEADY_TIME)
        self.is_finished = False
        """Set this in a callback to exit with status 0."""

    def create_publisher(self, *arguments: Any, **options: Any) -> Publisher:
        """Omit rclpy's default event handlers, which the executor polls on every wake-up."""
        options.setdefault("event_callbacks", PublisherEventCallbacks(use_default_callbacks=False))
        return super().create_publisher(*arguments, **options)

    def create_steady_timer(self, period: float, callback: Callable[[], None]) -> Timer:
        """A timer that neither `use_sim_time` nor a step of the system clock affects."""
        return self.create_timer(period, callback, clock=self.steady_clock)

    def declare_constant[T: (bool, int, float, str)](
        self, name: str, default: T, description: str
    ) -> T:
        """Declare a read-only parameter with the type of `default`, and return its value."""
        value = default
        if self.has_override(name):
            value = _convert_value(name, self._parameter_overrides[name].value, type(default))
        descriptor = ParameterDescriptor(description=description, read_only=True)
        self.declare_parameter(name, value, descriptor, ignore_override=True)
        return value

    def has_override(self, name: str) -> bool:
        """Whether the user gave a value for the parameter `name`."""
        return name in self._parameter_overrides

    def reject_unknown_parameters(self) -> None:
        """Call this after the last declaration and before any side effect."""
        declared = self.get_parameters_by_prefix("")
        for name in self._parameter_overrides:
            if name not in declared:
                raise InputError(format_unknown_name("parameter", name, declared))
        full_name = self.get_fully_qualified_name()
        for source, patterns in self.parameter_targets.items():
            if not any(_matches_node_name(pattern, full_name) for pattern in patterns):
                raise InputError(
                    f"{source}: has no effect, because it addresses {', '.join(patterns)} and "
                    f"this node is {full_name}"
                )

    def get_stamp_time(self) -> Time:
        """The time for message stamps."""
        return self.get_clock().now()

    def get_monotonic_time(self) -> float:
        """The monotonic time for timeouts, which no clock setting affects."""
        return time.monotonic()

    def get_receive_time(self, info: dict[str, int]) -> float:
        """The monotonic time at which a message was received, before any wait in the queue."""
        return self.get_monotonic_time() - max(0.0, time.time() - info["received_timestamp"] / 1e9)

    def flush_publishers(self, *publishers: Publisher) -> None:
        """Wait until subscribers acknowledge the last messages, for up to 0.5 s per publisher."""
        for publisher in publishers:
            publisher.wait_for_all_acked(Duration(seconds=0.5))

    def close(self) -> None:
        """Release resources and stop actuators. This runs on any exit, while publishing works."""


def spin_nodes(*factories: Callable[[], Node], args: Sequence[str] = ()) -> list[Any]:
    """Run nodes, each in its own thread, until one finishes or fails, or a signal arrives.

    Nodes are created in the order given and closed in reverse order, so list a robot before
    its controller. A node's exception is raised here, after all have been closed.
    Returns the nodes, for their results.
    """
    stop_event = threading.Event()
    with contextlib.ExitStack() as stack:
        stack.enter_context(stop_on_signals(stop_event, _STOP_SIGNALS))
        _initialise_ros(args)
        stack.callback(rclpy.try_shutdown)
        Node.parameter_targets.update(_find_parameter_targets(args))
        stack.callback(Node.parameter_targets.clear)
        nodes = []
        for create_node in factories:
            try:
                nodes.append(node := create_node())
            except (NameValidationException, ParameterException) as error:
                raise InputError(str(error)) from None
            if node.has_physical_robot:
                stack.enter_context(stop_on_signals(stop_event, _ROBOT_STOP_SIGNALS))
            stack.callback(node.destroy_node)
            stack.callback(node.close)
            node.reject_unknown_parameters()
        guard_conditions = [node.create_guard_condition(lambda: None) for node in nodes]
        with ThreadPoolExecutor(len(nodes)) as pool:
            futures = [pool.submit(_spin_node, node, stop_event) for node in nodes]
            # Not `stop_event.wait()`: signal handlers run in this thread and need the event's lock.
            while not stop_event.is_set():
                time.sleep(0.05)
            for guard_condition in guard_conditions:
                guard_condition.trigger()
        for future in futures:
            future.result()
    return nodes


def _initialise_ros(arguments: Sequence[str]) -> None:
    restrict_discovery(os.environ)
    quoted_arguments = [
        _quote_value(argument) if option in ("-p", "--param") else argument
        for option, argument in itertools.pairwise(["", *arguments])
    ]
    try:
        # rclpy's signal handlers would shut the context down before the last command is sent.
        rclpy.init(args=quoted_arguments, signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        cause = re.sub(r", at \S+:\d+", "", str(error))  # rcl appends its source locations
        raise InputError(f"invalid ROS arguments or environment: {cause}") from None


def _find_parameter_targets(arguments: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
    """Each `-p NODE:NAME:=VALUE` and parameter file, with the nodes to which ROS applies it."""
    for option, argument in itertools.pairwise(arguments):
        if option == "--params-file":
            yield f"{option} {argument}", _list_node_patterns(read_yaml(argument))
        elif option in ("-p", "--param") and (match := re.match(r"(\w+):(?!=)", argument)):
            yield f"{option} {argument}", [f"/{match[1]}"]


def _list_node_patterns(section: Any, prefix: str = "") -> list[str]:
    """The keys that lead to each `ros__parameters` of a parameter file, joined by slashes."""
    if not isinstance(section, dict) or "ros__parameters" in section:
        return [prefix or "no node"]
    children = ((child, f"{prefix}/{str(key).strip('/')}") for key, child in section.items())
    return [pattern for child in children for pattern in _list_node_patterns(*child)]


def _matches_node_name(pattern: str, full_name: str) -> bool:
    """As in ROS, `*` stands for one part of a name and `**` for any number of parts."""
    expression = re.escape(pattern).replace(r"/\*\*", r"(/\w+)*").replace(r"/\*", r"/\w+")
    return bool(re.fullmatch(expression, full_name))


def _quote_value(assignment: str) -> str:
    """Quote the value of NAME:=VALUE, which ROS would parse as YAML: 010 as 8, and no as false."""
    name, _, value = assignment.partition(":=")
    is_yaml = value.startswith(("'", '"', "!!")) or value.endswith("\n")  # as launch_ros emits it
    if not value or is_yaml or name.endswith(_RCLPY_PARAMETERS):
        return assignment
    return f"{name}:={json.dumps(value, ensure_ascii=False)}"


def _convert_value(name: str, value: Any, expected_type: type) -> Any:
    converted = value
    with contextlib.suppress(KeyError, ValueError):
        if isinstance(value, str):
            converted = _BOOLEANS[value.lower()] if expected_type is bool else expected_type(value)
        elif type(value) is int and expected_type is float:
            converted = float(value)
    overflows = isinstance(converted, int) and abs(converted) >= 2**63
    if overflows or type(converted) is not expected_type:
        expected = _TYPE_DESCRIPTIONS[expected_type]
        raise InputError(f"parameter {name}: expected {expected}, not {value!r}")
    return converted


def _spin_node(node: Node, stop_event: threading.Event) -> None:
    executor = SingleThreadedExecutor()
    try:
        executor.add_node(node)
        while not (stop_event.is_set() or node.is_finished):
            executor.spin_once()
    finally:
        stop_event.set()
        executor.shutdown()  # if garbage-collected instead, it can print a traceback at exit
