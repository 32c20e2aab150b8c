"""Worker pools for a study's runs: local processes, or a Dask cluster."""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import loky

from bn_controller.common.schema import InputError
from bn_trainer.core.objective_function import sibling_modules

SCHEDULER_LOST_MESSAGE = "lost the Dask scheduler; finished runs are saved, so run again to resume"

_CONNECT_TIMEOUT = 10  # seconds
_WORKER_ENVIRONMENT = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


# `capacity` is the maximum number of pending calls, and `retryable_errors` are what a call raises
# when its worker died. `close` cancels all pending calls, and may be called more than once.
type WorkerPool = ProcessPool | DaskPool


class ProcessPool:
    """Each process has its own executor, so that its death fails only its current call."""

    retryable_errors: tuple[type[BaseException], ...] = (loky.BrokenProcessPool,)

    def __init__(self, process_count: int) -> None:
        self.capacity = process_count
        self.description = f"{process_count} local process" + "es" * (process_count > 1)
        self._futures: dict[loky.ProcessPoolExecutor, Future[Any]] = {}

    def submit_call(self, function: Callable[..., Any], *args: Any) -> Future[Any]:
        for executor, future in list(self._futures.items()):
            if future.done():
                try:
                    self._futures[executor] = executor.submit(function, *args)
                    return self._futures[executor]
                except loky.BrokenProcessPool:
                    del self._futures[executor]
        executor = loky.ProcessPoolExecutor(
            1, initializer=_initialise_worker, initargs=(os.getpid(),), env=_WORKER_ENVIRONMENT
        )
        # The worker inherits the mask, so Ctrl-C cannot raise in it, even during its start-up.
        previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            self._futures[executor] = executor.submit(function, *args)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)
        return self._futures[executor]

    def close(self) -> None:
        while self._futures:
            self._futures.popitem()[0].shutdown(kill_workers=True)


def _initialise_worker(parent_pid: int) -> None:
    """Ignore SIGINT, which the parent handles, and exit when the parent does."""

    def watch_parent() -> None:
        while os.getppid() == parent_pid:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(2, 1)  # a run's output must not mix with that of `--json`
    threading.Thread(target=watch_parent, daemon=True).start()


class DaskPool:
    """Dask itself reassigns a dead worker's calls, and waits for workers to join."""

    capacity = 2000
    retryable_errors: tuple[type[BaseException], ...] = ()

    def __init__(self, address: str) -> None:
        try:
            import cloudpickle
            import distributed
        except ImportError:
            raise InputError("scheduler: needs Dask; pip install '.[cluster]'") from None
        self.description = "a Dask cluster"
        for module in sibling_modules.values():  # the workers may have no shared disk
            cloudpickle.register_pickle_by_value(module)
        try:
            distributed.comm.get_address_host_port(address)  # a client hangs on a malformed one
            self._client = distributed.Client(
                address, timeout=_CONNECT_TIMEOUT, set_as_default=False
            )
        except ValueError as error:
            raise InputError(f"scheduler '{address}': {error}; write tcp://HOST:PORT") from None
        except OSError:
            raise ConnectionError(f"no Dask scheduler answers at {address}") from None
        self._executor = self._client.get_executor(pure=False)

    def submit_call(self, function: Callable[..., Any], *args: Any) -> Future[Any]:
        if self._client.status != "running":
            raise ConnectionError(SCHEDULER_LOST_MESSAGE)
        return self._executor.submit(function, *args)

    def close(self) -> None:
        # A client that is still reconnecting would log a traceback when it is closed.
        logger = logging.getLogger("distributed.client")
        was_disabled, logger.disabled = logger.disabled, True
        try:
            self._client.close()
        finally:
            logger.disabled = was_disabled
