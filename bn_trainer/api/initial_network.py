"""`train --initial`: the settings with which a task's search starts from a user's network."""

import os
from pathlib import Path
from typing import Any

from bn_controller import Controller, InputError, Network
from bn_controller.bnet import get_network, load_network_file
from bn_controller.common.schema import require_type
from bn_trainer.schema.task import Task
from bn_trainer.tasks.registry import create_task_kind

type InitialSource = Network | Controller | str | Path | None


def build_initial_settings(task: Task, source: InitialSource) -> dict[str, Any]:
    """The rules become the key `initial`, so that a run resumes without the file."""
    accepted_types = Network | Controller | str | os.PathLike
    require_type("initial", source, accepted_types, "a Network, a Controller, a str or a Path")
    model = load_network_file(source) if isinstance(source, str | os.PathLike) else source
    assert model is not None
    try:
        rules = get_network(model).rules
    except InputError as error:
        raise InputError(f"initial: {error}") from None
    settings = {"initial": {name: [list(inputs), table] for name, (inputs, table) in rules.items()}}
    return create_task_kind(task).get_initial_overrides(model) | settings
