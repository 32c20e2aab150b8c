"""Files saved by 23fd8f9, the release of format 1, open whole and resume. Never edit them."""

import json
import shutil
import threading

import numpy as np
import pytest
from support import FIXTURES

from bn_controller import Controller
from bn_controller.hardware.calibration import Calibration
from bn_controller.hardware.link import Sample
from bn_trainer import evaluate, run_study, train
from bn_trainer.study.results import StudyResults

FORMAT_1 = FIXTURES / "format_1"
RUN_NAMES = ["run", "ga_run", "paper_run", "auto_run", "staged_auto_run"]


def copy_fixture(name, tmp_path):
    return shutil.copytree(FORMAT_1 / name, tmp_path / name)


def read_scores(run_directory):
    return json.loads((run_directory / "controller.json").read_text())["origin"]["scores"]


def read_checkpoint(run_directory):
    with np.load(run_directory / "checkpoint.npz") as arrays:
        entries = {name: arrays[name].tolist() for name in arrays if name != "json"}
        return json.dumps(entries, default=np.ndarray.tolist), json.loads(arrays["json"].item())


@pytest.mark.parametrize("name", [".", *RUN_NAMES])
def test_controller_loads_with_every_saved_field(name):
    saved = json.loads((FORMAT_1 / name / "controller.json").read_text())
    assert json.loads(Controller.load(FORMAT_1 / name).to_json()) == saved


@pytest.mark.parametrize(
    ("name", "min_rate", "max_rate"),
    [(".", 0.95, 1), ("ga_run", 0.4, 0.7), ("auto_run", 0.3, 1), ("staged_auto_run", 0.1, 1)],
)
def test_robot_controller_keeps_its_success_rate(name, min_rate, max_rate):
    assert min_rate <= evaluate(FORMAT_1 / name, trials=200).success_rate <= max_rate


def test_paper_controller_keeps_its_error():
    assert evaluate(FORMAT_1 / "paper_run").error == read_scores(FORMAT_1 / "paper_run")["error"]


@pytest.mark.parametrize("name", ["run", "ga_run", "paper_run"])
def test_run_resumes_from_saved_evaluation_count(name, tmp_path):
    run_directory, scores = copy_fixture(name, tmp_path), read_scores(FORMAT_1 / name)
    budget, reported_counts = scores["evaluations"] + 50, []
    run = train(
        out=run_directory,
        resume=True,
        evaluations=budget,
        progress=lambda progress: reported_counts.append(progress.evaluations),
    )
    assert (reported_counts[0], run.evaluations) == (scores["evaluations"], budget)
    assert run.error <= scores["error"]
    saved_history = (FORMAT_1 / name / "history.csv").read_text()
    assert (run_directory / "history.csv").read_text().startswith(saved_history)


@pytest.mark.parametrize("name", ["auto_run", "staged_auto_run"])
def test_auto_run_restores_counterexamples_and_finishes(name, tmp_path):
    run_directory, stop = copy_fixture(name, tmp_path), threading.Event()
    saved_arrays, saved_state = read_checkpoint(run_directory)
    assert saved_state["tapes"] or json.loads(saved_arrays)["setups"]

    train(out=run_directory, resume=True, stop=stop, progress=lambda _: stop.set())
    arrays, state = read_checkpoint(run_directory)
    assert json.loads(arrays).items() >= json.loads(saved_arrays).items()
    assert state.items() >= saved_state.items()

    run = train(out=run_directory, resume=True)
    assert read_scores(run_directory)["finished"]
    assert run.evaluations > saved_state["evaluations"]
    saved_history = (FORMAT_1 / name / "history.csv").read_text()
    assert (run_directory / "history.csv").read_text().startswith(saved_history)


def test_study_resumes_without_repeating_finished_runs(tmp_path):
    study_directory = copy_fixture("study", tmp_path)
    saved_paths = sorted(study_directory.glob("*/*/0.json"))
    saved_files = [(path.read_bytes(), path.stat().st_mtime_ns) for path in saved_paths]
    assert [group.run_count for group in StudyResults.load(study_directory).groups.values()] == [
        1,
        1,
    ]
    assert evaluate(saved_paths[0], trials=20).trials == 20

    results = run_study(FORMAT_1 / "study.yaml", out=study_directory, jobs=1)
    assert [group.run_count for group in results.groups.values()] == [2, 2]
    assert [(path.read_bytes(), path.stat().st_mtime_ns) for path in saved_paths] == saved_files


def test_calibration_converts_counts_as_when_saved():
    calibration = Calibration.load(FORMAT_1 / "calibration.yaml")
    readings = calibration.convert_sample(Sample((300,) * 8, (3000,) * 8, (600,) * 3, (0, 0), None))
    assert readings.proximity[:2] == pytest.approx([0.0290909, 0.0291318], abs=1e-7)
    assert readings.light[:2] == pytest.approx([0.2768056, 0.2425], abs=1e-7)
    assert readings.ground == pytest.approx([0.3773810, 0.3771242, 0.3212670], abs=1e-7)


def test_run_resumes_by_the_name_of_a_shipped_task_that_has_changed(tmp_path):
    run_directory, stop = copy_fixture("staged_auto_run", tmp_path), threading.Event()
    stop.set()
    assert train("sequence", out=run_directory, resume=True, stop=stop).task.auto.stages


def test_run_resumes_with_the_genome_that_it_had_by_default(tmp_path):
    run_directory, stop = copy_fixture("auto_run", tmp_path), threading.Event()
    stop.set()
    run = train(out=run_directory, resume=True, stop=stop, settings={"auto.genome": "tables"})
    assert run.outcome == "stopped"
