"""The bridge on an emulated robot, over pseudo-terminals and loopback TCP."""

import errno
import math
import os
import random
import socket
import time

import pytest
import serial
from support import wait_until
from support.hardware_rig import (
    COUNTS,
    connect_bridge,
    create_test_vector_board,
    hold_outage,
    inject_faults,
    matches_board_state,
    sample_shift_tolerant_counts,
    send_command_until_applied,
    serve_board,
)

from bn_controller import Command
from bn_controller.epuck import COMMAND_TIMEOUT
from bn_controller.hardware import bridge as bridge_module
from bn_controller.hardware.bridge import Bridge, create_link
from epuck_sim.emulator.server import FAULTS

FORWARD = Command(0.05, 0.05, (True, False, False, True, False, False, True, False))
BOTH_LINKS = pytest.mark.parametrize("variant", ["epuck2", "epuck2-wifi"])


@pytest.mark.parametrize(
    ("variant", "firmware"),
    [
        ("epuck1", "e-puck1"),
        ("epuck1-btcom", "e-puck1 BTcom"),
        ("epuck2", "e-puck2"),
        ("epuck2-2018", "e-puck2"),
        ("epuck2-wifi", "e-puck2 WiFi"),
        ("epuck2-wifi-polled", "e-puck2 WiFi"),
    ],
)
def test_bridge_stops_identifies_reads_and_drives_each_firmware(variant, firmware):
    board = create_test_vector_board(variant)
    board.set_speeds(500, 500)
    with (
        serve_board(board) as server,
        connect_bridge(server, command_timeout=60) as (bridge, samples),
    ):
        assert board.rates == (0, 0)
        assert bridge.link.firmware == firmware
        assert matches_board_state(samples[0], board)
        send_command_until_applied(bridge, board, FORWARD)
        wait_until(lambda: board.leds == FORWARD.leds)
    assert board.rates == (0, 0)
    assert not any(board.leds)


@pytest.mark.parametrize("variant", ["epuck1", "epuck2", "epuck2-wifi"])
def test_bridge_detects_missing_ground_module(variant):
    with (
        serve_board(create_test_vector_board(variant, ground_module=False)) as server,
        connect_bridge(server) as (_, samples),
    ):
        assert not samples[0].has_ground


def test_bridge_zeroes_epuck1_proximity_once_after_power_on():
    board = create_test_vector_board("epuck1")
    board.steps = 0, 0
    with serve_board(board) as server:
        with connect_bridge(server) as (_, samples):
            assert samples[0].proximity == (0,) * 8
        board.counts = COUNTS._replace(proximity=(900, *COUNTS.proximity[1:]))
        with connect_bridge(server) as (_, samples):
            assert samples[0].proximity[0] == 900


@pytest.mark.parametrize("partial_command", [b"\xbc\xf4", b"C\r\n", b"\xf7\x00\xf4\x01", b"D,9"])
def test_bridge_recovers_from_partial_command(partial_command):
    with serve_board(board := create_test_vector_board("epuck2")) as server:
        with serial.Serial(server.address) as port:
            port.write(b"D,500,500\r" + partial_command)
            wait_until(lambda: any(board.rates))
        with connect_bridge(server) as (_, samples):
            assert board.rates == (0, 0)
            assert matches_board_state(samples[0], board)


@BOTH_LINKS
def test_bridge_stops_motors_after_command_timeout(variant):
    with (
        serve_board(board := create_test_vector_board(variant)) as server,
        connect_bridge(server, period=3600) as (bridge, _),
    ):
        bridge.link.reply_timeout = 60  # a fault would stop the wheels too

        def measure_stop_delay():
            send_command_until_applied(bridge, board, FORWARD)
            start_time = time.monotonic()
            bridge.send_command(FORWARD)
            wait_until(lambda: board.rates == (0, 0))
            return time.monotonic() - start_time

        # Load can only lengthen a delay, so one prompt stop in five shows the timeout.
        assert any(
            COMMAND_TIMEOUT <= measure_stop_delay() < COMMAND_TIMEOUT + 0.15 for _ in range(5)
        )


@BOTH_LINKS
def test_bridge_clamps_excessive_speed_and_stops_on_nan(variant):
    with (
        serve_board(board := create_test_vector_board(variant)) as server,
        connect_bridge(server, command_timeout=3600) as (bridge, _),
    ):
        send_command_until_applied(bridge, board, Command(9.0, -9.0))
        assert board.requested_speeds == (1000, -1000)
        bridge.send_command(Command(0.05, math.nan))
        wait_until(lambda: board.rates == (0, 0))


@BOTH_LINKS
def test_bridge_confirms_stop_only_while_robot_answers(variant):
    with (
        serve_board(board := create_test_vector_board(variant)) as server,
        connect_bridge(server, command_timeout=3600) as (bridge, _),
    ):
        wait_until(lambda: bridge.is_stop_confirmed)
        bridge.link.reply_timeout = 60  # a fault would stop the wheels
        send_command_until_applied(bridge, board, FORWARD)
        assert not bridge.is_stop_confirmed
        bridge.link.reply_timeout = 0.25
        with hold_outage(server):
            wait_until(lambda: bridge.fault_count > 1)
            assert not bridge.is_stop_confirmed
        wait_until(lambda: bridge.is_stop_confirmed)
        assert board.rates == (0, 0)


