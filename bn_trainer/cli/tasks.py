from typing import Annotated

import typer
from rich.table import Column, Table

from bn_trainer.cli.output import print_json, stdout
from bn_trainer.cli.parameters import Json


def tasks(
    name: Annotated[str | None, typer.Argument(help="A task to print as YAML.")] = None,
    json: Json = False,
) -> None:
    """List the shipped tasks, or print one to start your own from."""
    from bn_controller.common.files import read_text, read_yaml
    from bn_trainer.schema.loader import find_file, list_shipped_files, load_task

    if name and json:
        print_json(load_task(name).as_dict())
    elif name:
        print(read_text(find_file("task", "tasks", name)), end="")
    else:
        paths = list_shipped_files("tasks")
        descriptions = {key: read_yaml(path)["description"] for key, path in paths.items()}
        if json:
            rows = [{"name": key, "description": text} for key, text in descriptions.items()]
            print_json({"tasks": rows})
            return
        table = Table(Column("task", no_wrap=True), "", box=None)
        for row in descriptions.items():
            table.add_row(*row)
        stdout.print(table)
