"""`bn-epuck replay`."""

from pathlib import Path
from typing import Annotated

import typer

from bn_trainer.cli.output import print_json, stdout, write_output_file
from bn_trainer.cli.parameters import (
    Backend,
    Force,
    Json,
    ObjectiveFunction,
    OtherTask,
    PolicyPath,
    Settings,
)


def replay(
    controller: PolicyPath,
    out: Annotated[Path | None, typer.Option(show_default="replay.gif, by the controller")] = None,
    task: OtherTask = None,
    seed: Annotated[int, typer.Option(help="The trial's random seed.")] = 0,
    backend: Backend = "kinematic",
    settings: Settings = None,
    objective: ObjectiveFunction = None,
    failed: Annotated[
        bool, typer.Option("--failed", help="Show the first trial that fails.")
    ] = False,
    force: Force = False,
    json: Json = False,
) -> None:
    """Write an animation of the robot and its network in one trial."""
    from bn_controller.common.schema import InputError
    from bn_trainer.api.replay import render_replay
    from bn_trainer.schema.loader import parse_settings

    output_directory = controller if controller.is_dir() else controller.parent
    out = out or output_directory / f"replay{'-failed' * failed}{f'-{seed}' * bool(seed)}.gif"
    if out.suffix.lower() != ".gif":
        raise InputError(f"--out {out}: the animation is a GIF; expected the suffix .gif")
    overrides = parse_settings(settings or ())
    gif = render_replay(
        controller,
        task,
        seed=seed,
        backend=backend,
        settings=overrides,
        objective=objective,
        failed=failed,
    )
    write_output_file(out, gif, force)
    if json:
        print_json({"animation": str(out)})
    else:
        stdout.print(f"Animation: {out}", soft_wrap=True)
