"""`visit`, `avoid`, `stop`, `near_wall` and the stall cut-off, on scripted and random episodes."""

import itertools

import numpy as np
import pytest
from support import UNCOUPLED_TASKS, build_wired_controller, sample_controller, sample_trial

from bn_controller.epuck import Command
from bn_controller.network import Rule
from bn_trainer import load_task
from bn_trainer.core.options import ExecutionOptions
from bn_trainer.episodes.episode import EpisodeConfig
from bn_trainer.episodes.python_rollout import EpisodeScorer, run_episode
from bn_trainer.episodes.runner import EpisodeRunner, run_trials
from bn_trainer.objective.registry import FAILURE_CAUSES
from epuck_sim.backends.kinematic import KinematicSimulator

# The robot faces +x at x = 0.2, 0.063 m from a wall. Zone a spans x = 0.4 to 0.6, and b 0.9 to 1.1.
TASK = {
    "arena": {
        "enclosure": [3, 1],
        "zones": {
            "a": {"centre": [0.5, 0.1], "radius": 0.1},
            "b": {"centre": [1, 0.1], "size": [0.2, 0.2]},
            "home": {"centre": [0.2, 0.1], "radius": 0.05},
        },
    },
    "start": {"x": 0.2, "y": 0.1, "heading": 0},
    "errors": {"scale": 0},
    "time_limit": 100,
}
STOP = {"stop": {"zone": "a", "seconds": 1}}
NEAR_WALL = {"near_wall": {"within": 0.07, "share": 0.9}}


def drive(metres):
    """Commands that move 3 mm a tick, so that no tick ends on a zone's boundary."""
    return [Command(*[np.sign(metres) * 0.03] * 2)] * round(abs(metres) / 0.003)


def wait(ticks):
    return [Command()] * ticks


def run_script(objective, commands, for_search=False, **sections):
    """The error, tick count, failure cause and zone name. The robot then turns on the spot."""
    task = load_task(TASK | {"objective": objective} | sections)
    config, simulator = EpisodeConfig.from_task(task), KinematicSimulator(task.tick)
    simulator.reset(sample_trial(task))
    scorer = EpisodeScorer(config.for_search() if for_search else config, simulator.robots[0])
    script = itertools.chain(commands, itertools.repeat(Command(-0.05, 0.05)))
    while not scorer.done:
        simulator.step(next(script))
        scorer.record_tick()
    episode = scorer.build_episode()
    return *episode.outcome, [*task.arena.zone_names, None][episode.zone]


def visit(*zones, repeat=1):
    return {"visit": {"zones": list(zones), "repeat": repeat}}


@pytest.mark.parametrize(
    ("objective", "commands", "expected"),
    [
        (visit("a", "b"), drive(0.9), (0, 234, "", None)),
        (visit("a", "b"), drive(0.102) + drive(-0.102), (0.745, 1000, "visit", "a")),
        (visit("b", "a"), drive(0.72), (0.5, 1000, "visit", "a")),
        (visit("a", "b", repeat=2), drive(0.72) + drive(-0.36), (0.25, 1000, "visit", "b")),
        (visit("home"), wait(1000), (1, 1000, "visit", "home")),
        (visit("home", "a"), drive(0.3), (0, 67, "", None)),
        (
            visit("a", repeat=2),
            drive(0.21) + (drive(-0.06) + drive(0.06)) * 9,
            (0.5, 1000, "visit", "a"),
        ),
        (visit("a", repeat=2), drive(0.21) + drive(-0.09) + drive(0.09), (0, 127, "", None)),
        (visit("b") | {"avoid": {"zones": ["a"]}}, drive(0.9), (1.713, 67, "avoid", "a")),
        ({"avoid": {"zones": ["b", "a"]}}, drive(0.18), (0, 1000, "", None)),
        (STOP, drive(0.3) + wait(10), (0, 110, "", "a")),
        (STOP, (drive(0.15) + wait(9)) * 2, (0.7, 1000, "stop", "a")),
        (STOP, drive(0.102), (0.847, 1000, "stop", "a")),
        (STOP, drive(0.102) + wait(10), (0.492, 44, "stop", "a")),
        (STOP, drive(0.9) + wait(10), (0.9, 310, "stop", "a")),
        ({"stop": {"zone": "home", "seconds": 1}}, wait(10), (0, 10, "", "home")),
        (STOP | visit("b"), drive(0.3) + wait(10), (0.671, 110, "visit", "b")),
        (STOP | visit("b"), drive(0.72) + drive(-0.42) + wait(10), (0, 390, "", "a")),
        ({"reach": {"point": "b", "within": 0.04}}, drive(0.9), (0.0475, 254, "", None)),
        (NEAR_WALL | visit("b"), drive(0.9), (0, 234, "", None)),
        (NEAR_WALL, wait(1000), (0.9, 174, "near_wall", None)),
        (NEAR_WALL, (drive(0.06) + drive(-0.06)) * 25, (0.9, 174, "near_wall", None)),
        (NEAR_WALL, drive(0.09) + wait(1000), (0.408, 199, "near_wall", None)),
        ({"near_wall": {"within": 0.06}}, drive(0.9), (0.9, 101, "near_wall", None)),
    ],
)
def test_scripted_episode_has_expected_outcome(objective, commands, expected):
    error, *others = run_script(objective, commands)
    assert (error, *others) == (pytest.approx(expected[0], abs=0.004), *expected[1:])


