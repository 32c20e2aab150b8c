"""Execution of a controller on many trials, on either backend and on several cores."""

import itertools
import signal
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any

import numpy as np

from bn_controller.common.jit import specialise_kernel
from bn_controller.controller import Controller
from bn_controller.coupling import CouplingArrays
from bn_trainer.core.options import ExecutionOptions
from bn_trainer.core.policy import CheckedPolicy, ResolvedPolicy
from bn_trainer.core.random_streams import RandomStream
from bn_trainer.core.results import EvaluationResult, FailureKind, summarise_scores
from bn_trainer.episodes.episode import (
    Episode,
    EpisodeConfig,
    OutcomeRow,
    Outcomes,
    TrajectoryRow,
)
from bn_trainer.episodes.episode_cache import NO_SIGNAL_TRACE
from bn_trainer.episodes.policy_runner import PolicyRunner
from bn_trainer.episodes.python_rollout import finish_episode, run_episode
from bn_trainer.episodes.rollout import RolloutContext, run_rollouts
from bn_trainer.episodes.swarm_rollout import SwarmContext, get_objective, run_swarm_rollouts
from bn_trainer.episodes.transition_cache import CachedPolicy, TransitionCache, invalidate_cache
from bn_trainer.objective.registry import FAILURE_CAUSES
from bn_trainer.objective.scoring import select_variant
from bn_trainer.schema.robot import MAX_TICKS, RobotTaskSchema
from epuck_sim.backends.registry import create_simulator
from epuck_sim.trials import Trial, TrialBatch
from epuck_sim.world.arrays import concatenate_arrays

DEFAULT_TRIAL_COUNTS = {"kinematic": 1000, "pybullet": 30}
_NO_TRAJECTORIES = np.zeros((1, 0), TrajectoryRow.dtype)
_BATCH_TICKS = 2_000_000  # some tens of milliseconds per batch
_SWARM_COST = 5  # a robot's tick in a swarm, as a multiple of a single robot's
_BATCH_SHAPES = 100_000  # of sampled worlds; with their grids, some tens of megabytes
_MIN_PARALLEL_TICKS = 25_000  # in PyBullet, about twice a worker's start-up time


