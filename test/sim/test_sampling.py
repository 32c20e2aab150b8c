"""Arenas that each trial samples: ranges, counts, zones, the gap, and their coarse grids."""

import numpy as np
import pytest

from epuck_sim.geometry import compute_clearance, compute_distance, compute_outline
from epuck_sim.placement import sample_separated_trials
from epuck_sim.robot.error_model import ErrorModel
from epuck_sim.trials import Start, TrialBatch, sample_trials
from epuck_sim.world.arrays import PATCH_QUERY_RADIUS, WALL_QUERY_RADIUS
from epuck_sim.world.free_space import compute_row_clearances
from epuck_sim.world.schema import Arena

ANYWHERE = [[0, 2], [0, 2]]
ARENA = Arena(
    enclosure=(2, 2),
    gap=0.1,
    walls=[[[0, [0.9, 1.1]], "pin"]],
    obstacles=[
        {"count": [0, 4], "centre": ANYWHERE, "radius": [0.03, 0.1]},
        {"centre": [1.5, 1.5], "radius": 0.1},
        {"count": 5, "centre": ANYWHERE, "size": [[0.3, 0.6], 0.02], "angle": [0, 180]},
    ],
    zones={
        "pin": {"centre": [[0.3, 0.5], 1], "radius": 0.01},
        "home": {"centre": [[1, 1.5], [0.3, 0.6]], "size": [0.2, [0.1, 0.3]]},
        "around": {"centre": "home", "radius": 0.3},
    },
    patches=[{"centre": "home", "radius": [0.05, 0.1], "colour": "grey"}],
    lines=[{"points": ["pin", "home", [1, [1.5, 1.9]]], "loop": True}],
    lamps=[{"position": "around", "power": 0.3}, {"position": [0, 2]}],
)
START = Start(origin="home", distance=(0, 0.1))


def sample_batch(count, arena=ARENA, start=START):
    return sample_trials(arena, start, ErrorModel(), count, np.random.default_rng(0))


def test_values_cover_their_ranges_and_names_denote_centres():
    disc_counts, radii, home_xs = [], [], []
    for trial in sample_batch(300).list_trials():
        solids, markings, lamps, (around, home, pin) = trial.world.layers
        discs = solids[6:][solids[6:]["radius"] > 0]
        disc_counts.append(len(discs))
        radii += discs["radius"].tolist()
        home_xs.append(home.x)
        assert len(solids) == 4 + 1 + 1 + len(discs) + 5
        assert {(p.x, p.y) for p in (around, markings[0], lamps[0])} == {(home.x, home.y)}
        assert (len(markings), markings[0].colour, lamps[1].item()) == (
            25,
            1,
            (0, 2, 0.95, False, 0, 0),
        )
        assert compute_distance(solids[5], pin.x, pin.y) == pytest.approx(0, abs=1e-9)
        robot = trial.robot_parameters
        assert np.hypot(robot.x - home.x, robot.y - home.y) <= 0.1
        assert min(compute_distance(solid, robot.x, robot.y) for solid in solids) > 0.037
    assert np.bincount(disc_counts) == pytest.approx([60] * 5, abs=25)
    assert (min(radii), max(radii)) == pytest.approx((0.03, 0.1), abs=0.002)
    assert (min(home_xs), max(home_xs)) == pytest.approx((1, 1.5), abs=0.02)


def test_sampled_obstacles_keep_the_gap():
    gaps = []
    for trial in sample_batch(40).list_trials():
        solids = trial.world.walls.shapes
        for index in range(6, len(solids)):
            outline = np.array(compute_outline(solids[index]))
            step_count = 2 if solids[index].radius else 200
            points = np.linspace(outline[:-1], outline[1:], step_count).reshape(-1, 2)
            others = np.tile(solids[:index], (len(points), 1))
            gaps.append(compute_row_clearances(others, points).min())
    assert 0.1 <= min(gaps) < 0.105


def test_coarse_grids_are_exact_within_the_query_radius_and_lower_bounds_beyond():
    points = np.random.default_rng(1).uniform(-0.3, 2.3, (400, 2))
    for trial in sample_batch(5).list_trials():
        world = trial.world
        for grid, radius in (world.walls, WALL_QUERY_RADIUS), (world.patches, PATCH_QUERY_RADIUS):
            expected = compute_row_clearances(np.tile(grid.shapes, (len(points), 1)), points)
            actual = np.array([compute_clearance(grid, x, y) for x, y in points])
            assert (actual <= expected).all()
            assert np.array_equal(actual.clip(max=radius), expected.clip(max=radius))


def test_selection_and_concatenation_keep_each_world():
    striped = Arena(corridor={}, stripes={"count": 2, "width": 0.3}, lamps=[{"position": [0, 0]}])
    optional = Arena(patches=[{"count": [0, 1], "centre": [0, 0], "radius": 1}])
    batches = sample_batch(3), sample_batch(2, striped, Start()), sample_batch(8, optional, Start())

    def describe_trials(batch):
        return [(t.world.compute_key(), t.has_stripes) for t in batch.list_trials()]

    expected = [entry for batch in batches for entry in describe_trials(batch)]
    assert len(set(expected)) == 3 + 1 + 2
    joined = TrialBatch.concatenate_batches(*batches)
    assert describe_trials(joined.select_rows(slice(None, None, -1))) == expected[::-1]


def test_several_robots_share_one_sampled_world():
    trials = sample_separated_trials(ARENA, START, ErrorModel(), 6, np.random.default_rng(0))
    assert len({trial.world.compute_key() for trial in trials}) == 1
    for trial in trials:
        robot = trial.robot_parameters
        assert compute_clearance(trial.world.walls, robot.x, robot.y) > 0.037
