"""An emulated robot with a bridge on it, for the tests and benchmarks/hardware.py."""

import contextlib
import random
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple
from unittest import mock

import psutil
from support import wait_until

from bn_controller import Command
from bn_controller.hardware import watchdog
from bn_controller.hardware.bridge import Bridge, create_link
from bn_controller.hardware.link import compute_step_rates
from epuck_sim.emulator.firmware import VARIANTS, Board, Counts
from epuck_sim.emulator.server import FAULTS, create_server

# The sensor values behind the protocols' test vectors.
COUNTS = Counts(
    (0, 10, 13, 255, 256, 1000, 3000, 4095), tuple(range(4000, 0, -500)), (300, 600, 900)
)


def create_test_vector_board(variant, **options):
    return Board(VARIANTS[variant], counts=COUNTS, steps=(1000, -1000), battery=3200, **options)


@contextlib.contextmanager
def serve_board(board, seed=0):
    with (
        tempfile.TemporaryDirectory() as directory,
        create_server(board, "" if board.variant.wifi else f"{directory}/epuck", seed) as server,
    ):
        try:
            yield server
        finally:
            for process in find_watchdogs(server):  # it would retry its stop indefinitely
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()


def find_watchdogs(server):
    """The live watchdog processes of this emulator's address, which no other process uses."""
    processes = psutil.process_iter(["cmdline"])
    arguments = [watchdog.__name__, server.address]
    return [process for process in processes if (process.info["cmdline"] or [])[-2:] == arguments]


@contextlib.contextmanager
def hold_outage(server):
    """Disconnect the emulator at its next reply, until the end of the block."""
    started, ended, reconnect = threading.Event(), threading.Event(), server._open_endpoint

    def reconnect_after_block():
        started.set()
        ended.wait()
        reconnect()

    server.outage_range = 0, 0
    with mock.patch.object(server, "_open_endpoint", reconnect_after_block):
        server.pending_faults.append("disconnect")
        try:
            wait_until(started.is_set)
            yield
        finally:
            ended.set()


@contextlib.contextmanager
def connect_bridge(server, **options):
    """A bridge that has connected, and the list of its samples."""
    samples = []
    with Bridge(
        create_link(server.address), samples.append, connect_timeout=60, **options
    ) as bridge:
        wait_until(lambda: samples)
        yield bridge, samples


def send_command_until_applied(bridge, board, command):
    """Repeat a command, as a controller would, until the board applies it."""

    def is_applied():
        bridge.send_command(command)
        time.sleep(0.01)
        return board.requested_speeds == compute_step_rates(command) and any(board.rates)

    wait_until(is_applied)


class FaultInjectionResult(NamedTuple):
    faults: int
    samples: int
    wrong: int
    recoveries: list[float]
    """For each fault, the seconds from a usable link to new readings and an applied command."""


def inject_faults(count, robots, seed=0):
    """Distribute `count` faults over `robots` concurrent emulators of every variant."""
    fault_counts = [len(range(robot, count, robots)) for robot in range(robots)]
    variants = [list(VARIANTS)[robot % len(VARIANTS)] for robot in range(robots)]
    with ThreadPoolExecutor(robots) as pool:
        results = pool.map(_inject_robot_faults, variants, fault_counts, range(seed, seed + robots))
    faults, samples, wrong, recoveries = zip(*results, strict=True)
    return FaultInjectionResult(
        sum(faults), sum(samples), sum(wrong), [t for ts in recoveries for t in ts]
    )


def sample_shift_tolerant_counts(rng):
    """Counts that stay in range when shifted by a byte, so that only framing detects it."""
    values = [256 * rng.randint(1, 3) + rng.randint(0, 3) for _ in range(19)]
    return Counts(tuple(values[:8]), tuple(values[8:16]), tuple(values[16:]))


def _inject_robot_faults(variant, count, seed):
    rng = random.Random(seed)
    board = create_test_vector_board(variant)
    board.counts = sample_shift_tolerant_counts(rng)
    recoveries = []
    with serve_board(board, seed) as server, connect_bridge(server) as (bridge, samples):
        for fault in range(count):
            server.pending_faults.append(rng.choice(FAULTS))
            wait_until(lambda fault=fault: server.fault_count > fault)
            for _ in range(2):  # a byte added after a reply corrupts the next one
                sample_count = len(samples)
                send_command_until_applied(
                    bridge, board, Command(rng.uniform(0.01, 0.1), rng.uniform(-0.1, 0.1))
                )
                wait_until(lambda sample_count=sample_count: len(samples) > sample_count)
            recoveries.append(time.monotonic() - server.fault_end_time)
    wrong = sum(not matches_board_state(sample, board) for sample in samples)
    return server.fault_count, len(samples), wrong, recoveries


def matches_board_state(sample, board):
    battery = None if board.variant.btcom else board.battery
    expected = (*board.counts, (1000, 2**16 - 1000), battery)
    return (sample.proximity, sample.light, sample.ground, sample.steps, sample.battery) == expected
