import contextlib
import csv
import functools
import json
import os
import signal
import subprocess
import sys
import threading
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import psutil
import pytest
from support import BN_EPUCK, wait_until

import bn_trainer
from bn_controller import Controller, InputError
from bn_controller.common.files import format_yaml
from bn_trainer.study.results import StudyResults

TIMEOUT = 300  # seconds: long enough to compile on a loaded machine
DASK = sys.executable, "-m", "dask"
MARKUP_NAME = "=<script>$x^{$</script>"
SMALL_CHECK = {"check.trials": 5, "check.pybullet_trials": 0}
ROBOT_STUDY = {
    "task": "thesis/obstacle_avoidance",
    "runs": 4,
    "seed": 5,
    "settings": {"search.budgets.sd": 60} | SMALL_CHECK,
    "factors": {"start": {"ordered": {}, MARKUP_NAME: {"regime": "chaotic"}}},
    "thresholds": [4, 5.5],
}
# Runs with a Python objective, through which a test can block them or make them fail.
PYTHON_STUDY = ROBOT_STUDY | {"settings": SMALL_CHECK | {"evaluations": 3}, "traces": False}
BLOCKING_SOURCE = """
import os, time
import sibling

def compute_error(trajectory):
    directory = sibling.directory
    with (directory / f"calls-{os.getpid()}").open("a") as calls:
        calls.write(".")
        should_block = calls.tell() > 30  # a run makes 11 to 23 calls
    while should_block and (directory / "closed").exists():
        (directory / f"waiting-{os.getpid()}").touch()
        time.sleep(0.02)
    return 0.0
"""


