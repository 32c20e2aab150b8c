"""Parsing a study file, and crossing its factors into validated groups."""

import contextlib
import difflib
import itertools
import json
import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, Field

from bn_controller.common.files import expand_user_path, read_yaml
from bn_controller.common.schema import (
    InputError,
    Schema,
    format_unknown_name,
    require_integer,
    validate_schema,
)
from bn_trainer.api.adaptation import build_random_controller, require_adaptable_task
from bn_trainer.api.arguments import ObjectiveSource, validate_arguments
from bn_trainer.schema.comparison import resolve_task_settings
from bn_trainer.schema.loader import (
    TaskSource,
    collect_unused_keys,
    find_file,
    list_shipped_files,
    load_task,
    refuse_unused_settings,
    resolve_paths,
)
from bn_trainer.schema.task import Task
from bn_trainer.study.baselines import Baselines, build_baseline_groups
from bn_trainer.study.plan import (
    MAX_RUN_COUNT,
    Group,
    Plan,
    Procedure,
    RunCount,
    Variant,
    validate_group_name,
)
from bn_trainer.tasks.registry import create_task_kind

MAX_VARIANT_COUNT = 1000  # in all groups together
MAX_PANEL_SIZE = 100  # groups; every pair of them is tested

KEY_ALIASES = {
    "algorithm": "search.algorithm",
    "evaluations": "search.evaluations",
    "regime": "network.bias",
    "bias": "network.bias",
    "nodes": "network.nodes",
    "n": "network.nodes",
    "k": "network.k",
    "errors": "errors.scale",
}
_WALK_REASON = "`walk` replaces the search and the check"

type StudySource = str | Path | Mapping[str, Any]
type Settings = dict[str, Any]


def _ensure_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | range) else [value]


_Mappings = Annotated[list[dict[str, Any]], BeforeValidator(_ensure_list), Field(min_length=1)]


class ExtraSchema(Schema):
    factors: _Mappings
    runs: RunCount | None = None


class StudySchema(Procedure):
    description: str = ""
    task: str | None = None
    runs: RunCount = 30
    seed: int = Field(default=0, ge=0, lt=2**63 - MAX_RUN_COUNT)
    settings: _Mappings = [{}]
    """Runs cycle through these."""
    factors: _Mappings = [{}]
    """Grids, in each of which the factors are crossed."""
    split_by: Annotated[list[str], BeforeValidator(_ensure_list)] | None = None
    thresholds: Annotated[list[float], BeforeValidator(_ensure_list), Field(max_length=12)] = []
    extras: dict[str, ExtraSchema] = {}


class _Level(NamedTuple):
    factor: str
    value: Any
    label: str
    settings_cycle: list[Settings]


class _Combination(NamedTuple):
    levels: Sequence[_Level]
    run_count: int
    extra: str
    grid_index: int


def load_study(
    study: StudySource,
    runs: int | None = None,
    extras: Sequence[str] = (),
    objective: ObjectiveSource = None,
    saved_groups: Mapping[str, Group] | None = None,
    baselines: Baselines | None = None,
) -> Plan:
    """Return the plan of a shipped study, a YAML file or its contents, with `extras` added.

    The groups named in `saved_groups` are being resumed, so they may keep ineffective settings.
    """
    if isinstance(study, Mapping):
        source, name, base_directory, data = "study", "study", Path(), study
    else:
        path = expand_user_path(find_file("study", "studies", study))
        source, base_directory, data = str(study), path.parent, read_yaml(path)
        name = source if source in list_shipped_files("studies") else path.stem
    schema = validate_schema(StudySchema, data, source)
    if runs is not None:
        require_integer("runs", runs, 1, MAX_RUN_COUNT)
    builder = _GroupBuilder(schema, base_directory, objective, saved_groups or {})
    try:
        combinations = list(_cross_factors(schema, extras))  # counted before any is loaded
        groups = [builder.build_group(combination, runs) for combination in combinations]
        if baselines and schema.walk:
            raise InputError(f"baselines: have no effect, because {_WALK_REASON}; omit them")
        if schema.adaptation and (baselines or schema.walk):
            raise InputError("adaptation: cannot be combined with `walk` or baselines")
        if baselines:
            groups += list(build_baseline_groups(groups, baselines))
        plan = Plan(
            name=name,
            description=schema.description,
            seed=schema.seed,
            thresholds=sorted(set(schema.thresholds)),
            procedure=Procedure(**schema.model_dump(include=set(Procedure.model_fields))),
            groups=groups,
        )
        _validate_plan(plan, schema)
        if not saved_groups:
            builder.refuse_unused_shared_keys(extras)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    return plan


