"""`bn-epuck minimise`."""

from bn_trainer.cli.parameters import (
    ControllerPath,
    Evaluations,
    Jobs,
    Json,
    ObjectiveFunction,
    OtherTask,
    RunDirectory,
    TrainingSettings,
)
from bn_trainer.cli.train import report_run


def minimise(
    controller: ControllerPath,
    out: RunDirectory = None,
    task: OtherTask = None,
    seed: int = 0,
    evaluations: Evaluations = None,
    settings: TrainingSettings = None,
    objective: ObjectiveFunction = None,
    jobs: Jobs = None,
    json: Json = False,
) -> None:
    """Search for a smaller network that passes the same verdict, and save it as a new run."""
    from bn_trainer.api import minimisation
    from bn_trainer.cli.progress import SearchBar
    from bn_trainer.schema.loader import parse_settings

    with SearchBar() as bar:
        run = minimisation.minimise(
            controller,
            task,
            out=out,
            seed=seed,
            evaluations=evaluations,
            settings=parse_settings(settings or ()),
            jobs=jobs,
            objective=objective,
            progress=bar.show_progress,
        )
    report_run(run, objective, json)
