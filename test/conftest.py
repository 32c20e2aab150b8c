import contextlib
import fcntl
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings


def reserve_ros_domain():
    """Return a domain that no other test process holds. Its lock lasts until this one exits."""
    for domain_id in range(1, 101):
        path = Path(tempfile.gettempdir(), f"bn_epuck_ros_domain_{domain_id}.lock")
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            descriptor = os.open(path, os.O_RDONLY | os.O_CREAT, 0o644)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            stack.pop_all()
            return domain_id
    raise RuntimeError("test processes hold all ROS domains from 1 to 100")


# Keep DDS on loopback, and each test process in a domain of its own.
os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
os.environ["ROS_DOMAIN_ID"] = str(reserve_ros_domain())

# Seeded, and with no deadline because the first example may compile.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture
def graph():
    """A ROS namespace in which to start nodes. They end with the test."""
    pytest.importorskip("rclpy")
    from support.ros import Graph

    graph = Graph()
    yield graph
    graph.close()


@pytest.fixture
def launch(graph):
    """Starts one of launch/ by its name, under the real `ros2 launch`."""
    pytest.importorskip("launch_ros", reason="launch_ros comes only with a ROS install")
    if not shutil.which("ros2") or subprocess.run(["ros2", "pkg", "prefix", "bn_epuck"]).returncode:
        pytest.skip("build the package with colcon and source it")
    from support import REPOSITORY_ROOT

    def launch(name, *arguments, **options):
        path = REPOSITORY_ROOT / "launch" / f"{name}.launch.py"
        return graph.run_command("ros2", "launch", "--noninteractive", path, *arguments, **options)

    return launch
