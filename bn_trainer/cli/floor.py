"""`bn-epuck floor`."""

from pathlib import Path
from typing import Annotated

import typer

from bn_trainer.cli.output import print_json, stdout, write_output_file
from bn_trainer.cli.parameters import FloorSettings, Force, Json, TaskName

_USED_KEYS = {"name", "arena", "start", "variants"}


def floor(
    task: TaskName,
    out: Annotated[Path, typer.Option(help="The PDF to write.")] = Path("floor.pdf"),
    paper: Annotated[str, typer.Option(help="a4, a3, letter, or WIDTHxHEIGHT in mm.")] = "a4",
    grey: Annotated[float, typer.Option(help="Grey's shade, from 0 (black) to 1 (white).")] = 0.5,
    seed: Annotated[
        int, typer.Option(min=0, help="Chooses the variant, the arena and the start.")
    ] = 0,
    settings: FloorSettings = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Write a task's floor markings as pages to print at true scale."""
    from bn_controller.common.schema import InputError
    from bn_trainer.episodes.emulation import sample_numbered_trial
    from bn_trainer.reports.floor_pdf import render_floor_pdf
    from bn_trainer.schema.loader import load_task, parse_settings, refuse_unused_settings
    from bn_trainer.schema.robot import require_robot_task

    if out.suffix.lower() != ".pdf":
        raise InputError(f"--out {out}: the pages are a PDF; expected the suffix .pdf")
    overrides = parse_settings(settings or ())
    robot_task = require_robot_task(load_task(task, overrides))
    try:
        load_task(task, {k: v for k, v in overrides.items() if k.split(".")[0] in _USED_KEYS})
    except InputError:
        pass  # the other overrides have an effect: they make the changed arena's task valid
    else:
        unused_keys = type(robot_task).model_fields.keys() - _USED_KEYS
        refuse_unused_settings(overrides, dict.fromkeys(unused_keys, "floor prints only the arena"))
    pdf, sheet_count, size = render_floor_pdf(
        robot_task, sample_numbered_trial(robot_task, seed), paper, grey
    )
    write_output_file(out, pdf, force)
    if json:
        print_json({"file": str(out), "sheets": sheet_count, "metres": size})
    else:
        stdout.print(
            f"Wrote {out}: a map, a calibration card, and {size[0]:.2f} x {size[1]:.2f} m of "
            f"floor on {sheet_count} sheet{'s' * (sheet_count != 1)}. Print it at 100%.",
            soft_wrap=True,
        )
