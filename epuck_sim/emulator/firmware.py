"""The robot's side of the serial and WiFi protocols, including the firmware's quirks.

Cameras, microphones, inertial sensors and sound are not modelled, and read as zero.
"""

import math
import re
from collections.abc import Generator, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple


class Variant(NamedTuple):
    version: str
    ground_value_count: int
    """In the binary reply."""
    model: int
    selector: int = 3
    btcom: bool = False
    wifi: bool = False
    is_streaming: bool = True
    buffer_size: int = 128
    """Of the serial receive buffer, in bytes."""
    has_avoidance: bool = False


_EPUCK2 = Variant(
    "Version 2.0 January 2018 GCtronic\r\nHW version: FFFF", 4, model=2, has_avoidance=True
)
VARIANTS = {
    "epuck1": Variant(
        "Version 1.2.2 August 2008 GCtronic\r\nHW version: FFF3", 5, model=1, buffer_size=64
    ),
    "epuck1-btcom": Variant("Version 2.0.0 January 2008", 3, model=1, btcom=True, buffer_size=64),
    "epuck2": _EPUCK2,
    "epuck2-2018": _EPUCK2._replace(ground_value_count=3, buffer_size=16, has_avoidance=False),
    "epuck2-wifi": _EPUCK2._replace(selector=15, wifi=True),
    # The radio's source streams. In case the factory's build does not, this one only replies.
    "epuck2-wifi-polled": _EPUCK2._replace(selector=15, wifi=True, is_streaming=False),
}

GREETING = (
    b"\f\aWELCOME to the SerCom protocol on e-Puck\r\n"
    b'the EPFL education robot type "H" for help\r\n'
)

# Onboard obstacle avoidance: the (x, y) repulsion per count of each proximity sensor.
_REPULSION_X = -1, -0.5, 0, 0.75, 0.75, 0, -0.5, -1
_REPULSION_Y = 0.5, 0.5, 1, 0.5, -0.5, -1, -0.5, -0.5
_NOISE_THRESHOLD = 5


class Counts(NamedTuple):
    """The ADC values, before the firmware subtracts its proximity offsets."""

    proximity: tuple[int, ...] = (0,) * 8
    light: tuple[int, ...] = (4095,) * 8
    ground: tuple[int, ...] = (1000,) * 3


