"""A study's finished runs, as numeric columns. Histories stay on disk until they are needed."""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from bn_controller.common.arrays import Floats
from bn_controller.common.schema import InputError
from bn_trainer.core.results import compute_exact_interval
from bn_trainer.study.manifest import RunRecord
from bn_trainer.study.plan import Group, Plan
from bn_trainer.study.storage import StudyDirectory


class RunFailure(NamedTuple):
    group: str
    seed: int
    message: str


class Curves(NamedTuple):
    """A group's statistics at each of several evaluation counts."""

    reached_fractions: Floats
    """[threshold, evaluations]: the fraction of runs whose error has reached the threshold."""
    means: dict[str, Floats]
    """Of each column of the histories."""


class GroupResults:
    """`results[measure]` has one value for each finished run, NaN where it has none."""

    def __init__(self, group: Group, plan: Plan, directory: StudyDirectory) -> None:
        self.group, self._plan, self._directory = group, plan, directory
        self.run_count = 0
        self.trace_columns: dict[str, None] = {}
        """The columns of the histories, in order."""
        self._columns: dict[str, array[float]] = {}
        for seed, record in self.iterate_records():
            row = {"seed": seed, **record.measures, "seconds": record.seconds}
            for name in row | self._columns:
                if name not in self._columns:
                    self._columns[name] = array("d", [math.nan] * self.run_count)
                value = row.get(name)
                self._columns[name].append(math.nan if value is None else value)
            self.trace_columns |= dict.fromkeys(record.history[0] if record.history else ())
            self.run_count += 1

    def iterate_records(self) -> Iterator[tuple[int, RunRecord]]:
        """Yield the seed and the record of each finished run."""
        for seed in range(self._plan.seed, self._plan.seed + self.group.run_count):
            if record := self._directory.read_record(self.group, seed):
                yield seed, record

    @property
    def measures(self) -> list[str]:
        return list(self._columns)

    def __getitem__(self, measure: str) -> Floats:
        return np.array(self._columns.get(measure) or np.full(self.run_count, np.nan))

    def get_defined_values(self, measure: str) -> Floats:
        values = self[measure]
        return values[~np.isnan(values)]

    def median(self, measure: str) -> float | None:
        values = self.get_defined_values(measure)
        return float(np.median(values)) if len(values) else None

    @property
    def solved(self) -> int:
        return int(self["solved"].sum())

    @property
    def interval(self) -> tuple[float, float]:
        return compute_exact_interval(self.solved, self.run_count)

    def count_reached(self, threshold: float) -> int:
        return int((self["error"] <= threshold).sum())

    def compute_curves(self, evaluations: Floats, thresholds: Sequence[float]) -> Curves:
        reached_counts = np.zeros((len(thresholds), len(evaluations)))
        sums: dict[str, Floats] = defaultdict(lambda: np.zeros((2, len(evaluations))))
        for _, record in self.iterate_records():
            rows = record.history
            columns = {name: np.array([row.get(name) for row in rows], float) for name in rows[0]}
            row_counts = np.searchsorted(columns.pop("evaluations"), evaluations, side="right")
            min_errors = np.minimum.accumulate(np.append(np.inf, columns["error"]))[row_counts]
            reached_counts += min_errors <= np.array(thresholds)[:, None]
            for name, column in columns.items():
                values = np.append(np.nan, column)[row_counts]
                sums[name] += np.nan_to_num(values), ~np.isnan(values)
        # A mean over a subset of the runs would be mistaken for the group's mean.
        means = {
            name: np.where(count == self.run_count, total / self.run_count, np.nan)
            for name, (total, count) in sums.items()
        }
        return Curves(reached_counts / max(self.run_count, 1), means)

    def encode_summary(self) -> dict[str, Any]:
        return {
            "name": self.group.name,
            "levels": self.group.levels,
            "runs": self.run_count,
            "errors": self["error"].tolist(),
            "solved": self.solved,
            "interval": self.interval,
            "medians": {name: self.median(name) for name in self.measures if name != "seed"},
        }


class StudyResults:
    def __init__(
        self, plan: Plan, directory: StudyDirectory, failures: Sequence[RunFailure] = ()
    ) -> None:
        self.plan, self.directory, self.failures = plan, directory, failures
        self.groups = {group.name: GroupResults(group, plan, directory) for group in plan.groups}

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a study directory, even while its study is running."""
        directory = StudyDirectory(path)
        if not (manifest := directory.read_manifest()):
            raise InputError(f"{path}: holds no study; give the directory that was its --out")
        return cls(manifest.plan, directory)

    def group_by_panel(self) -> dict[str, list[GroupResults]]:
        """Return the groups to compare with each other, without those with no finished run."""
        panels: dict[str, list[GroupResults]] = {group.panel: [] for group in self.plan.groups}
        for results in self.groups.values():
            panels[results.group.panel] += [results] if results.run_count else []
        return {panel: groups for panel, groups in panels.items() if groups}

    def encode_summary(self) -> dict[str, Any]:
        """Encode summary.json. The keys are part of format 1."""
        return {
            "study": self.plan.name,
            "groups": [group.encode_summary() for group in self.groups.values()],
            "failures": [
                {"group": group, "seed": seed, "message": message}
                for group, seed, message in self.failures
            ],
            "report": str(self.directory.path / "report.html"),
        }
