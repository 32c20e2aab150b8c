import threading

import numpy as np
import pytest
from support import QUICK_CHECK, UNCOUPLED_TASKS, build_wired_controller, create_runner

from bn_controller import Controller, Rule
from bn_controller.gate import find_refusal_reason
from bn_trainer import evaluate, load_task, train
from bn_trainer.core.options import ExecutionOptions
from bn_trainer.optimisation.led_network import build_led_rules
from bn_trainer.tasks.registry import create_task_kind
from bn_trainer.verification.claims import prove_claims
from epuck_sim.world.schema import COLOURS

SHORT_RUN = {"check.trials": 20, "check.pybullet_trials": 0, "search.patience": 60}


def get_result(run):
    return run.controller.network, run.history, run.evaluations


@pytest.mark.parametrize("name", UNCOUPLED_TASKS)
@pytest.mark.parametrize("wheels", [(), ("left",), ("left", "right")])
def test_shipped_task_fails_most_trials_with_constant_outputs(name, wheels):
    task = load_task(name)
    rules = {f"{wheel}_forward": Rule((), "1") for wheel in wheels}
    assert evaluate(build_wired_controller(task, **rules), task, trials=100).success_rate < 0.25


def test_t_maze_is_solved_with_its_cue_and_passes_the_gate(tmp_path):
    run = train("t_maze", out=tmp_path)
    controller = Controller.load(tmp_path)
    assert run.solved
    assert find_refusal_reason(controller) == ""
    assert set(controller.coupling.inputs) < set(run.task.coupling.inputs)
    ablation = controller.origin["scores"]["ablation"]
    assert (ablation["proximity"], ablation["ground"]) == (0, pytest.approx(0.45, abs=0.06))


def test_result_is_independent_of_shortcuts_jobs_and_interruption(tmp_path):
    def run_training(name, shortcuts=True, **options):
        settings = SHORT_RUN | {"search.shortcuts": shortcuts}
        return train("clutter", out=tmp_path / name, evaluations=400, settings=settings, **options)

    expected, stop = get_result(run_training("expected", jobs=1)), threading.Event()
    assert get_result(run_training("plain", shortcuts=False, jobs=2)) == expected
    run_training("resumed", stop=stop, progress=lambda now: now.evaluations > 150 and stop.set())
    assert get_result(train(out=tmp_path / "resumed", resume=True)) == expected


def test_stated_nodes_and_in_degree_are_upper_bounds(tmp_path):
    settings = SHORT_RUN | {"network.nodes": 6, "network.k": 2}
    network = train(
        "wall_following", out=tmp_path, evaluations=600, settings=settings
    ).controller.network
    assert len(network) <= 6
    assert max(len(rule.inputs) for rule in network.rules.values()) == 2


def test_python_term_guides_rule_search(tmp_path):
    def count_left_turns(path):
        return float((path["right"] > path["left"]).mean())

    task = load_task("obstacle_avoidance").model_dump(
        include={"arena", "objective"}, exclude_none=True
    )
    task |= {"start": {"x": 0.5, "heading": [190, 210]}, "time_limit": 40}
    settings = QUICK_CHECK | {"auto.screening": 30}
    run = train(task, out=tmp_path, objective=count_left_turns, settings=settings, evaluations=3000)
    assert run.solved
    assert set(run.verdict.ablation) == {"proximity"}


def test_verdict_names_a_sense_that_the_controller_does_without():
    controller = Controller.load("t_maze")
    task = load_task("t_maze", QUICK_CHECK | {"arena.lamps": [{"position": [0, 0.3]}]})
    verdict = create_task_kind(task).compute_verdict(controller, 0, ExecutionOptions())
    assert verdict.ablation == {"proximity": 0, "light": 1, "ground": 0.5}
    assert [sentence.split(" sense")[0] for sentence in verdict.describe_ablation()[1:]] == [
        "The controller does without its light"
    ]


def test_led_stage_is_derived_and_the_path_must_reach_the_first_colour(tmp_path):
    task = {
        "arena": {"patches": [{"centre": [0, 0.4], "size": [3, 0.5], "colour": "black"}]},
        "start": {"x": 0, "y": 0, "heading": [-10, 10]},
        "time_limit": 30,
        "objective": {"led_rule": {"sequence": ["black"]}},
    }
    run = train(task, out=tmp_path, settings=QUICK_CHECK | {"auto.screening": 100})
    assert run.solved
    assert list(dict.fromkeys(row.stage for row in run.history)) == ["drive", "signal"]
    assert run.controller.network.rules["leds"] == Rule(("black",), "01")


def test_phototaxis_controller_tolerates_evenly_spaced_light_sensors():
    task = load_task("phototaxis")
    trials = task.sample_trials(300, np.random.default_rng(0))
    bearings = np.radians(-22.5 - 45 * np.arange(8))
    robots = trials.robot_parameters
    robots["light_cos"], robots["light_sin"] = np.cos(bearings), np.sin(bearings)
    outcomes = create_runner(task, Controller.load("phototaxis")).run_episodes(trials)
    assert (outcomes["failure"] == 0).mean() >= 0.95


def test_search_ends_when_weights_decide_success(tmp_path):
    task = {
        "arena": {"enclosure": [2, 2]},
        "start": {"x": [0.8, 1.2], "y": [0.8, 1.2]},
        "time_limit": 40,
        "objective": {"distance": {"metres": 0.5}, "no_contact": {}, "stop_at_goal": False},
        "success": {"terms": ["distance"], "error_below": 0.2},
    }
    assert train(task, out=tmp_path, evaluations=500, settings=QUICK_CHECK).solved


def test_minimised_network_keeps_the_node_limit(tmp_path):
    task = {
        "arena": {"enclosure": [1, 1]},
        "start": {"x": [0.3, 0.7], "y": [0.3, 0.7]},
        "time_limit": 30,
        "objective": {"distance": {"metres": 0.8}, "no_contact": {}},
    }
    settings = QUICK_CHECK | {"network.nodes": 4, "auto.screening": 20}
    run = train(task, out=tmp_path, seed=2, evaluations=400, settings=settings)
    assert len(run.controller.network) <= 4


@pytest.mark.parametrize("floor", COLOURS)
@pytest.mark.parametrize("indices", [[0], [1], [0, 1], [1, 0], [0, 0, 1], [1, 1, 0, 1, 0]])
def test_built_led_network_is_proved_for_any_sequence(floor, indices):
    colours = [colour for colour in COLOURS if colour != floor]
    sequence = [colours[index] for index in indices]
    settings = {"arena.floor": floor, "arena.stripes.colours": colours}
    task = load_task("sequence", settings | {"objective.led_rule.sequence": sequence})
    controller = build_wired_controller(task, **build_led_rules(task, task.search_stages[1]))
    assert [proof.outcome for proof in prove_claims(controller, task)] == ["proved"]
