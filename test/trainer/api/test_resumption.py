"""A run or a study resumes only the same work, and modifies only its own files."""

import errno
import fcntl
import itertools
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import FIXTURES

from bn_controller import Controller, InputError
from bn_trainer import run_study, train
from bn_trainer.reports import run as report
from bn_trainer.storage import output_directory
from bn_trainer.study import report as study_report

TASK = "thesis/obstacle_avoidance"
SMALL_CHECK = {"check.trials": 2, "check.pybullet_trials": 0}
STUDY = {"task": "paper/density", "runs": 1, "settings": {"nodes": 7, "evaluations": 5}}


@pytest.fixture(autouse=True)
def skip_figures(monkeypatch):
    """Figures would take most of these tests' time. Other modules test them."""
    monkeypatch.setattr(report, "render_run_report", lambda run, options: run.task.name)
    monkeypatch.setattr(study_report._Panel, "build_sections", lambda self: [])


def run_short_training(out, task=TASK, evaluations=20, **options):
    return train(task, out=out, evaluations=evaluations, settings=SMALL_CHECK, **options)


def read_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory): path.read_bytes() for path in paths}


def replace_text(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def assert_resume_refused(directory, message, study=None, **options):
    saved_files = read_files(directory)
    with pytest.raises(InputError, match=message):
        if study:
            run_study(study, out=directory, **options)
        else:
            train(out=directory, resume=True, **options)
    assert read_files(directory) == saved_files


@pytest.fixture(params=["current", "first release"])
def run_directory(request, tmp_path):
    if request.param == "current":
        return run_short_training(tmp_path / "run").folder
    return shutil.copytree(FIXTURES / "format_1/run", tmp_path / "run")


def test_resume_refuses_other_or_edited_objective(tmp_path):
    path, out = shutil.copy(FIXTURES / "cases/objectives.py", tmp_path), tmp_path / "run"
    run_short_training(out, objective=f"{path}:return_zero")
    assert_resume_refused(out, "objective: the run", objective=f"{path}:return_hundred")
    resumed = train(out=out, resume=True, evaluations=25, objective=f"{path}:return_zero")
    assert resumed.evaluations == 25
    replace_text(Path(path), "return 0.0", "return 1.0")
    assert_resume_refused(out, "objective: the run", objective=f"{path}:return_zero")


def test_resume_refuses_edited_settings(run_directory):
    replace_text(run_directory / "settings.yaml", "time_limit: 120.0", "time_limit: 130")
    assert_resume_refused(run_directory, r"time_limit: the \w+ has 120.0, not 130")
    (run_directory / "checkpoint.npz").unlink()
    assert_resume_refused(run_directory, "time_limit: the controller has 120.0, not 130")


def test_resume_refuses_checkpoint_of_another_run(run_directory, tmp_path):
    sources = [FIXTURES / "format_1" / name for name in ("auto_run", "ga_run", "paper_run")]
    sources.append(run_short_training(tmp_path / "task", "thesis/phototaxis").folder)
    sources.append(run_short_training(tmp_path / "seed", seed=1).folder)
    for source in sources:
        shutil.copy(source / "checkpoint.npz", run_directory)
        assert_resume_refused(run_directory, "checkpoint.npz: ", evaluations=400)


def test_resume_refuses_checkpoint_without_fingerprint_that_contradicts_history(tmp_path):
    run_short_training(tmp_path, seed=1)
    shutil.copy(FIXTURES / "format_1/run/checkpoint.npz", tmp_path)
    assert_resume_refused(tmp_path, "checkpoint.npz: belongs to another run", evaluations=400)


def test_resume_refuses_damaged_checkpoint(run_directory):
    path = run_directory / "checkpoint.npz"
    content = path.read_bytes()
    method_offset = content.index(b"PK\1\2") + 10
    damaged_contents = [b"", content[: len(content) // 2]] + [
        content[:offset] + bytes([content[offset] ^ 99]) + content[offset + 1 :]
        for offset in (method_offset, 300, content.index(b"'shape': (") + 10)
    ]
    for damaged_content in damaged_contents:
        path.write_bytes(damaged_content)
        assert_resume_refused(run_directory, "checkpoint.npz: damaged", evaluations=400)


def test_resume_refuses_checkpoint_with_edited_array(tmp_path):
    path = run_short_training(tmp_path).folder / "checkpoint.npz"
    arrays = dict(np.load(path))
    arrays["inputs"][:] = 10**6
    np.savez(path, **arrays)
    assert_resume_refused(tmp_path, "checkpoint.npz: damaged", evaluations=400)


def test_resume_accepts_settings_that_omit_a_default_key(run_directory):
    # This is how a run looks to a later version whose schema has one more key.
    replace_text(run_directory / "settings.yaml", "  tick: 0.1\n", "")
    assert train(out=run_directory, resume=True, evaluations=110).evaluations == 110


def test_run_resumes_after_crash_before_any_write(run_directory, tmp_path, monkeypatch):
    def extend_run(directory):
        train(out=directory, resume=True, evaluations=105, jobs=1)
        return [(directory / name).read_text() for name in ("controller.json", "history.csv")]

    expected = extend_run(shutil.copytree(run_directory, tmp_path / "expected"))
    open_writer, copies = output_directory.OutputDirectory.open_writer, []

    def copy_and_open_writer(self, name):
        copies.append(shutil.copytree(self.path, tmp_path / str(len(copies))))
        return open_writer(self, name)

    with monkeypatch.context() as patch:
        patch.setattr(output_directory.OutputDirectory, "open_writer", copy_and_open_writer)
        extend_run(run_directory)
    assert len(copies) >= 8
    for directory in copies:
        assert extend_run(directory) == expected


def test_train_removes_only_its_own_temporary_files(tmp_path):
    user_paths = [tmp_path / "notes.txt", tmp_path / ".notes.20240131.partial"]
    for path in user_paths:
        path.touch()
    with pytest.raises(InputError, match="not empty"):
        run_short_training(tmp_path)
    assert sorted(tmp_path.iterdir()) == sorted(user_paths)

    (out := tmp_path / "run").mkdir()
    (out / ".settings.yaml.0123abcd.partial").touch()
    run_short_training(out)
    (out / ".checkpoint.npz.0123abcd.partial").touch()
    (out / ".notes.20240131.partial").touch()
    assert_resume_refused(out, "seed", seed=1)
    train(out=out, resume=True)
    assert [path.name for path in out.glob(".*")] == [".notes.20240131.partial"]


@pytest.mark.parametrize("has_descriptor_links", [True, False])
def test_run_writes_only_to_locked_directory(tmp_path, monkeypatch, has_descriptor_links):
    out, renamed, second_files = tmp_path / "run", tmp_path / "renamed", {}

    def replace_directory(_):
        if not renamed.exists():
            out.rename(renamed)
            second_files.update(read_files(run_short_training(out, "thesis/phototaxis").folder))

    if has_descriptor_links:
        assert run_short_training(out, progress=replace_directory).folder == renamed
        assert (renamed / "report.html").read_text() == TASK
    else:
        monkeypatch.setattr(output_directory, "_DESCRIPTOR_LINKS", tmp_path / "absent")
        with pytest.raises(OSError, match="moved or deleted"):
            run_short_training(out, progress=replace_directory)
    assert read_files(out) == second_files


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.EBADF])
def test_train_works_without_file_locks(tmp_path, monkeypatch, code):
    def fail_to_lock(*_):
        raise OSError(code, "no locks")

    expected = run_short_training(tmp_path / "locked").controller.to_json()
    monkeypatch.setattr(fcntl, "flock", fail_to_lock)
    assert run_short_training(tmp_path / "unlocked").controller.to_json() == expected
    with pytest.raises(InputError, match="not empty"):
        run_short_training(tmp_path / "unlocked")


