"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer


def _create_set_option(example: str) -> Any:
    return typer.Option("--set", metavar="KEY=VALUE", help=f"Change a task setting: {example}.")


TaskName = Annotated[str, typer.Argument(help="A shipped task's name, or a YAML file.")]
ControllerPath = Annotated[Path, typer.Argument(help="A controller file or a run directory.")]
PolicyPath = Annotated[
    Path, typer.Argument(help="A controller file, a run directory, or FILE.py:NAME of a policy.")
]
NetworkPath = Annotated[
    Path,
    typer.Argument(help="A .bnet, SBML or controller file, a run or a shipped name."),
]
RunDirectory = Annotated[Path | None, typer.Option(show_default="a new directory under ./runs")]
Evaluations = Annotated[int | None, typer.Option(help="The search's evaluation budget.")]
Force = Annotated[bool, typer.Option("--force", help="Replace files that already exist.")]
CalibrationPath = Annotated[
    Path | None, typer.Option(help="A calibration file, if not the one stored for this address.")
]
Backend = Annotated[str, typer.Option(help="kinematic or pybullet.")]
OtherTask = Annotated[
    str | None, typer.Option("--task", help="A task's name or file, if not the controller's own.")
]
# One --set option for each part of a task that commands read, so that its example is valid.
Settings = Annotated[list[str] | None, _create_set_option("errors.scale=2")]
TrainingSettings = Annotated[list[str] | None, _create_set_option("network.nodes=30")]
ProofSettings = Annotated[list[str] | None, _create_set_option("proof.flicker=true")]
FloorSettings = Annotated[list[str] | None, _create_set_option("arena.stripes.count=4")]
Jobs = Annotated[int | None, typer.Option(help="The number of cores to use.", show_default="all")]
ObjectiveFunction = Annotated[
    str | None,
    typer.Option(metavar="FILE.py:NAME", help="A function of a trajectory, added to the error."),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
