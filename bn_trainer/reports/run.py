"""A run's report.html: the sections that every task has, around the task's own."""

import itertools
from collections.abc import Sequence
from pkgutil import resolve_name

from matplotlib.figure import Figure

from bn_controller.common.files import format_yaml
from bn_trainer.core.options import ExecutionOptions
from bn_trainer.core.results import format_table
from bn_trainer.optimisation.optimiser import Improvement
from bn_trainer.reports.html import Section, create_wide_figure, render_page
from bn_trainer.tasks.run import Run

# The sections of each task kind. They are imported on demand, as the kinds are.
_SECTION_BUILDERS = {
    "robot": "bn_trainer.reports.robot_run:build_run_sections",
    "trajectory": "bn_trainer.reports.paper:build_trajectory_sections",
    "density": "bn_trainer.reports.paper:build_density_sections",
}
_STOPPED_BASIS = "The run has no verdict yet; `bn-epuck train --resume` continues it."
_LOSS_NOTE = (
    "The loss counts only the failed training trials. It rises at each restart, and whenever a "
    "failed trial joins the training set."
)


def render_run_report(run: Run, options: ExecutionOptions) -> str:
    outcome = Section(
        run.outcome.capitalize(),
        f"Error {run.error:.4g} after {run.evaluations:,} evaluations of "
        f"{run.task.search.algorithm}, with seed {run.seed}. "
        + (run.verdict.basis if run.verdict else _STOPPED_BASIS),
        table=format_table(run.results),
    )
    sections = [outcome]
    if findings := run.verdict.list_findings() if run.verdict else []:
        sections.append(Section("Findings", " ".join(findings)))
    if run.history:  # else it was stopped before the first evaluation was recorded
        text = _LOSS_NOTE if run.history[0].stage else ""
        if any(result.scores for result in run.results.values()):
            text = "The loss is the share of the highest possible score that is missing."
        figure = _plot_learning_curve(run.history, run.evaluations)
        sections.append(Section("Learning curve", text, figures=[figure]))
        sections += resolve_name(_SECTION_BUILDERS[run.task.kind])(run, options)
    sections.append(Section("Settings", listing=format_yaml(run.task.as_dict())))
    return render_page(run.task.name, run.task.description, sections)


def _plot_learning_curve(history: Sequence[Improvement], evaluation_count: int) -> Figure:
    figure, axes = create_wide_figure()
    stages = [(name, list(rows)) for name, rows in itertools.groupby(history, lambda r: r.stage)]
    stage_ends = [rows[0].evaluations for _, rows in stages[1:]] + [evaluation_count]
    lines = [
        axes.step(
            [*(row.evaluations for row in rows), stage_end],
            [*(row.error for row in rows), rows[-1].error],
            where="post",
        )[0]
        for (_, rows), stage_end in zip(stages, stage_ends, strict=True)
    ]
    axes.set(
        xlabel="evaluations",
        ylabel="loss" if history[0].stage else "training error",
        ylim=(0, None),
    )
    if len(stages) > 1:
        legend = axes.legend(lines, [name for name, _ in stages], loc="upper right")
        for label in legend.get_texts():
            label.set_parse_math(False)
    return figure
