"""The fitness function of robot tasks: a candidate's error over trials and input traces."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bn_controller.common.arrays import Floats
from bn_controller.common.jit import kernel, make_jitable, specialise_kernel
from bn_controller.common.records import Record
from bn_controller.controller import Controller
from bn_controller.coupling import CouplingArrays
from bn_controller.search.engine import (
    SearchState,
    ask_candidate,
    get_candidate,
    tell_error,
)
from bn_trainer.episodes.episode import OutcomeRow, Outcomes, Trajectory
from bn_trainer.episodes.episode_cache import (
    EpisodeCache,
    allocate_episode_cache,
    cache_episode,
    matches_cached_episode,
)
from bn_trainer.episodes.rollout import NO_TRAJECTORY, RolloutContext, run_rollouts
from bn_trainer.episodes.runner import EpisodeRunner
from bn_trainer.episodes.transition_cache import CachedPolicy, TransitionCache, invalidate_cache
from bn_trainer.fitness.input_traces import InputTrace, TraceSegment, compute_trace_error
from epuck_sim.trials import TrialArrays, TrialBatch
from epuck_sim.world.arrays import concatenate_arrays

_NO_CASE = -1


class _Progress(Record, aligned=True):
    case_count: int  # evaluated for the current candidate
    error_sum: float
    error_bound: float
    exceeds_error_bound: bool


class FitnessState(NamedTuple):
    """The cases are the input traces, and then the trials."""

    progress: _Progress
    case_errors: Floats  # the latest of each case
    case_order: NDArray[np.int64]
    use_worst: bool  # else the mean
    failure_penalty: float  # if not 0, it is added to a failure, and a success has the error 0


@make_jitable
def start_evaluation(state: FitnessState, error_bound: float) -> None:
    progress = state.progress
    progress.case_count, progress.error_sum = 0, 0.0
    progress.error_bound, progress.exceeds_error_bound = error_bound, False


@make_jitable
def select_next_case(state: FitnessState) -> int:
    """The next case to evaluate, or `_NO_CASE` once the candidate's error is determined."""
    if state.progress.exceeds_error_bound or state.progress.case_count == len(state.case_order):
        return _NO_CASE
    return state.case_order[state.progress.case_count]


@kernel
def record_case_error(state: FitnessState, error: float) -> None:
    """A case that rejects a candidate moves to the front, since it often rejects the next too."""
    progress, order = state.progress, state.case_order
    case = order[progress.case_count]
    state.case_errors[case] = error
    progress.error_sum += error
    lower_bound = error if state.use_worst else progress.error_sum / len(order)
    if lower_bound <= progress.error_bound * (1 + 1e-9):
        progress.case_count += 1
        return
    progress.exceeds_error_bound = True
    for index in range(progress.case_count, 0, -1):
        order[index] = order[index - 1]
    order[0] = case


@kernel
def aggregate_errors(state: FitnessState) -> float:
    """Sums by case number, so that rounding does not depend on `case_order`."""
    if state.progress.exceeds_error_bound:
        return math.inf
    error_sum, max_error = 0.0, 0.0
    for error in state.case_errors:
        error_sum, max_error = error_sum + error, max(max_error, error)
    return max_error if state.use_worst else error_sum / len(state.case_errors)


@make_jitable
def _compute_case_error(state: FitnessState, error: float, failure: int) -> float:
    if not state.failure_penalty:
        return error
    return error + state.failure_penalty if failure else 0.0


class _Cases(NamedTuple):
    trials: TrialArrays
    episodes: EpisodeCache
    input_traces: InputTrace  # concatenated
    trace_starts: NDArray[np.int64]
    outcome: Outcomes  # a buffer of one row
    no_trajectory: Trajectory


@kernel
def _evaluate_policy(
    policy: CachedPolicy,
    error_bound: float,
    shortcuts: bool,
    state: FitnessState,
    context: RolloutContext,
    cases: _Cases,
) -> float:
    episodes, trace_starts, out = cases.episodes, cases.trace_starts, cases.outcome
    invalidate_cache(policy)
    start_evaluation(state, error_bound)
    case = select_next_case(state)
    while case != _NO_CASE:
        row, error = case - (len(trace_starts) - 1), state.case_errors[case]
        if row < 0:
            trace = cases.input_traces[trace_starts[case] : trace_starts[case + 1]]
            error = compute_trace_error(context.objective, policy, trace)
        elif not (shortcuts and matches_cached_episode(policy, episodes, row)):
            signals = episodes.signals[row]
            run_rollouts(context, policy, cases.trials, row, out, cases.no_trajectory, signals)
            episodes.tick_counts[row] = out[0].ticks
            error = _compute_case_error(state, out[0].error, out[0].failure)
        record_case_error(state, error)
        case = select_next_case(state)
    return aggregate_errors(state)


