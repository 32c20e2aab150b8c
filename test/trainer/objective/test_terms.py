"""Each objective term measures what its name says, on synthetic paths and after training."""

import numpy as np
import pytest
from support import CASES, build_wired_controller, create_runner, sample_trial

from bn_controller import Controller
from bn_controller.network import Rule
from bn_trainer import evaluate, load_task
from bn_trainer.core.options import ExecutionOptions
from bn_trainer.episodes.episode import EpisodeConfig
from bn_trainer.episodes.python_rollout import _reset_objective, finish_episode
from bn_trainer.fitness.input_traces import build_input_trace, compute_trace_error
from bn_trainer.objective.scoring import ObjectiveContext, update_objective
from bn_trainer.objective.term import TickResult
from bn_trainer.tasks.registry import create_task_kind
from epuck_sim.geometry import Pose
from epuck_sim.trials import TrialBatch

BLACK, GREY, WHITE = range(3)
ON, OFF = Rule((), "1"), Rule((), "0")


def score_path(objective, points, colours=None, lit=None, contact_tick=None, **settings):
    """The error and failure cause of a path of complex `points`, from the start on."""
    task = load_task(CASES / "last_stretch.yaml").as_dict()
    task = load_task(task | {"objective": objective, "time_limit": 1e4} | settings)
    context, trial = (
        ObjectiveContext.allocate(EpisodeConfig.from_task(task).objectives),
        sample_trial(task),
    )
    start, *poses = (Pose(point.real, point.imag, 1.0, 0.0) for point in points)
    _reset_objective(context, TrialBatch.from_trial(trial).arrays, start)
    buffers = context.states[0].progress, context.buffer, context.states[0].swarm
    for tick, pose in enumerate(poses):
        colour, is_lit = (colours[tick], lit[tick]) if colours else (WHITE, False)
        result = TickResult(
            trial, pose, 0.0, 0.0, is_lit, tick == contact_tick, colour, 0, *buffers
        )
        if update_objective(context, result):
            break
    error, _, failure = finish_episode([context], trial, [[]], None).outcome
    return error, failure


def build_circle(diameter, centre=0j):
    return centre + diameter / 2 * np.exp(1j * np.linspace(0, 40 * np.pi, 2001))


def build_polyline(*corners):
    """Points 5 mm apart, or slightly less."""
    lengths = np.cumsum([0, *np.abs(np.diff(corners))])
    positions = np.linspace(0, lengths[-1], int(lengths[-1] / 0.005) + 2)
    return np.interp(positions, lengths, np.array(corners, complex))


def train_controller(task, seed):
    optimiser = create_task_kind(task).create_optimiser(seed, ExecutionOptions())
    while not optimiser.is_finished:
        optimiser.run_time_slice()
    optimiser.close()
    return create_task_kind(task).build_controller(optimiser.best_network), optimiser.error


@pytest.mark.parametrize(
    ("points", "expected_metres"),
    [
        (build_circle(0), 0),
        (build_circle(0.07), 0),  # a pivot about one wheel, at the widest axle
        (build_polyline(*[0, 0.007] * 200), 0),
        (build_circle(0.19), 0.19),  # the displacement counts once
        (build_polyline(*[0, 0.15] * 20), 0.15),
        (build_polyline(0, 1), 1),
        (build_polyline(0, 0.13j), 0.13),
    ],
)
def test_distance_ignores_repeated_movement_in_place(points, expected_metres):
    error, _ = score_path({"distance": {"metres": 2}}, points)
    assert 2 * (1 - error) == pytest.approx(expected_metres)


def test_distance_counts_laps_of_a_table():
    error, _ = score_path(
        {"distance": {"metres": 8}}, build_polyline(*[0, 1, 1 + 0.7j, 0.7j] * 2, 0)
    )
    assert 0.93 * 6.8 < 8 * (1 - error) <= 6.8


def test_distance_of_line_following_is_met_within_one_lap():
    task = load_task("line_following")
    objective = {"distance": {"metres": task.objective.distance.metres}}
    for trial in task.sample_trials(5, np.random.default_rng(0)).list_trials():
        shapes = trial.world.layers.markings
        corners = shapes["x"] + 1j * shapes["y"]
        assert score_path(objective, build_polyline(*corners, corners[0])) == (0, "")


def test_pivoting_controller_gains_no_distance():
    result = evaluate(CASES / "pivot.json", CASES / "distance.yaml", trials=50)
    assert (result.successes, result.error) == (0, 1)


def test_training_for_distance_gives_a_controller_that_crosses_the_table():
    task = load_task(CASES / "rocking.yaml", {"check.pybullet_trials": 0})
    controller, _ = train_controller(task, seed=2)
    runner = create_runner(task, controller)
    for trial in task.sample_trials(10, np.random.default_rng(0)).list_trials():
        episode = runner.record_episode(trial)
        assert not episode.outcome.failure
        assert np.hypot(np.ptp(episode.trajectory["x"]), np.ptp(episode.trajectory["y"])) > 0.3


@pytest.mark.parametrize(
    ("points", "cell", "expected_cell_count"),
    [
        (build_circle(0.057, centre=0.2 + 0.2j), 0.1, 1),  # round a corner of four cells
        (build_circle(0.3), 0.5, 1),
        (build_polyline(0.05 + 0.05j, 0.99 + 0.05j), 0.1, 10),
        (build_polyline(*[0.05 + 0.05j, 0.99 + 0.05j] * 3), 0.1, 10),
        (build_polyline(-5.995 + 0.005j, 5.999 + 0.005j), 0.02, 600),
    ],
)
def test_area_counts_each_cell_that_the_robot_travels_to(points, cell, expected_cell_count):
    error, _ = score_path({"area": {"square_metres": 1000 * cell**2, "cell": cell}}, points)
    assert 1000 * (1 - error) == pytest.approx(expected_cell_count)


