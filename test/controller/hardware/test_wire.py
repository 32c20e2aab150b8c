"""The links: their codecs against the protocols' test vectors, and their use of the emulator."""

import contextlib
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.hardware_rig import create_test_vector_board, serve_board

from bn_controller import Command, InputError
from bn_controller.hardware import sercom, wifi
from bn_controller.hardware.bridge import create_link
from bn_controller.hardware.link import ProtocolError, Sample, compute_step_rates
from bn_controller.hardware.telemetry import Battery, Odometer
from epuck_sim.emulator.firmware import SerialParser

PROXIMITY = "00 00 0A 00 0D 00 FF 00 00 01 E8 03 B8 0B FF 0F"
LIGHT = "A0 0F AC 0D B8 0B C4 09 D0 07 DC 05 E8 03 F4 01"
GROUND, STEPS, BATTERY = "2C 01 58 02 84 03", "E8 03 18 FC", "80 0C"
SAMPLE = Sample(
    (0, 10, 13, 255, 256, 1000, 3000, 4095),
    (4000, 3500, 3000, 2500, 2000, 1500, 1000, 500),
    (300, 600, 900),
    (1000, 2**16 - 1000),
    3200,
)
PACKET = bytes.fromhex(
    f"02 {'00' * 37} {PROXIMITY} {LIGHT} {'00' * 10} {STEPS} {BATTERY} {'00' * 4} 0F {GROUND}"
) + bytes(8)
DIALECTS = [sercom.Dialect(name, size) for size in (6, 8, 10) for name in ("e-puck2", "unknown")]
EPUCK2, EPUCK2_2018 = sercom.Dialect("e-puck2", 8), sercom.Dialect("e-puck2", 6)


def build_reply(ground_bytes):
    values = PROXIMITY + LIGHT + GROUND + "00" * (ground_bytes - 6) + STEPS + BATTERY
    return b"b\r\n" * (ground_bytes > 6) + bytes.fromhex("F4 01 0C FE" + values) + b"b\r\n"


def build_leds(*lit_indices):
    return tuple(i in lit_indices for i in range(8))


def test_serial_requests_match_vectors():
    assert sercom.encode_speeds((500, -500)) == bytes.fromhex("BC F4 01 0C FE")
    assert sercom.encode_speeds((1000, 1000)) + sercom.encode_led(3, True) == bytes.fromhex(
        "BC E8 03 E8 03 B4 03 01"
    )
    request = EPUCK2.encode_request((500, -500), build_leds(3))
    leds = "".join(f"B4 0{i} 0{int(i == 3)}" for i in range(8))
    assert (
        request
        == b"B,0\r" + bytes.fromhex(f"BC F4 01 0C FE {leds} BB B2 B1 B3 AF 9E 00") + b"B,0\r"
    )
    assert len(request) <= 64
    request = EPUCK2_2018.encode_request((500, -500), build_leds(3))
    assert request == bytes.fromhex("BC F4 01 0C FE BB B2 B1 B3 AF 9E 00") + b"B,0\r"


@pytest.mark.parametrize("ground_bytes", [6, 8, 10])
def test_serial_parser_decodes_vector_and_rejects_invalid_values(ground_bytes):
    dialect = sercom.Dialect("e-puck2", ground_bytes)
    assert dialect.parse_reply(build_reply(ground_bytes), (500, -500)) == SAMPLE
    with pytest.raises(ProtocolError, match="other speeds"):
        dialect.parse_reply(build_reply(ground_bytes), (0, 0))
    for value in (b"\xff\x0f", b"\x84\x03"):  # the highest proximity and ground
        with pytest.raises(ProtocolError, match="out of range"):
            dialect.parse_reply(build_reply(ground_bytes).replace(value, b"\x12\x59"), (500, -500))


def test_wifi_codec_matches_vectors():
    assert wifi.encode_request((0, 0), build_leds()) == bytes.fromhex("80 02") + bytes(19)
    expected = bytes.fromhex("80 02 00 F4 01 0C FE 15 64") + bytes(12)
    assert wifi.encode_request((500, -500), build_leds(0, 1, 4)) == expected
    old_packet = PACKET.replace(b"\x2c\x01", b"\x00\x01")
    assert wifi.parse_latest_packet(3 * old_packet + PACKET + old_packet[:50]) == (
        SAMPLE,
        old_packet[:50],
    )


@pytest.mark.parametrize(
    ("valid_data", "parse"),
    [
        (build_reply(8), lambda data: EPUCK2.parse_reply(data[: len(build_reply(8))], (500, -500))),
        (
            build_reply(6),
            lambda data: EPUCK2_2018.parse_reply(data[: len(build_reply(6))], (500, -500)),
        ),
        (PACKET, lambda data: wifi.parse_latest_packet(data)[0]),
    ],
    ids=["serial", "serial-2018", "wifi"],
)
def test_parsers_detect_lost_or_extra_byte_at_every_index(valid_data, parse):
    for index in range(len(valid_data) + 1):
        lost = valid_data[:index] + valid_data[index + 1 :]
        extra = [valid_data[:index] + bytes([byte]) + valid_data[index:] for byte in range(256)]
        for data in (lost, lost + valid_data[:9], *extra):
            with contextlib.suppress(ProtocolError):
                assert parse(data) == SAMPLE


@given(st.binary(max_size=330), st.integers(0, 104), st.sampled_from(DIALECTS))
def test_parsers_raise_only_protocol_errors_on_arbitrary_bytes(noise, index, dialect):
    def splice_noise(valid_data):
        return (valid_data[:index] + noise + valid_data[index + len(noise) :])[: len(valid_data)]

    for data in (noise, splice_noise(build_reply(dialect.ground_bytes)), splice_noise(PACKET)):
        for parse in (
            lambda d: dialect.parse_reply(d, (500, -500)),
            lambda d: wifi.parse_latest_packet(d)[0],
        ):
            with contextlib.suppress(ProtocolError):
                assert max(parse(data).proximity) <= 4095


