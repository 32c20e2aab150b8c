import pytest

from bn_controller import Controller, InputError, Network
from bn_controller.bnet import parse_bnet, read_bnet, to_bnet
from bn_trainer import evaluate, find_attractors, inspect, state_usage

NETWORK = Network.random(4, seed=0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: evaluate(42), "controller: expected a Controller or .* int has no method reset"),
        (lambda: evaluate(NETWORK), "controller: expected a Controller or .* Network has no"),
        (lambda: evaluate("sequence", 42), "task: expected"),
        (lambda: evaluate("sequence", trials=2.5), "trials: expected an integer"),
        (lambda: evaluate("sequence", settings=["tick=1"]), "settings: expected"),
        (lambda: state_usage(NETWORK), "controller: expected"),
        (lambda: state_usage("sequence", trials="3"), "trials: expected an integer"),
        (lambda: inspect(42), "source: expected a Network"),
        (lambda: inspect(NETWORK, pin=["x0"]), "pin: expected a mapping"),
        (lambda: inspect(NETWORK, samples=1.5), "samples: expected an integer"),
        (lambda: inspect(NETWORK, seed=-1), "seed: expected an integer"),
        (lambda: find_attractors("net.bnet"), "network: expected a Network, not str"),
        (lambda: to_bnet(Controller.load("sequence")), "network: expected a Network"),
        (lambda: parse_bnet(b"a, a"), "text: expected a str"),
        (lambda: read_bnet(None), "path: expected"),
        (lambda: Controller.load(None), "controller: expected"),
        (lambda: Network({"a": "!a"}), "rules: expected"),
        (lambda: Network.random(5.0), "nodes: expected an integer"),
        (lambda: Network.random(5, seed=-1), "seed: expected an integer"),
    ],
)
def test_argument_of_wrong_type_is_refused_by_name(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize(
    "settings",
    [
        {"check.trials": 5},
        {"check": {"share": 0.5}},
        {"proof.flicker": True},
        {"name": "other"},
        {"network.k": 2},
        {"network.k": None},
        {"search.evaluations": 5},
    ],
)
def test_evaluate_refuses_setting_without_effect(settings):
    with pytest.raises(InputError, match=f"{next(iter(settings))}.*: has no effect"):
        evaluate("sequence", settings=settings)
