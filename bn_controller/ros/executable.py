"""The entry point of the node executables. It is importable without a working rclpy."""

import importlib.util
import pkgutil
import platform
import signal
import sys

from bn_controller.common.schema import InputError


def require_rclpy() -> None:
    """Raise OSError if rclpy is missing or was built for another interpreter."""
    if not (spec := importlib.util.find_spec("rclpy")):
        raise OSError(
            'this needs ROS 2: source it, or in a clone `pip install ".[ros]"`, which requires '
            "Python 3.12 to 3.14"
        )
    try:
        importlib.import_module("rclpy")
    except ImportError as error:
        cause = str(error).partition("\n")[0]
        raise OSError(
            f"cannot import the rclpy at {spec.origin} ({cause}) in Python "
            f"{platform.python_version()} at {sys.executable}. The two must match: use the Python "
            "that this ROS was built for, or a terminal in which it is not sourced"
        ) from None


def run_executable(class_path: str) -> None:
    """Run the node class MODULE:NAME. Exit with 0 when stopped, 2 on bad input and 1 on failure."""
    try:
        _check_arguments(sys.argv[1:])
        require_rclpy()
        from bn_controller.ros.node import spin_nodes

        spin_nodes(pkgutil.resolve_name(class_path), args=sys.argv)
    except (InputError, OSError, MemoryError) as error:
        message = "out of memory" if isinstance(error, MemoryError) else error
        print(f"error: {message}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    finally:
        # Under `ros2 launch` a second signal can follow the first.
        for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
            signal.signal(number, signal.SIG_IGN)


def _check_arguments(arguments: list[str]) -> None:
    """ROS ignores an argument outside `--ros-args ... --`, or parses it as a topic remapping."""
    in_ros_args = False
    for argument in arguments:
        if argument in ("--ros-args", "--"):
            in_ros_args = argument == "--ros-args"
        elif not in_ros_args:
            raise InputError(f"unexpected argument '{argument}'; write --ros-args -p NAME:=VALUE")
