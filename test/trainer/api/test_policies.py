"""`evaluate` and `render_replay` with policy objects."""

import csv
import io
import json
import math
import random
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from support import run_bn_epuck

from bn_controller import Command, Controller, InputError
from bn_controller.epuck import MAX_SPEED
from bn_trainer import evaluate, render_replay
from bn_trainer.api import replay

SHORT_EPISODES = {"time_limit": 1}
POLICY_SOURCE = """
from bn_controller import Command

class Forward:
    def reset(self): pass
    def step(self, readings): return Command(0.05, 0.05)

forward, number = Forward(), 3
"""


def wrap_controller(controller):
    return SimpleNamespace(reset=controller.reset, step=controller.step)


def create_constant_policy(command):
    return SimpleNamespace(reset=lambda: None, step=lambda readings: command)


def read_rows(path):
    with path.open() as file:
        return list(csv.DictReader(file))


@pytest.fixture
def policy_file(tmp_path):
    (path := tmp_path / "policy.py").write_text(POLICY_SOURCE)
    return path


@pytest.mark.parametrize(
    ("name", "backend", "trial_count"),
    [
        ("t_maze", "kinematic", 20),
        ("phototaxis", "kinematic", 5),
        ("sequence", "kinematic", 3),
        ("t_maze", "pybullet", 2),
    ],
)
def test_wrapped_controller_has_the_result_of_the_controller(name, backend, trial_count):
    controller = Controller.load(name)
    options = {"trials": trial_count, "backend": backend, "settings": {"errors.scale": 4}}
    expected = evaluate(controller, name, jobs=1, **options)
    assert evaluate(wrap_controller(controller), name, jobs=2, **options) == expected


def test_trajectories_equal_those_of_the_controller_without_its_inputs(tmp_path):
    controller, paths = Controller.load("t_maze"), [tmp_path / "a.csv", tmp_path / "b.csv"]
    options = {"task": "t_maze", "trials": 3, "objective": lambda rows: rows["contact"].sum()}
    expected = evaluate(controller, **options)
    for policy, path in zip((controller, wrap_controller(controller)), paths, strict=True):
        assert evaluate(policy, trajectories=path, **options) == expected
    expected_rows = [
        {key: value for key, value in row.items() if not key.startswith("input_")}
        for row in read_rows(paths[0])
    ]
    assert read_rows(paths[1]) == expected_rows
    assert len(expected_rows) == expected.ticks


def test_trajectories_of_a_stochastic_policy_match_its_result(tmp_path):
    rng = random.Random(0)
    policy = SimpleNamespace(reset=int, step=lambda _: Command(rng.uniform(0, 0.1), 0.1))
    result = evaluate(policy, "t_maze", trials=10, trajectories=tmp_path / "out.csv")
    assert len(read_rows(tmp_path / "out.csv")) == result.ticks


def test_commands_are_clamped_and_copied(tmp_path):
    leds = np.zeros(8, bool)

    def toggle_leds(readings):
        leds[7] ^= True
        return Command(np.float32(9), -1, leds)

    settings = SHORT_EPISODES | {"errors.delay": 7}
    policy = SimpleNamespace(reset=lambda: leds.fill(False), step=toggle_leds)
    evaluate(policy, "t_maze", trials=4, settings=settings, trajectories=tmp_path / "out.csv")
    for trial in "0123":
        rows = [row for row in read_rows(tmp_path / "out.csv") if row["trial"] == trial]
        rows = [row for row in rows if float(row["left"])]
        assert {(float(r["left"]), float(r["right"])) for r in rows} == {(MAX_SPEED, -MAX_SPEED)}
        assert [row["leds"] for row in rows[:3]] == ["128", "0", "128"]


def test_tick_is_that_of_the_task():
    policy = create_constant_policy(Command())
    policy.tick = 7  # such as a counter
    assert evaluate(policy, "t_maze", trials=1, settings=SHORT_EPISODES).ticks == 10
    assert (
        evaluate(policy, "t_maze", trials=1, settings=SHORT_EPISODES | {"tick": 0.05}).ticks == 20
    )


