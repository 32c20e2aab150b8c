"""Execution options and cancellation."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any


class CancellationError(Exception):
    """The work was cancelled because `ExecutionOptions.stop` was set."""


@dataclass(frozen=True)
class ExecutionOptions:
    """Only `backend` and `objective_function` affect a result."""

    backend: str = "kinematic"
    jobs: int = 1
    objective_function: Callable[[Any], float] | None = None
    stop: threading.Event = field(default_factory=threading.Event)

    def raise_if_cancelled(self) -> None:
        if self.stop.is_set():
            raise CancellationError
