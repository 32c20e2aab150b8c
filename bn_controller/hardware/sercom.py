"""The serial protocol ("advanced sercom") of e-puck1 and e-puck2, over Bluetooth or USB.

A binary reply has no header, length or checksum, and one lost byte shifts every later value.
So each request reads its speeds back first, and ends in a text command with a known reply.
"""

import errno
import itertools
import struct
import termios
import time
from collections.abc import Callable
from typing import NamedTuple

import serial

from bn_controller.epuck import Command
from bn_controller.hardware.link import REPLY_TIMEOUT, Link, ProtocolError, Sample

IDLE_TIMEOUT = 0.05  # seconds without a byte after which a reply is complete
CALIBRATION_TIMEOUT = 8.0

# A line ends in \r alone: after \r\n the firmware would discard binary frames, stops included.
SYNC, SYNC_REPLY = b"B,0\r", b"b\r\n"  # turns the body LED off
# Two of these complete any partial command and stop the wheels. One fits a 16-byte buffer.
STOP, STOP_REPLY = bytes(14) + b"S\r", b"s\r\n"
# F7 with zero arguments. The firmware drops the first F7 after a UART error, so there are two.
DISABLE_AVOIDANCE = 2 * (b"\xf7" + bytes(19)) + b"\0"
ALL_LEDS = 10

FIRMWARES = {
    b"v,Version 1.2.2 August 2008 GCtronic": "e-puck1",
    b"v,Version 2.0.0 January 2008": "e-puck1 BTcom",
    b"v,Version 2.0 January 2018 GCtronic": "e-puck2",
}


def encode_opcodes(letters: str) -> bytes:
    return bytes(256 - ord(letter) for letter in letters)


def encode_speeds(rates: tuple[int, int]) -> bytes:
    return encode_opcodes("D") + struct.pack("<2h", *rates)


def encode_led(index: int, lit: bool) -> bytes:
    return encode_opcodes("L") + bytes([index, lit])


class Dialect(NamedTuple):
    """The requests and replies of one firmware."""

    firmware: str
    ground_bytes: int

    @property
    def has_battery(self) -> bool:
        return self.firmware in ("e-puck1", "e-puck2")

    @property
    def has_avoidance(self) -> bool:
        """Onboard obstacle avoidance is newer than the e-puck2's 8-byte ground reply."""
        return self.ground_bytes == 8 and not self.firmware.startswith("e-puck1")

    @property
    def has_small_buffer(self) -> bool:
        """An e-puck2 with a 6-byte ground reply may have a receive buffer of only 16 bytes."""
        return self.ground_bytes == 6 and not self.firmware.startswith("e-puck1")

    @property
    def reply_format(self) -> str:
        prefix_size = 0 if self.has_small_buffer else len(SYNC_REPLY)
        return f"<{prefix_size}s 2h 8H 8H 3H{self.ground_bytes - 6}x 2H {self.has_battery:d}H 3s"

    def encode_request(self, rates: tuple[int, int], leds: tuple[bool, ...]) -> bytes:
        """At most 44 bytes, or 16 for a small buffer, which leaves no space for `leds`."""
        request = encode_speeds(rates)
        if not self.has_small_buffer:
            request = SYNC + request + b"".join(itertools.starmap(encode_led, enumerate(leds)))
        return request + encode_opcodes("ENOMQb" if self.has_battery else "ENOMQ") + b"\0" + SYNC

    def parse_reply(self, reply: bytes, rates: tuple[int, int]) -> Sample:
        if len(reply) != (size := struct.calcsize(self.reply_format)):
            raise ProtocolError(f"received {len(reply)} bytes of a reply, expected {size}")
        prefix, left, right, *values, suffix = struct.unpack(self.reply_format, reply)
        if prefix not in (b"", SYNC_REPLY) or suffix != SYNC_REPLY:
            raise ProtocolError("a reply is misaligned")
        if (left, right) != rates:
            raise ProtocolError("the robot reports other speeds than were sent")
        words = tuple(values)
        battery = words[21] if self.has_battery else None
        return Sample(words[:8], words[8:16], words[16:19], words[19:21], battery)


