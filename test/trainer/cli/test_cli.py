"""The `bn-epuck` entry point: exit statuses, help texts and the user's environment."""

import contextlib
import json
import os
import re
import resource
import signal
import subprocess
import sys
import time

import pytest
import typer
from support import BN_EPUCK, QUICK_CHECK, run_bn_epuck

from bn_trainer import evaluate, train
from bn_trainer.cli import main
from bn_trainer.cli.commands import app
from bn_trainer.schema import loader

SMALL_CHECK_OPTIONS = [f"--set={key}={value}" for key, value in QUICK_CHECK.items()]
COMMANDS = typer.main.get_command(app).commands
SET_EXAMPLES = {
    name: re.search(r"\S+=\S+(?=\.$)", parameter.help)[0]
    for name, command in COMMANDS.items()
    for parameter in command.params
    if "--set" in parameter.opts
}
EXAMPLE_ARGUMENTS = {
    "adapt": ["navigation", "--minutes", 1],
    "train": ["thesis/phototaxis", "--evaluations=2", *SMALL_CHECK_OPTIONS],
    "evaluate": ["obstacle_avoidance", "--trials=2"],
    "replay": ["sequence", "--set=time_factor=0.02"],
    "preview": ["sequence", "--trials=1"],
    "floor": ["sequence", "--paper=a3"],
    "landscape": ["thesis/phototaxis", "--walks=1", "--steps=2"],
    "explain": ["sequence"],
    "minimise": ["obstacle_avoidance", "--set=auto.screening=20", *SMALL_CHECK_OPTIONS],
}


@pytest.fixture
def run_command(monkeypatch, capsys, tmp_path):
    """Runs `main` in this process, and returns the exit status, stdout and stderr."""

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["bn-epuck", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "unraisablehook", sys.unraisablehook)
    previous_handler = signal.getsignal(signal.SIGINT)
    yield run_command
    signal.signal(signal.SIGINT, previous_handler)


def test_cli_trains_and_evaluates_printed_task(run_command, tmp_path):
    assert "thesis/sequence" in run_command("tasks")[1]
    (tmp_path / "mine.yaml").write_text(run_command("tasks", "obstacle_avoidance")[1])
    run = json.loads(run_command("train", "mine.yaml", "--json", *SMALL_CHECK_OPTIONS)[1])
    assert (run["solved"], run["controller"]) == (True, "runs/mine/controller.json")
    assert run["error"] == run["checks"]["kinematic"]["error"]
    arguments = "evaluate", run["controller"], "--trials", 2, "--backend", "pybullet", "--json"
    result = json.loads(run_command(*arguments)[1])
    assert (result["success_rate"], result["trials"]) == (1, 2)
    assert 2 * 1190 < result["ticks"] <= 2 * 1800


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train sequense", "did you mean 'sequence'"),
        ("train sequence --set network.node=9", "did you mean 'nodes'"),
        ("train sequence --backend bullet", "did you mean 'pybullet'"),
        ("train sequence --backend=", "unknown backend"),
        ("train sequence --algorithm unknown", "search.algorithm"),
        ("train sequence --jobs 0", "jobs: expected an integer"),
        ("evaluate absent.json", "absent.json: No such file"),
    ],
)
def test_cli_exits_with_2_and_creates_no_file_on_invalid_input(
    run_command, tmp_path, arguments, message
):
    status, stdout, stderr = run_command(*arguments.split())
    assert (status, stdout, stderr.count("\n")) == (2, "", 1)
    assert message in stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", sorted(SET_EXAMPLES.keys() - {"emulate"}))
def test_command_accepts_its_help_example(run_command, name):
    status, _, stderr = run_command(name, *EXAMPLE_ARGUMENTS[name], "--set", SET_EXAMPLES[name])
    assert status == 0, stderr


def test_emulate_accepts_its_help_example(tmp_path):
    command = [*BN_EPUCK, "emulate", "obstacle_avoidance", "--set", SET_EXAMPLES["emulate"]]
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, **options) as process:
        first_line = process.stdout.readline()
        process.kill()
    assert "epuck-port" in first_line


@pytest.mark.parametrize(
    "error",
    [
        MemoryError(),
        ImportError("x.so: failed to map segment"),
        RuntimeError("can't start new thread"),
    ],
)
def test_cli_prints_one_line_when_memory_is_exhausted(run_command, monkeypatch, error):
    def raise_error(*_):
        raise error

    monkeypatch.setattr(loader, "list_shipped_files", raise_error)
    status, _, stderr = run_command("tasks")
    assert (status, stderr.count("\n"), "out of memory" in stderr) == (1, 1, True)


def test_evaluate_succeeds_or_prints_one_line_under_address_space_limit():
    def limit_address_space():
        resource.setrlimit(resource.RLIMIT_AS, (400_000 * 1024,) * 2)

    evaluate("obstacle_avoidance", trials=2)  # fills the kernel cache
    process = run_bn_epuck("evaluate", "obstacle_avoidance", preexec_fn=limit_address_space)
    assert (process.returncode, process.stderr.count("\n")) in [(0, 0), (1, 1)], process.stderr


def convert_interrupt(*_):
    with contextlib.suppress(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)
    raise SystemError("returned a result with an exception set")


def discard_interrupt(*_):
    class InterruptedFinaliser:
        def __del__(self):
            signal.raise_signal(signal.SIGINT)

    InterruptedFinaliser()
    time.sleep(60)


@pytest.mark.parametrize("interrupt", [convert_interrupt, discard_interrupt])
def test_cli_exits_with_130_when_library_hides_sigint(run_command, monkeypatch, interrupt):
    monkeypatch.setattr(loader, "list_shipped_files", interrupt)
    assert run_command("tasks") == (130, "", "")


def test_cli_exits_with_130_on_sigint_during_imports(tmp_path):
    (tmp_path / "typer.py").write_text("import signal; signal.raise_signal(signal.SIGINT)")
    process = run_bn_epuck("--help", cwd=tmp_path)
    assert (process.returncode, process.stderr) == (130, "")


def test_help_imports_neither_numba_nor_pybullet():
    process = run_bn_epuck("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert "typer" in process.stderr
    assert not re.search(r"numba|pybullet", process.stderr)


def test_train_gives_same_files_without_jit_and_with_notebook_backend(tmp_path):
    backend = "module://matplotlib_inline.backend_inline"
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1", "MPLBACKEND": backend}
    arguments = "train", "paper/reach", "--evaluations", 3, "--out", tmp_path / "actual"
    process = run_bn_epuck(*arguments, env=environment)
    assert process.returncode == 0, process.stderr
    assert (tmp_path / "actual/report.html").exists()
    train("paper/reach", evaluations=3, out=tmp_path / "expected")
    for name in "controller.json", "history.csv":
        actual, expected = ((tmp_path / run / name).read_text() for run in ("actual", "expected"))
        assert actual == expected


def test_import_preserves_valid_plot_backend():
    script = (
        "import bn_trainer, os, matplotlib as m; print(m.get_backend(), os.getenv('MPLBACKEND'))"
    )
    environment = os.environ | {"MPLBACKEND": "pdf"}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment) == b"pdf pdf\n"
