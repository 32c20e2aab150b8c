"""Both backends compared with exact geometry, and regressions known from other simulators."""

import cmath
import math

import numpy as np
import pytest
from support import create_exact_trial

from bn_controller.epuck import (
    AXLE,
    BODY_RADIUS,
    IR_BEARINGS,
    IR_POSITIONS,
    PROXIMITY_RANGE,
    Command,
)
from bn_trainer import load_task
from epuck_sim.backends.registry import BACKENDS, create_simulator
from epuck_sim.robot.error_model import ErrorModel
from epuck_sim.world.schema import Arena

pytestmark = pytest.mark.parametrize("backend", BACKENDS)

WALL = [(0, -1), (0, 1)]


def start_simulation(backend, x=0.0, y=0.0, degrees=0.0, **arena):
    arena = Arena(**arena)
    simulator = create_simulator(backend, 0.1)
    simulator.reset(create_exact_trial(arena, x, y, degrees))
    return simulator


def sample_commands(speeds):
    return np.random.default_rng(1).choice(speeds, (40, 2)).tolist()


@pytest.mark.parametrize("degrees", [0, 37, 200])
@pytest.mark.parametrize(
    "commands",
    [
        [(0.05, 0.05)] * 40,
        [(-0.05, 0.05)] * 40,
        [(0, 0.05)] * 40,
        [(0.12, 0.08)] * 40,
        sample_commands([0, 0.05]),
        sample_commands([-0.05, 0.05]),
        sample_commands(np.linspace(-0.12, 0.12)),
    ],
    ids=["straight", "spin", "pivot", "arc", "switching", "reversing", "fast"],
)
def test_motion_matches_integrated_wheel_speeds(backend, commands, degrees):
    with start_simulation(backend, degrees=degrees) as simulator:
        position, heading, headings = 0, math.radians(degrees), [simulator.robots[0].pose.heading]
        for left, right in commands:
            simulator.step(Command(left, right))
            headings.append(simulator.robots[0].pose.heading)
            for _ in range(100):
                position += (left + right) / 2 * 1e-3 * cmath.exp(1j * heading)
                heading += (right - left) / AXLE * 1e-3
        distance_travelled = 0.1 * np.abs(commands).mean(axis=1).sum()
        total_rotation = 0.1 * np.abs(np.diff(commands)).sum() / AXLE
        assert abs(complex(*simulator.robots[0].pose[:2]) - position) < 0.03 * distance_travelled
        assert np.unwrap(headings)[-1] - headings[0] == pytest.approx(
            heading - math.radians(degrees), abs=0.03 * max(total_rotation, 0.1)
        )


def test_rays_match_geometry_and_ignore_own_body(backend):
    hit_count = 0
    for gap, degrees in np.random.default_rng(0).uniform((1e-4, 0), (0.07, 360), (40, 2)):
        rotation = cmath.exp(1j * math.radians(degrees))
        normal_distances = BODY_RADIUS + gap - (IR_POSITIONS @ (1, 1j) * rotation).real
        lengths = normal_distances / (np.exp(1j * IR_BEARINGS) * rotation).real
        with start_simulation(backend, -BODY_RADIUS - gap, 0, degrees, walls=[WALL]) as simulator:
            for reading, length in zip(simulator.read_sensors().proximity, lengths, strict=True):
                if 0 < length < PROXIMITY_RANGE - 1e-3:
                    assert reading == pytest.approx(length, abs=1e-3)
                    hit_count += 1
                elif not 0 < length < PROXIMITY_RANGE + 1e-3:
                    assert reading == math.inf
    assert hit_count > 40


@pytest.mark.parametrize(
    ("solid", "tick_count"),
    [
        ({"walls": [WALL]}, 60),
        ({"obstacles": [{"centre": (0.1, 0), "size": (0.2, 0.5)}]}, 60),
        ({"obstacles": [{"centre": (1, 0), "radius": 1}]}, 10),  # then it slides off
    ],
)
def test_front_sensors_read_short_distance_during_wall_contact(backend, solid, tick_count):
    with start_simulation(backend, -0.04, **solid) as simulator:
        contact_count = 0
        for _ in range(tick_count):
            simulator.step(Command(0.05, 0.05))
            proximity, robot = simulator.read_sensors().proximity, simulator.robots[0]
            assert max(proximity[0], proximity[7]) < 0.012
            assert robot.pose.x == pytest.approx(-BODY_RADIUS, abs=2e-3)
            contact_count += robot.contact
    assert contact_count >= 0.9 * tick_count  # a real body also bounces


