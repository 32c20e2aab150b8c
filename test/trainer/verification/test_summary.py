import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import REPOSITORY_ROOT, build_wired_controller, sample_controller

from bn_controller.bnet import parse_bnet
from bn_trainer import explain, load_task
from bn_trainer.automata.alphabet import list_possible_symbols
from bn_trainer.verification.summary import Summary

WHEELS = "left", "right"


def test_summary_gives_each_memory_bit_and_mode():
    text = "left, !front_right\nright, 1\nleds, armed & not_black & !white\n"
    text += "armed, !not_black | armed & !front_left\n"
    controller = build_wired_controller(load_task("sequence"), **parse_bnet(text).rules)
    assert Summary.from_controller(controller).lines == [
        "Memory, all 0 at the start:",
        "  armed is set by black; it is cleared by not black and front_left.",
        "Steering:",
        "  if front_right: turn left (0, 0.05)",
        "  otherwise forward (0.05)",
        "LEDs, while not armed:",
        "  always off",
        "LEDs, while armed:",
        "  if grey: on",
        "  otherwise off",
    ]


@given(st.integers(0, 2**32), st.sampled_from([7, 9, 40]))
def test_active_line_holds_and_gives_the_command(seed, node_count):
    controller = sample_controller("obstacle_avoidance", seed, nodes=node_count, bias="chaotic")
    summary, inputs = Summary.from_controller(controller), list(controller.coupling.inputs)
    assert len(explain(controller).summary_lines) <= 25
    for symbol in np.random.default_rng(seed).choice(
        list_possible_symbols(controller.coupling), 30
    ):
        values = dict(zip(controller.network.names, controller.state, strict=True))
        values |= {name: symbol >> bit & 1 for bit, name in enumerate(inputs)}
        lines = summary.describe_tick(controller, controller.state, symbol)
        command = controller.step_symbol(symbol)
        for line in lines:
            for condition in re.findall(r"(?:while|if) ([^,:]+)", line):
                assert eval(condition.replace("any input", "1"), {}, values)
            speeds = [float(speed) for speed in re.findall(r"(?<=[( ])-?\d[\d.]*", line)] or [0]
            wheels = {"Left": ["left"] * 2, "Right": ["right"] * 2}.get(line.split()[0], WHEELS)
            assert [speeds[0], speeds[-1]] == [getattr(command, wheel) for wheel in wheels]


def test_large_steering_is_summarised_for_each_wheel():
    text = "left_forward, black | wall_left\nleft_reverse, wall_close_right & black_left\n"
    text += "right_forward, wall_behind & !black_right | wall_right\nright_reverse, wall_ahead\n"
    controller = build_wired_controller(load_task("t_maze"), **parse_bnet(text).rules)
    lines = Summary.from_controller(controller).lines
    assert [line for line in lines if line[0] != " "] == ["Left wheel:", "Right wheel:"]


@pytest.mark.parametrize("name", ["obstacle_avoidance", "phototaxis", "sequence", "t_maze"])
def test_explanation_of_a_shipped_controller_opens_with_a_whole_summary(name):
    summary = str(explain(name)).split("\n\n")[0]
    assert "too large" not in summary
    assert summary.endswith("some inputs move the wheels.")


def test_readme_shows_the_shipped_rules():
    readme = (REPOSITORY_ROOT / "README.md").read_text()
    assert dict(re.findall(r"^(\w+) += (.+)$", readme, re.MULTILINE)) == explain("sequence").rules
