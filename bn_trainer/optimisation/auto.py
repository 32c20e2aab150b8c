"""`auto`: restart each stage until a network passes fresh trials on both backends.

Restarts run speculatively on spare cores, but their results are applied in order, so the result is
that of running them sequentially.
"""

import math
import threading
from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bn_controller.controller import Controller
from bn_controller.network import Network, Rule
from bn_trainer.core.options import ExecutionOptions
from bn_trainer.core.random_streams import RandomStream
from bn_trainer.episodes.episode import EpisodeConfig
from bn_trainer.episodes.runner import run_trials
from bn_trainer.optimisation.initial_networks import build_input_rules
from bn_trainer.optimisation.optimiser import TIME_SLICE, Improvement, Optimiser
from bn_trainer.optimisation.restart import Restart
from bn_trainer.optimisation.rule_restart import RuleRestart
from bn_trainer.optimisation.stage import StageContext
from bn_trainer.optimisation.table_restart import TableRestart
from bn_trainer.optimisation.training_set import (
    TrainingSet,
    decode_training_set,
    encode_training_set,
)
from bn_trainer.schema.robot import RobotTaskSchema

_RANKING_TRIAL_COUNT = 100
_RULE_PYBULLET_TICKS = 6000


class _Assessment(NamedTuple):
    """A subnetwork on the ranking trials."""

    failure_share: float
    loss: float
    task_error: float
    subnetwork: dict[str, Rule]
    controller: Controller


