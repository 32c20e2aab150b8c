"""`bn-epuck adapt`."""

from pathlib import Path
from typing import Annotated

import typer

from bn_trainer.cli.exit_status import EXIT_INTERRUPTED
from bn_trainer.cli.output import print_json, print_results, stdout
from bn_trainer.cli.parameters import Json, RunDirectory, Settings


def adapt(
    controller: Annotated[Path, typer.Argument(help="A controller, a run directory or `random`.")],
    minutes: Annotated[float, typer.Option(help="Of the robot's time.")] = 20,
    seed: int = 0,
    method: Annotated[str, typer.Option(help="repair, or the published rewiring.")] = "repair",
    task: Annotated[str | None, typer.Option(show_default="navigation")] = None,
    settings: Settings = None,
    out: RunDirectory = None,
    json: Json = False,
) -> None:
    """Let a simulated robot adapt its network while it drives, and save the result."""
    from bn_trainer.api import adaptation
    from bn_trainer.schema.loader import parse_settings

    overrides = parse_settings(settings or ())
    result = adaptation.adapt(
        controller, task, minutes=minutes, seed=seed, method=method, settings=overrides, out=out
    )
    assert result.directory
    path, results = (
        result.directory / "controller.json",
        {"before": result.before, "after": result.after},
    )
    if json:
        checks = {name: each.as_dict() for name, each in results.items()}
        print_json({"controller": str(path), "epoch_scores": result.epoch_scores, **checks})
    else:
        stdout.print(f"Scores on fresh trials, before and after {len(result.epochs):,} epochs:")
        print_results(results)
        stdout.print(f"Controller: {path}", soft_wrap=True)
    if not result.is_finished:
        raise typer.Exit(EXIT_INTERRUPTED)
