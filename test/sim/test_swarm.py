"""Robots that sense, shade and push each other."""

import math

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from support.swarm import place_robots

from bn_controller import Command
from bn_controller.epuck import BODY_RADIUS, IR_BEARINGS
from epuck_sim.backends.pushing import MAX_OVERLAP
from epuck_sim.backends.registry import BACKENDS, create_simulator
from epuck_sim.robot.error_model import ErrorModel
from epuck_sim.swarm_starts import sample_swarm_trials
from epuck_sim.trials import Start
from epuck_sim.world.schema import Arena

OPEN_FLOOR, SEND = Arena(), Command(broadcast=True)


def start_robots(arena, poses, backend="kinematic", errors=None):
    simulator = create_simulator(backend, 0.1)
    simulator.reset(*place_robots(arena, poses, errors))
    return simulator


def get_positions(simulator):
    return np.array([robot.pose[:2] for robot in simulator.robots])


@pytest.mark.parametrize(("walls", "expected_count"), [([[[-5, 0], [5, 0]]], 0), ([], 1)])
def test_packets_never_cross_a_thin_wall(walls, expected_count):
    """Field report 6."""
    rng, arena, simulator = (
        np.random.default_rng(0),
        Arena(walls=walls),
        create_simulator("kinematic", 0.1),
    )
    trials = place_robots(arena, [(0, 0.1, 0), (0, -0.1, 0)])
    for _ in range(1000):
        x = rng.uniform(-4.8, 4.8)
        for trial in trials:
            trial.robot_parameters.x, trial.robot_parameters.heading = x, rng.uniform(0, math.tau)
        simulator.reset(*trials)
        assert [simulator.read_sensors(i).neighbours[0] for i in (0, 1)] == [expected_count] * 2


def test_starts_never_overlap():
    """Field report 8."""
    arena, start = Arena(enclosure=(0.6, 0.6)), Start(x=(0, 0.6), y=(0, 0.6))
    swarms = sample_swarm_trials(
        arena, start, ErrorModel(), 10, 1000, np.random.default_rng(0)
    ).swarms
    positions = np.stack([swarms["x"], swarms["y"]], -1)
    assert positions.shape == (1000, 10, 2)
    assert min(pdist(row).min() for row in positions) >= 0.074
    assert BODY_RADIUS < positions.min() < positions.max() < 0.6 - BODY_RADIUS


def test_radius_gives_starts_that_are_uniform_over_the_disc():
    trials = sample_swarm_trials(
        OPEN_FLOOR, Start(radius=2), ErrorModel(), 4, 1000, np.random.default_rng(0)
    )
    assert np.mean(np.hypot(trials.swarms["x"], trials.swarms["y"]) < 1) == pytest.approx(
        0.25, abs=0.03
    )


@pytest.mark.parametrize("backend", BACKENDS)
def test_message_has_a_direction_and_expires_after_eleven_ticks(backend):
    with start_robots(OPEN_FLOOR, [(0, 0, 90), (-0.2, 0, 0), (0, 0.3, 0)], backend) as simulator:
        simulator.step(Command(), SEND, Command())
        values = simulator.read_sensors().neighbours
        direction = np.array([1 / 23.6, 0, 0, 1 / 13.6])  # by the gaps of 22.6 and 12.6 cm
        assert values[:5] == pytest.approx([2, *direction / np.linalg.norm(direction)], abs=0.01)
        assert values[5:] == pytest.approx([1, 0, 0, 0, 1], abs=0.01)
        counts = []
        for _ in range(12):
            simulator.step(*[Command()] * 3)
            counts.append(simulator.read_sensors().neighbours[5])
        assert counts == [1] * 10 + [0] * 2
        assert simulator.read_sensors().neighbours[5:] == [0] * 5


def test_a_robot_blocks_packets_and_the_range_limits_them():
    simulator = start_robots(OPEN_FLOOR, [(0, 0, 0), (0.1, 0, 0), (0.3, 0.02, 0), (0, 0.51, 0)])
    assert [simulator.read_sensors(i).neighbours[0] for i in range(4)] == [1, 2, 1, 0]


def test_packets_are_lost_independently():
    poses = [(0, 0, 0), *((0.3 * math.cos(i), 0.3 * math.sin(i), 0) for i in range(6))]
    simulator, counts = start_robots(OPEN_FLOOR, poses, errors=ErrorModel(packet_loss=0.8)), []
    for _ in range(3000):
        simulator.step(*[Command()] * 7)
        counts.append(simulator.read_sensors().neighbours[0])
    assert (np.mean(counts), np.var(counts)) == pytest.approx((6 * 0.2, 6 * 0.2 * 0.8), rel=0.07)