def _cross_factors(schema: StudySchema, extras: Sequence[str]) -> Iterator[_Combination]:
    sections = {"": ExtraSchema(factors=schema.factors)}
    for name in extras:
        if not schema.extras:
            raise InputError("has no `extras`")
        if name not in schema.extras:
            raise InputError(format_unknown_name("extra", name, schema.extras))
    sections |= {name: extra for name, extra in schema.extras.items() if name in extras}
    variant_count = 0
    for name, section in sections.items():
        for grid_index, grid in enumerate(section.factors):
            for levels in itertools.product(*itertools.starmap(_parse_levels, grid.items())):
                variant_count += _count_variants(schema, levels)
                if variant_count > MAX_VARIANT_COUNT:
                    raise InputError(f"factors: over {MAX_VARIANT_COUNT:,} combinations; use fewer")
                yield _Combination(levels, section.runs or schema.runs, name, grid_index)


def _parse_levels(factor: str, definition: Any) -> list[_Level]:
    """`definition` lists values of the setting `factor`, or maps level names to settings."""
    location, levels = f"factors: {factor}", []
    if isinstance(definition, Mapping):
        for name, settings in definition.items():
            cycle = _ensure_list(settings)
            if not cycle or not all(isinstance(entry, Mapping) for entry in cycle):
                raise InputError(
                    f"{location}: {name}: a named level takes settings, such as {{nodes: 30}}; "
                    "the values of one setting go in a list, as in `network.nodes: [20, 30]`"
                )
            levels.append(_Level(factor, str(name), str(name), list(map(_flatten_settings, cycle))))
    else:
        if "." not in factor and factor.lower() not in KEY_ALIASES:
            _refuse_misspelling(factor)
        for value in _ensure_list(definition):
            if value is None or isinstance(value, Mapping):
                raise InputError(f"{location}: list plain values, or write `name: {{key: value}}`")
            label = value if isinstance(value, str) else f"{factor.split('.')[-1]}={value}"
            cell = value if isinstance(value, int | float) else str(value)
            levels.append(_Level(factor, cell, label, [_flatten_settings({factor: value})]))
    if not levels:
        raise InputError(f"{location}: has no levels; list some")
    return levels


def _refuse_misspelling(factor: str) -> None:
    """A task refuses an unknown key, but cannot suggest the names that only studies have."""
    study_keys = [name for name in (*KEY_ALIASES, "task", "backend") if len(name) > 1]
    close_keys = difflib.get_close_matches(factor.lower(), study_keys, cutoff=0.75)
    if close_keys and factor not in study_keys:
        raise InputError(f"factors: {factor}: {format_unknown_name('setting', factor, study_keys)}")


def _flatten_settings(settings: Mapping[Any, Any], prefix: str = "") -> Settings:
    """Convert to dotted keys, so that a nested setting preserves the task's sibling keys."""
    flattened: Settings = {}
    for key, value in settings.items():
        key = f"{prefix}{key}"
        if isinstance(value, Mapping) and value:
            entries = _flatten_settings(value, f"{key}.")
        else:
            entries = {KEY_ALIASES.get(key.lower(), key): value}
        if duplicate_keys := flattened.keys() & entries.keys():
            raise InputError(f"`{min(duplicate_keys)}` is set twice; keep one")
        flattened |= entries
    return flattened


def _count_variants(schema: StudySchema, levels: Sequence[_Level]) -> int:
    return math.lcm(len(schema.settings), *(len(level.settings_cycle) for level in levels))


