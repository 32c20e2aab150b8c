"""The contents of study.json and of each run's record, and their serialisers."""

import json
from pathlib import Path

from bn_controller.common.files import parse_json
from bn_controller.common.schema import InputError
from bn_trainer.core.objective_function import Fingerprint
from bn_trainer.study.plan import Plan, SavedModel

FORMAT = 1

type Measures = dict[str, int | float | None]


class RunRecord(SavedModel):
    measures: Measures
    """Always `error`, `evaluations` and `solved`. None marks an undefined measure."""
    history: list[Measures]
    """`evaluations`, `error` and the traced measures, at each improvement."""
    seconds: float
    fingerprint: str | None = None
    """A digest of the run's settings, seed and objective. The first release saved none."""


class StudyInvocation(SavedModel):
    """One execution of the `study` command that finished some runs."""

    extras: list[str]
    workers: str
    run_count: int
    seconds: float


class StudyManifest(SavedModel):
    plan: Plan
    """With every group and run that any invocation has requested."""
    objective: Fingerprint | None = None
    invocations: list[StudyInvocation]


def encode_record(record: RunRecord, fingerprint: str) -> str:
    values = record.model_dump(by_alias=True) | {"fingerprint": fingerprint}
    return json.dumps(values, separators=(",", ":"))


def decode_record(content: bytes) -> RunRecord | None:
    """None if `content` is damaged."""
    try:
        return RunRecord.model_validate(json.loads(content))
    except (ValueError, RecursionError):
        return None


def encode_manifest(manifest: StudyManifest) -> str:
    values = manifest.model_dump(by_alias=True)
    return json.dumps(values | {"plan": {"format": FORMAT, **values["plan"]}}) + "\n"


def decode_manifest(text: str, source: Path) -> StudyManifest:
    values = parse_json(text, source)
    try:
        if values["plan"]["format"] <= FORMAT:
            return StudyManifest.model_validate(values)
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{source}: damaged, or not written by `bn-epuck study`") from None
    raise InputError(f"{source}: format: newer than {FORMAT}; upgrade bn_epuck")
