"""Faults of sensors and wheels, and the term `navigate`."""

import math

import numpy as np
import pytest
from support import build_wired_controller, create_runner, sample_controller, sample_trial
from support.swarm import ROOM

from bn_controller import Command, Controller, InputError
from bn_controller.adaptation.reward import compute_reward
from bn_controller.gate import find_refusal_reason
from bn_controller.network import Rule
from bn_trainer import evaluate, load_task, make_env, train
from bn_trainer.core.options import ExecutionOptions
from bn_trainer.episodes.episode import EpisodeConfig
from bn_trainer.episodes.python_rollout import run_episode
from bn_trainer.tasks.registry import create_task_kind
from epuck_sim.backends.registry import BACKENDS, create_simulator

FACING_WALL = {"start": {"x": 1.14, "y": 0.3, "heading": 0}, "errors.scale": 0}
MIXED_FAULTS = [
    {"sense": "proximity", "sensors": [0, 1], "mode": "random", "at": 2},
    {"sense": "light", "sensors": [2], "mode": "stuck"},
    {"sense": "ground", "at": 5, "chance": 0.7},
    {"wheel": "left", "gain": 0.5, "at": 3},
]


def record_readings(fault, backend="kinematic", tick_count=20, seed=0):
    task = load_task("navigation", FACING_WALL | {"faults": [fault]})
    with create_simulator(backend, 0.1) as simulator:
        simulator.reset(sample_trial(task, seed))
        rows = []
        for _ in range(tick_count):
            rows.append(simulator.read_sensors().proximity)
            simulator.step(Command())
    return np.array(rows)


@pytest.mark.parametrize("backend", BACKENDS)
def test_dead_sensor_reads_open_space_from_its_time_on(backend):
    rows = record_readings({"sense": "proximity", "sensors": [7], "at": 1}, backend)
    assert np.isinf(rows[:, 7]).tolist() == [False] * 10 + [True] * 10
    assert np.isfinite(rows[:, 0]).all()


def test_stuck_sensor_keeps_one_value_and_a_random_one_does_not():
    fault = {"sense": "proximity", "sensors": [3]}
    columns = [record_readings(fault | {"mode": "stuck"}, seed=seed)[:, 3] for seed in range(8)]
    assert {len(set(column)) for column in columns} == {1}
    assert len({column[0] for column in columns}) > 2
    values = record_readings(fault | {"mode": "random"}, tick_count=400)[:, 3]
    assert np.isinf(values).mean() == pytest.approx(0.5, abs=0.1)


def test_wheel_gain_and_chance_apply():
    faults = [{"wheel": "right", "gain": 0.5, "chance": 0.3}]
    task, simulator = (
        load_task("navigation", FACING_WALL | {"faults": faults}),
        create_simulator("kinematic", 0.1),
    )
    speeds = []
    for trial in task.sample_trials(300, np.random.default_rng(0)).list_trials():
        simulator.reset(trial)
        simulator.step(Command(0.04, 0.04))
        speeds.append(round(simulator.robots[0].velocity[0], 9))
    assert set(speeds) == {0.03, 0.04} and speeds.count(0.03) == pytest.approx(90, abs=20)


@pytest.mark.parametrize("robot_count", [1, 3])
def test_compiled_episode_with_faults_equals_the_simulator(robot_count):
    task = load_task(ROOM | {"robots": robot_count, "faults": MIXED_FAULTS})
    simulator, config = create_simulator("kinematic", 0.1), EpisodeConfig.from_task(task)
    for seed in range(3):
        controller, trial = sample_controller(task, seed, bias=0.5), sample_trial(task, seed)
        episode = create_runner(task, controller).record_episode(trial)
        expected = run_episode(simulator, controller, trial, config)
        assert episode.trajectory.tolist() == expected.trajectory.tolist()


def test_vector_environment_has_faults():
    pytest.importorskip("gymnasium")
    faults = [{"sense": "proximity", "sensors": [7]}]
    environment = make_env("navigation", num_envs=2, settings=FACING_WALL | {"faults": faults})
    observations, _ = environment.reset(seed=0)
    assert (observations[:, 0] < 0.04).all() and (observations[:, 7] == 0.07).all()


@pytest.mark.parametrize(
    ("distance", "left", "right", "expected"),
    [
        (math.inf, 1, 1, 1),
        (0.047, 1, 1, 0.9),
        (0.0142, 1, 1, 0.5),
        (0.01, 1, 1, 0),
        (1, 0, 1, 0),
        (1, -1, -1, 0),
    ],
)
def test_reward_is_the_published_objective(distance, left, right, expected):
    assert compute_reward(distance, 0.02 * left, 0.02 * right, 0.02) == pytest.approx(expected)


def test_pushing_at_an_unseen_wall_earns_nothing_and_does_not_end_the_trial():
    task = load_task("navigation", FACING_WALL | {"faults": [{"sense": "proximity"}]})
    controller = build_wired_controller(task, left=Rule(("near_0",), "10"), right=Rule((), "1"))
    result = evaluate(controller, task, trials=1)
    assert result.ticks == 1200 and 0 < result.scores[0] < 0.01


def test_auto_tolerates_a_fault_that_has_a_chance(tmp_path):
    settings = {"faults": [{"sense": "proximity", "sensors": [1, 2], "chance": 0.5}]}
    check = {"check": {"trials": 100, "pybullet_trials": 0, "score": 0.8}}
    run = train("navigation", out=tmp_path, evaluations=1500, settings=settings | check)
    certain = {"faults": [{"sense": "proximity", "sensors": [1, 2]}]}
    controllers = run.controller, "navigation"
    tolerant, shipped = (
        np.mean(evaluate(c, trials=200, settings=certain).scores) for c in controllers
    )
    assert run.solved and tolerant > shipped + 0.03
    page = (tmp_path / "report.html").read_text()
    assert "Dead sensors" in page and "proximity 7" in page


def test_a_score_that_needs_sliding_along_walls_is_not_solved():
    task = load_task("navigation", {"check.trials": 100, "check.pybullet_trials": 6})
    rules = {"left": Rule(("near_1",), "10"), "right": Rule(("near_6", "near_1"), "1101")}
    controller = build_wired_controller(task, **rules)
    verdict = create_task_kind(task).compute_verdict(controller, 0, ExecutionOptions())
    assert not verdict.solved and len(verdict.diagnosis) == 1 and "PyBullet" in verdict.diagnosis[0]


def test_gate_refuses_a_check_without_healthy_robots():
    controller = Controller.load("navigation")
    controller.origin["task"]["faults"] = [{"wheel": "left", "gain": 0.5, "chance": 0.5}]
    assert not find_refusal_reason(controller)
    controller.origin["task"]["faults"][0]["chance"] = 1
    assert "had no fault" in find_refusal_reason(controller)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({}, "give either"),
        ({"wheel": "left"}, "give either"),
        ({"sense": "light", "gain": 0.5}, "give either"),
        ({"wheel": "left", "gain": 0.5, "mode": "dead"}, "give either"),
        ({"sense": "ground", "sensors": [3]}, "numbered 0 to 2"),
        ({"sense": "light", "chance": 2}, "faults.0.chance"),
    ],
)
def test_invalid_fault_is_refused(fault, message):
    with pytest.raises(InputError, match=message):
        load_task("navigation", {"faults": [fault]})