@dataclass
class _GroupBuilder:
    schema: StudySchema
    base_directory: Path
    objective: ObjectiveSource
    saved_groups: Mapping[str, Group]
    _unused_keys: list[dict[str, str]] = field(default_factory=list)
    """Of each variant built so far."""
    _names_by_settings: dict[str, str] = field(default_factory=dict)

    def build_group(self, combination: _Combination, run_count: int | None) -> Group:
        levels, default_run_count, extra, grid_index = combination
        name = ", ".join(level.label for level in levels) or "all"
        validate_group_name(name)
        try:
            variants = self._load_variants(
                levels, name in self.saved_groups, self._list_saved_tasks(name)
            )
        except InputError as error:
            raise InputError(f"group '{name}': {error}") from None
        resolved = [(resolve_task_settings(task), backend) for task, backend in variants]
        settings_key = json.dumps([extra, grid_index, resolved])
        other_name = self._names_by_settings.setdefault(settings_key, name)
        if other_name != name and name not in self.saved_groups:
            raise InputError(
                f"factors: the groups '{other_name}' and '{name}' have the same effective "
                "settings; remove one level, or the factor"
            )
        split_by = ["task"] if self.schema.split_by is None else self.schema.split_by
        label = ", ".join(level.label for level in levels if level.factor not in split_by)
        return Group(
            name=name,
            panel=", ".join(level.label for level in levels if level.factor in split_by),
            label=label or name,
            levels={level.factor: level.value for level in levels},
            run_count=run_count or default_run_count,
            variants=[Variant(task=task.as_dict(), backend=backend) for task, backend in variants],
            extra=extra,
        )

    def refuse_unused_shared_keys(self, extras: Collection[str]) -> None:
        """A key that all groups share must have an effect on one, even one of an omitted extra."""
        schema = self.schema
        for key in "traces", "attractors", "thresholds":
            if schema.walk and key in schema.model_fields_set and getattr(schema, key):
                raise InputError(f"{key}: has no effect, because {_WALK_REASON}; remove it")
        if any(schema.settings):
            with contextlib.suppress(InputError):  # reported when that extra is requested
                for combination in _cross_factors(schema, list(schema.extras)):
                    if combination.extra and combination.extra not in extras:
                        self._load_variants(combination.levels, is_saved=True)
        for settings in map(_flatten_settings, schema.settings):
            refuse_unused_settings(settings, *self._unused_keys, source="settings")

    def _list_saved_tasks(self, group_name: str) -> list[dict[str, Any]]:
        """The first release's robot tasks, which replace shipped ones that have changed since."""
        group = self.saved_groups.get(group_name)
        tasks = [variant.task for variant in group.variants] if group else []
        return [task for task in tasks if "auto" in task and "minimise" not in task["auto"]]

    def _load_variants(
        self, levels: Sequence[_Level], is_saved: bool, saved_tasks: Sequence[dict[str, Any]] = ()
    ) -> list[tuple[Task, str]]:
        """Return the task and the backend of each variant."""
        schema, variants = self.schema, []
        for index in range(_count_variants(schema, levels)):
            chosen = [level.settings_cycle[index % len(level.settings_cycle)] for level in levels]
            for key, count in Counter(itertools.chain(*chosen)).items():
                if count > 1:
                    raise InputError(f"two factors set `{key}`; keep one")
            factor_settings = {key: value for each in chosen for key, value in each.items()}
            shared_settings = _flatten_settings(schema.settings[index % len(schema.settings)])
            saved_task = saved_tasks[index] if index < len(saved_tasks) else {}
            task, backend = self._load_task(shared_settings | factor_settings, saved_task)
            self._unused_keys.append(self._collect_unused_keys(task))
            if not is_saved:
                refuse_unused_settings(factor_settings, self._unused_keys[-1])
            if schema.adaptation:
                build_random_controller(require_adaptable_task(task), schema.seed)
            if not schema.walk:
                create_task_kind(task).validate_training()
            variants.append((task, backend))
        return variants

    def _load_task(self, settings: Settings, saved_task: dict[str, Any]) -> tuple[Task, str]:
        name = settings.pop("task", self.schema.task)
        backend = str(settings.pop("backend", "kinematic"))
        if not isinstance(name, str):
            raise InputError("task: name one, or make it a factor; `bn-epuck tasks` lists them")
        is_file = name not in list_shipped_files("tasks") and Path(name).suffix
        source: TaskSource = self.base_directory / expand_user_path(name) if is_file else name
        if name == saved_task.get("name") and name in list_shipped_files("tasks"):
            source = saved_task
        task = load_task(source, resolve_paths(self.base_directory, settings), unchecked=settings)
        return validate_arguments(task, self.schema.seed, backend, 1, self.objective)[0], backend

    def _collect_unused_keys(self, task: Task) -> dict[str, str]:
        """A study evaluates the error on the `training` trials under every algorithm."""
        unused_keys = collect_unused_keys(task)
        unused_keys.pop("training", None)
        if self.schema.walk:
            unused_keys |= dict.fromkeys(("search", "auto", "check", "proof"), _WALK_REASON)
        return unused_keys


def _validate_plan(plan: Plan, schema: StudySchema) -> None:
    name, count = Counter(group.name for group in plan.groups).most_common(1)[0]
    if count > 1 and any(group.baseline and group.name == name for group in plan.groups):
        raise InputError(f"baselines: another group is named '{name}'; rename the baseline")
    if count > 1:
        raise InputError(f"factors: {count} groups are named '{name}'; list each level once")
    grids = itertools.chain(schema.factors, *(extra.factors for extra in schema.extras.values()))
    factors = list(dict.fromkeys(itertools.chain(*grids)))
    for factor in schema.split_by or ():
        if factor not in factors:
            raise InputError(f"split_by: {format_unknown_name('factor', factor, factors)}")
    if max(Counter(group.panel for group in plan.groups).values()) > MAX_PANEL_SIZE:
        raise InputError(f"over {MAX_PANEL_SIZE} groups to compare; name factors in `split_by`")
    if plan.run_count > MAX_RUN_COUNT:
        raise InputError(f"runs: {plan.run_count:,} in all, and the limit is {MAX_RUN_COUNT:,}")
