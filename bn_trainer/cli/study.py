from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bn_trainer.cli.exit_status import EXIT_INTERRUPTED
from bn_trainer.cli.output import print_json, stderr, stdout
from bn_trainer.cli.parameters import Jobs, Json, ObjectiveFunction

if TYPE_CHECKING:
    from bn_trainer.study.results import StudyResults


def study(
    study: Annotated[str, typer.Argument(help="A shipped study's name, or a YAML file.")],
    out: Annotated[
        Path | None,
        typer.Option(
            help="Runs already here are kept.", show_default="a new directory under ./runs"
        ),
    ] = None,
    runs: Annotated[
        int | None, typer.Option(help="Runs in each group.", show_default="the study's")
    ] = None,
    extras: Annotated[
        list[str] | None,
        typer.Option("--extra", metavar="NAME", help="Add optional groups, such as auto."),
    ] = None,
    jobs: Jobs = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    objective: ObjectiveFunction = None,
    baselines: Annotated[
        list[str] | None,
        typer.Option(
            "--baseline", metavar="FILE.py:NAME", help="Also score this policy, or a controller."
        ),
    ] = None,
    json: Json = False,
) -> None:
    """Train many times for each combination of settings, and compare the groups.

    docs/studies.md lists the shipped studies.
    """
    from bn_trainer.cli.study_progress import StudyBar
    from bn_trainer.study.runner import run_study

    try:
        with StudyBar() as bar:
            results = run_study(
                study,
                out=out,
                runs=runs,
                extras=extras or (),
                jobs=jobs,
                scheduler=scheduler,
                objective=objective,
                baselines=_name_baselines(baselines or []),
                progress=bar.show_progress,
            )
    except KeyboardInterrupt:
        if bar.output_directory:
            message = f"Stopped. To resume, repeat the command with --out {bar.output_directory}"
            stderr.print(message, soft_wrap=True)
        raise typer.Exit(EXIT_INTERRUPTED) from None
    if json:
        print_json(results.encode_summary())
    else:
        _print_groups(results)
    if results.failures:
        message = f"error: {len(results.failures):,} of the runs failed; run again to retry them"
        stderr.print(message, style="red", soft_wrap=True)
        raise typer.Exit(1)


def _name_baselines(sources: list[str]) -> dict[str, str]:
    """A policy is named by its NAME, and a controller by its source."""
    from bn_controller.common.schema import InputError
    from bn_trainer.api.policies import get_object_name

    baselines: dict[str, str] = {}
    for source in sources:
        name = get_object_name(source) or source
        if name in baselines:
            raise InputError(f"--baseline {source}: another baseline is named '{name}'; rename one")
        baselines[name] = source
    return baselines


def _print_groups(results: "StudyResults") -> None:
    from rich.table import Column, Table

    is_walk = results.plan.procedure.walk
    measures = ["autocorrelation"] if is_walk else ["error", "test_error"]
    headings = ["runs", *["solved"] * (not is_walk), *(f"median {m}" for m in measures)]
    table = Table(
        Column("group", overflow="fold"),
        *(Column(heading.replace("_", " "), justify="right") for heading in headings),
        box=None,
    )
    for name, group in results.groups.items():
        counts = [group.run_count] if is_walk else [group.run_count, group.solved]
        medians = ("" if value is None else f"{value:.3g}" for value in map(group.median, measures))
        table.add_row(name, *map(str, counts), *medians)
    stdout.print(table)
    stdout.print(f"Report: {results.directory.path / 'report.html'}", soft_wrap=True)
