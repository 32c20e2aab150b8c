"""A study's progress on stderr."""

from pathlib import Path

from rich import progress

from bn_trainer.cli.output import stderr
from bn_trainer.cli.progress import ProgressBar
from bn_trainer.study.runner import StudyProgress


class StudyBar(ProgressBar):
    def __init__(self) -> None:
        super().__init__(
            progress.BarColumn(bar_width=None),
            progress.MofNCompleteColumn(" of "),
            progress.TextColumn("runs, left"),
            refresh_per_second=2,
            speed_estimate_period=600,
        )
        self.output_directory: Path | None = None
        self._failure_count = 0

    def show_progress(self, status: StudyProgress) -> None:
        finished_count, failures, run_count, path = status
        self.status_line = f"{finished_count:,} of {run_count:,} runs are in {path}"
        if not self.output_directory:
            stderr.print(self.status_line, soft_wrap=True)
            self.add_task("", total=run_count, completed=finished_count)
        self.output_directory = path
        for group, seed, message in failures[self._failure_count :]:
            stderr.print(f"{group}, seed {seed}, failed: {message}", style="red", soft_wrap=True)
        self._failure_count = len(failures)
        self.update(self.task_ids[0], completed=finished_count + self._failure_count)
