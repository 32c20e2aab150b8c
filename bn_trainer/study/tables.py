"""A study's CSV files, written row by row. The headers are part of format 1."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from bn_trainer.study.results import StudyResults
from bn_trainer.study.statistics import Comparison
from bn_trainer.study.storage import get_run_path

type Comparisons = Mapping[str, Mapping[str, Sequence[Comparison]]]
"""By panel, and then by measure."""


def write_tables(results: StudyResults, comparisons: Comparisons) -> None:
    write_csv, groups = results.directory.write_csv, results.groups.values()
    factors = list({factor: None for each in groups for factor in each.group.levels})
    measures = list({name: None for each in groups for name in each.measures if name != "seed"})
    reserved_names = {"group", "seed", "controller", *measures}
    headings = [f"{factor}_level" if factor in reserved_names else factor for factor in factors]

    def iterate_run_rows() -> Iterator[list[Any]]:
        for each in groups:
            levels = [each.group.levels.get(factor) for factor in factors]
            for seed, record in each.iterate_records():
                values = record.measures | {"seconds": round(record.seconds, 4)}
                path = get_run_path("controllers", each.group, seed).as_posix()
                controller = path if results.plan.saves_controllers(each.group) else None
                yield [each.group.name, *levels, seed, *map(values.get, measures), controller]

    write_csv("runs.csv", ["group", *headings, "seed", *measures, "controller"], iterate_run_rows())
    traced_names = (name for each in groups for name in each.trace_columns)
    trace_columns = list(dict.fromkeys(["evaluations", "error", *traced_names]))
    history_rows = (
        [each.group.name, seed, *map(row.get, trace_columns)]
        for each in groups
        for seed, record in each.iterate_records()
        for row in record.history
    )
    write_csv("history.csv", ["group", "seed", *trace_columns], history_rows)

    medians = [name for name in measures if name != "solved"]
    group_rows = (
        [each.group.name, each.run_count, each.solved, *each.interval, *map(each.median, medians)]
        for each in groups
    )
    header = ["group", "runs", "solved", "solved_low", "solved_high"]
    write_csv("groups.csv", header + [f"median_{name}" for name in medians], group_rows)
    comparison_rows = (
        [panel, measure, test.first, test.second, test.p, test.p_holm, test.effect]
        for panel, tests_by_measure in comparisons.items()
        for measure, tests in tests_by_measure.items()
        for test in tests
    )
    header = ["panel", "measure", "first", "second", "p", "p_holm", "effect"]
    write_csv("tests.csv", header, comparison_rows)
    write_csv("failures.csv", ["group", "seed", "message"], results.failures)
