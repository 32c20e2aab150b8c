"""The interface of the serial and WiFi links, the robot's raw units, and protocol errors."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

from bn_controller.epuck import WHEEL_RADIUS, Command, scale_wheel_speeds

STEPS_PER_TURN = 1000
MAX_STEP_RATE = 1000  # per second: the e-puck1's limit, which is the lower one
MAX_INFRARED = 4095
MAX_GROUND = 1023
REPLY_TIMEOUT = 0.25

# What the ground sensors read without their module, on an e-puck2 and on an e-puck1.
_NO_MODULE_COUNTS = {(0, 0, 0), (0xFFFF, 0xFFFF, 0xFFFF)}


class ProtocolError(OSError):
    """A reply was short, late or implausible. Unlike after another OSError, the link is open."""


@dataclass(frozen=True)
class Sample:
    """Raw sensor counts. A count out of range raises `ProtocolError`."""

    proximity: tuple[int, ...]
    light: tuple[int, ...]
    ground: tuple[int, ...]
    steps: tuple[int, ...]
    """Sent to the left and right motors, modulo 2**16."""
    battery: int | None

    def __post_init__(self) -> None:
        if max(self.proximity + self.light) > MAX_INFRARED:
            raise ProtocolError("an infrared value is out of range")
        if self.has_ground and max(self.ground) > MAX_GROUND:
            raise ProtocolError("a ground value is out of range")

    @property
    def has_ground(self) -> bool:
        return self.ground not in _NO_MODULE_COUNTS


def compute_step_length(wheel_radius: float = WHEEL_RADIUS) -> float:
    return math.tau * wheel_radius / STEPS_PER_TURN


def compute_step_rates(command: Command, wheel_radius: float = WHEEL_RADIUS) -> tuple[int, int]:
    """Steps per second, both scaled to `MAX_STEP_RATE`, and zero if one is not finite."""
    step = compute_step_length(wheel_radius)
    left, right = scale_wheel_speeds(command.left / step, command.right / step, MAX_STEP_RATE)
    return round(left), round(right)


class Link(ABC):
    """A protocol. Call `open`, `stop` and `identify_firmware`, then `exchange_sample` each tick.

    After a `ProtocolError` call `stop` again. Every call has a short timeout; the caller retries.
    """

    troubleshooting_hint: str
    """What to check when the robot cannot be reached."""
    period: float
    """The default maximum interval between two exchanges, in seconds."""
    firmware = "unknown"
    reply_timeout = REPLY_TIMEOUT

    def __init__(self, address: str) -> None:
        self.address = address

    @abstractmethod
    def open(self) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def fileno(self) -> int:
        """The file descriptor of the open link."""

    @abstractmethod
    def stop(self) -> None:
        """Stop the wheels and resynchronise with the robot, from any parser state."""

    @abstractmethod
    def identify_firmware(self) -> None:
        """Set `firmware`, and initialise the sensors if the firmware does not."""

    @abstractmethod
    def exchange_sample(self, rates: tuple[int, int], leds: tuple[bool, ...]) -> Sample:
        """Set the wheels' steps per second and the LEDs, and read the sensors."""