def test_override_in_a_subclass_of_controller_is_called():
    class StoppedController(Controller):
        def step(self, readings):
            return Command()

    assert evaluate(StoppedController.load("t_maze"), trials=2).failures == {"visit": 2}


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (SimpleNamespace(reset=int), "SimpleNamespace has no method step"),
        (SimpleNamespace(step=print), "has no method reset"),
        (SimpleNamespace(reset=int, step=lambda: None), r"callable as step\(readings\)"),
        (SimpleNamespace(reset=lambda seed: None, step=print), r"callable as reset\(\)"),
        (Controller, "constructor of Controller requires arguments"),
        (create_constant_policy((0.1, 0.1)), r"must return a bn_controller.Command, not \(0.1"),
        (create_constant_policy(Command(math.nan, 0)), "finite wheel speeds in m/s, not nan"),
        (create_constant_policy(Command(0, -math.inf)), "finite wheel speeds in m/s, not -inf"),
        (create_constant_policy(Command("0.1", 0)), "finite wheel speeds in m/s, not '0.1'"),
        (create_constant_policy(Command(0, 0, True)), "8 booleans as leds, not True"),
        (create_constant_policy(Command(0, 0, (True,) * 9)), "8 booleans as leds"),
    ],
)
def test_invalid_policy_is_refused(policy, message):
    with pytest.raises(InputError, match=message):
        evaluate(policy, "t_maze", trials=1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "has no task of its own"),
        ({"task": "paper/reach"}, "has no robot"),
        ({"task": "t_maze", "settings": {"network.nodes": 30}}, "policy object has no network"),
    ],
)
def test_policy_requires_a_robot_task(arguments, message):
    with pytest.raises(InputError, match=message):
        evaluate(create_constant_policy(Command()), **arguments)


@pytest.mark.parametrize(
    ("suffix", "message"),
    [
        ("", r"write .*policy\.py:NAME"),
        (":missing", "defines no policy 'missing'"),
        (":number", "policy.py:number: .* int has no method reset"),
        (".py:forward", "with a file that exists"),
    ],
)
def test_invalid_reference_is_refused(policy_file, suffix, message):
    with pytest.raises(InputError, match=message):
        evaluate(f"{policy_file}{suffix}", "t_maze")


def test_command_line_loads_an_instance_or_a_class(policy_file):
    options = "--task", "t_maze", "--set", "time_limit=1", "--json"
    process = run_bn_epuck("evaluate", f"{policy_file}:Forward", "--trials", 3, *options)
    expected = evaluate(f"{policy_file}:forward", "t_maze", trials=3, settings=SHORT_EPISODES)
    assert json.loads(process.stdout)["error"] == expected.error, process.stderr
    process = run_bn_epuck("replay", f"{policy_file}:forward", *options)
    assert process.returncode == 0, process.stderr
    assert Image.open(policy_file.with_name("replay.gif")).n_frames == 10


def test_replay_of_a_corridor_has_a_frame_per_tick():
    policy, settings = create_constant_policy(Command(0.1, 0.1)), {"time_factor": None}
    gif = render_replay(policy, "obstacle_avoidance", settings=settings | {"time_limit": 0.3})
    assert Image.open(io.BytesIO(gif)).n_frames == 3


def test_failed_replay_shows_the_first_failure_of_the_controller(monkeypatch):
    monkeypatch.setattr(replay, "render_animation", lambda task, controller, episode: episode)
    controller, options = Controller.load("t_maze"), {"settings": {"errors.scale": 4}}
    expected, episode = (
        render_replay(policy, "t_maze", failed=True, **options)
        for policy in (controller, wrap_controller(controller))
    )
    assert episode.outcome == expected.outcome and episode.outcome.failure
    assert np.array_equal(episode.trajectory["x"], expected.trajectory["x"])