def test_sensor_order_reverses_in_mirrored_arena(backend):
    def describe_arena(side):
        return {
            "obstacles": [{"centre": (0.07, 0.022 * side), "radius": 0.008}],
            "lamps": [{"position": (0.3, 1.5 * side)}],
            "patches": [{"centre": (0.03, 0.012 * side), "radius": 0.007}],
        }

    with (
        start_simulation(backend, **describe_arena(-1)) as right,
        start_simulation(backend, **describe_arena(1)) as left,
    ):
        readings, mirrored = right.read_sensors(), left.read_sensors()
    assert np.flatnonzero(np.isfinite(readings.proximity)).tolist() == [0]
    assert np.argmax(readings.light) == 2
    assert readings.ground == [1, 1, 0]
    for sense in "proximity", "light", "ground":
        assert getattr(mirrored, sense)[::-1] == pytest.approx(getattr(readings, sense), abs=1e-4)


def test_light_depends_on_distance_incidence_and_occlusion(backend):
    lamps = [{"position": (1, 0), "power": 0.8}]
    with start_simulation(backend, -1, lamps=lamps) as simulator:
        assert simulator.read_sensors().light == pytest.approx(
            0.2 * np.cos(IR_BEARINGS).clip(0), abs=1e-9
        )
    for occluder in {"walls": [WALL]}, {"obstacles": [{"centre": (0.3, 0), "radius": 0.02}]}:
        with start_simulation(backend, -1, lamps=lamps, **occluder) as simulator:
            assert simulator.read_sensors().light == [0] * 8


def test_ground_sensor_reads_grey_on_black_white_edge(backend):
    arena = Arena(patches=[{"centre": (0.53, 0), "size": (1, 1)}])
    trial = create_exact_trial(arena, 0, 0, 0)
    trial.robot_parameters.ground_spot = ErrorModel().ground_spot
    with create_simulator(backend, 0.1) as simulator:
        simulator.reset(trial)
        assert simulator.read_sensors().ground == pytest.approx([0.5] * 3)


def test_robot_parameters_affect_motors_and_sensors(backend):
    arena = Arena(walls=[WALL])
    trial = create_exact_trial(arena, -0.07, 0, 0)
    with create_simulator(backend, 0.1) as simulator:
        simulator.reset(trial)
        exact_reading = simulator.read_sensors().proximity[0]
        trial.robot_parameters.proximity_scales[0] = 1.2
        (
            trial.robot_parameters.delay,
            trial.robot_parameters.axle,
            trial.robot_parameters.wheel_gains[1],
        ) = 1, 0.07, 0.5
        simulator.reset(trial)
        assert simulator.read_sensors().proximity[0] == pytest.approx(1.2 * exact_reading)
        headings = []
        for _ in range(11):
            simulator.step(Command(-0.05, 0.1))
            headings.append(simulator.robots[0].pose.heading)
    assert headings[0] == pytest.approx(0, abs=1e-3)
    assert headings[-1] == pytest.approx(0.1 / 0.07, rel=0.03)


def test_reset_clears_simulator_state(backend):
    task = load_task("explore")
    first, other = task.sample_trials(2, np.random.default_rng(0)).list_trials()

    def run_episode(simulator, trial):
        simulator.reset(trial)
        return [
            (
                simulator.step(Command(0.12, 0.11)),
                simulator.robots[0].pose,
                simulator.read_sensors(),
            )
            for _ in range(80)
        ]

    with create_simulator(backend, 0.1) as simulator:
        expected = run_episode(simulator, first)
        assert run_episode(simulator, other) != expected
        assert run_episode(simulator, first) == expected