def test_spatial_index_agrees_with_all_pairs_while_robots_move():
    rng, arena = np.random.default_rng(0), Arena(lamps=[{"position": [9, 1], "power": 9}])
    start, errors = Start(x=(-3, 3), y=(-3, 3)), ErrorModel(scale=0)
    simulator = create_simulator("kinematic", 0.1)
    simulator.reset(*sample_swarm_trials(arena, start, errors, 300, 1, rng).list_trials())
    for _ in range(13):
        simulator.step(*[Command(0.12, 0.1)] * 300)
    points = get_positions(simulator) @ [1, 1j]
    for index in range(300):
        offsets = np.delete(points, index) - points[index]

        def is_visible(target, offsets=offsets):
            relative = offsets[offsets != target] / target
            is_between = (relative.real > 0) & (relative.real < 1)
            return not (is_between & (abs(relative.imag * target) < BODY_RADIUS)).any()

        readings = simulator.read_sensors(index)
        assert readings.neighbours[0] == sum(map(is_visible, offsets[abs(offsets) < 0.5]))
        assert any(readings.light) == is_visible(9 + 1j - points[index])


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("lamp", "is_lit"), [({}, False), ({"height": 0.4}, True), ({"above_walls": True}, True)]
)
def test_a_robot_shades_a_low_lamp(backend, lamp, is_lit):
    arena = Arena(lamps=[{"position": [1, 0], **lamp}])
    with start_robots(arena, [(0, 0, 0), (0.2, 0, 0)], backend) as simulator:
        assert [any(simulator.read_sensors(i).light) for i in (0, 1)] == [is_lit, True]


@pytest.mark.parametrize("distance", [0.5, 2.0, 2.6])
def test_lamp_with_intensity_follows_the_published_law(distance):
    arena = Arena(lamps=[{"position": [distance, 0], "height": 0.4, "intensity": 1}])
    slant = math.hypot(distance, 0.4 - 0.033)
    expected = (
        math.exp(-2 * slant) * (slant <= 2.5) * (1 - abs(IR_BEARINGS) / (math.pi / 2)).clip(0)
    )
    assert start_robots(arena, [(0, 0, 0)]).read_sensors().light == pytest.approx(
        expected, abs=1e-4
    )


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_robot_touches_another_and_does_not_pass_through_it(backend):
    with start_robots(OPEN_FLOOR, [(0, 0, 0), (0.1, 0, 90)], backend) as simulator:
        for _ in range(8):
            simulator.step(Command(0.1, 0.1), Command())
        assert pdist(get_positions(simulator))[0] == pytest.approx(2 * BODY_RADIUS, abs=0.003)
        assert all(robot.contact for robot in simulator.robots)


def test_a_robot_pushes_another_at_half_its_speed():
    simulator = start_robots(OPEN_FLOOR, [(0, 0, 0), (0.074, 0, 90)])
    for _ in range(10):
        simulator.step(Command(0.1, 0.1), Command())
    assert get_positions(simulator)[:, 0] == pytest.approx([0.05, 0.124])


@pytest.mark.parametrize(("friction", "slides"), [(0, True), (0.49, False)])
def test_friction_deadlocks_opposed_robots_at_a_small_offset(friction, slides):
    errors = ErrorModel(scale=0, friction=friction)
    simulator = start_robots(OPEN_FLOOR, [(0, 0, 0), (0.08, 0.02, 180)], errors=errors)
    for _ in range(30):
        simulator.step(*[Command(0.12, 0.12)] * 2)
    assert (get_positions(simulator)[0, 0] > 0.01) == slides


@pytest.mark.parametrize("backend", BACKENDS)
def test_proximity_ring_is_radial(backend):
    errors, wall = ErrorModel(scale=0, proximity_ring=11.25), [[0.07, -1], [0.07, 1]]
    with start_robots(Arena(walls=[wall]), [(0, 0, 0)], backend, errors) as simulator:
        proximity = simulator.read_sensors().proximity
    expected = 0.07 / np.cos(np.radians([33.75, 11.25])) - 0.036
    assert proximity[::7] == pytest.approx(expected, abs=1e-3)


def test_a_crowd_in_a_corner_stays_apart_and_inside():
    arena, start = Arena(enclosure=(1, 1)), Start(x=(0, 1), y=(0, 1), heading=(30, 60))
    simulator, rng = create_simulator("kinematic", 0.25), np.random.default_rng(0)
    simulator.reset(*sample_swarm_trials(arena, start, ErrorModel(), 50, 1, rng).list_trials())
    for _ in range(60):
        simulator.step(*[Command(0.128, 0.128)] * 50)
        positions = get_positions(simulator)
        assert pdist(positions).min() >= 2 * BODY_RADIUS - MAX_OVERLAP
        assert abs(positions - 0.5).max() <= 0.5 - BODY_RADIUS + 1e-8
    assert positions.mean() > 0.65
