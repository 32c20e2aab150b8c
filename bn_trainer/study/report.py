"""A study's report.html, with its figures also as files."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from matplotlib.figure import Figure

from bn_controller.common.files import format_yaml
from bn_trainer.core.results import compute_exact_interval
from bn_trainer.reports.html import Section, encode_svg, render_page
from bn_trainer.study import figures
from bn_trainer.study.figures import Groups, format_measure_name
from bn_trainer.study.measures import CORRELATED_IMPROVEMENT_COUNT, TRACED_MEASURES
from bn_trainer.study.plan import encode_file_name
from bn_trainer.study.results import GroupResults, StudyResults
from bn_trainer.study.statistics import Comparison, run_fisher_tests, run_rank_sum_tests
from bn_trainer.study.tables import write_tables

SIGNIFICANCE_LEVEL = 0.05
_CURVE_POINT_COUNT = 200
_MAX_FAILURE_ROWS = 50  # on the page; failures.csv lists all
_COMPARED_MEASURES = "error", "test_error"
_NETWORK_MEASURES = *TRACED_MEASURES, "attractors", "mean_period"


def write_outputs(results: StudyResults) -> None:
    plan, directory = results.plan, results.directory
    panels = {name: _Panel(results, name, each) for name, each in results.group_by_panel().items()}
    write_tables(results, {name: panel.tests for name, panel in panels.items()})
    summary = json.dumps(results.encode_summary(), allow_nan=False)
    directory.write_text("summary.json", summary + "\n")

    sections = [_build_failure_section(results)] if results.failures else []
    with figures.apply_style():
        for panel in panels.values():
            sections += panel.build_sections()
    first_group = plan.groups[0]
    text = (
        f"Run i of each group has the seed {plan.seed} + i. This is the task of the first run "
        f"of '{first_group.name}'; study.json holds every group's."
    )
    if names := ", ".join(dict.fromkeys(g.baseline for g in plan.groups if g.baseline)):
        text += f" Baselines, which are scored on each seed's trials and not trained: {names}."
    sections.append(Section("Settings", text, listing=format_yaml(first_group.variants[0].task)))
    finished_count = sum(group.run_count for group in results.groups.values())
    introduction = f"{plan.description} {finished_count:,} of {plan.run_count:,} runs are finished."
    directory.write_text("report.html", render_page(plan.name, introduction.strip(), sections))


def _build_failure_section(results: StudyResults) -> Section:
    return Section(
        f"Failed runs: {len(results.failures):,}",
        "These are excluded from all that follows. The same command retries them.",
        table=[("group", "seed", "cause"), *results.failures[:_MAX_FAILURE_ROWS]],
    )


class _Panel:
    """Groups that are compared with each other."""

    def __init__(self, results: StudyResults, name: str, groups: Groups) -> None:
        self.plan, self.directory = results.plan, results.directory
        self.name, self.groups = name, groups
        measures = ["autocorrelation"] if self.plan.procedure.walk else _COMPARED_MEASURES
        self.compared_measures = self._filter_defined(measures)
        self.tests = {
            measure: run_rank_sum_tests(
                {g.group.name: g.get_defined_values(measure) for g in groups}
            )
            for measure in self.compared_measures
        }
        if not self.plan.procedure.walk:
            self.tests["solved"] = run_fisher_tests({g.group.name: g["solved"] for g in groups})

    def build_sections(self) -> Iterator[Section]:
        if self.plan.procedure.walk:
            yield self._build_landscape_section()
            yield from self._build_test_sections()
            return
        errors = np.concatenate([group["error"] for group in self.groups])
        quartiles = {float(f"{value:.2g}") for value in np.quantile(errors, [0.25, 0.5, 0.75])}
        thresholds = self.plan.thresholds or sorted(quartiles)
        yield self._build_error_section()
        yield self._build_success_section(thresholds)
        if "test_error" in self.compared_measures:
            yield self._build_generalisation_section()
        yield from self._build_curve_sections(thresholds)
        if self._filter_defined(_NETWORK_MEASURES):
            yield self._build_network_section()
        yield from self._build_test_sections()

    def _build_landscape_section(self) -> Section:
        def format_cells(group: GroupResults) -> list[object]:
            flat_count = group.run_count - len(group.get_defined_values("autocorrelation"))
            return [group.run_count, flat_count, _format_number(group.median("autocorrelation"))]

        return self._create_section(
            "Landscape autocorrelation",
            f"Of the errors along a random walk of {self.plan.procedure.walk} flipped table "
            "entries, at a lag of one. A flat walk, whose error never changes, has none.",
            self._tabulate_groups(["walks", "flat", "median"], format_cells),
            figures.plot_boxes(self.groups, ["autocorrelation"]),
        )

    def _build_error_section(self) -> Section:
        selected = self._filter_defined(["test_error_picked_on_test"])
        note = " An error picked on the test set is the minimum of all improvements: it is biased."
        return self._create_section(
            "Final errors",
            "The table gives medians. A box spans the middle half of the runs."
            + note * len(selected),
            self._tabulate_medians([*self.compared_measures, *selected, "evaluations", "seconds"]),
            figures.plot_boxes(self.groups, [*self.compared_measures, *selected]),
        )

    def _build_success_section(self, thresholds: Sequence[float]) -> Section:
        counts = {"solved": [group.solved for group in self.groups]}
        counts |= {f"error ≤ {t:g}": [g.count_reached(t) for g in self.groups] for t in thresholds}
        rows = [
            [g.group.label, g.run_count, *(_format_count(n, g.run_count) for n in row)]
            for g, *row in zip(self.groups, *counts.values(), strict=True)
        ]
        checks = (v.task.get("check", {}) for g in self.groups for v in g.group.variants)
        lacks_pybullet = any(check.get("pybullet_trials") == 0 for check in checks)
        note = " PyBullet had no part in the check of some or all of these runs." * lacks_pybullet
        return self._create_section(
            "Successes",
            "Runs that pass the task's own check, and runs whose training error is at most each "
            f"threshold, with exact 95% intervals.{note}",
            [["group", "runs", *counts], *rows],
            figures.plot_success_rates(self.groups, counts),
        )

    def _build_test_sections(self) -> Iterator[Section]:
        labels = {g.group.name: g.group.label for g in self.groups}
        pairs: dict[tuple[str, str], dict[str, str]] = {}
        for measure, comparisons in self.tests.items():
            for test in comparisons:
                pair = labels[test.first], labels[test.second]
                pairs.setdefault(pair, {})[measure] = _format_comparison(test, measure)
        if pairs:
            rows = [[*pair, *(row.get(m, "") for m in self.tests)] for pair, row in pairs.items()]
            fisher = ", or for solved runs Fisher's exact test" * ("solved" in self.tests)
            yield self._create_section(
                "Pairwise tests",
                f"The p-value of a two-sided rank-sum (Mann-Whitney) test{fisher}, with Holm's "
                f"correction over each column. Under {SIGNIFICANCE_LEVEL}, the cell says how the "
                "first group differs from the second.",
                [["first", "second", *map(format_measure_name, self.tests)], *rows],
            )

    def _build_generalisation_section(self) -> Section:
        training_measure = self._filter_defined(["training_error", "error"])[0]
        return self._create_section(
            "Training against test error",
            "One point for each run. A point above the dotted line did worse on unseen trials. A "
            "robot's test error is the mean over its trials, even if it trained on the worst.",
            figure=figures.plot_generalisation(self.groups, training_measure),
        )

    def _build_curve_sections(self, thresholds: Sequence[float]) -> Iterator[Section]:
        max_evaluations = max(2, *(group["evaluations"].max() for group in self.groups))
        evaluations = np.unique(np.geomspace(1, max_evaluations, _CURVE_POINT_COUNT).round())
        curves = [group.compute_curves(evaluations, thresholds) for group in self.groups]
        yield self._create_section(
            "Run-length distributions",
            "The fraction of runs that have reached each training error. On a robot task, a run of "
            "auto counts from its end.",
            figure=figures.plot_run_lengths(self.groups, curves, evaluations, thresholds),
        )
        traced_measures = [
            name
            for name in (*_COMPARED_MEASURES, *TRACED_MEASURES)
            if any(np.isfinite(curve.means.get(name, np.nan)).any() for curve in curves)
        ]
        yield self._create_section(
            "Traces",
            "The best network so far, averaged over a group's runs.",
            figure=figures.plot_traces(self.groups, curves, evaluations, traced_measures),
        )
        if correlations := self._filter_defined(f"{name}_correlation" for name in TRACED_MEASURES):
            yield self._create_section(
                "Correlation with the error",
                f"Pearson's r of each measure and the error, over a run's "
                f"{CORRELATED_IMPROVEMENT_COUNT} largest improvements. Below 0, the measure rises "
                "as the error falls. The table gives medians.",
                self._tabulate_medians(correlations),
                figures.plot_boxes(self.groups, correlations),
            )

    def _build_network_section(self) -> Section:
        def format_change(group: GroupResults, measure: str) -> str:
            medians = group.median(f"{measure}_before"), group.median(measure)
            return " → ".join(filter(None, map(_format_number, medians)))

        measures = self._filter_defined(_NETWORK_MEASURES)
        return self._create_section(
            "Trained networks",
            "The table gives medians: before → after training, where both were measured.",
            self._tabulate_groups(measures, lambda g: [format_change(g, m) for m in measures]),
            figures.plot_boxes(self.groups, measures),
        )

    def _filter_defined(self, measures: Iterable[str]) -> list[str]:
        return [m for m in measures if any(len(g.get_defined_values(m)) for g in self.groups)]

    def _tabulate_medians(self, measures: Sequence[str]) -> list[list[object]]:
        return self._tabulate_groups(
            measures, lambda g: map(_format_number, map(g.median, measures))
        )

    def _tabulate_groups(
        self, headings: Sequence[str], format_cells: Callable[[GroupResults], Iterable[object]]
    ) -> list[list[object]]:
        rows = ([group.group.label, *format_cells(group)] for group in self.groups)
        return [["group", *map(format_measure_name, headings)], *rows]

    def _create_section(
        self, title: str, text: str, table: Sequence[Sequence] = (), figure: Figure | None = None
    ) -> Section:
        images = [encode_svg(figure)] if figure else []
        for image in images:
            prefix = f"{encode_file_name(self.name)}_" if self.name else ""
            name = f"{prefix}{title.lower().replace(' ', '-')}.svg"
            self.directory.write_text(f"figures/{name}", image.decode())
        return Section(f"{self.name}: {title}" if self.name else title, text, table, images)


def _format_comparison(test: Comparison, measure: str) -> str:
    if test.p_holm >= SIGNIFICANCE_LEVEL:
        return f"{test.p_holm:.2g}"
    if measure == "solved":
        return f"{test.p_holm:.2g}, {'more' if test.effect > 0 else 'fewer'}"
    return f"{test.p_holm:.2g}, {'lower' if test.effect > 0.5 else 'higher'}"


def _format_count(successes: int, runs: int) -> str:
    low, high = compute_exact_interval(successes, runs)
    return f"{successes:,} ({100 * low:.0f}\N{EN DASH}{high:.0%})"


def _format_number(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
