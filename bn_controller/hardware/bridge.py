"""The exchange loop with a physical robot. Its firmware has no watchdog: the host must stop it."""

import contextlib
import fcntl
import math
import os
import socket
import stat
import threading
import time
from collections.abc import Callable
from typing import Self

from bn_controller.common.schema import InputError
from bn_controller.epuck import COMMAND_TIMEOUT, WHEEL_RADIUS, Command
from bn_controller.hardware.link import Link, ProtocolError, Sample, compute_step_rates
from bn_controller.hardware.sercom import SerialLink
from bn_controller.hardware.wifi import WifiLink

DEFAULT_CONNECT_TIMEOUT = 15.0
MIN_BACKOFF, MAX_BACKOFF = 0.01, 0.3
REOPEN_TIMEOUT = 6.0  # Bluetooth takes seconds to connect, and WiFi can pause for one
STOP_TIMEOUT = 3.0
HEARTBEAT_MARGIN = 0.15  # seconds of scheduling delay that the watchdog tolerates
CONFIRMING_EXCHANGE_COUNT = 3  # a WiFi packet can predate the last two commands

_STOP_COMMAND = (0, 0), math.inf  # each wheel's steps per second, and their expiry time


def create_link(address: str) -> Link:
    """Create the link, not yet open, to a serial port or to tcp://HOST:PORT."""
    if address.lower().startswith("tcp://"):
        return WifiLink(address)
    if "/" not in address or "://" in address:
        raise InputError(
            f"robot: give a serial port such as /dev/rfcomm0, or tcp://HOST:PORT, not '{address}'"
        )
    return SerialLink(address)


def release_connection(descriptor: int) -> None:
    """End a link's exclusive use of the robot, in every process that shares `descriptor`."""
    with contextlib.suppress(OSError):
        if stat.S_ISSOCK(os.fstat(descriptor).st_mode):
            with socket.socket(fileno=os.dup(descriptor)) as connection:
                connection.shutdown(socket.SHUT_RDWR)
        else:
            fcntl.flock(descriptor, fcntl.LOCK_UN)


