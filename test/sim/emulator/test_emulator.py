"""The emulated firmware against the protocols' test vectors, with no bridge involved."""

import socket

import pytest
import serial
from hypothesis import given
from hypothesis import strategies as st
from support import wait_until
from support.hardware_rig import create_test_vector_board, serve_board
from typer.testing import CliRunner

from bn_controller import InputError
from bn_trainer.cli.commands import app
from epuck_sim.emulator.firmware import VARIANTS, SerialParser, WifiParser
from epuck_sim.emulator.server import SerialServer

PROXIMITY = "00 00 0A 00 0D 00 FF 00 00 01 E8 03 B8 0B FF 0F"
LIGHT = "A0 0F AC 0D B8 0B C4 09 D0 07 DC 05 E8 03 F4 01"
SERIAL_VARIANTS = [name for name, variant in VARIANTS.items() if not variant.wifi]
STOP = bytes.fromhex("80 02") + bytes(19)
TURN = bytes.fromhex("80 02 00 F4 01 0C FE 05 64") + bytes(12)
PACKET = (
    bytes.fromhex("02" + "00" * 37 + PROXIMITY + LIGHT + "00" * 10 + "E8 03 18 FC 80 0C")
    + bytes.fromhex("00" * 4 + "0F 2C 01 58 02 84 03")
    + bytes(8)
)


def send_request(variant, request):
    board = create_test_vector_board(variant)
    return SerialParser(board).receive_bytes(bytes.fromhex(request)), board


@pytest.mark.parametrize("variant", SERIAL_VARIANTS)
@pytest.mark.parametrize(
    ("request_", "reply"),
    [
        ("B2 00", PROXIMITY),
        ("B1 00", LIGHT),
        ("AF 00", "E8 03 18 FC"),
        ("BC 00 00 00 00 B2 B1 AF 00", PROXIMITY + LIGHT + "E8 03 18 FC"),
        ("53 0D B2 00", "73 0D 0A" + PROXIMITY),
        ("53 0D 0A B2 00", "73 0D 0A"),
        ("B2", ""),
        ("00 81 B2 00", PROXIMITY),
    ],
)
def test_serial_reply_matches_vector(variant, request_, reply):
    assert send_request(variant, request_)[0] == bytes.fromhex(reply)


@pytest.mark.parametrize(
    ("variant", "request_", "reply"),
    [
        ("epuck2", "B3 00", "2C 01 58 02 84 03 00 00"),
        ("epuck2-2018", "B3 00", "2C 01 58 02 84 03"),
        ("epuck1", "B3 00", "2C 01 58 02 84 03 00 00 00 00"),
        ("epuck1-btcom", "B3 00", "2C 01 58 02 84 03"),
        ("epuck2", "9E 00", "80 0C"),
        ("epuck1-btcom", "9E 00", ""),
        ("epuck1", "F8 00", ""),
        ("epuck2", "F8 00", (PACKET[1:90] + b"\3" + PACKET[91:104]).hex()),
    ],
)
def test_serial_reply_matches_firmware_specific_vector(variant, request_, reply):
    assert send_request(variant, request_)[0] == bytes.fromhex(reply)


@pytest.mark.parametrize("variant", SERIAL_VARIANTS)
def test_setters_apply_without_reply(variant):
    reply, board = send_request(variant, "BC F4 01 0C FE 00")
    assert (reply, board.rates) == (b"", (500, -500))
    reply, board = send_request(variant, "BC E8 03 E8 03 B4 03 01 00")
    assert (reply, board.rates) == (b"", (1000, 1000))
    assert [i for i, lit in enumerate(board.leds) if lit] == [3]


@pytest.mark.parametrize(
    ("variant", "requested", "expected"),
    [("epuck1", 700, 714), ("epuck1", 910, 1000), ("epuck2", 800, 806), ("epuck2", 5000, 1111)],
)
def test_step_rate_is_quantised_to_timer_periods(variant, requested, expected):
    board = create_test_vector_board(variant)
    assert SerialParser(board).receive_bytes(b"D,%d,-%d\rE\r" % (requested, requested)) == (
        b"d\r\ne,%d,-%d\r\n" % (requested, requested)
    )
    assert board.rates == pytest.approx((expected, -expected), abs=0.5)


