"""Invariant: no accepted task lets a robot cross a wall, or a gap narrower than its body."""

import cmath
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import CASES, build_wired_controller

from bn_controller.epuck import BODY_RADIUS, MAX_SPEED, Command
from bn_controller.network import Rule
from bn_trainer import evaluate, load_task
from bn_trainer.core.options import ExecutionOptions
from bn_trainer.episodes.episode import EpisodeConfig
from bn_trainer.episodes.runner import record_episodes
from epuck_sim.backends.registry import create_simulator
from epuck_sim.placement import sample_separated_trials
from epuck_sim.world.schema import Arena


@st.composite
def generate_funnel_tasks(draw, max_gap=2 * BODY_RADIUS - 1e-4):
    """Return a task whose robots drive into a funnel of two thin walls, and the closed boundary.

    The funnel's half-angle ranges from a sharp corner to an inverted one. Its apex has a gap.
    """
    gap = draw(st.sampled_from([0, max_gap]) | st.floats(0, max_gap))
    half_angle = math.radians(draw(st.sampled_from([8, 20, 45, 90]) | st.floats(8, 135)))
    apex = complex(0, gap / 2)
    mouth = apex + cmath.rect(1.2 if half_angle < 0.5 else 0.4, math.pi - half_angle)
    upper = [(point.real, point.imag) for point in (apex, mouth, complex(-1.3, mouth.imag))]
    boundary = upper + [(x, -y) for x, y in reversed(upper)]
    speeds = [draw(st.just(MAX_SPEED) | st.floats(0.1, MAX_SPEED)) for _ in range(2)]
    error_ranges = {"scale": (0, 30), "wheel_gain": (0, 0.5), "wheel_noise": (0, 0.5)}
    errors = {
        key: draw(st.sampled_from(bounds) | st.floats(*bounds))
        for key, bounds in error_ranges.items()
    }
    tick = draw(st.sampled_from([0.25, 0.1]) | st.floats(0.005, 0.25))
    nearest_x = min(-0.045, -0.045 / math.sin(half_angle) + gap / 2 / math.tan(half_angle))
    task = {
        "tick": tick,
        "time_limit": 40 * tick,
        "arena": {"walls": [boundary]},
        "start": {"x": [nearest_x - 0.4, nearest_x], "y": [-0.01, 0.01], "heading": [-20, 20]},
        "errors": errors if errors["scale"] else {"scale": 0},
        "coupling": {
            "outputs": {
                wheel: {"wheel": wheel, "speeds": [0, speed]}
                for wheel, speed in zip(("left", "right"), speeds, strict=True)
            }
        },
        "objective": {"no_contact": {"stops": False}},
        "network": {"nodes": 4},
    }
    return load_task(task), np.array(boundary) @ (1, 1j)


def assert_inside(boundary, positions):
    """Assert that each position is inside the polygon, and a body's radius from its walls."""
    offsets = boundary - np.asarray(positions)[:, None]
    winding_numbers = np.angle(np.roll(offsets, -1, axis=1) / offsets).sum(axis=1) / math.tau
    assert winding_numbers == pytest.approx(1)
    edges = np.diff(boundary)
    fractions = (-offsets[:, :-1] * edges.conj()).real / np.maximum(np.abs(edges) ** 2, 1e-30)
    distances = np.abs(offsets[:, :-1] + fractions.clip(0, 1) * edges)
    assert distances.min() >= BODY_RADIUS - 1e-8


@given(generate_funnel_tasks(), st.integers(0, 2**32))
def test_compiled_rollout_never_crosses_wall(funnel, seed):
    task, boundary = funnel
    controller = build_wired_controller(task, left=Rule((), "1"), right=Rule((), "1"))
    for episode in record_episodes(
        EpisodeConfig.from_task(task),
        controller,
        task.sample_trials(50, np.random.default_rng(seed)),
        ExecutionOptions(),
    ):
        positions = episode.trajectory["x"] + 1j * episode.trajectory["y"]
        assert_inside(boundary, positions)


def assert_robots_stay_inside(backend, funnel, robot_count, seed):
    """Steer all robots towards the apex, where they push each other."""
    task, boundary = funnel
    rng = np.random.default_rng(seed)
    closed_arena = Arena(walls=[[*task.arena.walls[0], task.arena.walls[0][0]]])
    trials = sample_separated_trials(closed_arena, task.start, task.errors, robot_count, rng)
    trials[0] = trials[0]._replace(world=task.arena.world)
    positions = []
    with create_simulator(backend, task.tick) as simulator:
        simulator.reset(*trials)
        for _ in range(40):
            simulator.step(*(steer_to_apex(robot.pose) for robot in simulator.robots))
            positions += [complex(*robot.pose[:2]) for robot in simulator.robots]
    assert_inside(boundary, positions)


def steer_to_apex(pose):
    bearing = cmath.phase(complex(0.05 - pose.x, -pose.y) / complex(pose.cos, pose.sin))
    return Command(MAX_SPEED * (1 - bearing), MAX_SPEED * (1 + bearing))


@given(generate_funnel_tasks(), st.integers(1, 6), st.integers(0, 2**32))
def test_kinematic_robots_never_cross_wall(funnel, robot_count, seed):
    assert_robots_stay_inside("kinematic", funnel, robot_count, seed)


@settings(max_examples=10)
@given(generate_funnel_tasks(), st.integers(1, 6), st.integers(0, 2**32))
def test_pybullet_robots_never_cross_wall(funnel, robot_count, seed):
    assert_robots_stay_inside("pybullet", funnel, robot_count, seed)


@pytest.mark.parametrize(("backend", "trial_count"), [("kinematic", 1000), ("pybullet", 10)])
def test_goal_behind_wall_is_unreachable_with_large_wheel_gain(backend, trial_count):
    controller, task = CASES / "forward_long_tick.json", CASES / "through_wall.yaml"
    result = evaluate(controller, task, trials=trial_count, backend=backend)
    assert (result.trials, result.successes) == (trial_count, 0)
