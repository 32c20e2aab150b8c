"""The sections of a robot run's report."""

from collections.abc import Iterator

from bn_trainer.core.options import ExecutionOptions
from bn_trainer.reports.explanation import build_explanation_sections
from bn_trainer.reports.html import Section
from bn_trainer.reports.robot import build_robot_sections
from bn_trainer.schema.robot import require_robot_task
from bn_trainer.tasks.run import Run
from bn_trainer.verification.explanation import Explanation


def build_run_sections(run: Run, options: ExecutionOptions) -> Iterator[Section]:
    yield from build_robot_sections(require_robot_task(run.task), run.controller, run.seed, options)
    yield from build_explanation_sections(
        Explanation.from_controller(run.controller, [*run.proofs])
    )
