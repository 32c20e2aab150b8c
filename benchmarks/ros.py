"""The closed loop over DDS, each node in its own process: success, delay, load and memory."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from std_msgs.msg import String

from benchmarks.common import FIRST_SEED, create_parser, print_table

SCRIPTS = Path(__file__).parent.parent / "scripts"
Row = tuple[str, str, str]


class ClosedLoop:
    """A simulator and a controller node, and what they report."""

    def __init__(self, stack: contextlib.ExitStack, task: str, real_time: bool) -> None:
        self._probe = rclpy.create_node("probe", namespace=f"{task}_{real_time}")
        stack.callback(self._probe.destroy_node)
        self.results: list[dict[str, Any]] = []
        self.status, self.diagnostics = "", {}
        self._probe.create_subscription(String, "result", self._handle_result, 100)
        self._probe.create_subscription(
            DiagnosticArray, "/diagnostics", self._handle_diagnostics, 1
        )
        commands = {
            "sim_node": {"speed": int(real_time), "seed": FIRST_SEED},
            "controller_node": {"use_sim_time": not real_time},
        }
        self.nodes = {}
        for name, parameters in commands.items():
            command = [sys.executable, SCRIPTS / name, "--ros-args", "--log-level", "error"]
            command += ["-r", f"__ns:={self._probe.get_namespace()}"]
            for key, value in (parameters | {"controller": task}).items():
                command += ["-p", f"{key}:={json.dumps(value)}"]
            self.nodes[name] = node = psutil.Popen(command, stdout=subprocess.DEVNULL)
            stack.callback(node.wait)
            stack.callback(node.send_signal, signal.SIGINT)

    def get_tick_count(self) -> int:
        return int(self.diagnostics.get("ticks", 0))

    def spin_until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            if any(node.poll() is not None for node in self.nodes.values()):
                raise RuntimeError("a node ended early")
            rclpy.spin_once(self._probe, timeout_sec=0.5)

    def _handle_result(self, message: String) -> None:
        self.results.append(json.loads(message.data))

    def _handle_diagnostics(self, message: DiagnosticArray) -> None:
        (report,) = message.status
        self.status, self.diagnostics = report.message, {p.key: p.value for p in report.values}


def measure_success(loop: ClosedLoop, task: str, trial_count: int) -> Row:
    loop.spin_until(lambda: len(loop.results) >= trial_count)
    passed = sum(result["success"] for result in loop.results[:trial_count])
    return f"{task} through topics, in PyBullet", f"{passed} of {trial_count}", "19 of 20"


def measure_memory(loop: ClosedLoop, tick_count: int) -> Iterator[Row]:
    def read_megabytes() -> dict[str, float]:
        return {name: node.memory_info().rss / 2**20 for name, node in loop.nodes.items()}

    loop.spin_until(lambda: bool(loop.results))  # by now everything has been loaded
    first, before = loop.get_tick_count(), read_megabytes()
    loop.spin_until(lambda: loop.get_tick_count() >= first + tick_count)
    for name, after in read_megabytes().items():
        label = f"{name}: memory over {loop.get_tick_count() - first:,} ticks"
        yield label, f"{before[name]:.1f} to {after:.1f} MB", "flat"


def measure_sleep_latency(count: int) -> float:
    """The 99th percentile of how late this machine ends a tick's sleep, in milliseconds."""
    latencies = []
    for _ in range(count):
        deadline = time.perf_counter() + 0.1
        time.sleep(0.1)
        latencies.append(time.perf_counter() - deadline)
    return 1e3 * float(np.percentile(latencies, 99))


def measure_latency(loop: ClosedLoop, tick_count: int) -> Iterator[Row]:
    """The node itself measures from when its timer was due to when `cmd_vel` has gone out."""

    def read_clocks() -> tuple[float, float]:
        return sum(loop.nodes["controller_node"].cpu_times()[:2]), time.monotonic()

    loop.spin_until(lambda: loop.status == "driving")
    first, (cpu, wall) = loop.get_tick_count(), read_clocks()
    with ThreadPoolExecutor() as threads:
        sleep_latency = threads.submit(measure_sleep_latency, tick_count)
        loop.spin_until(lambda: loop.get_tick_count() >= first + tick_count)
        cpu_after, wall_after = read_clocks()
    delay, load = (
        loop.diagnostics["timer_to_publish_p99_ms"],
        (cpu_after - cpu) / (wall_after - wall),
    )
    yield f"timer to publish, 99th percentile of {tick_count:,} ticks", f"{delay} ms", "under 2 ms"
    yield (
        "latency of a plain sleep meanwhile, 99th percentile",
        f"{sleep_latency.result():.3f} ms",
        "",
    )
    yield "controller_node's share of a core at 10 Hz", f"{load:.1%}", "under 10%"


def generate_rows(quick: bool) -> Iterator[Row]:
    for task in "obstacle_avoidance", "phototaxis", "sequence":
        with contextlib.ExitStack() as stack:
            loop = ClosedLoop(stack, task, real_time=False)
            if task == "sequence":
                yield from measure_memory(loop, 2000 if quick else 100_000)
            yield measure_success(loop, task, 2 if quick else 20)
    with contextlib.ExitStack() as stack:
        yield from measure_latency(
            ClosedLoop(stack, "sequence", real_time=True), 100 if quick else 1000
        )


def main() -> None:
    quick = create_parser(__doc__).parse_args().quick
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    os.environ.setdefault("ROS_DOMAIN_ID", "101")
    rclpy.init(args=[])
    print_table(("Figure", "Measured", "Target"), generate_rows(quick))
    rclpy.shutdown()


if __name__ == "__main__":
    main()
