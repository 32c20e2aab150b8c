"""Training runs: seeds, stops, faults, verdicts and reports."""

import io
import json
import os
import re
import resource
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from PIL import Image
from support import BN_EPUCK, QUICK_CHECK, STAGED_SEQUENCE, run_bn_epuck

from bn_controller import Controller
from bn_controller.common.schema import InputError
from bn_trainer import evaluate, render_replay, train
from bn_trainer.api.training import CHECKING

QUICK_OPTIONS = [f"--set={key}={value}" for key, value in QUICK_CHECK.items()]


def run_short_training(task, out, settings=(), **options):
    return train(task, out=out, settings=QUICK_CHECK | dict(settings), **options)


def read_report_titles(run_directory):
    return set(re.findall("<h2>(.*)</h2>", (run_directory / "report.html").read_text()))


def read_results(run_directory):
    return [(run_directory / name).read_text() for name in ("controller.json", "history.csv")]


def stop_after(evaluation_count):
    stop = threading.Event()
    return {
        "stop": stop,
        "progress": lambda status: status.evaluations >= evaluation_count and stop.set(),
    }


@pytest.mark.parametrize(
    ("task", "algorithm", "budget"),
    [("thesis/sequence", name, 6000) for name in ("sd", "ils-vnd", "ga", "tabu", "annealing")]
    + [("sequence", "auto", 30_000)],
)
def test_resumed_run_matches_uninterrupted_run(tmp_path, task, algorithm, budget):
    options = {"algorithm": algorithm, "evaluations": budget, "seed": 3}
    uninterrupted = run_short_training(task, tmp_path / "uninterrupted", **options)
    interrupted = run_short_training(task, tmp_path / "interrupted", **options, **stop_after(10))
    assert interrupted.verdict is None
    assert interrupted.evaluations < uninterrupted.evaluations
    train(out=tmp_path / "interrupted", resume=True, **stop_after(budget // 3))
    train(out=tmp_path / "interrupted", resume=True)
    assert read_results(tmp_path / "interrupted") == read_results(tmp_path / "uninterrupted")


def test_resume_accepts_larger_budget_and_refuses_other_seed(tmp_path):
    task = "thesis/obstacle_avoidance"
    long_run = run_short_training(task, tmp_path / "long", evaluations=300)
    assert (
        run_short_training(task, tmp_path / "other", evaluations=300, seed=1).error
        != long_run.error
    )
    run_short_training(task, tmp_path / "short", evaluations=20)
    with pytest.raises(InputError, match="seed: the run has 0, not 1"):
        train(out=tmp_path / "short", resume=True, seed=1)
    train(out=tmp_path / "short", resume=True, evaluations=300)
    assert read_results(tmp_path / "short") == read_results(tmp_path / "long")


def test_train_refuses_locked_or_nonempty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    refusals = []

    def resume_concurrently(progress):
        with pytest.raises(InputError, match="another run is using") as refusal:
            train(out=progress.folder, resume=True)
        refusals.append(refusal)

    first_run = run_short_training(
        "thesis/phototaxis", None, evaluations=5, progress=resume_concurrently
    )
    saved_files = read_results(first_run.folder)
    with pytest.raises(InputError, match="not empty"):
        run_short_training("thesis/phototaxis", first_run.folder, seed=1)
    assert run_short_training("thesis/phototaxis", None, evaluations=5).folder != first_run.folder
    assert refusals
    assert read_results(first_run.folder) == saved_files


def start_training_process(run_directory, *arguments):
    """Start `bn-epuck train`, and return the process once it has replaced controller.json."""
    path = run_directory / "controller.json"
    previous_inode = path.exists() and path.stat().st_ino
    command = [*BN_EPUCK, "train", "--out", str(run_directory), "--json", *arguments]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    while process.poll() is None and previous_inode == (path.exists() and path.stat().st_ino):
        time.sleep(0.005)
    return process


def test_train_logs_progress_and_reports_success_rate_after_sigint(tmp_path):
    arguments = "thesis/sequence", "--evaluations", "1000000000", *QUICK_OPTIONS
    process = start_training_process(tmp_path, *arguments)
    first_line = process.stderr.readline()
    process.send_signal(signal.SIGINT)
    stdout, stderr = process.communicate(timeout=300)
    assert re.fullmatch(r"search: .* of 1,000,000,000 evaluations\n", first_line)
    assert (process.returncode, "Traceback" in stderr) == (130, False)
    scores = json.loads(stdout)
    assert Controller.load(scores.pop("controller")).origin["scores"] == scores
    assert (scores["solved"], scores["finished"]) == (False, False)
    assert scores["checks"]["kinematic"]["trials"] == 50
    assert {"Stopped", "Learning curve", "Trajectories"} <= read_report_titles(tmp_path)


def test_resume_restores_checkpoint_after_sigkill(tmp_path):
    # The budget cannot be spent, so the process is always alive when it is killed.
    budget, run_directory, saved_counts = 10**9, tmp_path / "killed", []
    arguments = ["thesis/sequence", "--evaluations", str(budget), "--seed", "4", *QUICK_OPTIONS]
    for delay in 0.2, 0:
        process = start_training_process(run_directory, *arguments)
        time.sleep(delay)
        process.kill()
        process.communicate()
        assert process.returncode == -signal.SIGKILL
        with np.load(run_directory / "checkpoint.npz") as arrays:
            saved_counts.append(json.loads(arrays["json"].item())["status"]["evaluations"])
        arguments = ["--resume"]
    assert 0 < saved_counts[0] < saved_counts[1]

    stop, reported_counts = threading.Event(), []

    def record_progress(progress):
        reported_counts.append(progress.evaluations)
        if progress.evaluations > saved_counts[1] + 300:
            stop.set()

    resumed = train(out=run_directory, resume=True, stop=stop, progress=record_progress)
    assert reported_counts[0] == saved_counts[1]
    expected = run_short_training(
        "thesis/sequence", tmp_path / "expected", evaluations=resumed.evaluations, seed=4
    )
    assert resumed.history == expected.history
    assert resumed.controller.network.rules == expected.controller.network.rules


def test_stopped_run_is_unsolved_even_if_all_trials_pass(tmp_path):
    stop = threading.Event()
    run = run_short_training(
        "obstacle_avoidance",
        tmp_path,
        stop=stop,
        progress=lambda progress: progress.stage == CHECKING and stop.set(),
    )
    assert run.results["kinematic"].success_rate == 1
    assert (run.verdict, run.solved, run.encode_scores()["finished"]) == (None, False, False)
    resumed = train(out=tmp_path, resume=True)
    assert resumed.solved
    assert resumed.error == resumed.results["kinematic"].error == resumed.encode_scores()["error"]


@pytest.mark.parametrize("task", ["paper/density", "sequence"])
def test_run_stopped_before_first_evaluation_has_report(tmp_path, task):
    run = train(task, out=tmp_path, **stop_after(0))
    assert (run.evaluations, bool(run.results)) == (0, True)
    assert read_report_titles(tmp_path) == {"Stopped", "Settings"}


def test_run_stays_resumable_after_write_failure(tmp_path):
    run_short_training("thesis/obstacle_avoidance", tmp_path, evaluations=20)
    saved_files = read_results(tmp_path)

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2500, 2500))

    arguments = "train", "--resume", "--out", tmp_path, "--evaluations", 50
    process = run_bn_epuck(*arguments, preexec_fn=limit_file_size)
    assert (process.returncode, "Traceback" in process.stderr) == (1, False)
    assert "File too large" in process.stderr
    assert read_results(tmp_path) == saved_files
    assert not list(tmp_path.glob(".*"))
    assert train(out=tmp_path, resume=True, evaluations=50).evaluations == 50


