"""The watchdog: a second process that stops the robot if the bridge is killed or suspended.

A suspended bridge still holds the serial port's lock or the robot's only TCP connection, so each
heartbeat carries the link's file descriptor, with which the watchdog releases them.
"""

import contextlib
import hashlib
import math
import os
import select
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

from bn_controller.hardware.bridge import Bridge, create_link, release_connection

RETRY_PERIOD = 0.1

_HEARTBEAT = struct.Struct("d")  # the next one's deadline, on the system-wide monotonic clock
_READY, _TAKEOVER = b"R", b"T"


class Watchdog:
    """The bridge's handle on the watchdog process."""

    _process: subprocess.Popen[bytes]
    _channel: socket.socket
    _is_ready: bool

    def __init__(self, address: str) -> None:
        self._address = address
        self._start_process()

    def send_heartbeat(self, descriptors: list[int], timeout: float) -> None:
        """Have the robot stopped unless another heartbeat follows within `timeout` seconds.

        `descriptors` holds the link's, if it is open. An infinite `timeout` means that the robot
        is stopped, so that call waits for the process to start. Raises OSError if the process has
        taken the link over, or has ended and is being restarted.
        """
        try:
            must_wait = not self._is_ready and timeout == math.inf
            if _is_readable(self._channel, math.inf if must_wait else 0):
                if (message := self._channel.recv(1)) == _TAKEOVER:
                    raise TimeoutError("the bridge missed a heartbeat, so its watchdog took over")
                if message != _READY:
                    raise ConnectionResetError
                self._is_ready = True
            if self._is_ready:
                heartbeat = _HEARTBEAT.pack(time.monotonic() + timeout)
                socket.send_fds(self._channel, [heartbeat], descriptors)
        except (ConnectionError, BlockingIOError):
            self.stop_process()
            status = self._process.returncode
            self._start_process()
            raise OSError(f"the watchdog process ended with status {status}") from None

    def stop_process(self) -> None:
        self._process.kill()
        self._process.wait()
        self._channel.close()

    def detach_process(self) -> int:
        """Leave the process to stop the robot, however long that takes. Returns its id."""
        self._channel.close()
        return self._process.pid

    def _start_process(self) -> None:
        self._is_ready = False
        self._channel, remote_channel = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._channel.setblocking(False)
        with remote_channel:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, self._address],
                stdin=remote_channel.fileno(),
                # It can outlive the bridge, and must not keep a reader of these waiting.
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # signals to the bridge's process group do not reach it
            )


def run_watchdog(address: str, channel: socket.socket) -> None:
    """Monitor the bridge until it ends, and then retry a stop until the robot confirms it.

    The watchdog of a live bridge binds a socket named after `address`. An earlier watchdog that
    finds its name bound again exits, since a new bridge has then stopped the robot.
    """
    bridge = Bridge(create_link(address))
    robot_id = address if "://" in address else Path(address).absolute()
    lock_name = f"\0bn_epuck/{hashlib.sha256(os.fsencode(robot_id)).hexdigest()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as lock:
        if not _monitor_heartbeats(channel, bridge, lock, lock_name):
            return
        had_lock = bool(lock.getsockname())
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as probe:
        while not (had_lock and probe.connect_ex(lock_name) == 0) and not bridge.attempt_stop():
            time.sleep(RETRY_PERIOD)


def _monitor_heartbeats(
    channel: socket.socket, bridge: Bridge, lock: socket.socket, lock_name: str
) -> bool:
    """Stop the robot whenever a heartbeat is late. At end of file, return whether any came."""
    descriptors: list[int] = []
    deadline, has_heartbeat = math.inf, False
    with contextlib.suppress(ConnectionError):
        channel.send(_READY)
        while True:
            if not _is_readable(channel, deadline - time.monotonic()):
                if descriptors:
                    channel.send(_TAKEOVER)
                    release_connection(descriptors[0])
                    _close_descriptors(descriptors)
                deadline = math.inf if bridge.attempt_stop() else time.monotonic() + RETRY_PERIOD
                continue
            _close_descriptors(descriptors)
            heartbeat, descriptors, *_ = socket.recv_fds(channel, _HEARTBEAT.size, 1)
            if not heartbeat:
                break
            (deadline,), has_heartbeat = _HEARTBEAT.unpack(heartbeat), True
            bridge.close_link()
            if not lock.getsockname():
                with contextlib.suppress(OSError):
                    lock.bind(lock_name)
    _close_descriptors(descriptors)
    return has_heartbeat


def _is_readable(channel: socket.socket, timeout: float) -> bool:
    poller = select.poll()
    poller.register(channel, select.POLLIN)
    return bool(poller.poll(None if timeout == math.inf else 1e3 * max(timeout, 0)))


def _close_descriptors(descriptors: list[int]) -> None:
    while descriptors:
        os.close(descriptors.pop())


if __name__ == "__main__":
    run_watchdog(sys.argv[1], socket.socket(fileno=sys.stdin.fileno()))
