import threading

import numpy as np
import pytest
from support import QUICK_CHECK, STAGED_SEQUENCE, run_bn_epuck

from bn_controller import Controller, InputError, Network
from bn_controller.bnet import to_bnet
from bn_trainer import train

SHORT_SCREENING = QUICK_CHECK | {"auto.screening": 20}
STEERING = "left_forward, !wall_front_right\nright_forward, !wall_front_left\n"


def list_commands(controller, names):
    """Run on seeded random values of the inputs `names`; other inputs are 0."""
    controller.reset()
    bits = [
        1 << list(controller.coupling.inputs).index(name)
        if name in controller.coupling.inputs
        else 0
        for name in names
    ]
    rows = np.random.default_rng(0).integers(2, size=(300, len(names)))
    return [controller.step_symbol(int(row @ bits)) for row in rows]


@pytest.mark.parametrize(
    ("task", "name", "options"),
    [
        ("obstacle_avoidance", "obstacle_avoidance", {"settings": SHORT_SCREENING}),
        ("sequence", "sequence", {"settings": SHORT_SCREENING}),
        (STAGED_SEQUENCE, "sequence", {"settings": SHORT_SCREENING}),
        (
            "phototaxis",
            "phototaxis",
            {"algorithm": "ga", "evaluations": 1, "settings": QUICK_CHECK},
        ),
    ],
)
def test_passing_controller_keeps_its_behaviour(task, name, options, tmp_path):
    initial = Controller.load(name)
    run = train(task, out=tmp_path, initial=name, **options)
    names = list(initial.coupling.inputs)
    assert run.solved
    assert run.evaluations <= 2
    assert list_commands(run.controller, names) == list_commands(initial, names)


def test_search_repairs_a_bnet_file(tmp_path):
    (path := tmp_path / "start.bnet").write_text("left, 1\nright, !front_left\n")
    arguments = "train", "obstacle_avoidance", "--initial", path, "--out", tmp_path / "run"
    process = run_bn_epuck(*arguments, "--set=check.pybullet_trials=0")
    assert process.stdout.startswith("Solved"), process.stderr


def test_task_without_a_coupling_takes_that_of_the_controller(tmp_path):
    options = {"evaluations": 1, "settings": QUICK_CHECK | {"network.k": 6}}
    run = train("t_maze", out=tmp_path, initial="obstacle_avoidance", **options)
    controller = run.controller
    assert (run.task.auto.genome, len(controller.network)) == ("rules", 4)
    initial = Controller.load("obstacle_avoidance")
    names = list(initial.coupling.inputs)
    assert list_commands(controller, names) == list_commands(initial, names)


def test_failed_repair_keeps_the_initial_network(tmp_path):
    settings = SHORT_SCREENING | {"errors.scale": 3}
    run = train("t_maze", out=tmp_path, initial="t_maze", evaluations=300, settings=settings)
    assert run.controller.network == Controller.load("t_maze").network


def test_run_resumes_without_the_initial_file(tmp_path):
    (path := tmp_path / "start.bnet").write_text(STEERING)
    options = {"initial": path, "evaluations": 300, "settings": QUICK_CHECK, "algorithm": "sd"}
    expected = train("t_maze", out=tmp_path / "whole", **options)
    (stop := threading.Event()).set()
    train("t_maze", out=tmp_path / "stopped", stop=stop, **options)
    path.write_text("left_forward, 1\n")
    with pytest.raises(InputError, match="initial"):
        train(out=tmp_path / "stopped", resume=True, initial=path)
    path.unlink()
    assert train(out=tmp_path / "stopped", resume=True).controller.network == (
        expected.controller.network
    )


@pytest.mark.parametrize("task", ["paper/reach", "paper/density"])
def test_paper_task_starts_from_the_network(task, tmp_path):
    network = Network.random(9, 2, "chaotic", seed=1)
    (path := tmp_path / "start.bnet").write_text(to_bnet(network))
    result = train(task, out=tmp_path / "run", initial=path, evaluations=1).controller.network
    for state in np.random.default_rng(0).integers(2, size=(50, 9)):
        assert result.step(state).tolist() == network.step(state).tolist()


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("a, b\nb, a\n", {}, "initial: no node has an output's name: left_forward"),
        ("left_forward, wall_frnt\n", {}, "unknown input 'wall_frnt'; did you mean 'wall_front'"),
        (STEERING, {"network.nodes": 3}, "network.nodes: `initial` alone has 4"),
    ],
)
def test_unsuitable_network_is_refused(text, settings, message, tmp_path):
    (path := tmp_path / "start.bnet").write_text(text)
    with pytest.raises(InputError, match=message):
        train("t_maze", out=tmp_path / "run", initial=path, settings=settings)
    assert not (tmp_path / "run").exists()