def test_report_lists_failure_causes_and_escapes_user_text(tmp_path):
    markup = "<script>$x^$</script>"
    overrides = {"description": markup, "auto.stages.0.name": markup}
    run = run_short_training(STAGED_SEQUENCE, tmp_path, overrides, evaluations=10)
    assert not run.solved
    failures = run.verdict.results["kinematic"].failures
    assert failures
    assert failures.keys() <= {"wall", "led_rule", "time"}
    Controller.load(tmp_path)
    html = (tmp_path / "report.html").read_text()
    assert "<script" not in html
    assert "&lt;script&gt;" in html
    titles = read_report_titles(tmp_path)
    assert {"Not solved", "Learning curve", "Trajectories", "Node activity", "Robustness"} <= titles
    assert set(re.findall(r'(?:src|href)="(\w*)', html)) == {"data"}


def test_python_term_requires_explicit_objective_argument(tmp_path):
    (tmp_path / "mine.py").write_text("def north(path): return max(0.7 - path['y'][-1], 0)")
    overrides = {"objective": {"python": {}}, "success": {}, "time_limit": 10, "auto.screening": 20}
    overrides["start"] = {"x": 0.6, "y": 0.4, "heading": [80, 100]}
    run = run_short_training(
        "explore", tmp_path / "run", overrides, objective=f"{tmp_path}/mine.py:north"
    )
    assert run.solved
    with pytest.raises(InputError, match="--objective"):
        evaluate(run.folder)
    with pytest.raises(InputError, match="must return a number"):
        evaluate(run.folder, objective=lambda path: float("nan"))


def test_python_term_fails_trials_of_shipped_auto_task():
    assert evaluate("sequence", trials=5, objective=lambda path: 1).failures == {"python": 5}


def test_staged_run_has_requested_node_count_and_verdict_error(tmp_path):
    run = run_short_training(STAGED_SEQUENCE, tmp_path, {"network.nodes": 33}, evaluations=4)
    assert len(run.controller.network) == 33
    assert run.error == run.verdict.results["kinematic"].error > 0.1


def test_resume_needs_no_input_file_and_stop_preserves_saved_verdict(tmp_path):
    (examples := tmp_path / "e.csv").write_text("".join(f"{i:05b},{i % 2}\n" for i in range(32)))
    settings = {"examples": str(examples)}
    train("paper/density", out=tmp_path / "csv", settings=settings, evaluations=5)
    examples.unlink()
    assert train(out=tmp_path / "csv", resume=True, evaluations=9).evaluations == 9

    run_short_training("thesis/phototaxis", tmp_path / "run", evaluations=5)
    saved_files = read_results(tmp_path / "run")
    assert train(out=tmp_path / "run", resume=True, **stop_after(0)).verdict is None
    assert read_results(tmp_path / "run") == saved_files


def test_replay_has_one_frame_per_tick():
    animation = Image.open(io.BytesIO(render_replay("phototaxis", settings={"time_limit": 2})))
    assert animation.n_frames == 20


def test_controller_runs_without_writable_cache():
    script = "import coverage; "  # numba has failed on import beside an old one
    script += "from bn_controller import Controller;"
    script += " print(Controller.load('sequence').step_symbol(0))"
    environment = os.environ | {"NUMBA_CACHE_DIR": os.devnull + "/cache"}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert output == f"{Controller.load('sequence').step_symbol(0)}\n"
