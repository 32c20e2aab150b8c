"""`make_env`: Gymnasium's contract, and equality with the episodes of `evaluate`."""

import copy
import pickle
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
from support import ROBOT_TASKS, UNCOUPLED_TASKS, create_runner, sample_controller

from bn_controller import Controller, InputError
from bn_trainer import make_env
from epuck_sim.trials import TrialBatch

gymnasium = pytest.importorskip("gymnasium")

from gymnasium.error import ResetNeeded  # noqa: E402
from gymnasium.utils.env_checker import check_env, data_equivalence  # noqa: E402

from bn_trainer.environments.spaces import decode_observation, encode_command  # noqa: E402

ALL_TASKS = ROBOT_TASKS + UNCOUPLED_TASKS
STOP, FORWARD = np.zeros(10), np.array([0.1, 0.1, *[0] * 8])
OPEN_TASK = {  # the robot drives along x at 0.01 m per tick
    "arena": {"walls": [[[0.2, -1], [0.2, 1]]]},
    "start": {"x": 0, "heading": 0},
    "errors": {"scale": 0},
    "time_limit": 5,
    "objective": {"reach": {"point": [0.1, 0], "within": 0.005}},
}
parametrise_forms = pytest.mark.parametrize("num_envs", [None, 1], ids=["single", "vector"])


def run_constant_action(environment, action):
    """Return the results of each step of the current episode."""
    action, steps = np.broadcast_to(action, environment.action_space.shape), []
    while not steps or not (steps[-1][2] or steps[-1][3]):
        steps.append(environment.step(action))
    return steps


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "backend"), [*((name, "kinematic") for name in ALL_TASKS), ("t_maze", "pybullet")]
)
def test_check_env_passes_without_warnings(name, backend):
    with make_env(name, backend=backend) as environment:
        check_env(environment)


@pytest.mark.parametrize(
    ("name", "backend"),
    [
        *((name, "kinematic") for name in ("t_maze", "phototaxis", "sequence")),
        ("t_maze", "pybullet"),
    ],
)
def test_controller_has_the_episode_of_evaluate(name, backend):
    controller, rewards, is_done = Controller.load(name), [], False
    with make_env(name, backend=backend) as environment:
        observation, _ = environment.reset(seed=3)
        while not is_done:
            action = encode_command(controller.step(decode_observation(observation)))
            observation, reward, terminated, truncated, info = environment.step(action)
            assert observation in environment.observation_space
            rewards.append(reward)
            is_done = terminated or truncated
    with closing(create_runner(environment.task, controller, backend)) as runner:
        expected = runner.record_episode(environment.get_trial()).outcome
    assert (info["error"], info["ticks"], info["failure"]) == expected
    assert info["is_success"] and terminated and len(rewards) == expected.ticks
    assert sum(rewards) == pytest.approx(-expected.error)


@pytest.mark.parametrize("name", ALL_TASKS)
def test_vector_episodes_equal_those_of_evaluate(name):
    """The environments end at different ticks, and some outlast the batch of their trial."""
    settings = {"errors.scale": 3, "time_limit": 8}
    if make_env(name).task.time_factor:
        settings["time_factor"] = None
    environment = make_env(name, num_envs=4, settings=settings)
    network = {"bias": "chaotic"}
    controllers = [sample_controller(name, seed, **network) for seed in range(4)]
    observations, _ = environment.reset(seed=1)
    trials, returns, episode_count = list(map(environment.get_trial, range(4))), np.zeros(4), 0
    is_done = np.zeros(4, bool)
    for step in range(170):
        if step % 8 == 0 and step < 160:  # uses up the sampled trials
            for _ in range(4):
                mask = np.arange(4) == 0
                observations, _ = environment.reset(options={"reset_mask": mask})
            trials[0], returns[0], is_done[0] = environment.get_trial(0), 0, False
            controllers[0].reset()
        readings = map(decode_observation, observations)
        actions = list(map(encode_command, map(Controller.step, controllers, readings)))
        observations, rewards, terminations, truncations, info = environment.step(actions)
        for index in np.flatnonzero(is_done):
            assert rewards[index] == info["ticks"][index] == 0
            trials[index], returns[index] = environment.get_trial(index), 0
            controllers[index].reset()
        is_done, returns = terminations | truncations, returns + rewards
        for index in np.flatnonzero(is_done):
            runner = create_runner(environment.task, controllers[index])
            expected = runner.record_episode(trials[index]).outcome
            assert tuple(info[key][index] for key in ("error", "ticks", "failure")) == expected
            assert info["variant"][index] == trials[index].variant
            assert returns[index] == pytest.approx(-expected.error)
            episode_count += 1
    assert episode_count >= 6 and observations in environment.observation_space


@pytest.mark.parametrize("name", ["clutter", "phototaxis_obstacles", "sequence"])
def test_vector_steps_equal_those_of_a_single_environment(name, monkeypatch):
    vector, single = make_env(name, num_envs=2), make_env(name)
    observations, _ = vector.reset(seed=2)
    trials = TrialBatch.from_trial(vector.get_trial(1))
    monkeypatch.setattr(type(single.task), "sample_trials", lambda *_: trials)
    assert np.array_equal(single.reset()[0], observations[1])
    monkeypatch.undo()
    rng = np.random.default_rng(0)
    for _ in range(300):
        actions = np.hstack([rng.uniform(-0.05, 0.2, (2, 2)), rng.random((2, 8)) * 0.55])
        *arrays, infos = vector.step(actions)
        *values, info = single.step(actions[1])
        assert all(map(np.array_equal, values, (array[1] for array in arrays)))
        assert info == {key: infos[key][1] for key in infos if not key.startswith("_")}
        if values[2] or values[3]:
            break


