"""A study's directory. Each run's files are written atomically, so it is resumable after a kill."""

import contextlib
import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from bn_controller.common.files import read_text
from bn_controller.common.schema import InputError
from bn_trainer.core.objective_function import Fingerprint, matches_fingerprint
from bn_trainer.schema.comparison import find_differences, resolve_task_settings
from bn_trainer.schema.loader import load_task
from bn_trainer.storage.output_directory import OutputDirectory
from bn_trainer.study import manifest
from bn_trainer.study.manifest import RunRecord, StudyInvocation, StudyManifest
from bn_trainer.study.plan import Group, Job, Plan, Variant, encode_file_name

MANIFEST_FILE = "study.json"


class StudyDirectory(OutputDirectory):
    FILE_NAMES = (
        MANIFEST_FILE,
        "summary.json",
        "report.html",
        *(f"{name}.csv" for name in ("runs", "history", "groups", "tests", "failures")),
    )
    _manifest: StudyManifest
    """As it was when `acquire` wrote it."""
    _saved_groups: dict[str, Group]

    @classmethod
    @contextlib.contextmanager
    def acquire(
        cls, path: str | Path | None, plan: Plan, objective: Fingerprint | None
    ) -> Iterator[Self]:
        """Lock an empty directory, or one with runs of the same `plan` and `objective`."""
        is_resumed = path and (cls(path).path / MANIFEST_FILE).exists()
        with cls(path).hold_lock() if path and is_resumed else cls.create(path, plan.name) as self:
            requested = StudyManifest(plan=plan, objective=objective, invocations=[])
            saved = self.read_manifest()
            self._manifest = self._merge_manifests(saved, requested) if saved else requested
            self._saved_groups = {group.name: group for group in self._manifest.plan.groups}
            if saved:
                self._validate_records(plan)
            self.remove_temporary_files()
            self.write_text(MANIFEST_FILE, manifest.encode_manifest(self._manifest))
            yield self

    def read_manifest(self) -> StudyManifest | None:
        path = self.path / MANIFEST_FILE
        return manifest.decode_manifest(read_text(path), path) if path.exists() else None

    def write_invocation(self, invocation: StudyInvocation) -> None:
        """Add or update the entry of the current invocation."""
        invocations = [*self._manifest.invocations, invocation]
        updated = self._manifest.model_copy(update={"invocations": invocations})
        self.write_text(MANIFEST_FILE, manifest.encode_manifest(updated))

    def write_run(self, job: Job, record: RunRecord, controller_json: str | None) -> None:
        """The record is written last, since it marks the run as finished."""
        if controller_json:
            self.write_text(get_run_path("controllers", job.group, job.seed), controller_json)
        text = manifest.encode_record(record, self._compute_run_fingerprint(job))
        self.write_text(get_run_path("runs", job.group, job.seed), text)

    def read_record(self, group: Group, seed: int) -> RunRecord | None:
        """None for a pending run, which includes one whose record is damaged."""
        path = self.path / get_run_path("runs", group, seed)
        return manifest.decode_record(path.read_bytes()) if path.exists() else None

    def is_pending(self, job: Job) -> bool:
        controller_path = self.path / get_run_path("controllers", job.group, job.seed)
        has_outputs = (
            not self._manifest.plan.saves_controllers(job.group) or controller_path.exists()
        )
        return not (has_outputs and self.read_record(job.group, job.seed))

    def _merge_manifests(self, saved: StudyManifest, requested: StudyManifest) -> StudyManifest:
        """A study may gain groups and runs. Nothing that determined a saved run may change."""
        groups = {group.name: group for group in requested.plan.groups}
        required = [g for g in saved.plan.groups if g.name in groups or not (g.extra or g.baseline)]
        shared = [groups[group.name] for group in required if group.name in groups]
        prefix = f"{self.path}: holds another study, '{saved.plan.name}'"
        for key, saved_value, value in find_differences(
            self._resolve_plan(saved.plan, required), self._resolve_plan(requested.plan, shared)
        ):
            detail = f"is {saved_value!r:.60}, not {value!r:.60}"
            detail = "is only there" if value is None else detail
            raise InputError(f"{prefix}: {key} {detail}; choose another directory")
        if not matches_fingerprint(saved.objective, requested.objective):
            raise InputError(
                f"{prefix}: objective is another function, or code or data that the function "
                "uses has changed; choose another directory"
            )
        # The saved settings stay verbatim, because the records' fingerprints are their digests.
        for group in saved.plan.groups:
            merged = groups.get(group.name, group)
            if group.baseline != merged.baseline or not matches_fingerprint(
                group.fingerprint, merged.fingerprint
            ):
                raise InputError(
                    f"{prefix}: group '{group.name}' has another policy, or the policy's code or "
                    "attributes have changed; rename the baseline, or choose another directory"
                )
            run_count = max(group.run_count, merged.run_count)
            update = {
                "run_count": run_count,
                "variants": group.variants,
                "fingerprint": group.fingerprint,
            }
            groups[group.name] = merged.model_copy(update=update)
        update = {"groups": list(groups.values()), "procedure": saved.plan.procedure}
        plan = requested.plan.model_copy(update=update)
        objective = saved.objective or requested.objective
        return StudyManifest(plan=plan, objective=objective, invocations=saved.invocations)

    def _resolve_plan(self, plan: Plan, groups: list[Group]) -> dict[str, Any]:
        variants = {
            f"group '{group.name}'": {
                f"run {index}": self._resolve_variant(variant)
                for index, variant in enumerate(group.variants)
            }
            for group in groups
        }
        procedure = plan.procedure.model_dump(include={"walk"} if plan.procedure.walk else None)
        return {"seed": plan.seed, **procedure, **variants}

    def _resolve_variant(self, variant: Variant) -> dict[str, Any]:
        task = load_task(variant.task, source=self.path / MANIFEST_FILE)
        return {"backend": variant.backend, "task": resolve_task_settings(task)}

    def _get_saved_variant(self, job: Job) -> Variant:
        return self._saved_groups[job.group.name].get_variant(job.seed - self._manifest.plan.seed)

    def _compute_run_fingerprint(self, job: Job) -> str:
        variant, procedure = self._get_saved_variant(job), self._manifest.plan.procedure
        values = [variant.task, variant.backend, job.seed, self._manifest.objective]
        values += procedure.traces, procedure.attractors, procedure.walk
        if job.group.baseline:
            values.append(self._saved_groups[job.group.name].fingerprint)
        return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()

    def _validate_records(self, plan: Plan) -> None:
        for job in plan.iterate_jobs():
            record = self.read_record(job.group, job.seed)
            if record and not (
                record.fingerprint == self._compute_run_fingerprint(job)
                if record.fingerprint
                else self._matches_controller_origin(job)
            ):
                raise InputError(
                    f"{self.path / get_run_path('runs', job.group, job.seed)}: is from other "
                    f"settings than {MANIFEST_FILE} has; delete it to repeat the run"
                )

    def _matches_controller_origin(self, job: Job) -> bool:
        """The cross-check for a record without a fingerprint. True if there is no origin."""
        path = self.path / get_run_path("controllers", job.group, job.seed)
        try:
            origin = json.loads(path.read_bytes())["origin"]
            seed, variant = origin["seed"], Variant(task=origin["task"], backend=origin["backend"])
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return True
        return (seed, variant) == (job.seed, self._get_saved_variant(job))


def get_run_path(subdirectory: str, group: Group, seed: int) -> Path:
    """Return the path of a run's file, relative to the study directory."""
    return Path(subdirectory, encode_file_name(group.name), f"{seed}.json")
