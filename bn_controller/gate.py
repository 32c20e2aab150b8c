"""The safety gate: the one decision on whether a controller may move a physical robot."""

import hashlib
import json
import math

import pydantic

from bn_controller.common.schema import InputError, validate_schema
from bn_controller.controller import Controller
from bn_controller.coupling import Coupling
from bn_controller.network import Network
from bn_controller.sensors import NO_BOARD

# A task's default `check`: each backend's minimum trial count and success rate.
REQUIRED_CHECKS = {"kinematic": (1000, 0.99), "pybullet": (30, 0.93)}
# A task's default `errors`, which describe a real e-puck.
REQUIRED_AXLE_RANGE = 0.051, 0.057
REQUIRED_ERRORS = {
    "scale": 1,
    "wheel_gain": 0.02,
    "wheel_noise": 0.02,
    "delay": 1,
    "proximity_scale": 0.2,
    "proximity_bearing": 3,
    "proximity_noise": 0.0015,
    "ground_level": 0.05,
    "ground_noise": 0.03,
    "ground_spot": 0.006,
    "lamp_brightness": 2,
    "light_noise": 0.03,
}
# `errors.delay` counts ticks, and a real link's delay does not shrink with the tick.
REQUIRED_DELAY_SECONDS = 0.1
MAX_DELAY_TICKS = 7  # the simulator's limit, which also caps `errors.scale` times `errors.delay`
MIN_HEALTHY_SHARE = 0.25
FORCE_ADVICE = "train it again, or run it regardless with --force (in ROS, force:=true)"


class _Record(pydantic.BaseModel, allow_inf_nan=False, defer_build=True):
    """A part of `Controller.origin`. Keys that the gate does not read are ignored."""


class _Errors(_Record, extra="allow"):
    axle: tuple[float, float] = REQUIRED_AXLE_RANGE


class _Fault(_Record):
    chance: float = 1


class _Task(_Record):
    tick: float
    coupling: Coupling
    errors: _Errors
    faults: list[_Fault] = []


class _Check(_Record):
    trials: int
    successes: int


class _Proof(_Record):
    name: str
    outcome: str


class _Scores(_Record):
    solved: bool
    finished: bool
    checks: dict[str, _Check]
    proofs: list[_Proof]


class _Origin(_Record):
    task: _Task
    scores: _Scores
    network_digest: str | None = None


def compute_network_digest(network: Network) -> str:
    """The value of `origin.network_digest`, which binds a verdict to the network's rules."""
    return hashlib.sha256(json.dumps(sorted(network.rules.items())).encode()).hexdigest()


def find_refusal_reason(controller: Controller) -> str:
    """Why `controller` must not move a physical robot, or "" if it may."""
    if controller.coupling.needs_board:
        return NO_BOARD
    try:
        origin = validate_schema(_Origin, controller.origin, "origin")
    except InputError:
        return "it has not passed a check in simulation: its origin has no complete verdict"
    checked_design = origin.task.tick, origin.task.coupling.select_nodes(controller.network.index)
    if checked_design != (controller.tick, controller.coupling):
        return "its tick or coupling differs from the one that was checked"
    if origin.network_digest not in (None, compute_network_digest(controller.network)):
        return "its network differs from the one that was checked"
    return _find_verdict_defect(origin.scores) or _find_reduced_error(origin.task)


def require_verified(controller: Controller, source: object) -> None:
    """Raise InputError, naming `source`, unless `controller` may move a physical robot."""
    if reason := find_refusal_reason(controller):
        raise InputError(f"{source} must not move a physical robot: {reason}; {FORCE_ADVICE}")


def _find_verdict_defect(scores: _Scores) -> str:
    for proof in scores.proofs:
        if proof.outcome == "refuted":
            return f"its claim '{proof.name}' is refuted"
    if not (scores.finished and scores.solved):
        return "it has not passed its check in simulation"
    for backend, (min_trial_count, min_success_rate) in REQUIRED_CHECKS.items():
        check = scores.checks.get(backend, _Check(trials=0, successes=0))
        if check.trials < min_trial_count or check.successes / check.trials < min_success_rate:
            return (
                f"it passed {check.successes} of {check.trials} {backend} trials; the full check "
                f"requires {min_success_rate:.0%} of at least {min_trial_count}"
            )
    return ""


def _find_reduced_error(task: _Task) -> str:
    if math.prod(1 - fault.chance for fault in task.faults) < MIN_HEALTHY_SHARE:
        return f"under {MIN_HEALTHY_SHARE:.0%} of the robots in its check had no fault"
    errors = task.errors
    values = REQUIRED_ERRORS | (errors.model_extra or {})
    for name in "preset", "proximity_ring":
        if values.get(name) is not None:
            return f"it was checked with errors.{name} = {values[name]}, unlike a real robot"
    for name, required in REQUIRED_ERRORS.items():
        value = values[name]
        if not (isinstance(value, int | float) and value >= required):
            return f"it was checked with errors.{name} = {value}, under a real robot's {required}"
    (low, high), (required_low, required_high) = errors.axle, REQUIRED_AXLE_RANGE
    if low > required_low or high < required_high:
        return (
            f"it was checked with errors.axle = {list(errors.axle)}, which does not cover a real "
            f"robot's {list(REQUIRED_AXLE_RANGE)}"
        )
    delay = task.tick * math.ceil(min(values["scale"] * values["delay"], MAX_DELAY_TICKS))
    if round(delay, 9) < REQUIRED_DELAY_SECONDS:
        return (
            f"it was checked with a delay of up to {delay:g} s, under a real link's "
            f"{REQUIRED_DELAY_SECONDS} s (raise errors.delay or tick)"
        )
    return ""
