import json
import math
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import CASES

from bn_controller import Controller, Coupling, InputError, Network, Readings, Rule
from bn_controller.common.files import parse_yaml, read_text
from bn_controller.epuck import clamp_wheel_speed, scale_wheel_speeds
from bn_controller.network import resolve_bias

DEFAULT_READINGS = {"proximity": [math.inf] * 8, "light": [0.0] * 8, "ground": [1.0] * 3}


def compute_reference_step(network, state):
    values = dict(zip(network.names, state, strict=True))
    return [
        int(rule.table[int("0" + "".join(str(values[name]) for name in rule.inputs), 2)])
        for rule in network.rules.values()
    ]


def create_relay_controller(sensor, output=None):
    """A controller whose one output copies its one input."""
    network = Network({"sensor": Rule.create_identity("sensor"), "out": Rule(("sensor",), "01")})
    coupling = Coupling(inputs={"sensor": sensor}, outputs={"out": output or {"wheel": "left"}})
    return Controller(network, coupling)


@given(st.integers(1, 150), st.integers(0, 2**32))
def test_update_matches_reference_with_mixed_in_degrees(node_count, seed):
    rng = np.random.default_rng(seed)
    names = [f"n{i}" for i in range(node_count)]
    degrees = rng.integers(0, 7, node_count)
    network = Network(
        {
            name: Rule(tuple(rng.choice(names, k)), "".join(rng.choice(["0", "1"], 2**k)))
            for name, k in zip(names, degrees, strict=True)
        }
    )
    state = rng.integers(0, 2, node_count).tolist()
    assert network.step(state).tolist() == compute_reference_step(network, state)
    assert network.replace_arrays(network.arrays.inputs, network.arrays.table) == network


@pytest.mark.parametrize(
    ("regime", "bias"), [("ordered", 0.9), ("critical", 0.788675), ("chaotic", 0.5)]
)
def test_random_network_has_requested_bias_and_distinct_inputs(regime, bias):
    network = Network.random(2000, 3, regime, seed=1)
    assert resolve_bias(regime, 3) == bias
    assert network.arrays.table.mean() == pytest.approx(bias, abs=0.015)
    assert all(len(set(rule.inputs) - {name}) == 3 for name, rule in network.rules.items())
    assert network == Network.random(2000, 3, regime, seed=1)


@pytest.mark.parametrize("k", range(3, 11))
def test_ordered_bias_is_subcritical_for_any_k(k):
    bias = resolve_bias("ordered", k)
    assert 2 * k * bias * (1 - bias) < 1


@pytest.mark.parametrize("arguments", [(0, 0), (3, 3), (5, -1), (5, 2, "calm"), (5, 2, 1.5)])
def test_random_network_refuses_invalid_arguments(arguments):
    with pytest.raises(InputError):
        Network.random(*arguments)


@pytest.mark.parametrize(
    ("sensor", "values", "is_active"),
    [
        ({"sensors": [0, 1], "below": 0.03}, {"proximity": [1, 0.02, 1, 1, 1, 1, 1, 1]}, True),
        ({"sensors": [0, 1], "below": 0.03}, {"proximity": [0.04, 1, 0, 0, 0, 0, 0, 0]}, False),
        ({"sensors": [0], "below": 0.03}, {"proximity": [-1, math.nan, 1, 1, 1, 1, 1, 1]}, True),
        ({"sensors": [0], "above": 0.5}, {"light": [0.04] + [0.05] * 7}, False),
        ({"sensors": [0], "above": 0.5, "relative": True}, {"light": [0.04] + [0.05] * 7}, True),
        ({"sensors": [0], "above": 0.5, "relative": True}, {"light": [0.004] * 8}, False),
        ({"sensors": [1], "above": 0.25, "below": 0.75}, {"ground": [0, 0.5, 1]}, True),
        ({"sensors": [0, 2], "above": 0.25, "below": 0.75}, {"ground": [0, 0.5, 1]}, False),
    ],
)
def test_input_node_follows_thresholds(sensor, values, is_active):
    controller = create_relay_controller({"sense": next(iter(values)), **sensor})
    assert controller.step(Readings(**DEFAULT_READINGS | values)).left == (0.05 if is_active else 0)


def test_outputs_reverse_wheels_and_light_leds():
    white = {"sense": "ground", "sensors": [1], "above": 0.5}
    black = Readings(**DEFAULT_READINGS | {"ground": [0, 0, 0]})
    assert (
        create_relay_controller(white, {"wheel": "right", "speeds": [-0.04, 0.04]})
        .step(black)
        .right
        == -0.04
    )
    assert create_relay_controller(white, {"leds": [0, 7]}).step(
        Readings(**DEFAULT_READINGS)
    ).leds == (1, 0, 0, 0, 0, 0, 0, 1)