@pytest.mark.parametrize(("within", "failure"), [(0.455, "near_wall"), (0.465, "")])
def test_near_wall_is_exact_beyond_the_query_radius(within, failure):
    objective = {"near_wall": {"within": within}, "distance": {"metres": 0.5}}
    start = {"x": 1, "y": 0.5, "heading": 0}
    assert run_script(objective, drive(0.6), start=start)[2] == failure


def test_actuation_delay_is_no_stop():
    objective = {"stop": {"zone": "a", "seconds": 0.1}}
    task = load_task(TASK | {"objective": objective, "errors": {"delay": 7}, "time_limit": 2})
    forward = build_wired_controller(task, left_forward=Rule((), "1"), right_forward=Rule((), "1"))
    trials = task.sample_trials(20, np.random.default_rng(0))
    outcomes = run_trials(EpisodeConfig.from_task(task), forward, trials, ExecutionOptions())
    assert trials.robot_parameters["delay"].any() and (outcomes["ticks"] == 20).all()


def test_search_config_ends_only_stalls_that_would_fail():
    assert run_script(visit("b"), drive(0.06), for_search=True)[1:3] == (14 + 128, "visit")
    assert run_script({"reach": {"point": "b"}}, [], for_search=True)[1:3] == (128, "time")
    long_stop = {"stop": {"zone": "a", "seconds": 30}}
    assert run_script(long_stop, drive(0.3) + wait(300), for_search=True)[1:3] == (400, "")
    met_goal = visit("a") | {"stop_at_goal": False}
    assert run_script(met_goal, drive(0.3), for_search=True)[1:3] == (1000, "")
    optional_goal, success = visit("b") | {"no_contact": {}}, {"terms": ["no_contact"]}
    assert run_script(optional_goal, [], for_search=True, success=success)[1] == 1000


def test_search_config_is_a_copy_with_capped_weights_in_every_variant():
    config = EpisodeConfig.from_task(load_task("t_maze"))
    for objectives, weight in (config.for_search().objectives, 0.1), (config.objectives, 1):
        weights = [objectives[name]["weight"].tolist() for name in ("avoid", "no_contact", "visit")]
        assert weights == [[weight] * 2, [weight] * 2, [1, 1]]


def sample_reactive_controller(task, rng):
    """It drives forward until an input or two change a wheel, so that many ticks are skipped."""
    names = [name for name in task.coupling.inputs if not name.startswith("lamp")]
    rules = {
        output: Rule(tuple(rng.choice(names, 2, replace=False).tolist()), table)
        for output in task.coupling.outputs
        for table in [str(int("forward" in output)) + "".join(rng.choice(["0", "1"], 3))]
    }
    return build_wired_controller(task, **rules)


@pytest.mark.parametrize("name", UNCOUPLED_TASKS)
def test_skipping_rollout_matches_stepwise_episode(name):
    settings = {"auto.genome": "tables", "time_limit": 40, "objective.no_contact.stops": False}
    task, rng = load_task(name, settings), np.random.default_rng(0)
    dark_inputs = [name for name in task.coupling.inputs if not name.startswith("lamp")]
    coupling = task.coupling.select_nodes([*dark_inputs, *task.coupling.outputs])
    dark_task = task.model_copy(update={"coupling": coupling})  # light inputs forbid skipping
    controllers = [sample_reactive_controller(dark_task, rng) for _ in range(12)]
    controllers += [sample_controller(task, seed, bias="chaotic") for seed in range(3)]
    config, simulator, errors = EpisodeConfig.from_task(task), KinematicSimulator(task.tick), set()
    for controller, episode_config in itertools.product(controllers, [config, config.for_search()]):
        runner = EpisodeRunner(episode_config, controller, ExecutionOptions())
        batch = task.sample_trials(4, rng)
        outcomes, trials = runner.run_episodes(batch).tolist(), batch.list_trials()
        assert outcomes == [runner.record_episode(trial).to_row() for trial in trials]
        assert outcomes[0] == run_episode(simulator, controller, trials[0], episode_config).to_row()
        errors |= {error for error, *_ in outcomes}
    assert len(errors) > 20


@pytest.mark.parametrize("backend", ["kinematic", "pybullet"])
def test_each_trial_is_scored_by_its_variant_in_its_own_world(backend):
    pillar = {"centre": [[0.3, 0.35], 0.1], "radius": 0.02}
    variants = [
        {},
        {"arena.obstacles": [pillar]},
        {"objective.avoid": {"zones": ["a"]}},
        {"objective.visit": None, "objective.stop": {"zone": "home"}, "start.x": 0.6},
    ]
    sections = {
        "objective": visit("b") | {"no_contact": {}},
        "variants": variants,
        "time_limit": 16,
    }
    task = load_task(TASK | sections)
    forward = build_wired_controller(task, left_forward=Rule((), "1"), right_forward=Rule((), "1"))
    trials = task.sample_trials(8, np.random.default_rng(0))
    outcomes = run_trials(EpisodeConfig.from_task(task), forward, trials, ExecutionOptions(backend))
    assert outcomes["variant"].tolist() == trials.variants.tolist()
    results = sorted((row.variant, FAILURE_CAUSES[row.failure]) for row in outcomes)
    assert results == sorted(2 * list(enumerate(["", "wall", "avoid", "stop"])))
