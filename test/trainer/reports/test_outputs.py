"""What a run, a controller and an explanation give besides the report."""

import csv
import io
import threading
from xml.etree import ElementTree

import pytest
from jupyter_client.manager import KernelManager
from PIL import Image
from support import QUICK_CHECK

from bn_controller import Controller, InputError, Network
from bn_trainer import evaluate, render_replay, train

SHORT_TIME = {"time_limit": 22}


def train_briefly(directory, **options):
    options |= {"evaluations": 5, "algorithm": "sd", "settings": QUICK_CHECK}
    return train("t_maze", out=directory, **options)


def test_figures_are_replaced_on_resume_unless_the_user_changed_them(tmp_path):
    stop = threading.Event()
    train_briefly(tmp_path, stop=stop, progress=lambda now: now.evaluations and stop.set())
    figures = tmp_path / "figures"
    stale_curve = (figures / "learning_curve.svg").read_bytes()
    (figures / "robustness.svg").write_text("edited")
    train(out=tmp_path, resume=True, evaluations=50)
    assert (figures / "robustness.svg").read_text() == "edited"
    assert (figures / "learning_curve.svg").read_bytes() != stale_curve
    assert ElementTree.parse(figures / "trajectories.svg").getroot().tag.endswith("svg")


@pytest.mark.parametrize(("backend", "trial_count"), [("kinematic", 20), ("pybullet", 2)])
def test_trajectories_are_those_of_the_result(backend, trial_count, tmp_path):
    options = {"trials": trial_count, "backend": backend, "settings": SHORT_TIME}
    result = evaluate("t_maze", trajectories=tmp_path / "paths.csv", **options)
    rows = list(csv.DictReader(io.StringIO((tmp_path / "paths.csv").read_text())))
    assert len(rows) == result.ticks
    assert len({row["trial"] for row in rows if not row["failure"]}) == result.successes
    assert (rows[0]["time"], float(rows[0]["y"])) == ("0.1", pytest.approx(0.105, abs=0.055))
    with pytest.raises(InputError, match="already exists"):
        evaluate("t_maze", trajectories=tmp_path / "paths.csv", **options)


def test_replay_finds_a_failed_trial():
    def count_frames(**options):
        return Image.open(
            io.BytesIO(render_replay("t_maze", settings=settings, **options))
        ).n_frames

    # Only the second variant fails, at once.
    settings = {"variants.1.arena.zones.left_arm.centre": [0, 0.3], "time_limit": 40}
    assert count_frames(failed=True) < 60 < count_frames()
    with pytest.raises(InputError, match="all 1,000 trials pass"):
        render_replay("obstacle_avoidance", failed=True)


def test_controller_html_escapes_names():
    network = Network({"<b>": (("<b>",), "10")})
    assert (
        "<b>"
        not in Controller(
            network, Controller.load("t_maze").coupling.select_nodes([])
        )._repr_html_()
    )


def test_notebook_kernel_displays_figures_and_tables(tmp_path):
    train_briefly(tmp_path / "run")
    manager = KernelManager(transport="ipc", ip=str(tmp_path / "kernel"))
    manager.start_kernel(cwd=tmp_path)
    client, messages = manager.client(), []
    client.start_channels()
    try:
        client.wait_for_ready(120)
        code = "from bn_trainer import *; from bn_controller import Controller\n"
        code += (
            "display(train(out='run', resume=True), Controller.load('t_maze'), explain('t_maze'))"
        )
        reply = client.execute_interactive(code, timeout=300, output_hook=messages.append)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert reply["content"]["status"] == "ok", reply["content"]
    run, controller, explanation = (
        message["content"]["data"]["text/html"]
        for message in messages
        if message["msg_type"] == "display_data"
    )
    assert "<table>" in run and "<img" in run
    assert "<table>" in controller and "<svg" in controller
    assert "seen_black" in explanation and "<img" in explanation
