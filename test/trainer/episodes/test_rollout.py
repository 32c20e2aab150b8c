"""The compiled rollout, compared with the stepped simulator and reference implementations."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import (
    MAIN_TASKS,
    ROBOT_TASKS,
    build_wired_controller,
    create_runner,
    sample_controller,
    sample_trial,
)

from bn_controller import Controller
from bn_controller.network import Rule
from bn_trainer import load_task
from bn_trainer.core.options import ExecutionOptions
from bn_trainer.episodes.episode import EpisodeConfig
from bn_trainer.episodes.python_rollout import run_episode
from bn_trainer.episodes.runner import EpisodeRunner
from bn_trainer.fitness.input_traces import build_input_trace, compute_trace_error
from epuck_sim.backends.kinematic import KinematicSimulator
from epuck_sim.trials import TrialBatch
from epuck_sim.world.schema import COLOURS

seeds = st.integers(0, 2**32)


def assert_rollout_matches_simulator(task, controller, trials):
    runner, simulator = create_runner(task, controller), KinematicSimulator(task.tick)
    for trial, outcome in zip(trials.list_trials(), runner.run_episodes(trials), strict=True):
        expected = run_episode(simulator, controller, trial, runner.config)
        episode = runner.record_episode(trial)
        assert np.array_equal(episode.trajectory, expected.trajectory)
        assert outcome.item() == episode.to_row() == expected.to_row()


@pytest.mark.parametrize("backend", ["kinematic", "pybullet"])
def test_each_trial_of_a_batch_runs_in_its_own_world(backend):
    changes = {"time_limit": 10, "objective.no_contact.stops": False}
    task, controller = load_task("phototaxis_obstacles", changes), Controller.load("phototaxis")
    other_arena = {
        "enclosure": [2, 2],
        "zones": {"lamp": {"centre": [0, 1], "radius": 0.1}},
        "lamps": [{"position": [0, 1]}] * 2,
        "patches": [{"centre": [0, 0], "radius": 1}],
    }
    other_task = load_task(task.as_dict() | {"arena": other_arena, "start": {"x": 0.1, "y": 0.1}})
    batches = [t.sample_trials(1, np.random.default_rng(0)) for t in (task, other_task, task)]
    trials = TrialBatch.concatenate_batches(*batches)
    assert (len(trials.worlds), len(trials.select_rows([1]).worlds)) == (2, 1)
    expected = [create_runner(task, controller, backend).run_episodes(b).item() for b in batches]
    assert create_runner(task, controller, backend).run_episodes(trials).tolist() == expected
    assert_rollout_matches_simulator(task, controller, trials)


@pytest.mark.parametrize("name", MAIN_TASKS)
@pytest.mark.parametrize("scale", [0, 1, 3])
def test_rollout_matches_simulator_for_trained_controllers(name, scale):
    task = load_task(name, {"errors.scale": scale})
    assert_rollout_matches_simulator(
        task, Controller.load(name), task.sample_trials(3, np.random.default_rng(scale))
    )


@pytest.mark.parametrize("name", ROBOT_TASKS)
@settings(max_examples=12)
@given(seeds, st.sampled_from([16, 30, 65, 200]), st.sampled_from(["ordered", "chaotic"]))
def test_rollout_matches_simulator_for_random_controllers(name, seed, nodes, bias):
    changes = {"time_limit": 40, "objective.no_contact.stops": seed % 2 == 0}
    task = load_task(load_task(name).as_dict() | {"time_factor": None}, changes)
    controller = sample_controller(task, seed, nodes=nodes, bias=bias)
    assert_rollout_matches_simulator(
        task, controller, task.sample_trials(2, np.random.default_rng(seed))
    )


def test_transition_cache_handles_overflow():
    task = load_task("explore", {"time_limit": 600, "objective.no_contact.stops": False})
    controller = sample_controller(task, 0, nodes=150, k=5, bias="chaotic")
    assert_rollout_matches_simulator(
        task, controller, task.sample_trials(1, np.random.default_rng(0))
    )
    assert (
        len({controller.step_symbol(0) and controller.state.tobytes() for _ in range(6000)}) > 5000
    )


def build_wall_avoider(task):
    """Drives forwards, and turns left while anything is ahead."""
    front_inputs = tuple(name for name in task.coupling.inputs if name.startswith("front"))
    return build_wired_controller(task, left=Rule(front_inputs, "1000"), right=Rule((), "1"))


@pytest.mark.parametrize("scale", [0, 1])
@pytest.mark.parametrize(
    "objective",
    [
        {"area": {"square_metres": 0.3, "cell": 0.15}},
        {"reach": {"point": [0.6, 0.4], "within": 0.15}},
        {"stay_on": {"colour": "white", "share": 0.9}, "no_contact": {"stops": False}},
    ],
)
def test_tick_skipping_matches_stepwise_rollout(objective, scale):
    patches = [{"centre": [0.6, 0.2], "radius": 0.08}]
    changes = {"objective": objective, "success": {}, "arena.patches": patches}
    task = load_task("explore", changes | {"errors.scale": scale})
    runner = create_runner(task, build_wall_avoider(task))
    trials = task.sample_trials(100, np.random.default_rng(0))
    # A recorded episode skips no ticks.
    assert runner.run_episodes(trials).tolist() == [
        runner.record_episode(trial).to_row() for trial in trials.list_trials()
    ]


def apply_reference_led_rule(trajectory, sequence):
    """Whether the rule is violated, the episode's tick count, and its share of incorrect ticks."""
    sequence_index = tick_count = incorrect_count = 0
    stripes = [list(run) for _, run in itertools.groupby(trajectory, lambda row: row.stripe)]
    for rows in stripes:
        expected_lit = COLOURS[rows[0].colour] == sequence[sequence_index % len(sequence)]
        lit = [row.leds != 0 for row in rows]
        sequence_index, tick_count = sequence_index + expected_lit, tick_count + len(rows)
        incorrect_count += lit.count(not expected_lit)
        if is_last := rows is stripes[-1]:
            response_ticks = 6 if trajectory["leds"].any() else 3
            lit = [value for value in lit[:response_ticks] if value == expected_lit] + lit[
                response_ticks:
            ]
        if lit and not (np.mean(lit) >= 2 / 3 if expected_lit else np.mean(lit) < 0.1):
            tick_count += not is_last
            return True, tick_count, incorrect_count / tick_count
    return False, tick_count, incorrect_count / tick_count


