import shlex
from typing import TYPE_CHECKING, Annotated

import typer

from bn_trainer.cli.exit_status import EXIT_INTERRUPTED
from bn_trainer.cli.output import print_json, print_results, stdout
from bn_trainer.cli.parameters import (
    Evaluations,
    Jobs,
    Json,
    ObjectiveFunction,
    RunDirectory,
    TrainingSettings,
)

if TYPE_CHECKING:
    from bn_trainer.tasks.run import Run


def train(
    task: Annotated[
        str | None, typer.Argument(help="A shipped task's name, or a YAML file.")
    ] = None,
    out: RunDirectory = None,
    seed: Annotated[int | None, typer.Option(show_default="0")] = None,
    algorithm: Annotated[
        str | None,
        typer.Option(
            help="auto, sd, ils-sd, ils-vnd, ga, tabu, annealing, ils-paper or ga-steady.",
            show_default="the task's",
        ),
    ] = None,
    evaluations: Evaluations = None,
    backend: Annotated[
        str | None, typer.Option(help="kinematic or pybullet.", show_default="kinematic")
    ] = None,
    settings: TrainingSettings = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue the run in --out.")] = False,
    objective: ObjectiveFunction = None,
    initial: Annotated[
        str | None, typer.Option(help="A controller, .bnet or SBML file to start the search from.")
    ] = None,
    jobs: Jobs = None,
    json: Json = False,
) -> None:
    """Search for a controller, then check it on unseen trials. Ctrl-C keeps the best so far."""
    from bn_trainer.api import training
    from bn_trainer.cli.progress import SearchBar
    from bn_trainer.schema.loader import parse_settings

    with SearchBar() as bar:
        run = training.train(
            task,
            out=out,
            seed=seed,
            algorithm=algorithm,
            evaluations=evaluations,
            backend=backend,
            settings=parse_settings(settings or ()),
            resume=resume,
            jobs=jobs,
            objective=objective,
            initial=initial,
            progress=bar.show_progress,
        )
    report_run(run, objective, json)


def report_run(run: "Run", objective: str | None, json: bool) -> None:
    if json:
        print_json(run.encode_scores() | {"controller": str(run.folder / "controller.json")})
    else:
        _print_run(run, objective)
    if not run.verdict:
        raise typer.Exit(EXIT_INTERRUPTED)


def _print_run(run: "Run", objective: str | None) -> None:
    outcome = run.outcome.capitalize()
    summary = f"{outcome}: error {run.error:.4g} after {run.evaluations:,} evaluations."
    stdout.print(summary, style="bold green" if run.solved else "bold yellow")
    if run.results:
        print_results(run.results)
    for sentence in run.verdict.list_findings() if run.verdict else ():
        stdout.print(sentence, soft_wrap=True)
    if node_count := run.controller.coupling.outputs and len(run.controller.network):
        input_count = len(run.controller.coupling.inputs)
        stdout.print(
            f"The network has {input_count} inputs and {node_count - input_count} other nodes."
        )
    for proof in run.proofs:
        stdout.print(f"{proof.summary}. `bn-epuck explain` gives the details.", soft_wrap=True)
    stdout.print(f"Controller: {run.folder / 'controller.json'}", soft_wrap=True)
    if (report_path := run.folder / "report.html").exists():
        stdout.print(f"Report:     {report_path}", soft_wrap=True)
    if not run.verdict:
        command = f"bn-epuck train --resume --out {shlex.quote(str(run.folder))}"
        command += f" --objective {shlex.quote(objective)}" if objective else ""
        stdout.print(f"To resume: {command}", soft_wrap=True)