@parametrise_forms
def test_seed_determines_later_episodes(num_envs):
    first, second = (make_env("clutter", num_envs=num_envs) for _ in range(2))
    second.reset(seed=7)
    episodes = []
    for environment in first, second:
        episodes.append([])
        for seed in 1, None:
            observation, _ = environment.reset(seed=seed)
            episodes[-1].append([observation, *run_constant_action(environment, FORWARD)[-1]])
    assert data_equivalence(*episodes, exact=True)
    assert not data_equivalence(*episodes[0])


@parametrise_forms
def test_returned_arrays_are_never_reused(num_envs):
    environment = make_env(OPEN_TASK, num_envs=num_envs, settings={"objective.reach.point": [1, 0]})
    first, _ = environment.reset(seed=1)
    expected, steps = first.copy(), run_constant_action(environment, FORWARD)
    assert steps[-1][0].flat[0] < first.flat[0]  # the robot is at the wall
    later_observations = [step[0] for step in steps] + [environment.reset()[0]]
    assert np.array_equal(first, expected)
    assert not any(np.shares_memory(first, other) for other in later_observations)
    assert steps[-1][3] and not steps[-2][3] and steps[-1][4]["ticks"] == len(steps)


@parametrise_forms
@pytest.mark.parametrize(
    ("action", "settings", "expected"),
    [
        (STOP, {"time_limit": 1}, (10, False, True, "time")),
        (FORWARD, {}, (10, True, False, "")),
        (FORWARD, {"time_limit": 1}, (10, True, False, "")),
        (FORWARD, {"time_limit": 1, "objective.stop_at_goal": False}, (10, False, True, "")),
        (FORWARD, {"objective": {"no_contact": {}}}, (17, True, False, "wall")),
        (FORWARD, {"objective": {"no_contact": {}}, "time_limit": 1.7}, (17, True, False, "wall")),
    ],
)
def test_only_the_time_limit_truncates(num_envs, action, settings, expected):
    environment = make_env(OPEN_TASK, num_envs=num_envs, settings=settings)
    environment.reset(seed=0)
    steps = run_constant_action(environment, action)
    _, _, terminated, truncated, info = steps[-1]
    assert (len(steps), terminated, truncated, info["failure"]) == expected
    assert info["is_success"] == (not expected[-1])


@parametrise_forms
def test_objective_function_is_added_to_the_last_reward(num_envs):
    environment = make_env(OPEN_TASK, num_envs=num_envs, objective=len)
    environment.reset(seed=0)
    rewards = [step[1] for step in run_constant_action(environment, FORWARD)]
    assert np.ravel(rewards) == pytest.approx([-0.9, *[0.1] * 8, 0.1 - 10])


def test_pybullet_has_a_vector_form():
    with closing(make_env(OPEN_TASK, num_envs=2, backend="pybullet")) as environment:
        environment.reset(seed=0)
        for _ in range(3):
            *_, info = environment.step([FORWARD, STOP])
    assert info["error"] == pytest.approx([0.7, 1], abs=0.05)


def test_statistics_wrapper_reports_the_negated_error():
    vector = make_env("t_maze", num_envs=8, settings={"time_limit": 1})
    environment = gymnasium.wrappers.vector.RecordEpisodeStatistics(vector)
    environment.reset(seed=0)
    for _ in range(21):  # two episodes, and the reset between them
        *_, info = environment.step(np.zeros((8, 10), np.float32))
    assert info["episode"]["r"] == pytest.approx(-info["error"])
    assert info["episode"]["l"].tolist() == [10] * 8 and set(info["variant"]) == {0, 1}


@parametrise_forms
def test_copy_is_a_new_environment_of_the_same_task(num_envs):
    environment = make_env("t_maze", num_envs=num_envs)
    expected = environment.reset(seed=4)
    for other in copy.deepcopy(environment), pickle.loads(pickle.dumps(environment)):
        with pytest.raises(ResetNeeded):
            other.step(other.action_space.sample())
        assert data_equivalence(other.reset(seed=4), expected, exact=True)


def test_step_after_the_end_is_refused():
    environment = make_env(OPEN_TASK)
    environment.reset()
    run_constant_action(environment, FORWARD)
    with pytest.raises(ResetNeeded):
        environment.step(STOP)


@parametrise_forms
def test_invalid_action_or_option_is_refused(num_envs):
    environment = make_env(OPEN_TASK, num_envs=num_envs)
    environment.reset()
    with pytest.raises(InputError, match=r"expected the shape \(.*10,?\), not \(2,\)"):
        environment.step([0.1, 0.1])
    with pytest.raises(InputError, match=r"0\]: expected a finite number, not nan"):
        environment.step(np.full(environment.action_space.shape, np.nan))
    with pytest.raises(InputError, match="expected numbers"):
        environment.step("forward")
    with pytest.raises(InputError, match="options: "):
        environment.reset(options={"reset_mask": [1, 2]})


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("paper/reach", {}, "has no robot"),
        ("t_maze", {"num_envs": 0}, "num_envs: expected an integer"),
        ("t_maze", {"backend": "bullet"}, "did you mean 'pybullet'"),
        ("t_maze", {"settings": {"network.nodes": 30}}, "has no network"),
        ("t_maze", {"settings": {"check.trials": 5}}, "computes no verdict"),
    ],
)
def test_invalid_argument_is_refused(name, options, message):
    with pytest.raises(InputError, match=message):
        make_env(name, **options)


def test_only_make_env_requires_gymnasium():
    script = (
        "import sys; sys.modules['gymnasium'] = None\n"
        "from bn_trainer import evaluate, make_env, make_problem\n"
        "make_env('t_maze')"
    )
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "InputError: make_env: needs Gymnasium" in process.stderr and "[gym]" in process.stderr
