"""`bn-epuck preview`."""

from pathlib import Path
from typing import Annotated

import typer

from bn_trainer.cli.output import print_json, stdout, write_output_file
from bn_trainer.cli.parameters import FloorSettings, Force, Json, TaskName


def preview(
    task: TaskName,
    out: Annotated[Path, typer.Option(help="The PNG to write.")] = Path("preview.png"),
    trials: Annotated[int, typer.Option(help="How many trials to draw.")] = 6,
    seed: Annotated[int, typer.Option(help="The trials' random seed.")] = 0,
    settings: FloorSettings = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Draw several trials of a task: the arena, its zones and the starts."""
    from bn_controller.common.schema import InputError
    from bn_trainer.api.preview import render_preview
    from bn_trainer.schema.loader import parse_settings

    if out.suffix.lower() != ".png":
        raise InputError(f"--out {out}: the picture is a PNG; expected the suffix .png")
    png = render_preview(task, trials=trials, seed=seed, settings=parse_settings(settings or ()))
    write_output_file(out, png, force)
    if json:
        print_json({"file": str(out), "trials": trials})
    else:
        stdout.print(f"Preview: {out}", soft_wrap=True)
