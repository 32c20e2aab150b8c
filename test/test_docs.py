"""The Python and shell examples of each page of the manual, run in order in an empty directory."""

import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from support import REPOSITORY_ROOT, wait_until

TIMEOUT = 600

BLOCK = re.compile(
    r"(?:this as `(?P<name_before>[\w.]+)`:\s+)?^```(?P<language>\w*)\n(?P<text>.*?)^```\n"
    r"(?:\s*Save this as `(?P<name_after>[\w.]+)` and run `(?P<command>[^`]+)`)?",
    re.MULTILINE | re.DOTALL,
)
# Commands that install software, need hardware or a ROS install, or take an hour.
EXCLUDED_COMMAND = re.compile(
    r"(sudo|make|source|export|rosdep|ros2|\S*pip|\S*python3?) |\S+=\S+ ros2 |ros2$"
)
EXCLUDED_SCRIPT = re.compile(r"dask_jobqueue")  # needs SLURM
# Commands that run until Ctrl-C, or for minutes: the output that shows they work, and exit status.
INTERRUPTED_COMMANDS = [
    (re.compile(r"bn-epuck run .*--robot (?!sim)"), "driving", 0),
    (re.compile(r"bn-epuck study (thesis|paper)/"), "runs are in", 130),
]
UNSOLVED_BY_DESIGN = re.compile(r"paper/|thesis/|--resume")


def list_examples(page):
    """Yield ("file", name, text), ("python", None, text) and ("command", None, text)."""
    for block in BLOCK.finditer(page.read_text()):
        language, text = block["language"], block["text"]
        if name := block["name_before"] or block["name_after"]:
            yield "file", name, text
            if block["command"]:
                yield "command", None, block["command"]
        elif language == "csv":
            yield from (("file", name, text) for name in ("training.csv", "test.csv"))
        elif language == "python" and not EXCLUDED_SCRIPT.search(text):
            yield "python", None, text
        elif language == "sh" or text.startswith("bn-epuck "):
            for line in text.replace("\\\n", "").splitlines():
                if line.strip() and not EXCLUDED_COMMAND.match(line):
                    yield "command", None, line


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class Terminal:
    """Runs commands in one directory. An emulator and free ports replace the manual's own."""

    def __init__(self, directory):
        self.directory, self.processes = directory, []
        self.environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "XDG_CONFIG_HOME": str(directory / "config"),
        }
        dask_port = find_free_port()
        self.substitutions = {
            r"/dev/rfcomm0": "./robot-port",
            r"(?<=--port )10000|(?<=127\.0\.0\.1:)10000": str(find_free_port()),
            r"--host 127\.0\.0\.1": f"--host 127.0.0.1 --port {dask_port}",
            r":8786": f":{dask_port}",
        }

    def start_process(self, *arguments):
        log_path = self.directory / f"{len(self.processes)}.log"
        with log_path.open("w") as log:
            process = subprocess.Popen(
                arguments,
                cwd=self.directory,
                env=self.environment,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.processes.append(process)
        return process, log_path.read_text

    def run_script(self, text):
        (self.directory / "example.py").write_text(text)
        process, read_output = self.start_process(sys.executable, "example.py")
        assert process.wait(TIMEOUT) == 0, read_output()

    def run_command(self, command):
        if "/dev/rfcomm0" in command and not (self.directory / "robot-port").exists():
            self.run_command("bn-epuck emulate obstacle_avoidance --port robot-port")
        for pattern, replacement in self.substitutions.items():
            command = re.sub(pattern, replacement, command)
        assert not re.search(r"--robot (?!sim|\./|tcp://127\.0\.0\.1:)", command), "a real address"
        if not shutil.which(program := command.split()[0], path=self.environment["PATH"]):
            pytest.skip(f"{program} is not installed")
        process, read_output = self.start_process("bash", "-c", command.removesuffix("&"))

        def wait_for_output(text):
            wait_until(lambda: text in read_output() or process.poll() is not None, TIMEOUT)
            assert text in read_output(), f"{command}\n{read_output()}"

        if command.startswith("bn-epuck emulate"):
            return wait_for_output("Serving on")
        if command.endswith("&"):
            return None
        expected_status = 0
        for pattern, expected_output, status in INTERRUPTED_COMMANDS:
            if pattern.match(command):
                wait_for_output(expected_output)
                process.send_signal(signal.SIGINT)
                expected_status = status
        process.communicate(b"s\n" * 3, TIMEOUT)  # `calibrate` asks before each sense
        assert process.returncode == expected_status, f"{command}\n{read_output()}"
        assert "Traceback" not in read_output()
        if command.startswith("bn-epuck train") and not UNSOLVED_BY_DESIGN.search(command):
            assert re.search("^Solved", read_output(), re.MULTILINE), f"{command}\n{read_output()}"
        for output_path in re.findall(r"(?:--out|--plots|-o) (\S+)", command):
            assert (self.directory / output_path).exists(), command
        return None

    def stop_processes(self):
        for process in reversed(self.processes):
            if process.poll() is None:
                process.terminate()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(10)
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
            process.communicate()


PAGES = [
    page
    for page in (REPOSITORY_ROOT / "README.md", *sorted(REPOSITORY_ROOT.glob("docs/*.md")))
    if any(list_examples(page))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_succeed_in_page_order(page, tmp_path):
    if "bn-epuck run " in page.read_text():
        pytest.importorskip("rclpy")
    terminal = Terminal(tmp_path)
    try:
        for kind, name, text in list_examples(page):
            if kind == "file":
                (tmp_path / name).write_text(text)
            elif kind == "python":
                terminal.run_script(text)
            else:
                terminal.run_command(text)
    finally:
        terminal.stop_processes()
