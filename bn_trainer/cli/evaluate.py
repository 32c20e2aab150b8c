from pathlib import Path
from typing import Annotated

import typer

from bn_trainer.cli.output import print_json, print_results
from bn_trainer.cli.parameters import (
    Backend,
    Jobs,
    Json,
    ObjectiveFunction,
    OtherTask,
    PolicyPath,
    Settings,
)


def evaluate(
    controller: PolicyPath,
    task: OtherTask = None,
    trials: Annotated[int | None, typer.Option(show_default="1000, or 30 in PyBullet")] = None,
    seed: int = 0,
    backend: Backend = "kinematic",
    settings: Settings = None,
    objective: ObjectiveFunction = None,
    trajectories: Annotated[
        Path | None, typer.Option(help="A new CSV file for every tick of every trial.")
    ] = None,
    jobs: Jobs = None,
    json: Json = False,
) -> None:
    """Score a controller on unseen trials."""
    from bn_trainer.api import evaluation
    from bn_trainer.schema.loader import parse_settings

    result = evaluation.evaluate(
        controller,
        task,
        trials=trials,
        seed=seed,
        backend=backend,
        settings=parse_settings(settings or ()),
        jobs=jobs,
        objective=objective,
        trajectories=trajectories,
    )
    if json:
        scores = {"scores": result.scores, "strict_scores": result.strict_scores}
        print_json(result.as_dict() | (scores if result.scores else {}))
    else:
        has_robot = result.scores or not result.measures
        print_results({backend if has_robot else "": result})