class EpisodeRunner:
    """Runs controllers that share a coupling, in one thread."""

    def __init__(
        self, config: EpisodeConfig, controller: Controller, options: ExecutionOptions
    ) -> None:
        self.config, self.options, self.controller = config, options, controller
        self._function = options.objective_function if config.has_python_term else None
        self.context = RolloutContext.allocate(config)
        self.uses_swarm_rollout = (
            config.robot_count > 1 or config.has_faults or controller.coupling.needs_board
        )
        self._swarm_context = (
            SwarmContext.allocate(config, self.context) if self.uses_swarm_rollout else None
        )
        arrays = controller.network.arrays
        cache = TransitionCache.allocate_cache(len(controller.network), config.robot_count)
        self.policy = CachedPolicy(
            arrays, controller.coupling_arrays, cache, np.zeros_like(arrays.table)
        )
        self.simulator = None
        if options.backend != "kinematic":
            self.simulator = create_simulator(options.backend, config.tick)

    @property
    def is_compiled(self) -> bool:
        """Whether episodes run entirely in compiled code."""
        return not (self.simulator or self._function)

    def close(self) -> None:
        """Release the simulator now: Python discards a `KeyboardInterrupt` raised in `__del__`."""
        if self.simulator:
            self.simulator.close()

    def set_controller(self, controller: Controller) -> None:
        self.controller = controller
        arrays = controller.network.arrays
        self.policy = self.policy._replace(network=arrays, used_entries=np.zeros_like(arrays.table))
        invalidate_cache(self.policy)

    def record_episode(self, trial: Trial, max_tick_count: int = MAX_TICKS) -> Episode:
        """Return the whole episode's outcome, and its trajectory up to `max_tick_count` ticks."""
        self.options.raise_if_cancelled()
        function = self._function
        if self.simulator:
            episode = run_episode(self.simulator, self.controller, trial, self.config, function)
        else:
            capacity = MAX_TICKS if function else max_tick_count
            shape = self.config.robot_count, min(self.config.objective.tick_limit, capacity)
            rows = np.zeros(shape, TrajectoryRow.dtype)
            self.run_compiled(self.policy, TrialBatch.from_trial(trial), rows)
            objectives = [select_variant(self.context.objective, trial.variant)]
            if context := self._swarm_context:
                objectives = [get_objective(context, i, trial.variant) for i in range(len(rows))]
            trajectories = [
                row[: objective.states[0].progress.tick_count]
                for row, objective in zip(rows, objectives, strict=True)
            ]
            episode = finish_episode(objectives, trial, trajectories, function)
        return episode.limit_trajectory(max_tick_count)

    def run_episodes(self, trials: TrialBatch) -> Outcomes:
        """Return each trial's outcome."""
        if not self.is_compiled:
            episodes = map(self.record_episode, trials.list_trials())
            return OutcomeRow.build_array([episode.to_row() for episode in episodes])
        self.options.raise_if_cancelled()
        coupling = _select_read_inputs(self.controller)
        return self.run_compiled(self.policy._replace(coupling=coupling), trials)

    def run_compiled(
        self, policy: CachedPolicy, trials: TrialBatch, trajectories: Any = _NO_TRAJECTORIES
    ) -> Outcomes:
        """`trajectories` has a row for each robot, or no columns."""
        out = OutcomeRow.allocate_array(trials.size)
        if context := self._swarm_context:
            swarms = np.c_[trials.robot_parameters] if trials.swarms is None else trials.swarms
            assert swarms.shape[1] == self.config.robot_count  # the kernel checks no index
            arguments = context, policy, trials.arrays, swarms, out, trajectories
            specialise_kernel(run_swarm_rollouts, *arguments)(*arguments)
        else:
            run_rollouts(
                self.context, policy, trials.arrays, 0, out, trajectories[0], NO_SIGNAL_TRACE
            )
        return out


def _select_read_inputs(controller: Controller) -> CouplingArrays:
    """An input that no node reads need not be simulated."""
    inputs, rules = controller.coupling.inputs, controller.network.rules
    sources = {source for name in rules if name not in inputs for source in rules[name].inputs}
    mask = sum(1 << bit for bit, name in enumerate(inputs) if name in sources)
    return controller.coupling_arrays.select_inputs(mask)


def create_runner(
    config: EpisodeConfig, controller: ResolvedPolicy, options: ExecutionOptions
) -> EpisodeRunner | PolicyRunner:
    if isinstance(controller, CheckedPolicy):
        return PolicyRunner(config, controller, options)
    return EpisodeRunner(config, controller, options)


def record_episodes(
    config: EpisodeConfig,
    controller: ResolvedPolicy,
    trials: TrialBatch,
    options: ExecutionOptions,
    max_tick_count: int = MAX_TICKS,
) -> Iterator[Episode]:
    with closing(create_runner(config, controller, options)) as runner:
        for trial in trials.list_trials():
            yield runner.record_episode(trial, max_tick_count)


def run_trials(
    config: EpisodeConfig, controller: ResolvedPolicy, trials: TrialBatch, options: ExecutionOptions
) -> Outcomes:
    """Return each trial's outcome. PyBullet holds the GIL, so it runs in worker processes."""
    if (
        options.backend == "kinematic"
        or isinstance(controller, CheckedPolicy)
        or options.jobs == 1
        or options.objective_function
        or trials.size * config.robot_count * config.objective.tick_limit < _MIN_PARALLEL_TICKS
    ):
        with closing(create_runner(config, controller, options)) as runner:
            return runner.run_episodes(trials)
    import loky

    executor = loky.get_reusable_executor(options.jobs, timeout=60)
    arguments = config, controller.to_json(), options.backend
    # Workers inherit the signal mask, so only this process handles Ctrl-C.
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        futures = [
            executor.submit(_run_in_worker, *arguments, trials.select_rows(slice(i, i + 3)))
            for i in range(0, trials.size, 3)
        ]
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)
    try:
        for future in futures:
            future.result()
            options.raise_if_cancelled()
    finally:
        for future in futures:
            future.cancel()
    return concatenate_arrays((future.result() for future in futures), OutcomeRow.dtype)


