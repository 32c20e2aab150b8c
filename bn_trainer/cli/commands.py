"""The table of commands. Each command imports its dependencies when it runs."""

from collections.abc import Callable

import typer

from bn_trainer.cli.adapt import adapt
from bn_trainer.cli.calibrate import calibrate
from bn_trainer.cli.emulate import emulate
from bn_trainer.cli.evaluate import evaluate
from bn_trainer.cli.explain import explain
from bn_trainer.cli.export import export
from bn_trainer.cli.floor import floor
from bn_trainer.cli.inspect import inspect
from bn_trainer.cli.landscape import landscape
from bn_trainer.cli.minimise import minimise
from bn_trainer.cli.output import announce_compilation
from bn_trainer.cli.preview import preview
from bn_trainer.cli.replay import replay
from bn_trainer.cli.run import run
from bn_trainer.cli.study import study
from bn_trainer.cli.tasks import tasks
from bn_trainer.cli.train import train

app = typer.Typer(
    help="Train, check and run Boolean-network controllers for the e-puck.",
    callback=announce_compilation,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
_COMMANDS: list[Callable[..., None]] = [tasks, preview, train, evaluate, replay, run, calibrate]
_COMMANDS += [emulate, floor, inspect, landscape, explain, minimise, adapt, export, study]
for command in _COMMANDS:
    app.command()(command)
