"""The watchdog process, with a bridge in a child process and an emulated robot."""

import contextlib
import signal
import subprocess
import sys
import time

import pytest
from support import wait_until
from support.hardware_rig import create_test_vector_board, find_watchdogs, hold_outage, serve_board

from bn_controller.hardware.bridge import STOP_TIMEOUT

BOTH_LINKS = pytest.mark.parametrize("variant", ["epuck2", "epuck2-wifi"])
MAX_STOP_DELAY = 1.0
# Drives forward until its standard input is closed.
BRIDGE_SCRIPT = """
import select, sys
from bn_controller import Command
from bn_controller.hardware.bridge import Bridge, create_link
from bn_controller.hardware.watchdog import Watchdog

watchdog = Watchdog(sys.argv[1])
with Bridge(create_link(sys.argv[1]), on_heartbeat=watchdog.send_heartbeat) as bridge:
    while not select.select([sys.stdin], [], [], 0.1)[0]:
        bridge.send_command(Command(0.05, 0.05))
"""


@contextlib.contextmanager
def start_bridge_process(server):
    command = [sys.executable, "-c", BRIDGE_SCRIPT, server.address]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.kill()


def measure_stop_delay(board):
    start_time = time.monotonic()
    wait_until(lambda: board.rates == (0, 0))
    return time.monotonic() - start_time


@BOTH_LINKS
def test_watchdog_stops_robot_after_sigstop_and_sigkill(variant):
    with (
        serve_board(board := create_test_vector_board(variant)) as server,
        start_bridge_process(server) as bridge,
    ):

        def measure_sigstop_delay():
            wait_until(lambda: any(board.rates))
            bridge.send_signal(signal.SIGSTOP)
            delay = measure_stop_delay(board)
            bridge.send_signal(signal.SIGCONT)
            return delay

        # Load can only lengthen a delay, so one prompt stop in five shows the timeout.
        assert any(measure_sigstop_delay() < MAX_STOP_DELAY for _ in range(5))
        wait_until(lambda: any(board.rates))
        bridge.kill()
        wait_until(lambda: not find_watchdogs(server))
        assert board.rates == (0, 0)


@BOTH_LINKS
def test_watchdog_retries_until_link_returns(variant):
    with (
        serve_board(board := create_test_vector_board(variant)) as server,
        start_bridge_process(server) as bridge,
    ):
        wait_until(lambda: any(board.rates))
        with hold_outage(server):
            bridge.kill()
            board.set_speeds(400, 400)
            time.sleep(STOP_TIMEOUT + 1)
            assert find_watchdogs(server)
        wait_until(lambda: not find_watchdogs(server))
        assert board.rates == (0, 0)


def test_watchdog_exits_when_new_bridge_has_the_robot():
    with (
        serve_board(board := create_test_vector_board("epuck2")) as server,
        start_bridge_process(server) as bridge,
    ):
        wait_until(lambda: any(board.rates))
        (old_watchdog,) = find_watchdogs(server)
        with hold_outage(server):
            bridge.kill()
            wait_until(
                lambda: not any(entry.laddr for entry in old_watchdog.net_connections("unix"))
            )
            old_watchdog.suspend()  # so that the new bridge opens the port first
            board.set_speeds(0, 0)
        with start_bridge_process(server):
            wait_until(lambda: any(board.rates))
            old_watchdog.resume()
            wait_until(lambda: old_watchdog not in find_watchdogs(server))
            wait_until(lambda: any(board.rates))


def test_bridge_restarts_killed_watchdog():
    with (
        serve_board(board := create_test_vector_board("epuck2")) as server,
        start_bridge_process(server) as bridge,
    ):
        wait_until(lambda: any(board.rates))
        (watchdog,) = find_watchdogs(server)
        watchdog.kill()
        wait_until(lambda: board.rates == (0, 0))
        wait_until(lambda: any(board.rates))
        bridge.kill()
        wait_until(lambda: board.rates == (0, 0))