def _run_in_worker(
    config: EpisodeConfig, controller_json: str, backend: str, trials: TrialBatch
) -> Outcomes:
    controller = Controller.from_json(controller_json)
    return run_trials(config, controller, trials, ExecutionOptions(backend))


def compute_batch_sizes(task: RobotTaskSchema, count: int, max_size: int = 2048) -> Iterator[int]:
    tick_count = task.tick_limit * task.robot_count * (_SWARM_COST if task.robot_count > 1 else 1)
    size = min(_BATCH_TICKS // tick_count, _BATCH_SHAPES // (task.sampled_shape_count or 1))
    size = min(max(size, 1), max_size)
    return (min(size, count - first) for first in range(0, count, size))


def iterate_batches(task: RobotTaskSchema, count: int, seed: int) -> Iterator[TrialBatch]:
    """The trials of `evaluate`."""
    for index, size in enumerate(compute_batch_sizes(task, count)):
        yield task.sample_trials(size, RandomStream.EVALUATION.create_generator(seed, index))


def evaluate_policy(
    task: RobotTaskSchema,
    controller: ResolvedPolicy,
    count: int,
    stream: RandomStream,
    seed: int,
    options: ExecutionOptions,
) -> EvaluationResult:
    """Evaluate `controller` on the first `count` trials of `stream`."""
    config = EpisodeConfig.from_task(task)

    def run_batch(index: int, size: int) -> Outcomes:
        trials = task.sample_trials(size, stream.create_generator(seed, index))
        return run_trials(config, controller, trials, options)

    batches = itertools.count(), compute_batch_sizes(task, count)
    has_user_code = options.objective_function or isinstance(controller, CheckedPolicy)
    if options.backend != "kinematic" or has_user_code:
        return aggregate_outcomes(task, map(run_batch, *batches))
    with ThreadPoolExecutor(options.jobs) as executor:
        return aggregate_outcomes(task, executor.map(run_batch, *batches))


def list_failure_kinds(outcomes: Outcomes) -> dict[int, FailureKind]:
    """Map the row of each failed trial to its kind of failure."""
    rows = np.flatnonzero(outcomes["failure"])
    columns = (outcomes[name][rows].tolist() for name in ("failure", "variant", "zone"))
    return {
        row: FailureKind(FAILURE_CAUSES[failure], variant, zone)
        for row, failure, variant, zone in zip(rows.tolist(), *columns, strict=True)
    }


def aggregate_outcomes(task: RobotTaskSchema, batches: Iterable[Outcomes]) -> EvaluationResult:
    kinds: Counter[FailureKind] = Counter()
    error_sum, tick_count, trial_count = 0.0, 0, 0
    scores: list[float] = []
    strict_scores: list[float] = []
    for outcomes in batches:
        if task.has_score:
            scores += outcomes["score"].tolist()
            strict_scores += outcomes["strict_score"].tolist()
        kinds.update(list_failure_kinds(outcomes).values())
        error_sum += float(outcomes["error"].sum())
        tick_count += int(outcomes["ticks"].sum())
        trial_count += len(outcomes)
    causes = Counter(kind.cause for kind in kinds.elements())
    failures = {cause: causes[cause] for cause in FAILURE_CAUSES if causes[cause]}
    success_count, error = trial_count - kinds.total(), error_sum / trial_count
    totals = trial_count, success_count, error, tick_count, failures
    measures = summarise_scores(scores, strict_scores) if scores else {}
    return EvaluationResult(*totals, measures, kinds, scores, strict_scores)