@given(seeds, st.lists(st.sampled_from(["black", "grey"]), min_size=1, max_size=3), st.booleans())
def test_led_rule_matches_reference_in_episode_and_on_input_trace(seed, sequence, trained):
    objective = {"led_rule": {"sequence": sequence}, "exit": {"weight": 0}}
    changes = {"objective": objective, "success": {}, "auto.stages": []}
    task = load_task("sequence", changes)
    on_black = Rule(("not_black",), "10")
    controller = Controller.load("sequence")
    if not trained:
        controller = build_wired_controller(task, **controller.network.rules | {"leds": on_black})
    trial = sample_trial(task, seed)
    config = EpisodeConfig.from_task(task)
    config.objective.led_rule.is_active = False
    full_trajectory = (
        EpisodeRunner(config, controller, ExecutionOptions()).record_episode(trial).trajectory
    )
    violated, tick_count, share = apply_reference_led_rule(full_trajectory, sequence)

    runner = create_runner(task, controller)
    error, ticks, failure = runner.record_episode(trial).outcome
    assert (ticks, failure) == (tick_count, "led_rule" if violated else "")
    assert error == pytest.approx(share)
    input_trace = build_input_trace(
        full_trajectory, int(trial.robot_parameters.delay), input_mask=-1
    )
    assert (
        compute_trace_error(runner.context.objective, runner.policy, input_trace) > 0
    ) == violated


def compute_reference_distance(points):
    vertices, lengths = points[:1], []
    for point in points:
        lengths.append(sum(itertools.starmap(math.dist, itertools.pairwise([*vertices, point]))))
        if math.dist(vertices[-1], point) >= 0.2:
            vertices.append(point)
    return max(lengths) if max(lengths) > 0.074 else 0


def count_reference_cells(points):
    cells, last_position = set(), (math.inf, math.inf)
    for x, y in points:
        if (cell := (x // 0.1, y // 0.1)) not in cells and math.dist(
            (x, y), last_position
        ) >= 0.075:
            cells, last_position = cells | {cell}, (x, y)
    return len(cells)


@given(seeds)
def test_other_terms_match_reference_implementations(seed):
    objective = {
        "reach": {"point": [0.9, 0.6], "weight": 1},
        "distance": {"metres": 4, "weight": 2},
        "area": {"square_metres": 0.9, "cell": 0.1, "weight": 3},
        "no_contact": {"stops": False, "weight": 4},
        "stay_on": {"colour": "white", "share": 0.001, "weight": 5},
    }
    patches = [{"centre": [0.6, 0.2], "radius": 0.3}]
    changes = {"objective": objective, "success": {}, "arena.patches": patches, "time_limit": 60}
    task = load_task("explore", changes)
    controller = build_wall_avoider(task) if seed % 2 else sample_controller(task, seed)
    trial = sample_trial(task, seed)
    episode = create_runner(task, controller).record_episode(trial)
    error, path = episode.outcome.error, episode.trajectory
    points = [
        (trial.robot_parameters.x, trial.robot_parameters.y),
        *zip(path["x"], path["y"], strict=True),
    ]
    terms = [
        math.dist(points[-1], (0.9, 0.6)) / math.dist(points[0], (0.9, 0.6)),
        1 - compute_reference_distance(points) / 4,
        1 - count_reference_cells(points[1:]) / 90,
        path["contact"].mean(),
        (path["colour"] != COLOURS.index("white")).mean(),
    ]
    assert error == pytest.approx(np.dot(terms, [1, 2, 3, 4, 5]))