def test_parser_discards_stop_after_extra_newline():
    reply, board = send_request(
        "epuck2", "BC F4 01 F4 01 00" + b"C\r\n".hex() + "BC 00 00 00 00 00"
    )
    assert (reply, board.rates) == (b"c,3\r\n", (500, 500))


@given(st.sampled_from(SERIAL_VARIANTS), st.binary(max_size=200))
def test_recovery_sequence_resynchronises_from_any_state(variant, garbage):
    parser = SerialParser(board := create_test_vector_board(variant))
    for byte in garbage + bytes(20) + b"S\r":
        parser.receive_bytes(bytes([byte]))
    assert parser.receive_bytes(b"S\r") == b"s\r\n"
    assert board.avoidance_enabled or board.rates == (0, 0)


def test_onboard_avoidance_survives_stop_until_f7_clears_it():
    parser = SerialParser(board := create_test_vector_board("epuck2"))
    board.counts = board.counts._replace(proximity=(100, 0, 0, 0, 0, 0, 0, 100))
    parser.receive_bytes(b"\xf7\x02" + bytes(19) + b"S\r\xbc" + bytes(5))
    assert board.rates == (-100, -100)
    parser.receive_bytes(b"\xf7" + bytes(20))
    assert board.rates == (0, 0)


@pytest.mark.parametrize(
    ("variant", "size"), [("epuck2-2018", 16), ("epuck1", 64), ("epuck2", 128)]
)
def test_sercom_drops_bytes_past_receive_buffer(variant, size):
    assert send_request(variant, "00" * (size - 2) + "53 0D")[0] == b"s\r\n"
    assert send_request(variant, "00" * (size - 1) + "53 0D")[0] == b""


def test_wifi_streams_and_repeats_the_last_command():
    board = create_test_vector_board("epuck2-wifi")
    parser = WifiParser(board, stale_sensors=bytes(103))
    parser.receive_bytes(TURN[:20])
    assert parser.run_cycle() == b""
    parser.receive_bytes(TURN[20:])
    assert parser.run_cycle() == b"\2" + bytes(104)
    assert board.rates == (500, -500)
    assert [i for i, lit in enumerate(board.leds) if lit] == [0, 4]
    board.set_speeds(0, 0)
    assert parser.run_cycle() == PACKET
    assert board.rates == (500, -500)
    parser.receive_bytes(4 * TURN + STOP)
    parser.run_cycle()
    assert board.rates == (0, 0)
    assert not any(board.leds)
    parser.receive_bytes(b"\x80" + bytes(20))
    assert parser.run_cycle() == b"\3"


def test_motors_keep_speed_after_host_disconnects():
    with (
        serve_board(board := create_test_vector_board("epuck2")) as server,
        serial.Serial(server.address) as port,
    ):
        port.write(bytes.fromhex("BC F4 01 0C FE B2 00"))
        assert port.read_until(b"for help\r\n").startswith(b"\f\aWELCOME")
        assert port.read(16) == bytes.fromhex(PROXIMITY)
    assert board.rates == (500, -500)
    with serve_board(board := create_test_vector_board("epuck2-wifi")) as server:
        with socket.create_connection(("127.0.0.1", server.address.split(":")[-1])) as client:
            client.sendall(TURN)
            with client.makefile("rb") as stream:
                assert stream.read(210) == 2 * PACKET
        wait_until(lambda: server._client is None)
    assert board.rates == (500, -500)


def test_serial_server_rejects_existing_file(tmp_path):
    (notes := tmp_path / "notes").write_text("mine")
    with pytest.raises(InputError, match="exists"):
        SerialServer(create_test_vector_board("epuck2"), notes)
    assert notes.read_text() == "mine"


@pytest.mark.parametrize(
    "options", [["--set", "errors.delay=3"], ["--set", "check.trials=5"], ["--fault-rate", "0.5"]]
)
def test_emulate_rejects_option_without_effect(options, tmp_path):
    # The port is invalid too, so that an accepted option cannot leave a server running.
    arguments = ["emulate", "obstacle_avoidance", "--port", str(tmp_path), *options]
    assert "has no effect" in str(CliRunner().invoke(app, arguments).exception)
