"""Swarms through the public functions."""

import copy
import ctypes
import io
import json
import shutil
import subprocess
import threading

import numpy as np
import pytest
from PIL import Image
from support import run_bn_epuck, sample_trial
from support.swarm import ROOM, build_recruiter

import bn_trainer
from bn_controller import Controller, InputError, Readings
from bn_controller.gate import find_refusal_reason
from bn_trainer import evaluate, load_task, train
from bn_trainer.api.preview import render_preview
from bn_trainer.api.replay import render_replay
from bn_trainer.export.c_source import generate_c_source
from bn_trainer.optimisation.training_set import (
    TrainingSet,
    decode_training_set,
    encode_training_set,
)
from epuck_sim.backends.registry import create_simulator

BUDGET = 1000


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return train(ROOM, out=tmp_path_factory.mktemp("swarm") / "run", evaluations=BUDGET, jobs=1)


def test_auto_beats_a_random_walk_within_its_budget(run):
    assert run.solved and 0.8 * BUDGET < run.evaluations <= BUDGET
    assert list(run.results) == ["kinematic", "pseudo reality", "random walk"]
    medians = [result.measures["median_score"] for result in run.results.values()]
    assert medians[0] > 2 * medians[2] and medians[0] != medians[1]
    assert run.verdict.ablation["ground"] < medians[0]
    page = (run.folder / "report.html").read_text()
    assert "Median score" in page and "pseudo reality" in page


def test_result_is_the_same_on_two_cores_and_after_a_resume(run, tmp_path):
    stop = threading.Event()

    def stop_halfway(progress):
        if progress.evaluations > BUDGET / 2:
            stop.set()

    stopped = train(
        ROOM, out=tmp_path, evaluations=BUDGET, jobs=2, stop=stop, progress=stop_halfway
    )
    assert stopped.outcome == "stopped"
    resumed = train(out=tmp_path, resume=True, jobs=2)
    assert resumed.controller.network.rules == run.controller.network.rules
    assert resumed.history == run.history


def test_a_score_that_no_search_reached_is_not_solved(tmp_path):
    untrained = train(ROOM, out=tmp_path / "a", evaluations=1)
    assert not untrained.solved and "random walk" in untrained.verdict.diagnosis[0]
    demanding = train(ROOM, out=tmp_path / "b", evaluations=1, settings={"check.score": 700})
    assert not demanding.solved and "check.score" in demanding.verdict.diagnosis[0]


def test_minimise_removes_nodes_and_keeps_the_score(run, tmp_path):
    large = train(
        ROOM, out=tmp_path / "large", algorithm="sd", evaluations=1, initial=run.controller
    )
    small = bn_trainer.minimise(large.controller, out=tmp_path / "small", evaluations=BUDGET)
    assert len(small.controller.network) < len(large.controller.network)
    means = [each.results["kinematic"].measures["mean_score"] for each in (small, large)]
    assert means[0] > 0.85 * means[1]


def test_auto_solves_a_task_without_a_score_for_every_robot(tmp_path):
    settings = {"robots": 2, "objective": {"visit": {"zones": ["spot"]}}, "time_limit": 100}
    settings |= {
        "auto.screening": 100,
        "check.share": 0.9,
        "search.evaluations": 1500,
        "auto.minimise": False,
    }
    assert train(ROOM, out=tmp_path, settings=settings).solved


def test_checkpoint_keeps_swarms_and_lamps():
    task = load_task("swarm/decision")
    trials = task.sample_trials(3, np.random.default_rng(0))
    restored = decode_training_set(
        encode_training_set(TrainingSet(trials)), task.arena.world
    ).trials
    assert restored.swarms.tobytes() == trials.swarms.tobytes()
    assert restored.robot_parameters.tobytes() == trials.robot_parameters.tobytes()
    assert restored.worlds[0].lamps.tolist() == task.arena.world.lamps.tolist()


def test_evaluate_gives_one_score_per_trial_and_counts_robot_ticks(run):
    result = json.loads(run_bn_epuck("evaluate", run.folder, "--trials", 7, "--json").stdout)
    assert len(result["scores"]) == 7 and result["ticks"] == 7 * 5 * 150
    assert result["measures"]["median_score"] == np.median(result["scores"])


def test_each_robot_gets_a_copy_of_a_policy_object(run):
    class Wrapper:
        def __init__(self):
            self.controller = copy.deepcopy(run.controller)

        def reset(self):
            self.controller.reset()

        def step(self, readings):
            return self.controller.step(readings)

    assert evaluate(Wrapper(), ROOM, trials=2).scores == evaluate(run.controller, trials=2).scores