def read_rows(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def read_outputs(directory):
    """Return all that a study saved, except its timings."""
    runs = [row | {"seconds": None} for row in read_rows(directory / "runs.csv")]
    controllers = [(directory / row["controller"]).read_text() for row in runs]
    return (
        runs,
        controllers,
        read_rows(directory / "history.csv"),
        read_rows(directory / "tests.csv"),
    )


def get_record_inodes(directory):
    return {path: path.stat().st_ino for path in directory.glob("runs/*/*.json")}


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def start_process(tmp_path):
    """Starts a process, which is killed when the test ends."""
    with contextlib.ExitStack() as stack:

        def start_process(*command, **options):
            options = {"stdout": subprocess.PIPE, "text": True, "cwd": tmp_path} | options
            process = subprocess.Popen(list(map(str, command)), **options)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start_process


class BlockingObjective:
    """An objective that returns 0, and blocks each worker after one or two runs until released."""

    def __init__(self, directory):
        self.directory, self.objective = directory, f"{directory}/blocker.py:compute_error"
        (directory / "blocker.py").write_text(BLOCKING_SOURCE)
        (directory / "sibling.py").write_text(
            f"import pathlib\ndirectory = pathlib.Path({str(directory)!r})"
        )
        (directory / "closed").touch()

    def release_workers(self):
        (self.directory / "closed").unlink()

    def list_blocked_pids(self):
        return [int(path.name.split("-")[1]) for path in self.directory.glob("waiting-*")]


@pytest.fixture
def blocker(tmp_path):
    return BlockingObjective(tmp_path)


@pytest.fixture(scope="module")
def robot_results(tmp_path_factory):
    return bn_trainer.run_study(ROBOT_STUDY, out=tmp_path_factory.mktemp("robot"), jobs=2)


@pytest.fixture(scope="module")
def expected_outputs(tmp_path_factory):
    out = tmp_path_factory.mktemp("expected_outputs")
    bn_trainer.run_study(PYTHON_STUDY, out=out, jobs=1, objective=lambda trajectory: 0.0)
    return read_outputs(out)


def test_study_run_matches_train(robot_results, tmp_path):
    row = read_rows(robot_results.directory.path / "runs.csv")[-1]
    settings = ROBOT_STUDY["settings"] | {"network.bias": "chaotic"}
    run = bn_trainer.train(ROBOT_STUDY["task"], out=tmp_path, seed=8, settings=settings)
    controller = Controller.load(robot_results.directory.path / row["controller"])
    assert controller.to_json() == run.controller.to_json()
    assert (
        float(row["error"])
        == run.error
        == robot_results.encode_summary()["groups"][1]["errors"][-1]
    )
    assert float(row["test_error"]) == run.verdict.results["kinematic"].error
    assert int(row["visited_states"]) == bn_trainer.state_usage(controller).visited_states
    history_rows = read_rows(robot_results.directory.path / "history.csv")[-len(run.history) :]
    assert [(int(g["evaluations"]), float(g["error"])) for g in history_rows] == [
        row[:2] for row in run.history
    ]


def test_curves_match_histories(robot_results):
    group, evaluations = robot_results.groups[MARKUP_NAME], np.arange(1.0, 61)
    curves = group.compute_curves(evaluations, [5.5])
    errors = np.array(
        [
            [min(r["error"] for r in run.history if r["evaluations"] <= n) for n in evaluations]
            for _, run in group.iterate_records()
        ]
    )
    assert curves.reached_fractions[0].tolist() == (errors <= 5.5).mean(0).tolist()
    assert curves.means["error"] == pytest.approx(errors.mean(0))
    assert len(set(curves.reached_fractions[0])) > 1


def test_outputs_escape_group_names(robot_results):
    path = robot_results.directory.path
    page = (path / "report.html").read_text()
    assert "<script" not in page
    assert "=&lt;script&gt;$x^{$" in page
    for name, column in ("runs", "start"), ("history", "group"), ("tests", "second"):
        assert read_rows(path / f"{name}.csv")[-1][column] == f"'{MARKUP_NAME}"
    figures = list(path.glob("figures/*.svg"))
    assert len(figures) == page.count("<img") >= 6
    for figure in figures:
        assert MARKUP_NAME in "".join(ElementTree.parse(figure).getroot().itertext())


def test_study_refuses_misspelt_factor_before_creating_files(tmp_path, start_process):
    (tmp_path / "s.yaml").write_text("task: paper/reach\nfactors: {regmie: [ordered]}\n")
    process = start_process(*BN_EPUCK, "study", "s.yaml", "--out", "out", stderr=subprocess.PIPE)
    stdout, stderr = process.communicate(timeout=TIMEOUT)
    assert (process.returncode, stdout) == (2, "")
    assert "s.yaml: factors: regmie" in stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 6}, "seed is 5, not 6"),
        ({"factors": {"regime": "ordered"}}, "is only there"),
        ({"settings": ROBOT_STUDY["settings"] | {"nodes": 21}}, "network.nodes is 20, not 21"),
    ],
)
def test_resume_refuses_changed_study(robot_results, change, message):
    files = {path: path.read_bytes() for path in robot_results.directory.path.rglob("*.*")}
    with pytest.raises(InputError, match=f"holds another study.*{message}"):
        bn_trainer.run_study(ROBOT_STUDY | change, out=robot_results.directory.path)
    assert files == {path: path.read_bytes() for path in robot_results.directory.path.rglob("*.*")}


