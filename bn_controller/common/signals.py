"""Cooperative cancellation by signals, so that no operation is interrupted midway."""

import contextlib
import signal
import threading
from collections.abc import Iterator, Sequence


@contextlib.contextmanager
def stop_on_signals(
    stop: threading.Event, numbers: Sequence[signal.Signals] = (signal.SIGINT, signal.SIGTERM)
) -> Iterator[None]:
    """Within the block, these signals only set `stop`. Outside the main thread it does nothing."""
    if threading.current_thread() is not threading.main_thread():
        numbers = ()
    previous_handlers = {number: signal.signal(number, lambda *_: stop.set()) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
