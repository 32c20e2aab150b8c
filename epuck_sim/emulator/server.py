"""Serving a board on a pseudo-terminal or on loopback TCP, with fault injection."""

import os
import random
import select
import socket
import threading
import time
import tty
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Self

from bn_controller.common.files import expand_user_path
from bn_controller.common.schema import InputError
from epuck_sim.emulator.firmware import GREETING, Board, SerialParser, WifiParser

FAULTS = ("lose", "extra", "delay", "disconnect")


class Server(ABC):
    """Serves a board from its own thread. The board keeps running while disconnected.

    A reply gets the next fault in `pending`, or else one of `faults` at the given `rate`.
    """

    address: str

    def __init__(self, board: Board, seed: int) -> None:
        self.board = board
        self.faults: Collection[str] = ()
        self.fault_rate = 0.0
        self.pending_faults: deque[str] = deque()
        self.outage_range = 0.05, 0.6
        """The shortest and longest delay or disconnection, in seconds."""
        self.fault_count = 0
        self.fault_end_time = time.monotonic()
        """When the last fault ended."""
        self._rng = random.Random(seed)
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._serve_requests, name="emulator", daemon=True)

    def __enter__(self) -> Self:
        self._open_endpoint()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._thread.join()
        self._close_endpoint()

    def _serve_requests(self) -> None:
        while not self._closing.is_set():
            if reply := self._poll_reply():
                self._deliver_reply(reply)

    def _deliver_reply(self, reply: bytes) -> None:
        if not (fault := self._draw_fault()):
            self._send_bytes(reply)
            return
        index = self._rng.randrange(len(reply) + 1)
        if fault == "lose":
            index %= len(reply)
            self._send_bytes(reply[:index] + reply[index + 1 :])
        elif fault == "extra":
            # A copy of one of the reply's bytes is the hardest to detect.
            byte = self._rng.choice([self._rng.randrange(256), self._rng.choice(reply)])
            self._send_bytes(reply[:index] + bytes([byte]) + reply[index:])
        elif fault == "delay":
            self._send_bytes(reply[:index])
            self._closing.wait(self._rng.uniform(*self.outage_range))
            self._send_bytes(reply[index:])
        else:
            self._send_bytes(reply[:index])
            self._close_endpoint()
            self._closing.wait(self._rng.uniform(*self.outage_range))
            self._open_endpoint()
        self.fault_end_time = time.monotonic()
        self.fault_count += 1

    def _draw_fault(self) -> str:
        if self.pending_faults:
            return self.pending_faults.popleft()
        if self.faults and self._rng.random() < self.fault_rate:
            return self._rng.choice(list(self.faults))
        return ""

    @abstractmethod
    def _open_endpoint(self) -> None: ...

    @abstractmethod
    def _close_endpoint(self) -> None: ...

    @abstractmethod
    def _poll_reply(self) -> bytes:
        """Poll for input with a short timeout, and return the robot's output."""

    @abstractmethod
    def _send_bytes(self, data: bytes) -> None: ...


class SerialServer(Server):
    """`path` is a symlink to a pseudo-terminal, and is removed while disconnected."""

    def __init__(self, board: Board, path: Path, seed: int = 0) -> None:
        super().__init__(board, seed)
        self._path = path.absolute()
        self.address = str(self._path)
        if self._path.exists():
            raise InputError(f"{path} exists; choose another --port, or remove it")
        if not self._path.parent.is_dir():
            raise InputError(f"{path}: no such directory; choose another --port")
        self._parser, self._greeting = SerialParser(board), GREETING

    def _open_endpoint(self) -> None:
        self._master, self._slave = os.openpty()
        tty.setraw(self._slave)
        os.set_blocking(self._master, False)
        self._path.unlink(missing_ok=True)  # a killed emulator leaves a dangling link
        self._path.symlink_to(os.ttyname(self._slave))

    def _close_endpoint(self) -> None:
        self._path.unlink(missing_ok=True)
        os.close(self._master)
        os.close(self._slave)

    def _poll_reply(self) -> bytes:
        if not select.select([self._master], [], [], 0.05)[0]:
            return b""
        greeting, self._greeting = self._greeting, b""
        return greeting + self._parser.receive_bytes(os.read(self._master, 4096))

    def _send_bytes(self, data: bytes) -> None:
        with suppress(BlockingIOError):  # as on a UART, unread bytes are lost
            os.write(self._master, data)


class WifiServer(Server):
    """Serves one client at a time on 127.0.0.1. Port 0 takes any free port."""

    def __init__(self, board: Board, port: int = 0, seed: int = 0) -> None:
        super().__init__(board, seed)
        self._listener = socket.create_server(("127.0.0.1", port))
        self.address = f"tcp://127.0.0.1:{self._listener.getsockname()[1]}"
        self.cycle_period = WifiParser.CYCLE_PERIOD
        self._client: socket.socket | None = None
        self._parser = WifiParser(board, board.encode_sensors())
        self._next_cycle_time = 0.0

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        self._listener.close()

    def _open_endpoint(self) -> None:
        """The next client is accepted by `_poll_reply`."""

    def _close_endpoint(self) -> None:
        if self._client:
            self._client.close()
        self._client = None

    def _poll_reply(self) -> bytes:
        if not self._client:
            if select.select([self._listener], [], [], 0.05)[0]:
                self._client, _ = self._listener.accept()
                self._client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                self._client.settimeout(1)
                self._parser = WifiParser(self.board, self._parser.sampled_sensors)
            return b""
        if (remaining_time := self._next_cycle_time - time.monotonic()) <= 0:
            self._next_cycle_time = time.monotonic() + self.cycle_period
            return self._parser.run_cycle()
        if select.select([self._client], [], [], remaining_time)[0]:
            data = b""
            with suppress(OSError):
                data = self._client.recv(4096)
            self._parser.receive_bytes(data)
            if not data:
                self._close_endpoint()
        return b""

    def _send_bytes(self, data: bytes) -> None:
        try:
            if self._client:
                self._client.sendall(data)
        except OSError:
            self._close_endpoint()


def create_server(board: Board, port: str = "", seed: int = 0) -> Server:
    """`port` is a path for a serial firmware, and a number for a WiFi one."""
    if not board.variant.wifi:
        return SerialServer(board, expand_user_path(port or "epuck-port"), seed)
    if port and not (port.isdecimal() and int(port) < 2**16):
        raise InputError(f"--port: a WiFi firmware takes a number up to 65535, not '{port}'")
    return WifiServer(board, int(port or 0), seed)
