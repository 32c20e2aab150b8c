"""The bridge against the emulator: success rate, fault recovery and latency."""

import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from loky import ProcessPoolExecutor

from benchmarks.common import FIRST_SEED, create_parser, print_table

sys.path.append(str(Path(__file__).parent.parent / "test"))  # for the tests' support modules

TASKS = "obstacle_avoidance", "phototaxis", "sequence"
LINKS = {"serial": "epuck2", "WiFi": "epuck2-wifi"}

Rows = Iterator[tuple[str, str, str]]


def measure_success(count: int) -> Rows:
    from support.hardware_trials import run_hardware_episode

    seeds = range(FIRST_SEED, FIRST_SEED + count)
    with ProcessPoolExecutor() as pool:
        for task in TASKS:
            for link, variant in LINKS.items():
                scores = list(
                    pool.map(run_hardware_episode, [task] * count, [variant] * count, seeds)
                )
                failures = [score.failure for score in scores if score.failure]
                causes = f" (failed: {', '.join(failures)})" if failures else ""
                passed = f"{count - len(failures)} of {count}{causes}"
                yield f"{task} over {link}: trials passed", passed, "19 of 20"


def measure_fault_recovery(count: int) -> Rows:
    from support.hardware_rig import inject_faults

    campaign = inject_faults(count, robots=12, seed=FIRST_SEED)
    wrong = f"{campaign.wrong} of {campaign.samples:,}"
    yield f"Wrong readings under {campaign.faults:,} faults, on all six firmwares", wrong, "0"
    yield (
        "From a usable link to applied commands and new readings: median, worst",
        f"{np.median(campaign.recoveries):.2f} s, {max(campaign.recoveries):.2f} s",
        "1 s",
    )


def measure_serial_latency(tick_count: int) -> Rows:
    """bridge_node at 10 Hz, with all 19 sensor topics subscribed."""
    from support import wait_until
    from support.hardware_rig import create_test_vector_board
    from support.hardware_trials import start_bridge_node

    from bn_controller.hardware.calibration import Calibration, Ground, Light
    from bn_controller.ros.topics import (
        MESSAGE_TYPES,
        SENSOR_TOPICS,
        PolledSubscription,
        build_twist,
    )

    calibration = Calibration(
        light=Light(dark=[4000] * 8, span=3500),
        ground=Ground(black=[300] * 3, grey=[600] * 3, white=[900] * 3),
    )
    call_times: dict[str, list[tuple[float, float]]] = {}

    def record_call_times(owner: object, name: str) -> None:
        function, call_times[name] = getattr(owner, name), []

        def call_with_timing(*arguments: object) -> object:
            start, result = time.perf_counter(), function(*arguments)
            call_times[name].append((start, time.perf_counter()))
            return result

        setattr(owner, name, call_with_timing)

    with start_bridge_node(create_test_vector_board("epuck2"), calibration) as (node, _):
        for sense, topics in SENSOR_TOPICS.items():
            for topic in topics:
                PolledSubscription(node, MESSAGE_TYPES[sense], topic)
        bridge, latencies, twist = node.bridge, [], build_twist(0.05, 0.04)
        for owner, name in (bridge.link._port, "write"), (bridge.link, "_read_available"):
            record_call_times(owner, name)
        record_call_times(bridge, "_on_sample")
        for tick in range(tick_count):
            time.sleep(0.1)
            start = time.perf_counter()
            node._topics._handle_velocity(twist, {"received_timestamp": time.time_ns()})
            wait_until(lambda tick=tick: len(call_times["_on_sample"]) > tick)
            wire_seconds = call_times["_read_available"][-1][1] - call_times["write"][-1][0]
            latencies.append(1e3 * (call_times["_on_sample"][-1][1] - start - wire_seconds))
        round_trips = len(call_times["write"]) / tick_count
    yield "Serial round trips per tick", f"{round_trips:g}", "1"
    yield (
        "From cmd_vel's callback to 19 published readings, less the wire: median, 99th percentile",
        f"{np.median(latencies):.2f} ms, {np.percentile(latencies, 99):.2f} ms",
        "2 ms",
    )


def main() -> None:
    quick = create_parser(__doc__).parse_args().quick
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    os.environ.setdefault("ROS_DOMAIN_ID", "93")

    def generate_rows() -> Rows:
        yield from measure_serial_latency(30 if quick else 300)
        yield from measure_fault_recovery(60 if quick else 1000)
        yield from measure_success(1 if quick else 20)

    print_table(("Measure", "Result", "Target"), generate_rows())


if __name__ == "__main__":
    main()
