"""The e-puck2's WiFi protocol: commands one way, and a stream of sensor packets the other."""

import select
import socket
import struct
import time
from urllib.parse import urlsplit

from bn_controller.common.schema import InputError
from bn_controller.epuck import Command
from bn_controller.hardware.link import Link, ProtocolError, Sample

DEFAULT_PORT = 1000
CONNECT_TIMEOUT = 0.5
SENSOR_PACKET_ID = 0x02  # both the request's bit and the packet's first byte
WIFI_SELECTOR = 15

# First byte, proximity, light, steps, battery, selector, ground, and a last byte that is 0.
PACKET = struct.Struct("<B 37x 8H 8H 10x 2H H 4x B 3H 7x B")


def encode_request(rates: tuple[int, int], leds: tuple[bool, ...]) -> bytes:
    """Even LEDs are a bit each. Odd ones are RGB, and are lit red like the others.

    The radio reserves ring LED 1 for its status, so the body LED shows that value.
    """
    led_bits = sum(lit << i for i, lit in enumerate((*leds[::2], leds[1])))
    rgb_bytes = b"".join(bytes([100 * lit, 0, 0]) for lit in leds[1::2])
    return struct.pack("<3B 2h B 12s x", 0x80, SENSOR_PACKET_ID, 0, *rates, led_bits, rgb_bytes)


def parse_latest_packet(stream: bytes) -> tuple[Sample, bytes]:
    """The last complete packet of a stream that starts with one, and the bytes after it."""
    end = len(stream) - len(stream) % PACKET.size
    if not end:
        raise ProtocolError(
            "received no complete packet before the timeout" if stream else "no answer"
        )
    # The next packet's first byte is checked too, which detects an extra byte in this one.
    *values, selector, left, centre, right, last = PACKET.unpack_from(stream, end - PACKET.size)
    if set(stream[:: PACKET.size]) != {SENSOR_PACKET_ID} or last != 0:
        raise ProtocolError("the stream is misaligned")
    if selector != WIFI_SELECTOR:
        raise ProtocolError(f"a packet has selector {selector}, expected {WIFI_SELECTOR}")
    words = tuple(values[1:])
    sample = Sample(words[:8], words[8:16], (left, centre, right), words[16:18], words[18])
    return sample, stream[end:]


class WifiLink(Link):
    troubleshooting_hint = (
        "Check that the robot is on this network, with the WiFi radio firmware and its selector "
        "at 15 since power-on, and that no other program is connected; else power it off and on"
    )
    period = 0.04  # packets are a cycle or two old, so reading often keeps the delay under a tick

    def __init__(self, address: str) -> None:
        try:
            url = urlsplit(address)
            self._endpoint = url.hostname or "", DEFAULT_PORT if url.port is None else url.port
            valid = self._endpoint[0].encode("idna") and self._endpoint[1] and url.path in ("", "/")
        except ValueError:
            valid = False
        if not valid:
            raise InputError(f"robot: '{address}' is not of the form tcp://HOST:PORT")
        host, port = self._endpoint
        super().__init__(f"tcp://[{host}]:{port}" if ":" in host else f"tcp://{host}:{port}")
        self._socket: socket.socket
        self._buffer = b""

    def open(self) -> None:
        self._socket = socket.create_connection(self._endpoint, CONNECT_TIMEOUT)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._buffer = b""

    def close(self) -> None:
        self._socket.close()

    def fileno(self) -> int:
        return self._socket.fileno()

    def stop(self) -> None:
        # The first packet can be arbitrarily old, and the next was sampled before the command.
        for _ in range(3):
            self.exchange_sample((0, 0), Command().leds)

    def identify_firmware(self) -> None:
        self.firmware = "e-puck2 WiFi"

    def exchange_sample(self, rates: tuple[int, int], leds: tuple[bool, ...]) -> Sample:
        # Waiting for a packet that ends after the command shows that the link is alive, and
        # also supports a firmware that sends one packet for each command.
        self._receive_available(0)
        size = (len(self._buffer) // PACKET.size + 1) * PACKET.size
        self._socket.sendall(encode_request(rates, leds))
        deadline = time.monotonic() + self.reply_timeout
        while len(self._buffer) < size and (remaining_time := deadline - time.monotonic()) > 0:
            self._receive_available(remaining_time)
        # The robot writes complete packets, so discarding an invalid buffer resynchronises.
        stream, self._buffer = self._buffer, b""
        sample, self._buffer = parse_latest_packet(
            stream if len(stream) >= size else stream[size - PACKET.size :]
        )
        return sample

    def _receive_available(self, timeout: float) -> None:
        """Append all received bytes to the buffer, waiting up to `timeout` for the first."""
        if select.select([self._socket], [], [], timeout)[0]:
            if not (data := self._socket.recv(2**20)):
                raise ConnectionResetError("the robot closed the connection")
            self._buffer += data
