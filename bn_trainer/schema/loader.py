"""Loading a task by name or path and applying settings, each of which must have an effect."""

import contextlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from pydantic import BaseModel

from bn_controller.common.files import (
    CONTROLLER_FORMAT,
    MAX_YAML_BYTES,
    NETWORK_FORMAT,
    XML_FORMAT,
    detect_format,
    expand_user_path,
    get_config_path,
    parse_yaml,
    read_text,
)
from bn_controller.common.schema import (
    InputError,
    format_unknown_name,
    require_type,
    validate_schema,
)
from bn_trainer.schema.overrides import apply_settings, find_prefix
from bn_trainer.schema.task import Task

# Imported on demand, because the robot's loads the simulator.
_SCHEMAS = {
    "robot": "bn_trainer.schema.robot:RobotTaskSchema",
    "trajectory": "bn_trainer.schema.trajectory:TrajectoryTask",
    "density": "bn_trainer.schema.density:DensityTask",
}
_PATH_KEYS = "examples", "test_examples"
# Once `search.algorithm` is stated, a task file may keep these for use with `--algorithm`.
_PER_ALGORITHM_KEYS = "auto", "training", "search.budgets"

TaskSource = str | Path | Mapping[str, Any] | Task


def list_shipped_files(subdirectory: str) -> dict[str, Path]:
    """The YAML files under config/`subdirectory` by name, top-level files first."""
    root = get_config_path(subdirectory)
    paths = sorted(root.rglob("*.yaml"), key=lambda path: (len(path.parts), path))
    return {path.relative_to(root).with_suffix("").as_posix(): path for path in paths}


def find_file(kind: str, subdirectory: str, name: str | Path) -> Path:
    """Resolve `name`, which is a file under config/`subdirectory` or a path."""
    shipped_paths = list_shipped_files(subdirectory)
    if str(name) in shipped_paths:
        return shipped_paths[str(name)]
    if Path(name).suffix or expand_user_path(name).is_file():
        return Path(name)
    raise InputError(format_unknown_name(kind, name, list(shipped_paths)))


def load_task(
    task: TaskSource,
    settings: Mapping[str, Any] | None = None,
    source: object = "task",
    *,
    unchecked: Collection[str] = (),
) -> Task:
    """Load a task from a shipped name, a YAML file or a mapping, and apply `settings`.

    A setting's key is a dotted path, such as `network.nodes`; the value None removes the key.
    A setting that has no effect raises InputError, unless its key is in `unchecked`.
    """
    require_type("task", task, str | Path | Mapping | Task, "a name, a path, a dict or a Task")
    require_type("settings", settings, Mapping | None, "a dict")
    if isinstance(task, str | Path):
        source, original = task, _read_task_file(task)
    elif isinstance(task, Task):
        source, original = task.name, task.as_dict()
    else:
        original = dict(task)
    settings = settings or {}
    result = _parse_task(apply_settings(original, settings, source), source)

    checked = {key: value for key, value in settings.items() if key not in unchecked}
    refuse_unused_settings(checked, collect_unused_keys(result), source=source)
    keys = list(checked)
    for index, key in enumerate(keys):
        if parent := find_prefix(key, keys[index + 1 :]):
            raise InputError(f"{source}: {key}: the setting `{parent}` replaces it; keep one")
    if isinstance(task, str | Path) or not _is_full_dump(original):
        _refuse_unused_file_values(original, settings, result, source)
    return result


def collect_unused_keys(section: object, prefix: str = "") -> dict[str, str]:
    """Map each dotted key of a task that has no effect to the reason.

    A schema class at any depth declares such keys, relative to itself, with a method
    `find_unused_keys() -> dict[str, str]`. A key covers all keys below it.
    """
    declared: dict[str, str] = getattr(section, "find_unused_keys", dict)()
    unused_keys = {prefix + key: reason for key, reason in declared.items()}
    for name, child in _list_children(section):
        unused_keys = collect_unused_keys(child, f"{prefix}{name}.") | unused_keys
    return unused_keys


def refuse_unused_settings(
    settings: Mapping[str, Any] | None, *unused_keys: Mapping[str, str], source: object = None
) -> None:
    """Raise InputError for the first of `settings` that all of `unused_keys` cover."""
    for key in _list_leaf_keys(settings or {}):
        prefixes = [find_prefix(key, keys) for keys in unused_keys]
        if prefixes and all(prefixes):
            message = f"{key}: has no effect, because {unused_keys[0][prefixes[0]]}; remove it"
            raise InputError(f"{source}: {message}" if source else message)


