"""Constants and helper functions that the tests share."""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from bn_controller import Controller, Network
from bn_controller.common.files import read_yaml
from bn_controller.network import Rule
from bn_trainer.core.options import ExecutionOptions
from bn_trainer.episodes.episode import EpisodeConfig
from bn_trainer.episodes.runner import EpisodeRunner
from bn_trainer.schema.loader import list_shipped_files, load_task
from bn_trainer.tasks.registry import create_task_kind
from epuck_sim.robot.error_model import ErrorModel
from epuck_sim.trials import Start, sample_trials

REPOSITORY_ROOT = Path(__file__).parents[2]
FIXTURES = REPOSITORY_ROOT / "test" / "fixtures"
CASES = FIXTURES / "cases"
STAGED_SEQUENCE = CASES / "staged_sequence.yaml"
BN_EPUCK = [sys.executable, "-m", "bn_trainer.cli"]
SWARM_TASKS = [name for name in list_shipped_files("tasks") if name.startswith("swarm/")]
_TASK_PATHS = {
    name: path
    for name, path in list_shipped_files("tasks").items()
    if not name.startswith(("paper/", "swarm/"))
}
ROBOT_TASKS = [name for name, path in _TASK_PATHS.items() if "coupling" in read_yaml(path)]
UNCOUPLED_TASKS = [name for name in _TASK_PATHS if name not in ROBOT_TASKS]
MAIN_TASKS = ["obstacle_avoidance", "phototaxis", "sequence"]
QUICK_CHECK = {"check.trials": 50, "check.pybullet_trials": 1}


def run_bn_epuck(*arguments, **options):
    command = [*BN_EPUCK, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


def wait_until(condition, timeout=60, poll=lambda: time.sleep(0.002), describe_state=str):
    """Call `poll` until `condition()` is true, and return its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out. {describe_state()}"
        poll()
    return value


def create_exact_trial(arena, x, y, degrees):
    start = Start(x=x, y=y, heading=degrees)
    return sample_trials(
        arena, start, ErrorModel(scale=0), 1, np.random.default_rng(0)
    ).list_trials()[0]


def create_runner(task, controller, backend="kinematic"):
    return EpisodeRunner(EpisodeConfig.from_task(task), controller, ExecutionOptions(backend))


def sample_trial(task, seed=0):
    return task.sample_trials(1, np.random.default_rng(seed)).list_trials()[0]


def sample_controller(task, seed, **network):
    settings = {f"network.{key}": value for key, value in ({"k": 3} | network).items()}
    task = load_task(task, settings | {"search": {"algorithm": "sd"}})
    return create_task_kind(task).build_controller(
        create_task_kind(task).create_search(seed).initial_network
    )


def build_wired_controller(task, **rules):
    """A controller for the task with these rules, and any other output off."""
    input_rules = {name: Rule.create_identity(name) for name in task.coupling.inputs}
    output_rules = {name: Rule((), "0") for name in task.coupling.outputs}
    return Controller(Network(input_rules | output_rules | rules), task.coupling, task.tick)