@kernel
def _run_search(
    search: SearchState,
    coupling: CouplingArrays,
    transition_cache: TransitionCache,
    state: FitnessState,
    context: RolloutContext,
    cases: _Cases,
) -> None:
    while ask_candidate(search):
        candidate = get_candidate(search)
        policy = CachedPolicy(candidate.genome, coupling, transition_cache, candidate.used_entries)
        error_bound, shortcuts = candidate.error_bound, bool(candidate.shortcuts)
        tell_error(search, _evaluate_policy(policy, error_bound, shortcuts, state, context, cases))


class RobotFitness:
    """The error over `trials` and `input_traces`, with the coupling and backend of `runner`."""

    def __init__(
        self,
        runner: EpisodeRunner,
        trials: TrialBatch,
        input_traces: Sequence[InputTrace] = (),
        use_worst: bool = False,
        failure_penalty: float = 0.0,
    ) -> None:
        self.runner, self.trials, self._input_traces = runner, trials, input_traces
        self._cases = _Cases(
            trials.arrays,
            allocate_episode_cache(trials.size, int(runner.config.objective.tick_limit)),
            concatenate_arrays(input_traces, TraceSegment.dtype),
            np.cumsum([0, *map(len, input_traces)]),
            OutcomeRow.allocate_array(1),
            NO_TRAJECTORY,
        )
        case_count = len(input_traces) + trials.size
        case_arrays = np.zeros(case_count), np.arange(case_count)
        self._state = FitnessState(_Progress.allocate(), *case_arrays, use_worst, failure_penalty)
        self._arguments = self._state, runner.context, self._cases
        self._kernel: Callable[..., float] | None = None
        self.is_compiled = runner.is_compiled or not trials.size
        self._runs_swarms = runner.uses_swarm_rollout and trials.size > 0

    def __call__(self, search: SearchState) -> None:
        policy, controller = self.runner.policy, self.runner.controller
        if self.is_compiled and not self._runs_swarms:
            _run_search(search, policy.coupling, policy.transition_cache, *self._arguments)
            return
        while ask_candidate(search):
            candidate = get_candidate(search)
            genome, limits = candidate.genome, (candidate.error_bound, candidate.shortcuts)
            network = controller.network.replace_arrays(genome.inputs, genome.table)
            controller = Controller(network, controller.coupling, controller.tick)
            error = self.evaluate_controller(controller, *limits)
            candidate.used_entries[:] = self.runner.policy.used_entries
            tell_error(search, error)

    def evaluate_policy(self, policy: CachedPolicy, error_bound: float, shortcuts: bool) -> float:
        """Return the error, or `inf` if it exceeds `error_bound`. Requires `is_compiled`."""
        if self._runs_swarms:
            invalidate_cache(policy)
            return self._evaluate_cases(policy, error_bound, self._run_swarm_trial)
        arguments = policy, float(error_bound), shortcuts, *self._arguments
        self._kernel = self._kernel or specialise_kernel(_evaluate_policy, *arguments)
        return self._kernel(*arguments)

    def evaluate_controller(
        self, controller: Controller, error_bound: float, shortcuts: bool
    ) -> float:
        """As `evaluate_policy`, on any backend and with a Python term."""
        runner, trials, episodes = self.runner, self.trials.list_trials(), self._cases.episodes
        runner.set_controller(controller)

        def run_trial(policy: CachedPolicy, row: int) -> tuple[float, int] | None:
            # The episode cache holds the inputs of one robot.
            if (
                shortcuts
                and not runner.uses_swarm_rollout
                and matches_cached_episode(policy, episodes, row)
            ):
                return None
            episode = runner.record_episode(trials[row])
            error, tick_count, failure = episode.outcome.to_row()
            if not runner.uses_swarm_rollout:
                episodes.tick_counts[row] = tick_count
                cache_episode(policy, episode.trajectory["symbol"].copy(), episodes.signals[row])
            return error, failure

        run_case = (
            self._run_swarm_trial if runner.uses_swarm_rollout and runner.is_compiled else run_trial
        )
        return self._evaluate_cases(runner.policy, error_bound, run_case)

    @functools.cached_property
    def _single_trials(self) -> list[TrialBatch]:
        return [self.trials.select_rows([row]) for row in range(self.trials.size)]

    def _run_swarm_trial(self, policy: CachedPolicy, row: int) -> tuple[float, int]:
        (outcome,) = self.runner.run_compiled(policy, self._single_trials[row])
        return outcome.error, outcome.failure

    def _evaluate_cases(
        self,
        policy: CachedPolicy,
        error_bound: float,
        run_trial: Callable[[CachedPolicy, int], tuple[float, int] | None],
    ) -> float:
        """`run_trial` returns an error and a failure, or None if they are as before."""
        state, objective = self._state, self.runner.context.objective
        start_evaluation(state, error_bound)
        while (case := select_next_case(state)) != _NO_CASE:
            row, error = case - len(self._input_traces), state.case_errors[case]
            if row < 0:
                error = compute_trace_error(objective, policy, self._input_traces[case])
            elif outcome := run_trial(policy, row):
                error = _compute_case_error(state, *outcome)
            record_case_error(state, error)
        return aggregate_errors(state)
