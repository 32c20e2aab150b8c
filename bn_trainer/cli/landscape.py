"""`bn-epuck landscape`: how rugged a task's search landscape is."""

import statistics
from typing import Annotated

import typer

from bn_trainer.cli.output import print_json, stdout
from bn_trainer.cli.parameters import Json, ObjectiveFunction, TaskName, TrainingSettings


def landscape(
    task: TaskName,
    walks: Annotated[int, typer.Option(help="Each starts from its own random network.")] = 30,
    steps: Annotated[int, typer.Option(help="The networks in a walk.")] = 100,
    seed: int = 0,
    settings: TrainingSettings = None,
    objective: ObjectiveFunction = None,
    json: Json = False,
) -> None:
    """Measure the autocorrelation of a task's error along random walks: 1 is smooth, 0 rugged."""
    from bn_trainer.api import landscape
    from bn_trainer.schema.loader import parse_settings

    parsed_settings = parse_settings(settings or ())
    values = landscape.landscape(
        task, walks=walks, steps=steps, seed=seed, settings=parsed_settings, objective=objective
    )
    defined = [value for value in values if value is not None]
    median = statistics.median(defined) if defined else None
    if json:
        print_json({"median": median, "autocorrelations": values, "steps": steps})
        return
    if defined:
        limits = f"from {min(defined):.3f} to {max(defined):.3f}"
        stdout.print(f"Autocorrelation: median {median:.3f}, {limits}, over {len(defined)} walks.")
    if len(defined) < walks:
        stdout.print(f"The error never changed on {walks - len(defined)} of {walks} walks.")
