"""A user's policy: any object with `reset()` and `step(Readings) -> Command`."""

import copy
import inspect
import math
import numbers
from collections.abc import Iterable
from typing import Any, Protocol

from bn_controller import Command, Controller, InputError, Readings
from bn_controller.epuck import LED_COUNT, LED_STATES, MAX_SPEED

_METHOD_PARAMETERS = {"reset": (), "step": ("readings",)}
_LED_STATES = {state: state for state in LED_STATES}  # 0, 1 and numpy's scalars hash like bools


class Policy(Protocol):
    def reset(self) -> object:
        """Called at the start of each episode."""

    def step(self, readings: Readings, /) -> Command:
        """Called once per tick."""


class CheckedPolicy:
    """Validates the methods of `policy`, and each command. Errors start with `name`."""

    def __init__(self, policy: Any, name: str) -> None:
        for method_name, parameters in _METHOD_PARAMETERS.items():
            method, call = getattr(policy, method_name, None), f"({', '.join(parameters)})"
            if not callable(method):
                raise InputError(
                    f"{name}: expected a Controller or an object with reset() and step(readings), "
                    f"but {type(policy).__name__} has no method {method_name}"
                )
            if not _accepts_arguments(method, parameters):
                raise InputError(f"{name}: {method_name} must be callable as {method_name}{call}")
        self.policy: Policy = policy
        self.name = name
        self.tick = policy.tick if isinstance(policy, Controller) else None
        """None selects the task's. Another object's attribute `tick` may mean anything."""

    def copy_policy(self) -> "CheckedPolicy":
        """Each robot of a swarm needs its own state."""
        try:
            return copy.deepcopy(self)
        except (TypeError, copy.Error) as error:
            raise InputError(f"{self.name}: a swarm needs copy.deepcopy of it: {error}") from None

    def reset(self) -> None:
        self.policy.reset()

    def step(self, readings: Readings) -> Command:
        """Return an immutable copy of the policy's command, with speeds within `MAX_SPEED`."""
        command = self.policy.step(readings)
        if not isinstance(command, Command):
            raise InputError(
                f"{self.name}: step must return a bn_controller.Command, not {command!r:.60}"
            )
        left, right = self._parse_speed(command.left), self._parse_speed(command.right)
        try:
            return Command(left, right, _LED_STATES[tuple(command.leds)], bool(command.broadcast))
        except (KeyError, TypeError):
            raise InputError(
                f"{self.name}: step must return {LED_COUNT} booleans as leds, "
                f"not {command.leds!r:.60}"
            ) from None

    def _parse_speed(self, speed: Any) -> float:
        if not (isinstance(speed, float | numbers.Real) and math.isfinite(speed)):
            raise InputError(
                f"{self.name}: step must return finite wheel speeds in m/s, not {speed!r:.60}"
            )
        return min(max(float(speed), -MAX_SPEED), MAX_SPEED)


type ResolvedPolicy = Controller | CheckedPolicy
"""A `Controller` runs in compiled code, and a `CheckedPolicy` one tick at a time."""


def resolve_policy(policy: Any, name: str) -> ResolvedPolicy:
    """Instantiate a class, and wrap any object whose behaviour is not that of a `Controller`."""
    if isinstance(policy, type):
        if not _accepts_arguments(policy, ()):
            raise InputError(
                f"{name}: the constructor of {policy.__name__} requires arguments; give an instance"
            )
        policy = policy()
    if isinstance(policy, Controller) and all(
        getattr(getattr(policy, method), "__func__", None) is getattr(Controller, method)
        for method in ("reset", "step", "step_symbol", "encode_readings")
    ):
        return policy
    return CheckedPolicy(policy, name)


def _accepts_arguments(function: Any, arguments: Iterable[object]) -> bool:
    try:
        inspect.signature(function).bind(*arguments)
    except ValueError:  # an extension's function may have no signature
        return True
    except TypeError:
        return False
    return True