@pytest.mark.parametrize(
    ("last_colour", "last_leds", "expected_failure"),
    [
        (BLACK, "0" * 30, "led_rule"),
        (BLACK, "0" * 4, "led_rule"),
        (BLACK, "000", ""),  # one tick each to read, to cross the edge and for the delay
        (BLACK, "0000001", ""),
        (BLACK, "0" * 10 + "1", "led_rule"),
        (BLACK, "1" + "0" * 8, "led_rule"),
        (GREY, "0" * 30, "time"),  # the sequence's first colour is never reached
    ],
)
def test_led_rule_checks_the_last_stretch(last_colour, last_leds, expected_failure):
    colours = [WHITE] * 20 + [last_colour] * len(last_leds)
    lit = [False] * 20 + [digit == "1" for digit in last_leds]
    points = np.zeros(len(colours) + 1)
    _, failure = score_path({"led_rule": {"sequence": ["black"]}}, points, colours, lit)
    assert failure == expected_failure


@pytest.mark.parametrize(("lit_ticks", "expected_failure"), [(6, ""), (12, "led_rule")])
def test_led_rule_checks_that_leds_turn_off_in_the_last_stretch(lit_ticks, expected_failure):
    colours = [BLACK] * 20 + [WHITE] * 12
    lit = [tick < 20 + lit_ticks for tick in range(32)]
    _, failure = score_path({"led_rule": {"sequence": ["black"]}}, np.zeros(33), colours, lit)
    assert failure == expected_failure


@pytest.mark.parametrize(("leds", "expected_pass"), [(OFF, False), (Rule(("black",), "01"), True)])
def test_last_stretch_is_checked_in_episodes_and_on_input_traces(leds, expected_pass):
    task = load_task(CASES / "last_stretch.yaml", {"errors.scale": 0})
    controller = build_wired_controller(task, left=ON, right=ON, leds=leds)
    for backend in "kinematic", "pybullet":
        result = evaluate(controller, task, trials=1, backend=backend)
        assert result.failures == ({} if expected_pass else {"led_rule": 1})
    runner = create_runner(task, controller)
    path = runner.record_episode(sample_trial(task)).trajectory
    error = compute_trace_error(
        runner.context.objective, runner.policy, build_input_trace(path, 0, input_mask=-1)
    )
    assert (error == 0) == expected_pass


def test_proved_controller_obeys_the_led_rule_wherever_the_episode_ends():
    assert evaluate("sequence", settings={"time_factor": 0.53}).failures == {"time": 1000}


def test_led_rule_alone_is_not_met_by_standing_still():
    task = load_task(CASES / "last_stretch.yaml").as_dict()
    task = load_task(task | {"objective": {"led_rule": {"sequence": ["black"]}}})
    result = evaluate(build_wired_controller(task), task, trials=5)
    assert (result.successes, result.error) == (0, 1)


def test_led_rule_accepts_unlit_leds_only_on_floors_without_the_first_colour():
    settings = {"objective": {"led_rule": {}}, "success": {}, "auto.stages": []}
    task = load_task("sequence", settings | {"arena.stripes.count": 1})
    trials = task.sample_trials(40, np.random.default_rng(0))
    failed = create_runner(task, build_wired_controller(task)).run_episodes(trials)["failure"] != 0
    assert 0 < failed.sum() < 40
    assert failed.tolist() == (trials.colours == BLACK).any(axis=1).tolist()


def test_auto_lights_the_last_stretch_and_reports_the_mean_error():
    task = load_task(CASES / "last_stretch.yaml", {"errors.scale": 0, "check.pybullet_trials": 0})
    controller, error = train_controller(task, seed=0)
    runner = create_runner(task, controller)
    episode = runner.record_episode(sample_trial(task))
    (episode_error, _, failure), path = episode.outcome, episode.trajectory
    assert not failure
    assert (path["leds"][path["colour"] == BLACK] != 0).mean() > 0.6
    assert error == pytest.approx(episode_error) and error > 0.1


def test_contact_is_counted_on_the_tick_that_violates_the_led_rule():
    objective, success = (
        {"led_rule": {"sequence": ["black"]}, "no_contact": {}},
        {"terms": ["no_contact"]},
    )
    path = np.zeros(4), [WHITE, BLACK, BLACK], [True] * 3
    assert score_path(objective, *path, contact_tick=1, success=success)[1] == "wall"
    assert score_path(objective, *path, contact_tick=2, success=success)[1] == ""  # it has ended


@pytest.mark.parametrize(("stops", "expected_failure"), [(True, "wall"), (False, "time")])
def test_unmet_goal_is_attributed_to_the_contact_that_ended_the_episode(stops, expected_failure):
    objective = {"distance": {"metres": 1}, "no_contact": {"stops": stops}}
    _, failure = score_path(objective, np.zeros(4), contact_tick=1, success={"terms": ["distance"]})
    assert failure == expected_failure


def test_verdict_is_not_solved_with_a_refuted_claim():
    controller = Controller.load("obstacle_avoidance")
    task = load_task("obstacle_avoidance", {"check.trials": 50, "check.pybullet_trials": 0})
    assert create_task_kind(task).compute_verdict(controller, 0, ExecutionOptions()).solved
    task = load_task(task, {"proof.properties.p": {"never": "left & right"}})
    verdict = create_task_kind(task).compute_verdict(controller, 0, ExecutionOptions())
    assert (verdict.results["kinematic"].successes, verdict.solved) == (50, False)
