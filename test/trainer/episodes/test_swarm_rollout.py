"""The compiled swarm rollout against the simulator, and the terms that have a score."""

import numpy as np
import pytest
from support import SWARM_TASKS, create_runner, run_bn_epuck, sample_controller, sample_trial
from support.swarm import ROOM, build_recruiter

from bn_controller import Command
from bn_trainer import evaluate, load_task
from bn_trainer.episodes.episode import EpisodeConfig
from bn_trainer.episodes.python_rollout import run_episode
from bn_trainer.tasks.registry import create_task_kind
from bn_trainer.tasks.scores import build_random_walk
from epuck_sim.backends.registry import create_simulator

NAVIGATION = {"objective": {"visit": {"zones": ["spot"]}, "no_contact": {}}}


def assert_equal_episodes(task, controller, seed):
    trial, runner = sample_trial(task, seed), create_runner(task, controller)
    simulator = create_simulator("kinematic", task.tick)
    expected = run_episode(simulator, controller, trial, EpisodeConfig.from_task(task))
    episode = runner.record_episode(trial)
    for rows, expected_rows in zip(episode.trajectories, expected.trajectories, strict=True):
        assert rows.tolist() == expected_rows.tolist()
    (outcome,) = runner.run_episodes(task.sample_trials(1, np.random.default_rng(seed)))
    assert outcome.item() == episode.to_row() == expected.to_row()
    return episode


@pytest.mark.parametrize(
    "settings", [{}, NAVIGATION, {"errors": {"preset": "pseudo_reality"}}, {"robots": 1}]
)
@pytest.mark.parametrize("seed", range(3))
def test_compiled_swarm_equals_the_simulator(settings, seed):
    task = load_task(ROOM | settings)
    for controller in build_recruiter(), sample_controller(load_task(ROOM), seed, bias=0.5):
        assert_equal_episodes(task, controller, seed)


def test_swarm_with_more_states_than_the_cache_holds_equals_the_simulator():
    task = load_task(ROOM | {"robots": 10, "time_limit": 50})
    controller = sample_controller(task, 0, nodes=150, bias=0.5)
    episode = assert_equal_episodes(task, controller, 0)
    assert len(np.unique(episode.compute_states(controller), axis=0)) > 400


@pytest.mark.parametrize("name", SWARM_TASKS)
def test_mission_equals_the_simulator(name):
    create_task_kind(load_task(name)).validate_training()
    task = load_task(name, {"time_limit": 3})
    assert len(assert_equal_episodes(task, build_recruiter(), 0).trajectories) == 20


def test_one_seed_gives_identical_trajectories_in_two_processes(tmp_path):
    """Field report 7."""
    build_recruiter().save(path := tmp_path / "controller.json")
    for name in "ab":
        result = run_bn_epuck("evaluate", path, "--trials", 2, "--trajectories", tmp_path / name)
        assert result.returncode == 0, result.stderr
    assert (tmp_path / "a").read_text() == (tmp_path / "b").read_text()
    rows = np.genfromtxt(tmp_path / "a", delimiter=",", names=True)
    assert set(rows["robot"]) == {0, 1, 2, 3, 4}
    assert rows["input_message_left"].any() and rows["broadcast"].any()


def record_positions(objective, **settings):
    zones = {"spot": ROOM["arena"]["zones"]["spot"], "low": {"centre": [0.4, 0], "size": [1, 0.5]}}
    task = load_task(ROOM, {"objective": objective, "arena.zones": zones, **settings})
    controller = build_random_walk(task)
    episode = create_runner(task, controller).record_episode(sample_trial(task, 3))
    rows = np.array(episode.trajectories)
    return episode, rows, np.hypot(rows["x"] - 0.6, rows["y"] - 0.6) <= 0.15, rows["y"] <= 0.25


def test_occupy_counts_robot_ticks():
    episode, _, is_on_spot, _ = record_positions({"occupy": {"zone": "spot"}})
    assert episode.scores[0] == is_on_spot.sum() > 0
    assert episode.outcome[:2] == (pytest.approx(1 - is_on_spot.mean()), is_on_spot.size)


@pytest.mark.parametrize("time_limit", [0.1, 3, 40])
def test_gather_is_the_share_in_the_fullest_zone(time_limit):
    objective = {"gather": {"zones": ["spot", "low"]}}
    episode, _, *masks = record_positions(objective, time_limit=time_limit)
    assert episode.scores[0] == pytest.approx(max(mask[:, -1].mean() for mask in masks))
    assert 1 - episode.outcome.error == pytest.approx(episode.scores[0])


def test_forage_counts_arrivals_after_a_source():
    objective = {"forage": {"sources": ["spot"], "nest": "low"}}
    episode, _, is_source, is_nest = record_positions(objective, time_limit=200)
    events = [row[row != 0] for row in is_source.astype(int) - is_nest]
    assert episode.scores[0] == sum(np.count_nonzero(np.diff(row) < 0) for row in events) > 5


def test_stop_all_follows_the_published_formula():
    episode, rows, is_on_spot, _ = record_positions({"stop_all": {"zone": "spot"}})
    starts, arrival = episode.trial.swarm, is_on_spot.any(axis=0).argmax() + 1
    dx, dy = (abs(np.diff(rows[axis], prepend=starts[axis][:, None])) for axis in "xy")
    still_count = ((dx < 0.005) & (dy < 0.005))[:, :arrival].sum()
    moving_count = ((dx > 0.005) & (dy > 0.005))[:, arrival:].sum()
    assert 1 < arrival < 150 and moving_count
    assert episode.scores[0] == 2 * dx.size - 5 * arrival - still_count - moving_count


def test_slow_driving_passes_the_published_stop_score_and_not_the_strict_one():
    class Creep:
        def reset(self):
            pass

        def step(self, readings):
            return Command(0.03, 0.03)

    settings = {"objective": {"stop_all": {"zone": "spot"}}, "arena.zones.spot.radius": 2}
    result = evaluate(Creep(), ROOM, settings=settings | {"time_limit": 1}, trials=1)
    assert result.scores == [2 * 5 * 9] and result.strict_scores[0] <= 5 * 9