def test_backends_give_similar_scores():
    scores = [
        np.mean(evaluate(build_recruiter(), trials=4, backend=backend, jobs=1).scores)
        for backend in ("kinematic", "pybullet")
    ]
    assert scores[0] > 50 and scores[1] == pytest.approx(scores[0], rel=0.4)


def test_explain_replay_and_preview_show_the_swarm():
    controller = build_recruiter()
    assert "Broadcast:\n  if white: on" in "\n".join(bn_trainer.explain(controller).summary_lines)
    with Image.open(io.BytesIO(render_replay(controller, settings={"time_limit": 2}))) as gif:
        assert gif.n_frames == 20
    assert render_preview(ROOM, trials=1) != render_preview(ROOM | {"robots": 4}, trials=1)


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
def test_exported_c_equals_the_controller(tmp_path):
    controller, simulator = build_recruiter(), create_simulator("kinematic", 0.1)
    (source := tmp_path / "swarm.c").write_text(generate_c_source(controller))
    flags = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic", "-shared", "-fPIC"]
    subprocess.run(["gcc", *flags, source, "-o", tmp_path / "swarm.so"], check=True)
    library, state = ctypes.CDLL(tmp_path / "swarm.so"), ctypes.create_string_buffer(100)
    wheels, leds, broadcast = (ctypes.c_float * 2)(), ctypes.c_ubyte(), ctypes.c_ubyte()
    simulator.reset(sample_trial(load_task(ROOM), 3))
    commands = set()
    for index in [*range(5)] * 150:  # the controller has no memory
        readings = simulator.read_sensors(index)
        arrays = [(ctypes.c_float * len(values))(*values) for values in vars(readings).values()]
        library.bn_step_swarm(state, *arrays, wheels, ctypes.byref(leds), ctypes.byref(broadcast))
        commands.add(command := controller.step(readings))
        assert [*wheels, broadcast.value] == pytest.approx(
            [command.left, command.right, int(command.broadcast)]
        )
        if index == 4:
            simulator.step(*(controller.step(simulator.read_sensors(i)) for i in range(5)))
    assert len(commands) >= 4


def test_readings_without_neighbours_hear_no_robot():
    command = build_recruiter().step(Readings([1.0] * 8, [0.0] * 8, [0.5] * 3))
    assert (command.left, command.right, command.broadcast) == (0.12, 0.12, False)


def test_gate_refuses_a_board_and_a_preset():
    assert "range-and-bearing board" in find_refusal_reason(build_recruiter())
    controller = Controller.load("sequence")
    controller.origin["task"]["errors"] = {"preset": "gianduja"}
    assert "errors.preset" in find_refusal_reason(controller)


def test_another_preset_replaces_that_of_a_saved_task():
    saved = load_task("swarm/stop", {"errors.wheel_noise": 0.1}).as_dict()
    errors = load_task(saved, {"errors.preset": "pseudo_reality"}).errors
    assert (errors.packet_loss, errors.light_offset, errors.wheel_noise) == (0.9, 0.9, 0.1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"robots": 60}, "start: no room for 60 robots, only for about"),
        ({"robots": 10_000}, "start: no room for 10,000 robots"),
        ({"robots": 10_001}, "robots: .* 10000"),
        ({"robots": 0}, "robots"),
        (
            {"coupling": {"outputs": {"left": {"wheel": "left"}}}, "speed": 0.1},
            "speed: has no effect",
        ),
        ({"objective.occupy.zone": "sport"}, "did you mean 'spot'"),
        ({"errors.preset": "argos"}, "errors.preset: .*gianduja"),
        ({"auto.genome": "tables"}, "auto.genome: for a score"),
        ({"auto.screening": 5}, "auto.screening: has no effect"),
        ({"start.radius": 0.01, "start.distance": 0.01}, "either `radius` or `distance`"),
    ],
)
def test_invalid_swarm_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        load_task(ROOM, settings)


def test_outside_optimiser_gets_the_errors_of_a_swarm():
    problem = bn_trainer.make_problem(ROOM)
    genomes = np.random.default_rng(0).integers(0, 2, (8, problem.genome_length))
    errors = problem.evaluate_genomes(genomes)
    assert 0 < errors.min() < errors.max() <= 1
    assert problem.evaluate_genomes(genomes[::-1]).tolist() == errors[::-1].tolist()


def test_environment_refuses_a_swarm():
    with pytest.raises(InputError, match="an environment has one robot"):
        bn_trainer.make_env(ROOM)