class AutoOptimiser(Optimiser):
    def __init__(self, task: RobotTaskSchema, seed: int, options: ExecutionOptions) -> None:
        self.task, self.seed, self.options = task, seed, options
        self.budget, self.history = task.search.resolve_values()["evaluations"], []
        self._stage_count = len(task.search_stages) or 1
        self._applied_evaluations = 0
        self._error = math.inf  # the best network's mean error on the ranking trials
        self._worker_count = (
            options.jobs if options.backend == "kinematic" and not options.objective_function else 1
        )
        self._executor = ThreadPoolExecutor(self._worker_count)
        self._pending_restarts: deque[tuple[Restart, Future[Restart]]] = deque()
        self._begin_stage(0, {})

    def _begin_stage(self, index: int, frozen: Mapping[str, Rule]) -> None:
        self._context = StageContext(self.task, index, frozen)
        self._restart_index = 0  # of the next restart to apply
        self._best_subnetwork: dict[str, Rule] = {}  # the stage's best so far
        self._rank: tuple[float, ...] = (math.inf,)
        trials = self.task.sample_trials(1, RandomStream.SEARCH.create_generator(self.seed))
        self._counterexamples = TrainingSet(trials.select_rows([]))
        # A stage that cannot be solved must leave the later stages their share of the budget.
        self._stage_evaluation_limit = self._applied_evaluations + -(
            -(self.budget - self._applied_evaluations) // max(self._stage_count - index, 1)
        )
        if not self.is_finished:
            self.stage = self._context.stage.name

    @property
    def evaluation_count(self) -> int:
        pending_evaluations = (
            self._pending_restarts[0][0].evaluation_count if self._pending_restarts else 0
        )
        return min(self._applied_evaluations + pending_evaluations, self._stage_evaluation_limit)

    @property
    def is_finished(self) -> bool:
        return self._context.index == self._stage_count

    @property
    def error(self) -> float:
        return self._error

    @property
    def best_network(self) -> Network:
        subnetwork = self._best_subnetwork or (
            self._pending_restarts[0][0].subnetwork if self._pending_restarts else {}
        )
        rules = self._context.assemble_controller(subnetwork).network.rules if subnetwork else {}
        constant_outputs = {name: Rule((), "0") for name in self.task.coupling.outputs}
        return Network(
            build_input_rules(self.task.coupling)
            | constant_outputs
            | dict(self._context.frozen)
            | rules
        )

    def run_time_slice(self) -> None:
        remaining_budget = self._stage_evaluation_limit - self._applied_evaluations
        while len(self._pending_restarts) < self._worker_count:
            options = replace(self.options, stop=threading.Event())
            restart_index = self._restart_index + len(self._pending_restarts)
            arguments = self._counterexamples, self.seed, restart_index, remaining_budget, options
            restart = self._select_restart_type(restart_index)(self._context, *arguments)
            self._pending_restarts.append((restart, self._executor.submit(restart.run_search)))
        restart, future = self._pending_restarts[0]
        if restart.budget > remaining_budget and restart.evaluation_count >= remaining_budget:
            self._cancel_restarts()  # it started before its true budget was known
        elif wait([future], TIME_SLICE).done and not (
            future.result().evaluation_count >= remaining_budget < restart.budget
        ):
            self._apply_restart(restart)

    def _select_restart_type(self, restart_index: int) -> type[Restart]:
        task = self.task
        is_initial = task.initial and not restart_index
        # A Python term can demand a form of motion, such as smoothness, that rules lack.
        prefers_tables = "python" in task.term_names and not task.has_default_coupling
        is_alternate = prefers_tables and restart_index % 4 != 3
        uses_tables = is_initial or is_alternate or self._context.stage.nodes or not task.uses_rules
        return TableRestart if uses_tables else RuleRestart

    def _assess_subnetwork(self, subnetwork: dict[str, Rule]) -> _Assessment:
        context, task = self._context, self.task
        controller = context.build_controller(subnetwork)
        options = replace(self.options, backend="kinematic")
        trials = task.sample_trials(
            _RANKING_TRIAL_COUNT, RandomStream.SELECTION.create_generator(self.seed, context.index)
        )
        outcomes = run_trials(EpisodeConfig.from_task(task), controller, trials, options)
        task_error = float(outcomes["error"].mean())
        if context.index < self._stage_count - 1:  # the last stage is ranked on the whole objective
            outcomes = run_trials(context.config, controller, trials, options)
        is_failed = outcomes["failure"] != 0
        loss = float(np.mean(outcomes["error"] * is_failed))
        return _Assessment(float(np.mean(is_failed)), loss, task_error, subnetwork, controller)

    def _apply_restart(self, restart: Restart) -> None:
        context, task, candidates = self._context, self.task, [restart.subnetwork]
        if task.initial and not (restart.restart_index or restart.passed_screening):
            candidates.insert(0, restart.first_subnetwork)  # a failed repair can be worse
        assessments = map(self._assess_subnetwork, candidates)
        failure_share, loss, error, subnetwork, controller = min(assessments, key=lambda a: a[:2])
        pybullet = replace(self.options, backend="pybullet")
        # Networks that passed rank first, by their failures in PyBullet; then those that only a
        # proof refutes.
        rank = 0.5 if restart.passed_screening else 1.0, failure_share, loss
        new_counterexamples = None
        if restart.passed_proofs:
            self._cancel_restarts(retained_count=1)  # the speculative restarts are now stale
            rank = (0.0, 0, loss)
        if restart.passed_proofs and task.check.pybullet_trials:
            rng = RandomStream.SELECTION.create_generator(
                self.seed, context.index, self._restart_index
            )
            trial_count = task.check.pybullet_trials
            if task.uses_rules:  # they have few details that could depend on the backend
                trial_count = min(trial_count, max(_RULE_PYBULLET_TICKS // task.tick_limit, 3))
            trials = task.sample_trials(trial_count, rng)
            failures = np.flatnonzero(
                run_trials(context.config, controller, trials, pybullet)["failure"]
            )
            rank = (0.0, len(failures), loss)
            if len(failures):
                new_counterexamples = context.build_training_set(
                    trials.select_rows(failures[:3]), subnetwork, pybullet
                )

        # Nothing above has changed the state, so a cancellation loses only this restart.
        self._pending_restarts.popleft()
        self.history += [
            improvement._replace(evaluations=self._applied_evaluations + improvement.evaluations)
            for improvement in restart.history
        ]
        self._applied_evaluations += restart.evaluation_count
        self._restart_index += 1
        if rank < self._rank:
            self._rank, self._best_subnetwork = rank, subnetwork
            self._error = error
        if new_counterexamples:
            self._counterexamples = new_counterexamples + self._counterexamples
        if (
            restart.passed_proofs and not new_counterexamples
        ) or self._applied_evaluations >= self._stage_evaluation_limit:
            self._cancel_restarts()
            self._begin_stage(context.index + 1, {**context.frozen, **self._best_subnetwork})

    def _cancel_restarts(self, retained_count: int = 0) -> None:
        while len(self._pending_restarts) > retained_count:
            self._pending_restarts.pop()[0].options.stop.set()

    def close(self) -> None:
        for restart, _ in self._pending_restarts:
            restart.options.stop.set()
        self._executor.shutdown()

    def create_snapshot(self) -> dict[str, Any]:
        return {
            "stage": self._context.index,
            "frozen": self._context.frozen,
            "attempt": self._restart_index,
            "evaluations": self._applied_evaluations,
            "deadline": self._stage_evaluation_limit,
            "part": self._best_subnetwork,
            "rank": self._rank,
            "error": self._error,
            "history": self.history,
            **encode_training_set(self._counterexamples),
        }

    def restore_snapshot(self, snapshot: Mapping[str, Any]) -> None:
        frozen, subnetwork = (
            {name: Rule(tuple(inputs), table) for name, (inputs, table) in snapshot[key].items()}
            for key in ("frozen", "part")
        )
        self._applied_evaluations = snapshot["evaluations"]
        self._begin_stage(snapshot["stage"], frozen)
        self._restart_index = snapshot["attempt"]
        self._stage_evaluation_limit = snapshot["deadline"]
        self._best_subnetwork, self._rank = subnetwork, tuple(snapshot["rank"])
        self._error = snapshot["error"]
        self.history = [Improvement(*row) for row in snapshot["history"]]
        self._counterexamples = decode_training_set(snapshot, self.task.arena.world)