class Bridge:
    """Runs a link in a dedicated thread, so that no other work can delay a stop.

    Each command starts one exchange with the robot; without commands there is one every `period`.
    The wheels stop `command_timeout` after the last command, and after any fault until the next.
    Reconnection never ends once the robot has answered; before that, after `connect_timeout`.

    The thread calls `on_sample` with each valid sample, `on_problem` when `problem` changes, and
    `on_heartbeat` (see `Watchdog.send_heartbeat`) before each step that can block.
    """

    def __init__(
        self,
        link: Link,
        on_sample: Callable[[Sample], None] = lambda _: None,
        on_problem: Callable[[str], None] = lambda _: None,
        *,
        on_heartbeat: Callable[[list[int], float], None] = lambda *_: None,
        period: float | None = None,
        command_timeout: float = COMMAND_TIMEOUT,
        connect_timeout: float = DEFAULT_CONNECT_TIMEOUT,
        wheel_radius: float = WHEEL_RADIUS,
    ) -> None:
        self.link, self._on_sample, self._on_problem = link, on_sample, on_problem
        self._on_heartbeat, self.command_timeout = on_heartbeat, command_timeout
        self.period = link.period if period is None else period
        self._connect_timeout, self._wheel_radius = connect_timeout, wheel_radius
        self.problem = "connecting"
        """Why there are no samples, or "" while there are."""
        self.last_fault = ""
        self.sample_count = self.fault_count = self.connection_count = 0
        self.round_trip_time = math.nan
        self.has_answered = False
        self._pending_command, self._leds = _STOP_COMMAND, Command().leds
        self._zero_exchange_count = 0  # consecutive
        self._last_contact_time: float | None = None  # None while the link is closed
        self._is_identified = False
        self._error: BaseException | None = None
        self._wakeup, self._closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run_thread, name="bridge", daemon=True)

    def __enter__(self) -> Self:
        self.start_thread()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def is_stop_confirmed(self) -> bool:
        """Whether the robot has acknowledged zero speeds, with no other speed or fault since."""
        return self._zero_exchange_count >= CONFIRMING_EXCHANGE_COUNT

    def start_thread(self) -> None:
        self._thread.start()

    def send_command(self, command: Command) -> None:
        rates = compute_step_rates(command, self._wheel_radius)
        self._pending_command = rates, time.monotonic() + self.command_timeout
        self._leds = command.leds
        self._wakeup.set()

    def set_leds(self, leds: tuple[bool, ...]) -> None:
        """Change the LEDs without renewing the command timeout."""
        if leds != self._leds:
            self._leds = leds
            self._wakeup.set()

    def raise_thread_error(self) -> None:
        """Raise the exception that ended the thread, if any."""
        error, self._error = self._error, None
        if error:
            raise error

    def wait_for_failure(self, seconds: float) -> None:
        """Sleep for `seconds`, or until the thread fails."""
        self._thread.join(seconds)
        self.raise_thread_error()

    def close(self) -> None:
        """Stop the robot and close the link. Raises OSError if the stop is not confirmed."""
        self._closing.set()
        self._wakeup.set()
        if self._thread.is_alive():
            self._thread.join()
        self.raise_thread_error()

    def attempt_stop(self) -> bool:
        """Try once to stop the robot, and close the link if it confirms. Not thread-safe."""
        try:
            self._stop_robot()
        except OSError as error:
            self._handle_fault(error)
            return False
        self.close_link()
        return True

    def close_link(self) -> None:
        if self._last_contact_time is not None:
            self._last_contact_time = None
            release_connection(self.link.fileno())  # the watchdog has a duplicate
            self.link.close()

    def _run_thread(self) -> None:
        try:
            try:
                self._run_exchange_loop()
            finally:
                self._stop_before_exit()
        except BaseException as error:
            self._error = error

    def _run_exchange_loop(self) -> None:
        backoff, start_time = MIN_BACKOFF, time.monotonic()
        while not self._closing.is_set():
            try:
                if self.problem:
                    self._recover_link()
                send_time, sample = self._exchange_sample()
            except OSError as error:
                self._handle_fault(error)
                self._set_problem(self.last_fault)
                if not self.sample_count and time.monotonic() - start_time > self._connect_timeout:
                    raise OSError(
                        f"no robot at {self.link.address}: {self.problem}. "
                        f"{self.link.troubleshooting_hint}."
                    ) from None
                self._closing.wait(backoff)
                backoff = min(2 * backoff, MAX_BACKOFF)
                continue
            backoff, self._last_contact_time = MIN_BACKOFF, send_time
            self._set_problem("")
            self._on_sample(sample)
            self.sample_count += 1
            _, expiry_time = self._pending_command
            due_time = min(
                send_time + self.period,
                send_time + (math.inf if self.is_stop_confirmed else self.command_timeout),
                expiry_time if expiry_time > send_time else math.inf,
            )
            self._wakeup.wait(due_time - time.monotonic())
            self._wakeup.clear()

    def _recover_link(self) -> None:
        self._stop_robot()
        self._send_heartbeat(0)
        if not self._is_identified:
            self.link.identify_firmware()
            self._is_identified = True
            self.connection_count += 1
        self._pending_command = _STOP_COMMAND

    def _stop_robot(self) -> None:
        self._zero_exchange_count = 0
        if self._last_contact_time is None:
            self._send_heartbeat(HEARTBEAT_MARGIN)
            self.link.open()
            self._last_contact_time, self._is_identified = time.monotonic(), False
        self._send_heartbeat(2 * self.link.reply_timeout)
        self.link.stop()
        self._zero_exchange_count, self.has_answered = CONFIRMING_EXCHANGE_COUNT, True

    def _exchange_sample(self) -> tuple[float, Sample]:
        (rates, expiry_time), send_time = self._pending_command, time.monotonic()
        rates = rates if send_time < expiry_time else (0, 0)
        if any(rates):
            self._zero_exchange_count = 0
        self._send_heartbeat(HEARTBEAT_MARGIN)
        sample = self.link.exchange_sample(rates, self._leds)
        self.round_trip_time = time.monotonic() - send_time
        self._zero_exchange_count += not any(rates)
        if self._zero_exchange_count == CONFIRMING_EXCHANGE_COUNT:
            self._send_heartbeat(0)
        return send_time, sample

    def _send_heartbeat(self, margin: float) -> None:
        """Unless the robot is stopped, the next is due in `command_timeout` plus `margin`."""
        if self.has_answered:
            descriptors = [] if self._last_contact_time is None else [self.link.fileno()]
            timeout = math.inf if self.is_stop_confirmed else self.command_timeout + margin
            self._on_heartbeat(descriptors, timeout)

    def _handle_fault(self, error: OSError) -> None:
        """Close the link, unless it has only lost synchronisation within `REOPEN_TIMEOUT`."""
        self._zero_exchange_count, self.last_fault = 0, str(error.strerror or error)
        self.fault_count += 1
        silence = time.monotonic() - (self._last_contact_time or 0)
        if not isinstance(error, ProtocolError) or silence > REOPEN_TIMEOUT:
            self.close_link()

    def _set_problem(self, problem: str) -> None:
        if problem != self.problem:
            self.problem = problem
            self._on_problem(problem)

    def _stop_before_exit(self) -> None:
        deadline = time.monotonic() + STOP_TIMEOUT
        try:
            while self.has_answered and not self.attempt_stop():
                if time.monotonic() > deadline:
                    raise OSError(
                        f"the robot at {self.link.address} did not confirm its stop "
                        f"({self.last_fault}) and may still be moving; switch it off"
                    )
                time.sleep(MIN_BACKOFF)
        finally:
            self.close_link()