def test_study_follows_renamed_directory_without_locks_and_refuses_foreign_record(
    tmp_path, monkeypatch
):
    def fail_to_lock(*_):
        raise OSError(errno.ENOSYS, "no locks")

    def replace_directory(_):
        if not renamed.exists():
            out.rename(renamed)
            out.mkdir()

    out, renamed = tmp_path / "study", tmp_path / "renamed"
    monkeypatch.setattr(fcntl, "flock", fail_to_lock)
    results = run_study(STUDY, out=out, runs=2, jobs=1, progress=replace_directory)
    assert (results.groups["all"].run_count, results.directory.path) == (2, renamed)
    assert (renamed / "report.html").exists()
    assert not any(out.iterdir())
    shutil.copy(renamed / "runs/all/0.json", renamed / "runs/all/1.json")
    assert_resume_refused(renamed, "1.json: is from other settings", STUDY, runs=2)


def test_study_refuses_other_objective(tmp_path):
    study, path = FIXTURES / "cases/study.yaml", FIXTURES / "cases/objectives.py"
    run_study(study, out=tmp_path, runs=1, jobs=1, objective=f"{path}:return_zero")
    assert_resume_refused(
        tmp_path, "objective is another", study, objective=f"{path}:return_hundred"
    )


def test_study_compares_resolved_settings(tmp_path):
    directory = shutil.copytree(FIXTURES / "format_1/study", tmp_path / "study")
    # This is how a study looks to a later version with other default keys and budgets.
    for path in itertools.chain([directory / "study.json"], directory.glob("controllers/*/*")):
        text = json.dumps(json.loads(path.read_text()))
        path.write_text(text)
        replace_text(path, ', "tick": 0.1', "")
        replace_text(path, '{"sd": 1000}', '{"sd": 1000, "ga": 7}')
    study = FIXTURES / "format_1/study.yaml"
    results = run_study(study, out=directory, runs=1)
    assert [group.run_count for group in results.groups.values()] == [1, 1]

    shutil.copy(*directory.glob("controllers/*/0.json"))
    assert_resume_refused(directory, "0.json: is from other settings", study, runs=1)


def test_resume_recomputes_errors_saved_under_earlier_term_definition(tmp_path):
    run_directory = shutil.copytree(FIXTURES / "format_1" / "pivot_run", tmp_path / "run")
    saved_scores = Controller.load(run_directory).origin["scores"]
    assert (saved_scores["error"], saved_scores["solved"]) == (0, True)
    run = train(out=run_directory, resume=True)
    assert (run.evaluations, run.solved) == (300, False)
    assert 0 < run.error <= 1
    assert (saved_scores["evaluations"], 1) in [row[:2] for row in run.history]
