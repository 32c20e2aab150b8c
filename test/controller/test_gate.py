"""The safety gate's decision. test_deploy.py covers the routes to a robot."""

import functools

import pytest

from bn_controller import Controller, Network, Rule
from bn_controller.common.files import get_config_path
from bn_controller.gate import (
    MAX_DELAY_TICKS,
    REQUIRED_AXLE_RANGE,
    REQUIRED_CHECKS,
    REQUIRED_ERRORS,
    compute_network_digest,
    find_refusal_reason,
)
from bn_trainer.schema.robot import Check
from epuck_sim.robot.error_model import MAX_DELAY, ErrorModel


def load_with_origin_value(dotted_key, value):
    controller = Controller.load("obstacle_avoidance")
    *parents, key = dotted_key.split(".")
    functools.reduce(dict.get, parents, controller.origin)[key] = value
    return controller


def test_gate_requirements_equal_task_defaults():
    assert ErrorModel().model_dump(exclude_none=True) == REQUIRED_ERRORS | {
        "axle": REQUIRED_AXLE_RANGE,
        "light_bearing": 0,
    }
    assert MAX_DELAY_TICKS == MAX_DELAY
    check = Check()
    assert REQUIRED_CHECKS["kinematic"] == (check.trials, check.share)
    assert REQUIRED_CHECKS["pybullet"] == (check.pybullet_trials, check.pybullet_share)


def test_gate_passes_shipped_controllers():
    paths = get_config_path("controllers").glob("*.json")
    assert {find_refusal_reason(Controller.load(path)) for path in paths} == {""}


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("scores.checks.kinematic.successes", 990),
        ("scores.checks.pybullet.successes", 28),
        ("scores.proofs", [{"name": "p", "outcome": "too large"}]),
        ("task.errors.scale", 1.5),
        ("task.errors.delay", 2),
        ("task.errors.axle", [0.05, 0.06]),
        ("network_digest", None),
    ],
)
def test_gate_passes_sufficient_verdict(key, value):
    assert find_refusal_reason(load_with_origin_value(key, value)) == ""


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("scores.solved", False, "has not passed"),
        ("scores.finished", False, "has not passed"),
        ("scores.proofs", [{"name": "p", "outcome": "refuted"}], "claim 'p' is refuted"),
        ("scores.checks.kinematic.successes", 989, "989 of 1000 kinematic"),
        ("scores.checks.kinematic", {"trials": 999, "successes": 999}, "999 of 999 kinematic"),
        ("scores.checks.pybullet.successes", 27, "27 of 30 pybullet"),
        ("scores.checks", {"kinematic": {"trials": 1000, "successes": 1000}}, "0 of 0 pybullet"),
        ("scores", {"solved": True}, "no complete verdict"),
        ("scores", "solved", "no complete verdict"),
        ("task", None, "no complete verdict"),
        ("task.tick", 0.2, "tick or coupling"),
        ("task.coupling.outputs.left.speeds", [0, 0.01], "tick or coupling"),
        ("task.errors.scale", "one", "errors.scale"),
        ("task.errors.axle", [0.053, 0.057], "errors.axle"),
        ("task.errors.axle", [0.051, 0.053], "errors.axle"),
        *[(f"task.errors.{key}", 0.9 * value, key) for key, value in REQUIRED_ERRORS.items()],
    ],
)
def test_gate_refuses_insufficient_verdict(key, value, expected):
    assert expected in find_refusal_reason(load_with_origin_value(key, value))


@pytest.mark.parametrize(
    ("tick", "errors", "is_refused"),
    [
        (0.05, {}, True),
        (0.05, {"delay": 2}, False),
        (0.05, {"scale": 1.5}, False),
        (0.02, {"delay": 4}, True),
        (0.02, {"delay": 5}, False),
        (0.01, {"delay": 7, "scale": 2}, True),
    ],
)
def test_gate_requires_delay_of_real_link_in_seconds(tick, errors, is_refused):
    controller = load_with_origin_value("task.tick", tick)
    controller.tick = tick
    controller.origin["task"]["errors"] |= errors
    reason = find_refusal_reason(controller)
    assert "errors.delay" in reason if is_refused else reason == ""


def test_gate_refuses_controller_without_origin():
    controller = Controller.load("obstacle_avoidance")
    assert find_refusal_reason(Controller(controller.network, controller.coupling))


def test_gate_refuses_edited_network():
    original = Controller.load("obstacle_avoidance")
    original.origin["network_digest"] = compute_network_digest(original.network)
    assert find_refusal_reason(Controller.from_json(original.to_json())) == ""
    network = Network(dict(original.network.rules) | {"left": Rule((), "1")})
    edited = Controller(network, original.coupling, original.tick, original.origin)
    assert "network differs" in find_refusal_reason(edited)
