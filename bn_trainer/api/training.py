"""One training run, from a task to a checked controller in a run directory."""

import contextlib
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bn_controller.common.schema import InputError, require_type
from bn_controller.common.signals import stop_on_signals
from bn_controller.controller import Controller
from bn_trainer.api.arguments import ObjectiveSource, validate_arguments
from bn_trainer.api.initial_network import InitialSource, build_initial_settings
from bn_trainer.api.resumption import restore_run
from bn_trainer.core.objective_function import compute_fingerprint
from bn_trainer.core.options import CancellationError, ExecutionOptions
from bn_trainer.core.results import EvaluationResult, Verdict
from bn_trainer.optimisation.optimiser import Optimiser
from bn_trainer.schema.loader import TaskSource, list_shipped_files, load_task
from bn_trainer.schema.task import Task
from bn_trainer.storage.run_directory import (
    SETTINGS_FILE,
    Checkpoint,
    RunDirectory,
    RunSettings,
)
from bn_trainer.tasks.kind import TaskKind
from bn_trainer.tasks.registry import create_task_kind
from bn_trainer.tasks.run import Run, encode_origin

CHECKPOINT_PERIOD = 2.0  # seconds
CHECKING = "checking"


@dataclass(frozen=True)
class Progress:
    evaluations: int
    budget: int
    error: float
    """The lowest so far; `inf` before the first evaluation."""
    stage: str
    """The stage of `auto`, or `CHECKING` once the search has finished."""
    task: Task
    folder: Path
    build_best_controller: Callable[[], Controller]
    """Builds the best controller so far. Call it before the callback returns."""


def train(
    task: TaskSource | None = None,
    *,
    out: str | Path | None = None,
    seed: int | None = None,
    algorithm: str | None = None,
    evaluations: int | None = None,
    backend: str | None = None,
    settings: Mapping[str, Any] | None = None,
    resume: bool = False,
    jobs: int | None = None,
    objective: ObjectiveSource = None,
    initial: InitialSource = None,
    progress: Callable[[Progress], None] | None = None,
    stop: threading.Event | None = None,
) -> Run:
    """Search for a controller, check it on unseen trials, and save it under `out`.

    `task` and `settings` are as for `load_task`. `seed` defaults to 0 and `backend` to kinematic.
    `initial` is a controller or a .bnet network from which the search starts.
    Setting `stop`, or Ctrl-C, ends the run early with its best controller saved. `resume`
    continues it, and takes each omitted argument but `objective` from the run directory.
    """
    require_type("settings", settings, Mapping | None, "a mapping of dotted keys to values")
    overrides = dict(settings or {})
    for key, value in ("search.algorithm", algorithm), ("search.evaluations", evaluations):
        if value is not None and overrides.setdefault(key, value) != value:
            raise InputError(f"{key}: given as both {value} and {overrides[key]}; keep one")
    with contextlib.ExitStack() as stack:
        base = RunSettings(seed=0, backend="kinematic", task={})
        if resume:
            directory = stack.enter_context(_find_run_directory(out).hold_lock())
            base = directory.read_settings()
        elif task is None:
            raise InputError("name a task; `bn-epuck tasks` lists them")

        def load_requested_task() -> Task:
            # A shipped task may have changed since the run was saved.
            is_saved_name = isinstance(task, str) and task == base.task.get("name")
            if task is None or (is_saved_name and task in list_shipped_files("tasks")):
                return load_task(base.task, overrides, directory.path / SETTINGS_FILE)
            unchecked = [*base.changes, *derived_settings]
            return load_task(task, base.changes | overrides, unchecked=unchecked)

        derived_settings: dict[str, Any] = {}
        loaded_task = load_requested_task()
        if initial is not None:
            derived_settings = build_initial_settings(loaded_task, initial)
            overrides = derived_settings | overrides
            loaded_task = load_requested_task()
        seed = base.seed if seed is None else seed
        backend = base.backend if backend is None else backend
        loaded_task, options = validate_arguments(loaded_task, seed, backend, jobs, objective, stop)
        kind = create_task_kind(loaded_task)
        if loaded_task.kind == "robot":  # the others must not import the simulator
            from bn_trainer.api.precompilation import precompile_kernels

            stack.enter_context(precompile_kernels(loaded_task, options.jobs))
        kind.validate_training()
        run_settings = RunSettings(
            seed=int(seed),
            backend=backend,
            task=kind.task.as_dict(),
            objective=compute_fingerprint(options.objective_function),
            changes=base.changes | overrides,
        )
        optimiser = stack.enter_context(contextlib.closing(kind.create_optimiser(seed, options)))
        if not resume:
            directory = stack.enter_context(RunDirectory.create(out, loaded_task.name))
        elif not restore_run(directory, run_settings, optimiser):
            kind.recompute_errors(optimiser, seed, options)
        stack.enter_context(stop_on_signals(options.stop))
        directory.remove_temporary_files()
        directory.write_settings(run_settings)
        trainer = _Trainer(kind, run_settings, options, optimiser, directory, progress)
        return trainer.run_training()