@BOTH_LINKS
def test_bridge_stops_motors_after_reconnection(variant):
    with (
        serve_board(board := create_test_vector_board(variant)) as server,
        connect_bridge(server, command_timeout=3600) as (bridge, samples),
    ):
        send_command_until_applied(bridge, board, FORWARD)
        server.pending_faults.append("disconnect")
        wait_until(lambda: bridge.connection_count == 2)
        sample_count = len(samples)
        wait_until(lambda: len(samples) > sample_count + 1)
        assert board.rates == (0, 0)


@BOTH_LINKS
def test_bridge_stops_motors_after_exception_in_thread(variant):
    board = create_test_vector_board(variant)

    def raise_when_moving(_):
        if any(board.rates):
            raise ZeroDivisionError
        bridge.send_command(FORWARD)

    with (
        serve_board(board) as server,
        pytest.raises(ZeroDivisionError),
        Bridge(create_link(server.address), raise_when_moving, command_timeout=3600) as bridge,
    ):
        wait_until(bridge.raise_thread_error)
    assert board.rates == (0, 0)


def test_bridge_raises_when_final_stop_is_unconfirmed(monkeypatch):
    monkeypatch.setattr(bridge_module, "STOP_TIMEOUT", 0.1)
    with (
        serve_board(create_test_vector_board("epuck2")) as server,
        pytest.raises(OSError, match="may still be moving"),
        connect_bridge(server),
    ):
        server.outage_range = 3600, 3600
        server.pending_faults.append("disconnect")
        wait_until(lambda: not os.path.lexists(server.address))


def test_bridge_makes_one_round_trip_per_command():
    with (
        serve_board(create_test_vector_board("epuck2")) as server,
        connect_bridge(server, period=3600, command_timeout=3600) as (bridge, samples),
    ):
        bridge.link.reply_timeout = 60
        writes, write = [], bridge.link._port.write
        bridge.link._port.write = lambda data: writes.append(data) or write(data)
        for tick in range(1, 11):
            bridge.send_command(FORWARD)
            wait_until(lambda tick=tick: len(samples) > tick)
        assert len(writes) == 10


def test_wifi_link_returns_newest_packet():
    with (
        serve_board(board := create_test_vector_board("epuck2-wifi")) as server,
        connect_bridge(server, period=3600) as (bridge, samples),
    ):
        time.sleep(0.1)
        board.counts = sample_shift_tolerant_counts(random.Random(0))
        for _ in range(3):  # each cycle clears this, and the old packets accumulate unread
            board.requested_speeds = None
            wait_until(lambda: board.requested_speeds)
        bridge.send_command(Command())
        wait_until(lambda: len(samples) > 1)
        assert matches_board_state(samples[1], board)


def get_connection_error(address):
    problems = []
    with (
        pytest.raises(OSError, match="no robot at") as error,
        Bridge(create_link(address), print, problems.append, connect_timeout=0.3) as bridge,
    ):
        wait_until(bridge.raise_thread_error)
    assert problems
    return str(error.value)


def test_bridge_times_out_with_advice_on_missing_or_silent_port(tmp_path):
    master, slave = os.openpty()
    for address, cause in [
        (tmp_path / "rfcomm0", "No such file"),
        (os.ttyname(slave), "no answer"),
    ]:
        message = get_connection_error(str(address))
        assert all(word in message for word in (cause, "selector", "channel"))
    os.close(master)
    os.close(slave)
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        assert "selector" in get_connection_error(
            f"tcp://127.0.0.1:{unlistening_socket.getsockname()[1]}"
        )


def test_bridge_keeps_port_open_while_bluetooth_connects(monkeypatch):
    refusals, write = iter(range(3)), os.write

    def write_after_connecting(descriptor, data):
        if descriptor == getattr(link._port, "fd", None) and next(refusals, None) is not None:
            raise OSError(errno.ENOTCONN, os.strerror(errno.ENOTCONN))
        return write(descriptor, data)

    with serve_board(create_test_vector_board("epuck2")) as server:
        link, problems = create_link(server.address), []
        monkeypatch.setattr(os, "write", write_after_connecting)
        with Bridge(link, lambda _: None, problems.append) as bridge:
            wait_until(lambda: bridge.sample_count)
    assert problems[0] == "Bluetooth has not connected"


def test_bridge_fails_when_port_is_locked():
    with serve_board(create_test_vector_board("epuck2")) as server, connect_bridge(server):
        assert "lock" in get_connection_error(server.address)


def test_bridge_returns_no_wrong_sample_under_faults():
    campaign = inject_faults(240, robots=24)
    assert (campaign.faults, campaign.wrong) == (240, 0)


@pytest.mark.parametrize("variant", ["epuck1", "epuck2", "epuck2-2018", "epuck2-wifi"])
def test_bridge_returns_no_wrong_sample_under_faults_during_recovery(variant):
    board = create_test_vector_board(variant)
    board.counts = sample_shift_tolerant_counts(random.Random(1))
    with serve_board(board) as server:
        server.faults, server.fault_rate, server.outage_range = FAULTS, 0.15, (0.01, 0.05)
        with connect_bridge(server, period=0) as (_, samples):
            wait_until(lambda: server.fault_count >= 10)
            server.fault_rate = 0
    assert all(matches_board_state(sample, board) for sample in samples)
