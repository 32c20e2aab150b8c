"""Start positions for several robots."""

import numpy as np
import pytest

from bn_controller import InputError
from bn_controller.epuck import BODY_RADIUS
from bn_trainer import load_task
from epuck_sim.geometry import compute_clearance
from epuck_sim.placement import sample_separated_trials
from epuck_sim.robot.error_model import ErrorModel
from epuck_sim.trials import Start, sample_trials
from epuck_sim.world.schema import Arena


def sample_positions(arena, start, count, seed):
    """Return the start positions, after asserting that no robot is near another or in a wall."""
    trials = sample_separated_trials(arena, start, ErrorModel(), count, np.random.default_rng(seed))
    positions = np.array([(trial.robot_parameters.x, trial.robot_parameters.y) for trial in trials])
    distances = np.linalg.norm(positions[:, None] - positions, axis=2)[np.triu_indices(count, 1)]
    assert len(positions) == count and distances.min() > 0.11
    assert min(compute_clearance(arena.world.walls, x, y) for x, y in positions) > BODY_RADIUS
    return positions


@pytest.mark.parametrize("name", ["line_following", "explore"])
def test_maximum_robot_count_is_placed_in_every_trial(name):
    task = load_task(name)
    for seed in range(20):
        positions = sample_positions(task.arena, task.start, 32, seed)
        first = sample_trials(task.arena, task.start, ErrorModel(), 1, np.random.default_rng(seed))
        assert tuple(positions[0]) == tuple(first.positions[0])
        assert (positions > 0).all() and (positions < task.arena.enclosure).all()


def test_robot_count_is_accepted_for_all_seeds_or_for_none():
    arena, start = Arena(enclosure=(0.4, 0.4)), Start(x=0.2, y=0.2)
    with pytest.raises(InputError, match=r"no room for 32; the maximum is \d+") as error:
        sample_positions(arena, start, 32, 0)
    max_count = int(str(error.value).split()[-1])
    assert max_count >= 5
    for seed in range(20):
        sample_positions(arena, start, max_count, seed)
        with pytest.raises(InputError, match="no room"):
            sample_positions(arena, start, max_count + 1, seed)


def test_robots_are_placed_inside_non_rectangular_walls():
    triangle = Arena(walls=[[(0, 0), (1, 0), (0, 1), (0, 0)]])
    assert (sample_positions(triangle, Start(x=0.038, y=0.2), 15, 0).sum(axis=1) < 1).all()


def test_robots_are_placed_within_start_ranges_when_solids_enclose_no_free_space():
    arena = Arena(obstacles=[{"centre": (0, 0), "radius": 0.1}])
    positions = sample_positions(arena, Start(x=(1, 2), y=(1, 2)), 8, 0)
    assert (positions >= 1).all()
