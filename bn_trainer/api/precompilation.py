"""A first run's second core: it compiles the later steps' kernels while the first does the rollout.

numba compiles under one lock, so this needs a process. The results arrive through the disk cache.
"""

import contextlib
import subprocess
import sys
from collections.abc import Callable, Iterator

import numpy as np

from bn_controller import Controller
from bn_controller.common.jit import is_cached
from bn_controller.search.engine import SearchState, ask_candidate, tell_error
from bn_trainer.automata import cover
from bn_trainer.episodes.episode import EpisodeConfig
from bn_trainer.episodes.python_rollout import run_episode
from bn_trainer.episodes.rollout import run_rollouts
from bn_trainer.schema.floor_assumptions import FloorAssumptions
from bn_trainer.schema.loader import load_task
from bn_trainer.schema.robot import RobotTaskSchema, require_robot_task
from bn_trainer.schema.task import Task
from bn_trainer.tasks.registry import create_task_kind
from bn_trainer.verification.claims import prove_claims
from epuck_sim.backends.registry import create_simulator


@contextlib.contextmanager
def precompile_kernels(task: Task, job_count: int) -> Iterator[None]:
    if job_count == 1 or is_cached(run_rollouts):
        yield
        return
    task = require_robot_task(task)
    needs = {
        "search": not task.uses_rules,
        "minimiser": task.search.algorithm == "auto" and task.auto.minimise,
        "pybullet": task.check.pybullet_trials,
        "proof": FloorAssumptions.from_task(task),
    }
    # With -P, no module in the working directory is imported. Ctrl-C does not reach a new session.
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, *filter(needs.get, needs)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        yield
    finally:
        process.kill()
        process.wait()


def _compile_search(task: RobotTaskSchema, controller: Controller) -> None:
    def evaluate_candidate(search: SearchState) -> None:
        ask_candidate(search)
        tell_error(search, 1.0)

    create_task_kind(task).create_search(0).evaluate_candidates(evaluate_candidate, 1)


def _compile_minimiser(task: RobotTaskSchema, controller: Controller) -> None:
    status = cover.DriftStatus.allocate(max_in_degree=task.network.k)
    cover.propose_cover(cover.allocate_drift(status, controller.network, (), ()), 0)


def _compile_pybullet(task: RobotTaskSchema, controller: Controller) -> None:
    (trial,) = task.sample_trials(1, np.random.default_rng(0)).list_trials()
    simulator = create_simulator("pybullet", task.tick)
    episode = run_episode(simulator, controller, trial, EpisodeConfig.from_task(task))
    episode.compute_states(controller)


def _compile_proof(task: RobotTaskSchema, controller: Controller) -> None:
    prove_claims(controller, task)


STEPS: dict[str, Callable[[RobotTaskSchema, Controller], None]] = {
    "search": _compile_search,
    "minimiser": _compile_minimiser,
    "pybullet": _compile_pybullet,
    "proof": _compile_proof,
}

if __name__ == "__main__":
    for name in sys.argv[1:]:  # a kernel's types do not depend on the task or the controller
        STEPS[name](require_robot_task(load_task("sequence")), Controller.load("sequence"))