@pytest.mark.parametrize("ground", [[1, 1], [1, math.nan, 1]])
def test_step_refuses_invalid_readings(ground):
    with pytest.raises(InputError, match="ground"):
        create_relay_controller({"sense": "ground", "sensors": [1], "above": 0.5}).step(
            Readings(**DEFAULT_READINGS | {"ground": ground})
        )


def test_negative_infinite_proximity_encodes_as_near():
    controller = Controller.load("obstacle_avoidance")
    assert controller.encode_readings(Readings([-math.inf] * 8, [0] * 8, [1] * 3)) == 0b1111


def test_file_round_trips_with_bom_and_crlf(tmp_path):
    controller = create_relay_controller(
        {"sense": "light", "sensors": [3], "above": 0.5, "relative": True}
    )
    path = tmp_path / "contrôleur 1.json"
    controller.save(path)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert Controller.load(path).to_json() == controller.to_json()


@pytest.mark.parametrize(
    ("corrupt_text", "message"),
    [
        (lambda text: text[:-20], "damaged JSON"),
        (lambda text: "[]", "format: no version"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "newer than 1; upgrade"),
        (
            lambda text: text.replace('"tick": 0.1', '"tick": 0.1, "tick": 0.2'),
            "'tick' is repeated",
        ),
        (lambda text: text.replace('"tick": 0.1', '"tick": NaN'), "NaN is not a number"),
        (lambda text: text.replace('"tick"', '"tic"'), "did you mean 'tick'"),
        (lambda text: text.replace('"01"', '"012"'), "2 digits"),
        (lambda text: text.replace('"01"', '"10"'), "input node 'sensor'"),
        (lambda text: text.replace("0.05", "5"), "speeds"),
    ],
)
def test_load_error_names_file_and_cause(tmp_path, corrupt_text, message):
    text = json.dumps(
        json.loads(
            create_relay_controller({"sense": "light", "sensors": [3], "above": 0.5}).to_json()
        )
    )
    (tmp_path / "c.json").write_text(corrupt_text(text))
    with pytest.raises(InputError, match=rf"c\.json: .*{message}"):
        Controller.load(tmp_path / "c.json")


@pytest.mark.parametrize(
    ("name", "description"), [("first_rule.bnet", ".bnet network"), ("distance.yaml", "task file")]
)
def test_load_names_format_of_other_file(name, description):
    with pytest.raises(InputError, match=f"this is a {description}, but a controller is required"):
        Controller.load(CASES / name)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"tick": 0.5}, "tick: .*0.25"),
        ({"tick": math.nan}, "tick"),
        ({"tick": True}, "tick"),
        ({"network": Network({"": Rule((), "0")})}, "node_names"),
        ({"network": Network({"x" * 201: Rule((), "0")})}, "node_names"),
        ({"network": "sequence"}, "network: expected a Network"),
        ({"coupling": {}}, "coupling: expected a Coupling"),
        ({"origin": [1]}, "origin: expected a mapping"),
        ({"origin": {"error": math.inf}}, "origin"),
        ({"origin": {"path": Path()}}, "origin"),
        ({"origin": {1: 0, "1": 0}}, "origin: .*repeated"),
    ],
)
def test_constructor_refuses_what_load_would_refuse(arguments, message):
    with pytest.raises(InputError, match=message):
        Controller(**{"network": Network.random(4), "coupling": Coupling()} | arguments)


def test_save_refuses_attribute_made_invalid_after_construction(tmp_path):
    controller = Controller.load("sequence")
    controller.tick = 0.5
    with pytest.raises(InputError, match="tick"):
        controller.save(tmp_path / "c.json")
    assert not list(tmp_path.iterdir())


def test_read_text_allocates_in_proportion_to_file(tmp_path):
    text = "é\n" * 100_000
    (tmp_path / "file").write_bytes(text.encode())
    tracemalloc.start()
    actual = read_text(tmp_path / "file")
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert actual == text
    assert peak_bytes < 2**21
    with pytest.raises(InputError, match="larger than the limit"):
        read_text(tmp_path / "file", len(text) - 1)


def test_load_accepts_format_written_as_float():
    text = Controller.load("sequence").to_json()
    assert Controller.from_json(text.replace('"format": 1', '"format": 1.0')).to_json() == text


def test_yaml_error_names_no_break_space():
    with pytest.raises(InputError, match=r"U\+00A0"):
        parse_yaml("name:\xa0a\ntick: 0.1", "task")


def test_wheel_limits_clamp_or_scale():
    assert [clamp_wheel_speed(speed, 1.0) for speed in (-4.0, 0.5, 2.0)] == [-1, 0.5, 1]
    assert scale_wheel_speeds(-4.0, 2.0, 1.0) == (-1, 0.5)
    assert scale_wheel_speeds(0.25, 0.5, 1.0) == (0.25, 0.5)
    assert scale_wheel_speeds(math.nan, 0.5, 1.0) == (0, 0)
