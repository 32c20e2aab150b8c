"""Running a study: the runs that its directory lacks, and then its tables and report."""

import contextlib
import queue
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any, NamedTuple

from bn_controller.common.schema import InputError
from bn_controller.common.signals import stop_on_signals
from bn_trainer.api.arguments import ObjectiveSource, resolve_job_count, resolve_objective
from bn_trainer.api.policies import PolicySource
from bn_trainer.core.objective_function import compute_fingerprint
from bn_trainer.study.baselines import load_baselines, probe_baselines, run_baseline
from bn_trainer.study.manifest import StudyInvocation
from bn_trainer.study.measures import run_job
from bn_trainer.study.plan import Job
from bn_trainer.study.results import RunFailure, StudyResults
from bn_trainer.study.schema import StudySource, load_study
from bn_trainer.study.storage import StudyDirectory
from bn_trainer.study.workers import SCHEDULER_LOST_MESSAGE, DaskPool, ProcessPool, WorkerPool

MAX_ATTEMPT_COUNT = 3  # for a run whose worker dies
_INVOCATION_SAVE_PERIOD = 5.0  # seconds
_STOP_POLL_PERIOD = 0.1  # seconds


class StudyProgress(NamedTuple):
    finished_count: int
    """Includes the runs that the directory already held."""
    failures: Sequence[RunFailure]
    run_count: int
    output_directory: Path


def run_study(
    study: StudySource,
    *,
    out: str | Path | None = None,
    runs: int | None = None,
    extras: Sequence[str] = (),
    jobs: int | None = None,
    scheduler: str | None = None,
    objective: ObjectiveSource = None,
    baselines: Mapping[str, PolicySource] | None = None,
    progress: Callable[[StudyProgress], None] = lambda _: None,
) -> StudyResults:
    """Run a shipped study, a YAML file or its contents, and save all results under `out`.

    Runs already there are kept. The others go to `jobs` local processes, or to the Dask cluster
    whose `scheduler` is at that address. A run that fails is listed in the result's `failures`.
    `baselines` maps names to policies, which are scored on the same trials as the trained groups.
    """
    start_time = time.monotonic()
    if scheduler is not None and (jobs is not None or not scheduler.strip()):
        raise InputError(
            "scheduler: give its address, and no `jobs`; a cluster has its own workers"
        )
    function, policies = resolve_objective(objective), load_baselines(baselines)
    saved = StudyDirectory(out).read_manifest() if out else None
    saved_groups = {group.name: group for group in saved.plan.groups} if saved else {}
    plan = load_study(study, runs, extras, function, saved_groups, policies)
    fingerprint = compute_fingerprint(function)
    probe_baselines(plan.groups, policies, function)
    pool = DaskPool(scheduler) if scheduler else ProcessPool(resolve_job_count(jobs))
    with contextlib.closing(pool), StudyDirectory.acquire(out, plan, fingerprint) as directory:
        initial_count = plan.run_count - sum(map(directory.is_pending, plan.iterate_jobs()))
        finished_count, failures, stop = initial_count, list[RunFailure](), threading.Event()

        def save_invocation() -> None:
            if run_count := finished_count - initial_count:
                seconds, workers = time.monotonic() - start_time, pool.description
                directory.write_invocation(
                    StudyInvocation(
                        extras=list(extras), workers=workers, run_count=run_count, seconds=seconds
                    )
                )

        def report_progress() -> None:
            progress(StudyProgress(finished_count, failures, plan.run_count, directory.path))

        def submit_run(job: Job) -> Future[Any]:
            if name := job.group.baseline:
                return pool.submit_call(
                    run_baseline, job.variant, job.seed, policies[name], function
                )
            return pool.submit_call(run_job, job.variant, job.seed, plan.procedure, function)

        report_progress()
        pending_jobs, next_save_time = filter(directory.is_pending, plan.iterate_jobs()), start_time
        try:
            # KeyboardInterrupt inside the pool's code could leave a worker running or a lock held.
            with stop_on_signals(stop, [signal.SIGINT]), contextlib.closing(pool):
                for job, future in _execute_jobs(pool, submit_run, pending_jobs, stop):
                    if error := future.exception():
                        message = _describe_error(error, pool)
                        failures.append(RunFailure(job.group.name, job.seed, message))
                    else:
                        directory.write_run(job, *future.result())
                        finished_count += 1
                    if time.monotonic() >= next_save_time:
                        save_invocation()
                        next_save_time = time.monotonic() + _INVOCATION_SAVE_PERIOD
                    report_progress()
            if stop.is_set():
                raise KeyboardInterrupt
            from bn_trainer.study.report import write_outputs  # slow to import

            results = StudyResults(plan, directory, sorted(failures))
            write_outputs(results)
        finally:
            save_invocation()
    return results


def _execute_jobs(
    pool: WorkerPool,
    submit_run: Callable[[Job], Future[Any]],
    jobs: Iterable[Job],
    stop: threading.Event,
) -> Iterator[tuple[Job, Future[Any]]]:
    """Yield each job as it completes, until `stop`. At most `pool.capacity` are submitted."""
    completed: queue.SimpleQueue[tuple[Job, int, Future[Any]]] = queue.SimpleQueue()
    remaining_jobs = iter(jobs)

    def submit_job(job: Job | None, attempt: int = 1) -> bool:
        if job:
            future = submit_run(job)
            future.add_done_callback(lambda future: completed.put((job, attempt, future)))
        return job is not None

    active_count = sum(submit_job(next(remaining_jobs, None)) for _ in range(pool.capacity))
    while active_count and not stop.is_set():
        try:
            # A signal that another thread receives does not wake a blocked main thread.
            job, attempt, future = completed.get(timeout=_STOP_POLL_PERIOD)
        except queue.Empty:
            continue
        if future.cancelled():
            raise ConnectionError(SCHEDULER_LOST_MESSAGE)
        if isinstance(future.exception(), pool.retryable_errors) and attempt < MAX_ATTEMPT_COUNT:
            submit_job(job, attempt + 1)
        else:
            # Submit before yielding, so that no worker waits for the disk.
            active_count -= not submit_job(next(remaining_jobs, None))
            yield job, future


def _describe_error(error: BaseException, pool: WorkerPool) -> str:
    if isinstance(error, pool.retryable_errors):
        return f"its process died {MAX_ATTEMPT_COUNT} times; it may need more memory"
    return f"{type(error).__name__}: {error}"
