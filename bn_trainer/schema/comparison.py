"""Comparing saved settings with requested ones, to resume only the same work."""

from collections.abc import Iterator
from typing import Any

from bn_trainer.schema.task import Task


def resolve_task_settings(task: Task) -> dict[str, Any]:
    """Return the settings that determine results, with the defaults of this version filled in."""
    search = task.search.resolve_values()
    if task.search.algorithm == "auto":  # whose other defaults depend on the task kind
        explicit = task.search.model_dump(exclude={"budgets"})
        search = explicit | {"evaluations": search["evaluations"]}
    values = task.as_dict()
    if "auto" in values:
        values["auto"].setdefault("genome", "tables")
    return values | {"search": search, "name": None, "description": None}


def find_differences(saved: Any, requested: Any, key: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Yield each dotted key at which two nested mappings differ, with both values."""
    if isinstance(saved, dict) and isinstance(requested, dict):
        for name in requested | saved:
            child_key = f"{key}.{name}".lstrip(".")
            yield from find_differences(saved.get(name), requested.get(name), child_key)
        # The order of named inputs and outputs determines the node order of the network.
        if key.endswith(("coupling.inputs", "coupling.outputs")) and [*saved] != [*requested]:
            yield key, [*saved], [*requested]
    elif saved != requested:
        yield key, saved, requested