def resolve_paths(base_directory: Path, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Resolve the relative paths in `settings` against `base_directory`."""
    return {
        key: base_directory / expand_user_path(value)
        if key in _PATH_KEYS and isinstance(value, str)
        else value
        for key, value in settings.items()
    }


def parse_settings(assignments: Iterable[str]) -> dict[str, Any]:
    """Parse `KEY=VALUE` strings, with each value in YAML."""
    settings = {}
    for assignment in assignments:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not (key and equals and value):
            raise InputError(f"setting '{assignment}': write KEY=VALUE, as in network.nodes=30")
        if key in settings:
            raise InputError(f"setting '{key}' is given twice; keep one")
        settings[key] = parse_yaml(value, f"setting '{key}'")
    return settings


def _read_task_file(name: str | Path) -> dict[str, Any]:
    path = find_file("task", "tasks", name)
    text = read_text(path, MAX_YAML_BYTES)
    if (file_format := detect_format(text)) in (NETWORK_FORMAT, XML_FORMAT):
        raise InputError(f"{name}: expected a task file, not {file_format}")
    data = parse_yaml(text, path)
    if not isinstance(data, dict):
        raise InputError(f"{name}: expected `key: value` pairs; `bn-epuck tasks` has examples")
    if file_format == CONTROLLER_FORMAT and "format" in data:  # a task may be JSON too
        raise InputError(f"{name}: expected a task file, not {CONTROLLER_FORMAT}")
    default_name = name if str(name) in list_shipped_files("tasks") else path.stem
    return resolve_paths(path.parent, data) | {"name": str(data.get("name", default_name))}


def _parse_task(data: Mapping[str, Any], source: object) -> Task:
    kind = str(data.get("kind", "robot"))
    if kind not in _SCHEMAS:
        raise InputError(f"{source}: kind: {format_unknown_name('kind', kind, list(_SCHEMAS))}")
    return validate_schema(resolve_name(_SCHEMAS[kind]), {"kind": kind, **data}, source)


def _is_full_dump(data: Mapping[str, Any]) -> bool:
    """Whether `data` is from `Task.as_dict`, which also writes the keys that have no effect."""
    keys = Task.model_fields.keys() - {"initial"}
    return keys <= data.keys() and "search.shortcuts" in _list_leaf_keys(data)


def _refuse_unused_file_values(
    data: Mapping[str, Any], settings: Mapping[str, Any], task: Task, source: object
) -> None:
    """Refuse a non-default value of `data` that is unused both with and without `settings`."""
    unused_keys, file_keys = [collect_unused_keys(task)], list(_list_leaf_keys(data))
    exempt_keys = [*settings, *task.list_replaced_keys()]  # the schema may require the latter
    if "search.algorithm" in (*file_keys, *_list_leaf_keys(settings)):
        exempt_keys += _PER_ALGORITHM_KEYS
    non_default_keys = list(_list_leaf_keys(task.model_dump(exclude_defaults=True)))
    suspect_keys = [
        key
        for key in file_keys
        if find_prefix(key, unused_keys[0])
        and not find_prefix(key, exempt_keys)
        and any(find_prefix(other, [key]) for other in non_default_keys)
    ]
    if suspect_keys and settings:
        with contextlib.suppress(InputError):  # `data` may be valid only with `settings`
            unused_keys.append(collect_unused_keys(_parse_task(data, source)))
    refuse_unused_settings(dict.fromkeys(suspect_keys, True), *unused_keys, source=source)


def _list_children(section: object) -> list[tuple[object, Any]]:
    """The (key, value) pairs of a model, a mapping, or a sequence of those."""
    if isinstance(section, BaseModel | Mapping):
        return list(dict(section).items())
    if isinstance(section, list | tuple) and any(
        isinstance(item, BaseModel | Mapping) for item in section[:1]
    ):
        return list(enumerate(section))
    return []


def _list_leaf_keys(section: object, prefix: str = "") -> Iterator[str]:
    """The dotted key of each value in `section` that has no children and is not None."""
    for name, child in _list_children(section):
        if _list_children(child):
            yield from _list_leaf_keys(child, f"{prefix}{name}.")
        elif child is not None:
            yield f"{prefix}{name}"
