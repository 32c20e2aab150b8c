"""Baselines: fixed policies that a study scores on the same trials as its trained groups."""

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import cloudpickle

from bn_controller.common.schema import InputError, require_type
from bn_trainer.api.arguments import ObjectiveSource, validate_arguments
from bn_trainer.api.evaluation import apply_policy_tick, evaluate
from bn_trainer.api.policies import PolicySource, load_policy
from bn_trainer.core.objective_function import compute_fingerprint
from bn_trainer.core.policy import CheckedPolicy, ResolvedPolicy
from bn_trainer.core.results import Verdict, convert_numpy_values
from bn_trainer.schema.loader import load_task
from bn_trainer.study.manifest import Measures, RunRecord
from bn_trainer.study.measures import flatten_verdict
from bn_trainer.study.plan import Group, Variant, validate_group_name
from bn_trainer.tasks.robot import RobotTaskKind

type Baselines = Mapping[str, ResolvedPolicy]

# The keys of a task on which no measure of a baseline depends.
_IGNORED_KEYS = {"name", "description", "search", "initial", "auto", "network", "proof"}


def load_baselines(sources: Mapping[str, PolicySource] | None) -> Baselines:
    require_type("baselines", sources, Mapping | None, "a dict from names to policies")
    baselines = {}
    for name, source in (sources or {}).items():
        require_type("baselines", name, str, "names of type str")
        validate_group_name(name, "baseline")
        baselines[name] = load_policy(source, f"baseline '{name}'")
    return baselines


def build_baseline_groups(groups: Sequence[Group], baselines: Baselines) -> Iterator[Group]:
    """Yield one group for each baseline, panel, and distinct set of trials in that panel."""
    peers: dict[str, dict[str, list[Group]]] = {}  # by panel, and then by their trials
    for group in groups:
        if all(variant.task["kind"] == "robot" for variant in group.variants):
            peers.setdefault(group.panel, {}).setdefault(_encode_trials(group), []).append(group)
    if baselines and not peers:
        raise InputError("baselines: no group has a robot task; omit them")
    for name, policy in baselines.items():
        fingerprint = compute_fingerprint(_unwrap_policy(policy))
        for panel, peer_lists in peers.items():
            # An extra must not rename the groups that a directory already holds.
            base_lists = [each for each in peer_lists.values() if not each[0].extra]
            for peer_groups in peer_lists.values():
                first = peer_groups[0]
                is_unique = (base_lists or list(peer_lists.values())) == [peer_groups]
                label = name if is_unique else f"{name} (as {first.label})"
                yield Group(
                    name=f"{panel}, {label}" if panel else label,
                    panel=panel,
                    label=label,
                    levels=_find_shared_levels(peer_groups) | {"baseline": name},
                    run_count=max(group.run_count for group in peer_groups),
                    variants=first.variants,
                    baseline=name,
                    fingerprint=fingerprint,
                )


def probe_baselines(
    groups: Sequence[Group], baselines: Baselines, objective: ObjectiveSource
) -> None:
    """Run a copy of each baseline on one trial, so that a faulty one fails before any run."""
    for name, policy in baselines.items():
        try:
            copy = cloudpickle.loads(cloudpickle.dumps(_unwrap_policy(policy)))
        except Exception as error:
            raise InputError(
                f"baseline '{name}': cannot be pickled for the workers ({error}); "
                "create such attributes in reset()"
            ) from None
        variant = next(group.variants[0] for group in groups if group.baseline == name)
        try:
            evaluate(copy, variant.task, trials=1, jobs=1, objective=objective)
        except InputError as error:
            message = str(error).removeprefix("controller: ")
            raise InputError(f"baseline '{name}': {message}") from None


def run_baseline(
    variant: Variant, seed: int, policy: ResolvedPolicy, objective: ObjectiveSource
) -> tuple[RunRecord, None]:
    """As `run_job`, with no search, no proof and no controller."""
    start_time = time.perf_counter()
    task, options = validate_arguments(load_task(variant.task), seed, variant.backend, 1, objective)
    kind = RobotTaskKind(apply_policy_tick(task, policy))
    row: Measures = {"error": kind.compute_training_error(policy, seed, options), "evaluations": 0}
    results, diagnosis = kind.run_checks(policy, seed, options)
    verdict = Verdict(not diagnosis, results)
    measures = convert_numpy_values(
        row | {"solved": int(verdict.solved)} | flatten_verdict(verdict)
    )
    seconds = time.perf_counter() - start_time
    return RunRecord(measures=measures, history=[row], seconds=seconds), None


def _unwrap_policy(policy: ResolvedPolicy) -> Any:
    return policy.policy if isinstance(policy, CheckedPolicy) else policy


def _encode_trials(group: Group) -> str:
    """A key that is equal for groups whose runs have the same trials and checks."""
    cycle = [
        [variant.backend, {k: v for k, v in variant.task.items() if k not in _IGNORED_KEYS}]
        for variant in group.variants
    ]
    period = next(p for p in range(1, len(cycle) + 1) if cycle[p:] + cycle[:p] == cycle)
    return json.dumps(cycle[:period], sort_keys=True)


def _find_shared_levels(groups: Sequence[Group]) -> dict[str, Any]:
    levels = groups[0].levels.items()
    return {key: value for key, value in levels if all(g.levels.get(key) == value for g in groups)}
