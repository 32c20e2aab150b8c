"""Progress on stderr: a bar on a terminal, and otherwise a periodic line."""

import math
import threading
from typing import Any, Self

from rich import progress

from bn_trainer.api.training import Progress
from bn_trainer.cli.output import stderr

LOG_PERIOD = 3.0  # seconds


class ProgressBar(progress.Progress):
    """Shows `columns` between a spinner and the remaining time, or else logs `status_line`."""

    def __init__(self, *columns: progress.ProgressColumn, **options: Any) -> None:
        super().__init__(
            progress.SpinnerColumn(),
            *columns,
            progress.TimeRemainingColumn(),
            console=stderr,
            transient=True,
            disable=not stderr.is_interactive,
            **options,
        )
        self.status_line = ""
        self._closed = threading.Event()
        # A thread, because compilation, a check or a study's run can outlast LOG_PERIOD.
        self._log_thread = threading.Thread(target=self._log_status, daemon=True)

    def __enter__(self) -> Self:
        if self.disable:
            self._log_thread.start()
        else:
            self.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self.disable:
            self._closed.set()
            self._log_thread.join()
        else:
            self.stop()

    def _log_status(self) -> None:
        while not self._closed.wait(LOG_PERIOD):
            if self.status_line:
                stderr.print(self.status_line, soft_wrap=True)


class SearchBar(ProgressBar):
    def __init__(self) -> None:
        super().__init__(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(bar_width=None),
            progress.TextColumn("{task.fields[summary]}"),
            refresh_per_second=5,
        )
        self.status_line = "compiling (first run only)"
        self._task_id = self.add_task(self.status_line, total=None, summary="")

    def show_progress(self, status: Progress) -> None:
        stage = status.stage or "search"
        error = f"best error {status.error:.4g}, " if math.isfinite(status.error) else ""
        count = f"{status.evaluations:,} of {status.budget:,} evaluations"
        if status.evaluations:
            self.status_line = f"{stage}: {error}{count}"
            self.update(
                self._task_id,
                description=stage,
                completed=status.evaluations,
                total=status.budget,
                summary=f"{error}{self.tasks[0].speed or 0:,.0f} evaluations/s, left",
            )