@given(st.floats(), st.floats())
def test_step_rates_are_bounded_for_any_speed(left, right):
    rates = compute_step_rates(Command(left, right))
    assert max(map(abs, rates)) <= 1000
    if not (math.isfinite(left) and math.isfinite(right)):
        assert rates == (0, 0)


def test_step_rates_preserve_curvature_above_limit():
    assert compute_step_rates(Command(0.05, -0.05)) == (388, -388)
    assert compute_step_rates(Command(1.0, 0.5)) == (1000, 500)


@pytest.mark.parametrize(
    "address", ["", "sim", "rfcomm0", "127.0.0.1:1000", "tcp://", "tcp://:1", "tcp://a:b",
                "tcp://a:0", "tcp://a..b", "tcp://a/b", "udp://a:1"]
)  # fmt: skip
def test_create_link_rejects_invalid_address(address):
    with pytest.raises(InputError, match="tcp://HOST:PORT"):
        create_link(address)


def test_wifi_address_defaults_to_port_1000():
    assert create_link("TCP://127.0.0.1").address == "tcp://127.0.0.1:1000"


def test_odometer_handles_counter_overflow_and_restart():
    odometer = Odometer(0.0205, 0.053)
    for second, steps in enumerate([65000, 464, 1464]):
        odometer.update_pose((steps, steps), second)
    assert (odometer.x, odometer.y) == pytest.approx((2 * math.tau * 0.0205, 0))
    odometer.update_pose((1464 - 323, 1464 + 323), 3)
    assert odometer.heading == pytest.approx(math.pi / 2, abs=0.01)
    odometer.update_pose((20000, 20000), 4)
    assert odometer.x == pytest.approx(2 * math.tau * 0.0205)


def test_battery_converts_counts_for_each_firmware():
    assert Battery.from_counts("e-puck2", 3200).volts == pytest.approx(3.91, abs=0.005)
    assert Battery.from_counts("e-puck1", 2560) == (pytest.approx(4.2), False)
    assert Battery.from_counts("e-puck1", 2070).is_low
    assert [Battery.from_counts("e-puck1", flag).is_low for flag in (0, 1)] == [True, False]
    assert math.isnan(Battery.from_counts("e-puck1 BTcom", None).charge)


@contextlib.contextmanager
def open_link(board):
    with serve_board(board) as server, contextlib.closing(create_link(server.address)) as link:
        link.reply_timeout = 2
        link.open()
        yield link


@pytest.fixture
def requests(monkeypatch):
    """Each burst of bytes that an emulated serial port receives."""
    bursts, receive = [], SerialParser.receive_bytes
    monkeypatch.setattr(
        SerialParser, "receive_bytes", lambda self, data: bursts.append(data) or receive(self, data)
    )
    return bursts


@pytest.mark.parametrize("variant", ["epuck2", "epuck2-wifi"])
def test_stop_disables_onboard_avoidance_without_identify(variant):
    with open_link(board := create_test_vector_board(variant)) as link:
        for _ in range(2):  # the second stop uses the cached dialect
            board.avoidance_enabled = True
            assert any(board.rates)
            link.stop()
            assert (board.avoidance_enabled, board.rates) == (False, (0, 0))


@pytest.mark.parametrize("variant", ["epuck1", "epuck1-btcom", "epuck2-2018"])
def test_stop_sends_no_f7_to_firmware_without_avoidance(variant, requests):
    with open_link(create_test_vector_board(variant)) as link:
        link.stop()
        link.identify_firmware()
        link.stop()
    assert b"S\r" in b"".join(requests)
    assert b"\xf7" not in b"".join(requests)


def test_serial_link_fits_16_byte_buffer_of_early_firmware(requests):
    with open_link(board := create_test_vector_board("epuck2-2018")) as link:
        link.stop()
        link.identify_firmware()
        for leds in (
            build_leds(*range(7)),
            build_leds(7),
            build_leds(*range(8)),
            build_leds(),
            build_leds(2),
        ):
            assert link.exchange_sample((500, -500), leds) == SAMPLE
            assert (board.leds, board.rates) == (leds, (500, -500))
        link.stop()
        link.exchange_sample((0, 0), build_leds(2))
        assert board.leds == build_leds(2)
        request_count = len(requests)
        link.exchange_sample((0, 0), build_leds(2))
        assert len(requests) == request_count + 1
    assert max(map(len, requests)) == 16


@pytest.mark.parametrize("variant", ["epuck1", "epuck2", "epuck2-2018"])
@pytest.mark.parametrize("prefix", [b"\xbc", b"\xf7", b"C\r\n", b"D,9"])
def test_two_stop_requests_complete_any_partial_command(variant, prefix):
    for argument_count in range(20):
        parser = SerialParser(board := create_test_vector_board(variant))
        board.set_speeds(500, 500)
        for byte in prefix + bytes(argument_count):
            parser.receive_bytes(bytes([byte]))
        parser.receive_bytes(sercom.STOP)
        assert (parser.receive_bytes(sercom.STOP), board.rates) == (b"s\r\n", (0, 0))


def test_wifi_link_shows_ring_led_1_on_body_led():
    with open_link(board := create_test_vector_board("epuck2-wifi-polled")) as link:
        link.exchange_sample((0, 0), build_leds(1))
        assert (board.leds, board.body_led) == (build_leds(), True)
        link.exchange_sample((0, 0), build_leds(0, 3))
        assert (board.leds, board.body_led) == (build_leds(0, 3), False)
