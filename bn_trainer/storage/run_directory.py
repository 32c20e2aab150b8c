"""The run directory, with one serialiser for each file. The string keys define format 1."""

import base64
import hashlib
import html
import io
import json
import re
import zipfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic_core import to_jsonable_python

from bn_controller.common.files import format_yaml, read_yaml
from bn_controller.common.schema import InputError, Schema, validate_schema
from bn_controller.controller import Controller
from bn_trainer.core.objective_function import Fingerprint
from bn_trainer.core.results import convert_numpy_values
from bn_trainer.optimisation.optimiser import Improvement
from bn_trainer.storage.output_directory import OutputDirectory, encode_csv
from bn_trainer.tasks.run import REPORT_FILE, Run

FORMAT = 1
SETTINGS_FILE, CHECKPOINT_FILE, HISTORY_FILE = "settings.yaml", "checkpoint.npz", "history.csv"
CONTROLLER_FILE, FIGURE_DIRECTORY = "controller.json", "figures"
RESTART_ADVICE = "restore the run's own checkpoint, or delete it to restart the run"

_FIGURE_PATTERN = re.compile(r'<img src="data:image/svg\+xml;base64,([^"]*)" alt="([^"]*)">')


class RunSettings(Schema):
    """All that determines a run's result. Each field is a key of settings.yaml."""

    format: Literal[1] = 1
    seed: int
    backend: str
    task: dict[str, Any]
    objective: Fingerprint | None = None
    changes: dict[str, Any] = {}
    """The overrides that were applied to the task file."""


class Checkpoint(NamedTuple):
    snapshot: Mapping[str, Any]
    """From `Optimiser.snapshot`."""
    settings: RunSettings | None
    """Of the run that wrote it. The first release did not save them."""


class RunDirectory(OutputDirectory):
    FILE_NAMES = SETTINGS_FILE, CHECKPOINT_FILE, HISTORY_FILE, CONTROLLER_FILE, REPORT_FILE
    NOT_EMPTY_ADVICE = "choose another directory, or continue with --resume"

    def read_settings(self) -> RunSettings:
        path = self.path / SETTINGS_FILE
        return decode_settings(read_yaml(path), path)

    def write_settings(self, settings: RunSettings) -> None:
        self.write_text(SETTINGS_FILE, format_yaml(encode_settings(settings)))

    def read_checkpoint(self) -> Checkpoint | None:
        """None for a run that ended before its first checkpoint."""
        path = self.path / CHECKPOINT_FILE
        return decode_checkpoint(path.read_bytes(), path) if path.exists() else None

    def read_controller(self) -> Controller | None:
        """None if it is missing or damaged: the checkpoint suffices to write it again."""
        try:
            return Controller.load((self.path / CONTROLLER_FILE).absolute())
        except InputError:
            return None

    def precedes_history(self, history: Sequence[Improvement]) -> bool:
        """Whether the rows of history.csv are a prefix of `history`."""
        path = self.path / HISTORY_FILE
        saved_rows = path.read_bytes().splitlines()[1:] if path.exists() else []
        return saved_rows == encode_history(history).splitlines()[1 : 1 + len(saved_rows)]

    def write_report(self, page: str) -> None:
        """Write the page, and each of its figures as a file that is named after its section."""
        self.write_text(REPORT_FILE, page)
        for path, image in _list_figures(page):
            if not (self.path / path).exists():  # else it is the user's
                with self.open_writer(path) as file:
                    file.write(image)

    def _remove_report(self) -> None:
        """A figure that the user has changed stays."""
        if (report_path := self.path / REPORT_FILE).is_file():
            for path, image in _list_figures(report_path.read_text("utf-8", "replace")):
                if (self.path / path).is_file() and (self.path / path).read_bytes() == image:
                    self.remove_file(str(path))
            self.remove_file(REPORT_FILE)

    def write_run(self, run: Run, checkpoint: Checkpoint) -> None:
        """The checkpoint is written first, so no other file is ever ahead of it."""
        self._remove_report()  # it describes an earlier controller
        for name, content in (
            (CHECKPOINT_FILE, encode_checkpoint(checkpoint)),
            (HISTORY_FILE, encode_history(run.history)),
            (CONTROLLER_FILE, run.controller.to_json().encode()),
        ):
            with self.open_writer(name) as file:
                file.write(content)


def _list_figures(page: str) -> Iterator[tuple[Path, bytes]]:
    counts = Counter[str]()
    for data, title in _FIGURE_PATTERN.findall(page):
        stem = "_".join(re.findall("[a-z0-9]+", html.unescape(title).lower()))[:80]
        counts[stem] += 1
        suffix = f"_{counts[stem]}" * (counts[stem] > 1)
        yield Path(FIGURE_DIRECTORY, f"{stem}{suffix}.svg"), base64.b64decode(data)


def encode_settings(settings: RunSettings) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "seed": settings.seed,
        "backend": settings.backend,
        "task": settings.task,
        **({"objective": settings.objective} if settings.objective else {}),
        "changes": to_jsonable_python(convert_numpy_values(settings.changes)),
    }


def decode_settings(data: Any, source: Path) -> RunSettings:
    if isinstance(data, dict) and isinstance(data.get("format"), int) and data["format"] > FORMAT:
        raise InputError(f"{source}: format: newer than {FORMAT}; upgrade bn_epuck")
    return validate_schema(RunSettings, data, source)


def encode_history(history: Sequence[Improvement]) -> bytes:
    measures = list(history[0].measures) if history else []
    rows = (
        (row.evaluations, row.error, row.stage, *map(row.measures.get, measures)) for row in history
    )
    encode_csv(file := io.BytesIO(), ("evaluations", "error", "stage", *measures), rows)
    return file.getvalue()


def encode_checkpoint(checkpoint: Checkpoint) -> bytes:
    """An .npz archive of the snapshot's arrays, with all other values in the entry `json`."""
    snapshot, settings = checkpoint
    arrays = {key: value for key, value in snapshot.items() if isinstance(value, np.ndarray)}
    values = {key: value for key, value in snapshot.items() if key not in arrays}
    values["run_settings"] = settings and encode_settings(settings)
    values["sha256"] = _hash_entries(values, arrays)
    entries: dict[str, Any] = {"json": np.array(_encode_json(values)), **arrays}
    np.savez(file := io.BytesIO(), **entries)
    return file.getvalue()


def decode_checkpoint(content: bytes, source: Path) -> Checkpoint:
    try:
        if zipfile.ZipFile(io.BytesIO(content)).testzip():
            raise ValueError("CRC mismatch")
        arrays = dict(np.load(io.BytesIO(content), allow_pickle=False))
        values = json.loads(arrays.pop("json").item())
        digest = values.pop("sha256", None)
        if (digest or "run_settings" in values) and digest != _hash_entries(values, arrays):
            raise ValueError("digest mismatch")
    except MemoryError:
        raise
    except Exception:  # zipfile, its codecs, numpy and json each have their own error types
        raise InputError(f"{source}: damaged; {RESTART_ADVICE}") from None
    settings = values.pop("run_settings", None)
    return Checkpoint(values | arrays, settings and decode_settings(settings, source))


def _hash_entries(values: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256(_encode_json(values))
    for name, array in sorted(arrays.items()):
        digest.update(_encode_json([name, array.shape]) + array.tobytes())
    return digest.hexdigest()


def _encode_json(value: Any) -> bytes:
    return json.dumps(value, default=convert_numpy_values).encode()
