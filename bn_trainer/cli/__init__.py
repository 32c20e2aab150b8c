"""The `bn-epuck` entry point. Slow imports are deferred until `main` handles Ctrl-C."""

import atexit
import contextlib
import gc
import os
import resource
import signal
import sys
import threading
from typing import Any, NoReturn

from bn_trainer.cli.exit_status import EXIT_INTERRUPTED

# How the dynamic loader and the thread library report a failed allocation.
_ALLOCATION_FAILURES = "failed to map segment", "Cannot allocate memory", "can't start new thread"
_M_ARENA_MAX = -8  # from glibc's malloc.h


def main() -> None:
    """Exit with 0 when done, 2 on invalid input, 130 on Ctrl-C and 1 on any other failure."""
    interrupted = _track_interrupts()
    try:
        _limit_address_reservations()
        _reduce_start_up_time()
        from bn_trainer.cli.commands import app

        app()
    except (Exception, KeyboardInterrupt) as error:
        # Extension modules and numba convert KeyboardInterrupt to other exception types.
        if interrupted.is_set():
            sys.exit(EXIT_INTERRUPTED)
        # Without the module, no InputError exists; importing it could need more memory.
        schema = sys.modules.get("bn_controller.common.schema")
        if schema and isinstance(error, schema.InputError):
            _exit_with_error(str(error), 2)
        if _is_out_of_memory(error):
            _exit_with_error("out of memory; free some, raise the limit or lower --jobs", 1)
        if isinstance(error, OSError):
            _exit_with_error(str(error), 1)
        raise


def _reduce_start_up_time() -> None:
    """Imports allocate millions of lasting objects, which the collector would scan repeatedly."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads would spin


def _limit_address_reservations() -> None:
    """Under `ulimit -v`, avoid per-thread reservations, whose failure aborts the process."""
    if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
        import ctypes

        with contextlib.suppress(AttributeError):  # only glibc has it
            ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def _exit_with_error(message: str, status: int) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(status)


def _is_out_of_memory(error: BaseException | None) -> bool:
    return error is not None and (
        isinstance(error, MemoryError)
        or any(text in str(error) for text in _ALLOCATION_FAILURES)
        or _is_out_of_memory(error.__context__)
    )


def _track_interrupts() -> threading.Event:
    """Return an event that SIGINT sets before it raises KeyboardInterrupt."""
    interrupted, previous_hook = threading.Event(), sys.unraisablehook

    def handle_signal(*_: object) -> None:
        interrupted.set()
        raise KeyboardInterrupt

    def handle_unraisable(unraisable: Any) -> None:
        """Python discards exceptions in finalisers and C callbacks, so resend the signal."""
        if unraisable.exc_type is KeyboardInterrupt:
            timer = threading.Timer(0.01, os.kill, (os.getpid(), signal.SIGINT))
            timer.daemon = True
            with contextlib.suppress(RuntimeError):  # the interpreter is already exiting
                timer.start()
        elif not interrupted.is_set():  # else it finalises a partly constructed object
            previous_hook(unraisable)

    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, handle_signal)
        sys.unraisablehook = handle_unraisable
    return interrupted