@dataclass
class Board:
    """The state of a robot. Like the firmware, it has no watchdog."""

    variant: Variant
    ground_module: bool = True
    counts: Counts = field(default_factory=Counts)
    offsets: tuple[int, ...] = (0,) * 8
    requested_speeds: tuple[int, int] = (0, 0)
    """The last requested steps per second. The text command S does not change it."""
    target_speeds: tuple[int, int] = (0, 0)
    avoidance_enabled: bool = False
    """Onboard obstacle avoidance. Only `set_actuators` changes it."""
    steps: tuple[float, float] = (0, 0)
    leds: tuple[bool, ...] = (False,) * 8
    body_led: bool = False
    battery: int = 0
    command_count: int = 0
    """How many binary speed commands, or WiFi commands, it has executed."""

    def __post_init__(self) -> None:
        self.battery = self.battery or (3200 if self.variant.model == 2 else 2380)

    @property
    def rates(self) -> tuple[float, float]:
        """The motors' actual steps per second."""
        left, right = self.target_speeds
        if self.avoidance_enabled:
            counts = [count * (count >= _NOISE_THRESHOLD) for count in self.read_proximity()]
            x, y = math.sumprod(counts, _REPULSION_X), math.sumprod(counts, _REPULSION_Y)
            left += int(math.copysign(0.5, left) * x - 4 * y)
            right += int(math.copysign(0.5, right) * x + 4 * y)
        return self._quantise_rate(left), self._quantise_rate(right)

    def power_on(self) -> None:
        """Every firmware but the e-puck1's standard one calibrates at power-on."""
        if self.variant.model == 2 or self.variant.btcom:
            self.calibrate_proximity()

    def calibrate_proximity(self) -> None:
        self.offsets = self.counts.proximity

    def advance_time(self, seconds: float) -> None:
        (left, right), (left_rate, right_rate) = self.steps, self.rates
        self.steps = left + left_rate * seconds, right + right_rate * seconds

    def set_speeds(self, left: int, right: int) -> None:
        self.requested_speeds = self.target_speeds = left, right

    def set_led(self, index: int, state: int) -> None:
        """State 2 toggles. Any index past the ring means the whole ring."""
        self.leds = tuple(
            (not lit if state > 1 else bool(state)) if index == i or not 0 <= index < 8 else lit
            for i, lit in enumerate(self.leds)
        )

    def read_proximity(self) -> list[int]:
        pairs = zip(self.counts.proximity, self.offsets, strict=True)
        return [max(0, count - offset) for count, offset in pairs]

    def read_ground(self, value_count: int) -> list[int]:
        """The floor sensors, then the cliff sensors that this robot lacks."""
        if self.ground_module:
            return [*self.counts.ground, 0, 0][:value_count]
        return [0xFFFF if self.variant.model == 1 and not self.variant.btcom else 0] * value_count

    def encode_sensors(self) -> bytes:
        data = bytearray(103)
        data[37:69] = _encode_words([*self.read_proximity(), *self.counts.light])
        data[79:85] = _encode_words([*self.steps, self.battery])
        data[89] = self.variant.selector
        data[90:96] = _encode_words(self.read_ground(3))
        return bytes(data)

    def set_actuators(self, data: bytes) -> None:
        if data[0] & 1:
            self.calibrate_proximity()
        self.avoidance_enabled = self.variant.has_avoidance and bool(data[0] & 2)
        if data[0] & 4:
            self.steps = _decode_pair(data[1:5])
        else:
            self.set_speeds(*_decode_pair(data[1:5]))
        for i in range(4):
            self.set_led(2 * i, data[5] >> i & 1)
        self.body_led = bool(data[5] & 0x10)
        self.set_colours(data[6:18])

    def set_colours(self, data: bytes) -> None:
        """The WiFi radio reserves ring LED 1 for its status."""
        for i in range(1 if self.variant.wifi else 0, 4):
            self.set_led(2 * i + 1, any(data[3 * i : 3 * i + 3]))

    def _quantise_rate(self, speed: int) -> float:
        """A step lasts a whole number of timer periods."""
        limit, timer_frequency = (1100, 50_000) if self.variant.model == 2 else (1000, 10_000)
        if not speed:
            return 0
        return (
            timer_frequency / (timer_frequency // min(abs(speed), limit)) * (1 if speed > 0 else -1)
        )


class SerialParser:
    """The serial parser. It has no timeout: a partial command blocks until it is completed."""

    def __init__(self, board: Board) -> None:
        self.board = board
        self._output = bytearray()
        self._parser = self._parse_bytes()
        next(self._parser)

    def receive_bytes(self, data: bytes) -> bytes:
        """The reply to one burst. As in the worst case, bytes past the buffer's size are lost."""
        for byte in data[: self.board.variant.buffer_size]:
            self._parser.send(byte)
        output, self._output = self._output, bytearray()
        return bytes(output)

    def _parse_bytes(self) -> Generator[None, int, None]:
        while True:
            byte = yield
            if byte >= 0x80:
                reply = b""
                while byte:
                    reply += yield from self._execute_opcode(256 - byte)
                    byte = yield
                self._output += reply
            elif byte:
                while byte in b"\r\n":
                    byte = yield
                line = chr(byte)
                while (byte := (yield)) not in b"\r\n":
                    line += chr(byte)
                if text_reply := self._execute_line(line):
                    self._output += f"{text_reply}\r\n".encode()

    def _execute_opcode(self, code: int) -> Generator[None, int, bytes]:
        board, variant = self.board, self.board.variant
        match chr(code):
            case "N":
                return _encode_words(board.read_proximity())
            case "O":
                return _encode_words(board.counts.light)
            case "M":
                return _encode_words(board.read_ground(variant.ground_value_count))
            case "E":
                return _encode_words(board.requested_speeds)
            case "Q":
                return _encode_words(board.steps)
            case "b" if not variant.btcom:
                return _encode_words([board.battery])
            case "D":
                board.set_speeds(*_decode_pair((yield from _read_bytes(4))))
                board.command_count += 1
            case "P" if not variant.btcom:
                board.steps = _decode_pair((yield from _read_bytes(4)))
            case "L":
                index, state = yield from _read_bytes(2)
                if index not in (8, 9):  # the body and front LEDs
                    board.set_led(index, state)
            case "\x08" if variant.model == 2:
                return board.encode_sensors()
            case "\x09" if variant.model == 2:
                board.set_actuators((yield from _read_bytes(19)))
            case "\x0a" if variant.model == 2:
                board.set_colours((yield from _read_bytes(12)))
        return b""

    def _execute_line(self, line: str) -> str:
        board, variant = self.board, self.board.variant
        letter = line[0] if line[0] == "b" and not variant.btcom else line[0].upper()
        pair = re.match(r".,(-?\d{1,5}),(-?\d{1,5})", line)
        match letter:
            case "N":
                return _format_reply("n", board.read_proximity())
            case "O":
                return _format_reply("o", board.counts.light)
            case "M":
                return _format_reply(
                    "m", board.read_ground(3 if variant.ground_value_count == 3 else 5)
                )
            case "E":
                return _format_reply("e", board.requested_speeds)
            case "Q":
                return _format_reply(
                    "q",
                    board.steps if variant.model == 2 else _decode_pair(_encode_words(board.steps)),
                )
            case "C":
                return _format_reply("c", [variant.selector])
            case "b":
                return f"b,{board.battery} (63%)"
            case "V":
                return f"v,{variant.version}"
            case "K":
                board.calibrate_proximity()
                return (
                    "k, Starting calibration - Remove any object in sensors range\r\n"
                    "k, Calibration finished"
                )
            case "R" if variant.model == 2:
                return ""
            case "S" | "R":
                board.target_speeds = 0, 0
                board.set_led(8, 0)
            case "D":
                board.set_speeds(*(map(int, pair.groups()) if pair else board.requested_speeds))
            case "P" if pair:
                board.steps = int(pair[1]), int(pair[2])
            case "L" if pair:
                board.set_led(int(pair[1]), int(pair[2]))
            case "B" | "F" | "P" | "L":
                pass
            case _:
                return "z,Command not found"
        return letter.lower()


class WifiParser:
    """One WiFi connection. It reads 21 bytes per command, and never resynchronises."""

    CYCLE_PERIOD = 0.02

    def __init__(self, board: Board, stale_sensors: bytes) -> None:
        self.board = board
        self.sampled_sensors = stale_sensors
        """The sensors as of the last cycle, which the next packet contains."""
        self._queue = bytearray()
        self._command = b""

    def receive_bytes(self, data: bytes) -> None:
        self._queue += data

    def run_cycle(self) -> bytes:
        """Apply one command, or the last one again, and return what is sent."""
        queued_count = len(self._queue) // 21
        if queued_count >= 5:
            del self._queue[: 21 * (queued_count - 1)]
        if queued_count:
            self._command = bytes(self._queue[:21])
            del self._queue[:21]
        elif not (self._command and self.board.variant.is_streaming):
            return b""
        self.board.set_actuators(self._command[2:])
        self.board.command_count += queued_count > 0
        sensors, self.sampled_sensors = self.sampled_sensors, self.board.encode_sensors()
        image = b"\x01" + bytes(38400) if self._command[1] & 1 else b""
        return (image + b"\x02" + sensors + b"\0" if self._command[1] & 2 else image) or b"\x03"


def _read_bytes(count: int) -> Generator[None, int, bytes]:
    data = bytearray()
    while len(data) < count:
        data.append((yield))
    return bytes(data)


def _encode_words(values: Iterable[float]) -> bytes:
    return bytes(byte for value in values for byte in (int(value) & 0xFF, int(value) >> 8 & 0xFF))


def _decode_pair(data: bytes) -> tuple[int, int]:
    left, right = (int.from_bytes(half, "little", signed=True) for half in (data[:2], data[2:]))
    return left, right


def _format_reply(letter: str, values: Iterable[float]) -> str:
    return ",".join([letter, *(str(int(value)) for value in values)])
