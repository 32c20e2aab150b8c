"""`bn-epuck explain`: what a controller does, and what can be proved of it."""

from typing import Annotated

import typer

from bn_trainer.cli.output import print_json, stdout
from bn_trainer.cli.parameters import ControllerPath, Json, OtherTask, ProofSettings


def explain(
    controller: ControllerPath,
    task: OtherTask = None,
    settings: ProofSettings = None,
    full: Annotated[bool, typer.Option("--full", help="List every rule and transition.")] = False,
    json: Json = False,
) -> None:
    """Show a controller's rules, its minimal state machines, and proofs or counterexamples."""
    from bn_trainer.api import explanation
    from bn_trainer.schema.loader import parse_settings

    result = explanation.explain(controller, task, settings=parse_settings(settings or ()))
    if json:
        print_json(result.as_dict())
    else:
        stdout.out(result.format_text(full))