def test_study_refuses_nonempty_directory(tmp_path):
    (tmp_path / "runs.csv").write_text("mine")
    with pytest.raises(InputError, match="not empty"):
        bn_trainer.run_study(ROBOT_STUDY, out=tmp_path)


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT])
def test_study_resumes_without_repeating_runs_after_signal(
    tmp_path, start_process, blocker, expected_outputs, signal_number
):
    (tmp_path / "s.yaml").write_text(format_yaml(PYTHON_STUDY))
    out = tmp_path / "out"
    command = *BN_EPUCK, "study", "s.yaml", "--out", out, "--objective", blocker.objective
    # A shell starts a background job with SIGINT ignored, and child processes inherit that.
    ignore_sigint = functools.partial(signal.signal, signal.SIGINT, signal.SIG_IGN)
    first_process = start_process(*command, "--jobs", 1, preexec_fn=ignore_sigint)
    wait_until(lambda: get_record_inodes(out), TIMEOUT)
    worker = psutil.Process(wait_until(blocker.list_blocked_pids, TIMEOUT)[0])
    with pytest.raises(InputError, match="another run is using this directory"):
        bn_trainer.run_study(PYTHON_STUDY, out=out, objective=blocker.objective)
    first_process.send_signal(signal_number)
    assert first_process.wait(TIMEOUT) == {signal.SIGKILL: -9, signal.SIGINT: 130}[signal_number]
    wait_until(lambda: has_exited(worker), TIMEOUT)
    saved_inodes = get_record_inodes(out)
    assert (
        sum(group.run_count for group in StudyResults.load(out).groups.values())
        == len(saved_inodes)
        < 8
    )

    blocker.release_workers()
    second_process = start_process(*command, "--jobs", 2, "--json")
    summary = json.loads(second_process.communicate(timeout=TIMEOUT)[0])
    assert second_process.returncode == 0
    assert [len(group["errors"]) for group in summary["groups"]] == [4, 4]
    assert saved_inodes.items() < get_record_inodes(out).items()
    assert read_outputs(out) == expected_outputs