def _find_run_directory(out: str | Path | None) -> RunDirectory:
    if not out or not (RunDirectory(out).path / SETTINGS_FILE).is_file():
        raise InputError(f"{out or '--resume'}: no run to resume; give its directory with --out")
    return RunDirectory(out)


@dataclass
class _Trainer:
    kind: TaskKind[Any]
    settings: RunSettings
    options: ExecutionOptions
    optimiser: Optimiser
    directory: RunDirectory
    progress: Callable[[Progress], None] | None

    def run_training(self) -> Run:
        keeps_verdict = self.optimiser.is_finished and self._has_saved_verdict()
        try:
            self._run_search()
            self._report_progress(CHECKING)
            verdict = self.kind.compute_verdict(
                self._build_controller(), self.settings.seed, self.options
            )
        except CancellationError:
            if keeps_verdict:
                return self._build_run()
            verdict = None
        run = self._save_run(verdict)
        # The controller is saved, so a further signal cancels only the remaining steps.
        options = replace(self.options, stop=threading.Event())
        with stop_on_signals(options.stop), contextlib.suppress(CancellationError):
            if not verdict:
                results = self.kind.compute_interim_results(run.controller, run.seed, options)
                run = self._save_run(None, results)
            from bn_trainer.reports.run import render_run_report

            self.directory.write_report(render_run_report(run, options))
        return replace(run, folder=self.directory.path)

    def _has_saved_verdict(self) -> bool:
        controller = self.directory.read_controller()
        scores = controller.origin.get("scores") if controller else None
        return isinstance(scores, dict) and scores.get("finished") is True

    def _run_search(self) -> None:
        optimiser, next_save_time, has_advanced = self.optimiser, time.monotonic(), False
        while not optimiser.is_finished:
            self._report_progress(optimiser.stage)
            self.options.raise_if_cancelled()
            optimiser.run_time_slice()
            has_advanced = True
            if time.monotonic() >= next_save_time:
                self._save_run()
                next_save_time = time.monotonic() + CHECKPOINT_PERIOD
        if has_advanced:
            self._save_run()

    def _report_progress(self, stage: str) -> None:
        if self.progress:
            optimiser, path = self.optimiser, self.directory.path
            status = optimiser.evaluation_count, optimiser.budget, optimiser.error, stage
            self.progress(Progress(*status, self.kind.task, path, self._build_controller))

    def _build_controller(self) -> Controller:
        controller = self.kind.build_controller(self.optimiser.best_network)
        controller.origin = encode_origin(self.kind.task, self.settings.seed, self.options.backend)
        return controller

    def _build_run(
        self,
        verdict: Verdict | None = None,
        interim_results: dict[str, EvaluationResult] | None = None,
    ) -> Run:
        optimiser, controller = self.optimiser, self._build_controller()
        outcome = optimiser.error, optimiser.evaluation_count, optimiser.history, verdict
        path, seed = self.directory.path, self.settings.seed
        run = Run(self.kind.task, seed, controller, *outcome, path, interim_results or {})
        run.store_origin(self.options.backend)
        return run

    def _save_run(
        self,
        verdict: Verdict | None = None,
        interim_results: dict[str, EvaluationResult] | None = None,
    ) -> Run:
        run = self._build_run(verdict, interim_results)
        self.directory.write_run(run, Checkpoint(self.optimiser.create_snapshot(), self.settings))
        return run