class SerialLink(Link):
    troubleshooting_hint = (
        "Check that the robot is on, with its selector at 3 (8 for an e-puck2 on USB) since "
        "power-on, and that the port is bound to RFCOMM channel 1 (e-puck1) or 2 (e-puck2)"
    )
    period = 0.12  # just over the usual tick, so that commands trigger the exchanges

    def __init__(self, address: str) -> None:
        super().__init__(address)
        self._port = serial.Serial(
            baudrate=115200, timeout=IDLE_TIMEOUT, write_timeout=REPLY_TIMEOUT, exclusive=True
        )
        self._port.port = address
        self._dialect: Dialect | None = None
        self._leds = Command().leds

    def open(self) -> None:
        self._dialect = None  # the port may now lead to another robot
        try:
            self._port.open()
        except termios.error as error:
            raise OSError(*error.args) from None

    def close(self) -> None:
        self._port.close()

    def fileno(self) -> int:
        return self._port.fileno()

    def stop(self) -> None:
        # A partial command consumes the first STOP, so only the second has a known reply.
        self._send_request(STOP, bool)
        deadline = time.monotonic() + self.reply_timeout
        while self._read_available() and time.monotonic() < deadline:
            pass
        if not (reply := self._send_request(STOP, lambda reply: len(reply) >= len(STOP_REPLY))):
            raise ProtocolError("no answer")
        if reply != STOP_REPLY:
            raise ProtocolError(f"a stop was answered with {reply[:40]!r}")
        self._leds = Command().leds
        # With onboard obstacle avoidance on, S only zeroes the target speeds.
        if self._get_dialect().has_avoidance:
            self._send_command(DISABLE_AVOIDANCE)

    def identify_firmware(self) -> None:
        self.firmware = self._get_dialect().firmware
        if self.firmware == "e-puck1":
            self._calibrate_proximity()

    def exchange_sample(self, rates: tuple[int, int], leds: tuple[bool, ...]) -> Sample:
        dialect = self._get_dialect()
        size = struct.calcsize(dialect.reply_format)
        request = dialect.encode_request(rates, leds)
        sample = dialect.parse_reply(self._send_request(request, lambda r: len(r) >= size), rates)
        if dialect.has_small_buffer and leds != self._leds:
            self._send_leds(leds)
        return sample

    def _send_leds(self, leds: tuple[bool, ...]) -> None:
        """Send the LEDs that changed, in requests of at most 16 bytes."""
        commands = [encode_led(i, lit) for i, lit in enumerate(leds) if lit != self._leds[i]]
        if len(set(leds)) == 1:
            commands = [encode_led(ALL_LEDS, leds[0])]
        for batch in itertools.batched(commands, 3):
            self._send_command(b"".join(batch) + b"\0")
        self._leds = leds

    def _get_dialect(self) -> Dialect:
        """The robot's dialect, which is queried once after each `open`."""
        if self._dialect is None:
            version = self._send_query(b"V\r")
            if not version.startswith(b"v,") or version != self._send_query(b"V\r"):
                raise ProtocolError(f"invalid firmware version {version[:40]!r}")
            name = version.splitlines()[0]
            # The version does not determine the length of the ground reply.
            size = len(self._send_query(encode_opcodes("M") + b"\0"))
            if size not in (6, 8, 10):
                raise ProtocolError(f"the ground reply has {size} bytes, expected 6, 8 or 10")
            firmware = FIRMWARES.get(name, ascii(name[2:60].decode("latin-1")))
            self._dialect = Dialect(firmware, size)
        return self._dialect

    def _calibrate_proximity(self) -> None:
        """Calibrate once after power-on, as the other firmwares do at boot.

        Calibration subtracts the signal of any nearby object, so it must not be repeated after
        the robot has moved. The step counters record that: they are zero only after power-on.
        """
        steps = self._send_query(encode_opcodes("Q") + b"\0")
        if len(steps) != 4:
            raise ProtocolError(f"the step counters have {len(steps)} bytes, expected 4")
        if not any(steps):
            self._send_query(b"K\rP,1,1\r", CALIBRATION_TIMEOUT)

    def _send_command(self, request: bytes) -> None:
        """Send a request that has no reply, and wait until the robot has parsed it."""
        if self._send_query(request):
            raise ProtocolError("a reply is misaligned")

    def _send_query(self, request: bytes, extra_timeout: float = 0) -> bytes:
        """Send a request, and return its reply of unknown length."""
        reply = self._send_request(request + SYNC, lambda r: r.endswith(SYNC_REPLY), extra_timeout)
        if not reply.endswith(SYNC_REPLY):
            raise ProtocolError("a reply is short or late")
        return reply.removesuffix(SYNC_REPLY)

    def _send_request(
        self, request: bytes, is_complete: Callable[[bytes], bool], extra_timeout: float = 0
    ) -> bytes:
        """Write `request`; read until `is_complete`, or for `reply_timeout + extra_timeout` s."""
        try:
            self._port.write(request)
        except serial.SerialException as error:
            # Closing an RFCOMM port now would abort its pending connection.
            if getattr(error.__context__, "errno", None) == errno.ENOTCONN:
                raise ProtocolError("Bluetooth has not connected") from None
            raise
        reply, deadline = b"", time.monotonic() + self.reply_timeout + extra_timeout
        while not is_complete(reply) and time.monotonic() < deadline:
            reply += self._read_available()
        return reply

    def _read_available(self) -> bytes:
        first_byte = self._port.read(1)
        return first_byte + self._port.read(self._port.in_waiting)