def test_study_stops_when_another_thread_receives_sigint(tmp_path, blocker):
    def interrupt_blocked_study():
        wait_until(blocker.list_blocked_pids, TIMEOUT)
        signal.pthread_kill(threading.get_ident(), signal.SIGINT)

    threading.Thread(target=interrupt_blocked_study, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        bn_trainer.run_study(
            PYTHON_STUDY, out=tmp_path / "out", jobs=1, objective=blocker.objective
        )
    assert not any(map(psutil.pid_exists, blocker.list_blocked_pids()))


def test_study_retries_dead_workers_and_isolates_failed_runs(tmp_path, expected_outputs):
    death_marker = tmp_path / "death_marker"

    def compute_error(trajectory):
        if not death_marker.exists():
            death_marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        if round(trajectory["x"][0]) == 3:
            raise ZeroDivisionError("marked trial")
        if round(trajectory["x"][0]) == 4:
            os.kill(os.getpid(), signal.SIGKILL)
        return 0.0

    faulty_levels = {"raises": {"start.x": 3}, "dies": {"start.x": 4}}
    study = PYTHON_STUDY | {"extras": {"faulty": {"runs": 1, "factors": {"start": faulty_levels}}}}
    out = tmp_path / "out"
    results = bn_trainer.run_study(
        study, out=out, extras=["faulty"], jobs=2, objective=compute_error
    )
    crash, exception = results.failures
    assert (crash.group, "died 3 times" in crash.message) == ("dies", True)
    assert (exception.group, exception.seed, "marked trial" in exception.message) == (
        "raises",
        5,
        True,
    )
    assert len(read_rows(out / "failures.csv")) == 2
    assert "marked trial" in (out / "report.html").read_text()
    assert read_outputs(out) == expected_outputs


@pytest.fixture
def cluster(tmp_path, start_process, blocker):
    """A scheduler and two workers on loopback, blocked in the middle of a study."""
    pytest.importorskip("distributed")
    no_output = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    loopback = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    scheduler_file = tmp_path / "scheduler.json"
    options = "--port", 0, "--scheduler-file", scheduler_file
    scheduler = start_process(*DASK, "scheduler", *loopback, *options, **no_output)
    wait_until(
        lambda: scheduler_file.exists() and scheduler_file.read_text().rstrip().endswith("}"),
        TIMEOUT,
    )
    address = json.loads(scheduler_file.read_text())["address"]
    (worker_directory := tmp_path / "worker_directory").mkdir()
    options = "--nthreads", 1, "--no-nanny", "--local-directory", tmp_path / "dask"
    workers = [
        start_process(
            *DASK, "worker", address, *loopback, *options, cwd=worker_directory, **no_output
        )
        for _ in range(2)
    ]
    (tmp_path / "s.yaml").write_text(format_yaml(PYTHON_STUDY))
    command = "study", "s.yaml", "--out", "out", "--objective", blocker.objective
    study = start_process(*BN_EPUCK, *command, "--scheduler", address, stderr=subprocess.PIPE)
    wait_until(lambda: get_record_inodes(tmp_path / "out"), TIMEOUT)
    busy = {worker.pid: worker for worker in workers}[
        wait_until(blocker.list_blocked_pids, TIMEOUT)[0]
    ]
    return SimpleNamespace(scheduler=scheduler, busy_worker=busy, study=study)


def test_cluster_matches_local_results_after_worker_death(
    tmp_path, cluster, blocker, expected_outputs
):
    cluster.busy_worker.kill()
    blocker.release_workers()
    stderr = cluster.study.communicate(timeout=TIMEOUT)[1]
    assert cluster.study.returncode == 0, stderr
    assert read_outputs(tmp_path / "out") == expected_outputs
    assert not any((tmp_path / "worker_directory").iterdir())


def test_study_reports_error_and_keeps_runs_after_scheduler_death(tmp_path, cluster):
    saved = get_record_inodes(tmp_path / "out")
    cluster.scheduler.kill()
    stderr = cluster.study.communicate(timeout=TIMEOUT)[1]
    assert cluster.study.returncode == 1
    assert "error: lost the Dask scheduler" in stderr
    assert saved.items() <= get_record_inodes(tmp_path / "out").items()


def test_study_refuses_malformed_scheduler_address(tmp_path):
    pytest.importorskip("distributed")
    with pytest.raises(InputError, match="write tcp://HOST:PORT"):
        bn_trainer.run_study(ROBOT_STUDY, out=tmp_path, scheduler="tcp://127.0.0.1:port")


def test_resume_adds_runs_and_extras_and_repeats_damaged_runs(tmp_path):
    study = {
        "task": "paper/density",
        "settings": {"nodes": 7, "evaluations": 40},
        "factors": {"evaluations": [40]},
        "attractors": True,
        "extras": {"auto": {"factors": {"algorithm": "auto"}}},
    }
    bn_trainer.run_study(study, out=tmp_path, runs=2, jobs=1)
    damaged, intact = sorted(get_record_inodes(tmp_path))
    saved_inodes = get_record_inodes(tmp_path)[intact]
    damaged.write_text(damaged.read_text()[:20])
    results = bn_trainer.run_study(study, out=tmp_path, runs=3, extras=["auto"], jobs=1)
    assert {name: group.run_count for name, group in results.groups.items()} == {
        "evaluations=40": 3,
        "auto": 3,
    }
    assert get_record_inodes(tmp_path)[intact] == saved_inodes
    bn_trainer.run_study(study, out=tmp_path, runs=1, jobs=1)
    manifest = results.directory.read_manifest()
    assert [invocation.run_count for invocation in manifest.invocations] == [2, 5]
    assert [group.run_count for group in manifest.plan.groups] == [3, 3]
    row = read_rows(tmp_path / "runs.csv")[0]
    network = Controller.load(tmp_path / row["controller"]).network
    assert int(row["attractors"]) == len(bn_trainer.find_attractors(network))
    assert row["evaluations_level"] == "40"
    assert float(row["test_error_picked_on_test"]) <= float(row["test_error"])


def test_study_walks_match_landscape_analysis(tmp_path):
    study = {"task": "paper/reach", "runs": 3, "seed": 2, "walk": 50}
    group = bn_trainer.run_study(study, out=tmp_path, jobs=1).groups["all"]
    expected = bn_trainer.landscape("paper/reach", walks=3, steps=50, seed=2)
    assert group["autocorrelation"].tolist() == expected


def test_auto_error_is_measured_on_training_trials(tmp_path):
    study = ROBOT_STUDY | {"runs": 1, "factors": {"algorithm": "auto"}, "settings": SMALL_CHECK}
    (group,) = bn_trainer.run_study(study, out=tmp_path, jobs=1).groups.values()
    # The loss of `auto` is 0 for a successful trial, but no robot ends exactly on the goal.
    assert group.solved == 1
    assert 0 < group["error"][0] < 1
