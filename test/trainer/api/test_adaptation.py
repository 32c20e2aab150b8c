"""Online adaptation, in simulation and through `AdaptiveController.step`."""

import json
import math

import numpy as np
import pytest
from support import build_wired_controller, run_bn_epuck, sample_trial

from bn_controller import Controller, InputError, Readings
from bn_controller.adaptation.controller import AdaptiveController
from bn_controller.gate import find_refusal_reason
from bn_controller.network import Rule
from bn_trainer import adapt, load_task, run_study
from bn_trainer.api.adaptation import build_random_controller
from bn_trainer.episodes.adaptation import run_adaptation
from bn_trainer.episodes.episode import EpisodeConfig
from epuck_sim.backends.registry import create_simulator
from epuck_sim.trials import TrialBatch

TASK = load_task("navigation")
DEAD_LEFT = {"faults": [{"sense": "proximity", "sensors": [6, 7], "at": 60}]}
FORWARD = build_wired_controller(TASK, left=Rule((), "1"), right=Rule((), "1"))
ONE_SIDED = build_wired_controller(
    TASK, left=Rule((), "1"), right=Rule(("near_6", "near_1"), "1000")
)


def read_obstacle(sensor, distance):
    return Readings([distance if i == sensor else math.inf for i in range(8)], [0] * 8, [1] * 3)


def measure_median(tmp_path, controller, **options):
    results = [adapt(controller, seed=s, out=tmp_path / str(s), **options) for s in range(7)]
    return [
        np.median([np.mean(getattr(r, n).scores) for r in results]) for n in ("before", "after")
    ]


def test_damaged_controller_recovers(tmp_path):
    before, after = measure_median(tmp_path, ONE_SIDED, settings=DEAD_LEFT)
    assert before < 0.25 and after > 0.55


def test_healthy_controller_keeps_its_score(tmp_path):
    before, after = measure_median(tmp_path, "navigation")
    assert after > 0.98 * before > 0.8


def test_random_network_learns_within_an_hour(tmp_path):
    before, after = measure_median(tmp_path, "random", minutes=60)
    assert before < 0.3 and after > 0.55


@pytest.mark.parametrize("name", ["navigation", "phototaxis", "t_maze"])
def test_it_starts_as_the_same_function(name):
    original, rng = Controller.load(name), np.random.default_rng(0)
    incumbent = AdaptiveController(original).build_incumbent()
    for _ in range(300):
        readings = Readings(rng.uniform(0, 0.2, 8), rng.random(8), rng.random(3))
        assert incumbent.step(readings) == original.step(readings)


@pytest.mark.parametrize(
    ("method", "name"), [("repair", "phototaxis"), ("repair", ""), ("rewiring", "")]
)
def test_compiled_adaptation_equals_steps_in_the_simulator(method, name):
    task = load_task(
        "navigation", DEAD_LEFT | {"search": {"algorithm": "sd"}, "network": {"nodes": 20}}
    )
    initial = Controller.load(name) if name else build_random_controller(task, 0)
    compiled, stepped = (AdaptiveController(initial, method, 1) for _ in range(2))
    trial, simulator, scores = sample_trial(task), create_simulator("kinematic", 0.1), []
    config = EpisodeConfig.from_task(task)
    epochs = list(run_adaptation(compiled, config, TrialBatch.from_trial(trial), 4000))
    simulator.reset(trial)
    for _ in range(4000):
        simulator.step(stepped.step(simulator.read_sensors()))
        scores += [stepped.loop.status.last_score] * (not stepped.loop.status.tick_count)
    assert len(scores) >= 3 and scores == [epoch.sensed_score for epoch in epochs]
    assert stepped.build_incumbent().network.rules == compiled.build_incumbent().network.rules


def test_reflex_overrides_a_network_that_drives_at_an_obstacle():
    controller = AdaptiveController(FORWARD)
    commands = [
        controller.step(read_obstacle(*arguments))
        for arguments in ((0, 0.04), (3, 0.01), (0, 0.01), (7, 0.01))
    ]
    assert [(c.left, c.right) for c in commands] == [(0.021, 0.021)] * 2 + [(-0.021, 0.021)] * 2
    assert controller.loop.status.loss > 4


def test_command_saves_a_new_unverified_controller(tmp_path):
    ONE_SIDED.save(path := tmp_path / "original.json")
    text = path.read_text()
    result = json.loads(run_bn_epuck("adapt", path, "--minutes", 5, "--json", cwd=tmp_path).stdout)
    adapted = Controller.load(tmp_path / result["controller"])
    assert len(result["epoch_scores"]) >= 2 and path.read_text() == text
    assert adapted.origin["task"]["name"] == "navigation" and find_refusal_reason(adapted)


def test_study_runs_the_published_method(tmp_path):
    study = {"task": "navigation", "runs": 2, "adaptation": {"method": "rewiring", "minutes": 60}}
    study |= {"settings": {"algorithm": "sd", "nodes": 30}, "factors": {"bias": [0.5, 0.79]}}
    results = run_study(study, out=tmp_path, jobs=1)
    for group in results.groups.values():
        assert group["evaluations"].tolist() == [30, 30] and 0 < group["record"].max() <= 1
    assert (tmp_path / "report.html").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"minutes": 0}, "minutes: expected over 0"),
        ({"minutes": math.nan}, "minutes: expected over 0"),
        ({"method": "repare"}, "did you mean 'repair'"),
        ({"method": "rewiring"}, "starts from a random network"),
        ({"task": "t_maze"}, "the objective `navigate`"),
        ({"settings": {"network.nodes": 30}}, "network.nodes: has no effect"),
    ],
)
def test_invalid_arguments_are_refused_before_any_file_is_written(tmp_path, arguments, message):
    with pytest.raises(InputError, match=message):
        adapt("navigation", out=tmp_path / "run", **arguments)
    assert not (tmp_path / "run").exists()
