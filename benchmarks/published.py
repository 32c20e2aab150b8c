"""Each published figure beside ours, from the directories that `bn-epuck study` wrote.

Give those directories, or one that holds them. A study may be missing or unfinished.
"""

import argparse
import functools
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
from scipy import stats

from benchmarks.common import print_table
from bn_controller.common.schema import InputError
from bn_trainer.study.results import GroupResults, StudyResults
from bn_trainer.study.schema import load_study
from bn_trainer.study.statistics import run_rank_sum_tests

REGIMES = "ordered", "critical", "chaotic"
AVOIDANCE, PHOTOTAXIS = "thesis/obstacle_avoidance", "thesis/phototaxis"
NOT_RUN = "not run"
AVOIDANCE_READINGS = (
    *("threshold-20mm", "threshold-50mm", "threshold-65mm"),
    *("tick-50ms", "tick-200ms", "noise"),
)
# Each reading's tasks and regimes, as in the extras of paper/trajectories.
TIMED_TASKS = "window", "fixed_point"
TRAJECTORY_READINGS = {
    **dict.fromkeys(("all-nodes", "last-step"), (("reach", *TIMED_TASKS), ("ordered",))),
    **dict.fromkeys(("early-hit", "early-hit-all-nodes"), (TIMED_TASKS, REGIMES)),
    **dict.fromkeys(
        ("sideways", "sideways-no-repair", "sideways-early-hit"), (TIMED_TASKS, ("ordered",))
    ),
}

CellFormatter = Callable[[GroupResults], str]
Rows = Iterator[tuple[str, str, str]]


class StudyFormatter:
    """Text for the table's cells. A group with no finished run gives `NOT_RUN`."""

    def __init__(self, results: StudyResults | None) -> None:
        groups = results.groups if results else {}
        self.groups = {name: group for name, group in groups.items() if group.run_count}

    def format_group(self, name: str, format_cell: CellFormatter) -> str:
        return format_cell(self.groups[name]) if name in self.groups else NOT_RUN

    def format_levels(
        self, pattern: str, format_cell: CellFormatter, levels: Iterable[str] = REGIMES
    ) -> str:
        cells = {level: self.format_group(pattern.format(level), format_cell) for level in levels}
        if set(cells.values()) == {NOT_RUN}:
            return NOT_RUN
        return "; ".join(f"{level}: {text}" for level, text in cells.items())

    def get_samples(self, measure: str, names: Iterable[str]) -> list[np.ndarray]:
        """Empty unless every group has some values."""
        values = [
            self.groups[n].get_defined_values(measure) if n in self.groups else () for n in names
        ]
        return values if all(map(len, values)) else []

    def format_rank_test(self, measure: str, *names: str) -> str:
        """Uncorrected, as published: rank-sum for two groups, Kruskal-Wallis for more."""
        if not (samples := self.get_samples(measure, names)):
            return NOT_RUN
        if np.ptp(np.concatenate(samples)) == 0:
            return "all runs are equal"
        test = stats.mannwhitneyu if len(samples) == 2 else stats.kruskal
        return f"p = {test(*samples).pvalue:.2g}"

    def format_chi_squared_test(self, *names: str) -> str:
        if not (samples := self.get_samples("solved", names)):
            return NOT_RUN
        table = np.array([np.bincount(runs.astype(int), minlength=2) for runs in samples])
        if not table.sum(0).all():
            return "no test, since all runs ended alike"
        return f"p = {stats.chi2_contingency(table).pvalue:.2g}"


def format_median(measure: str, group: GroupResults) -> str:
    value = group.median(measure)
    return "none" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def create_median_formatter(measure: str) -> CellFormatter:
    return functools.partial(format_median, measure)


def create_change_formatter(before: str, after: str) -> CellFormatter:
    return lambda group: f"{format_median(before, group)} → {format_median(after, group)}"


def create_threshold_formatter(threshold: float) -> CellFormatter:
    return lambda group: f"{(group['error'] < threshold).sum()} of {group.run_count}"


def format_solved_count(group: GroupResults) -> str:
    return f"{group.solved} of {group.run_count}"


def format_trajectory_outcome(group: GroupResults) -> str:
    early_count = ((group["error"] == 0) & (group["trajectory_on_time"] == 0)).sum()
    note = f", {early_count} of them before z" if early_count else ""
    return f"{format_solved_count(group)}{note} (median error {format_median('error', group)})"


def format_auto_outcome(group: GroupResults) -> str:
    evaluations = format_median("evaluations", group)
    return f"{format_solved_count(group)} solved; median evaluations: {evaluations}"


def compare_regimes(study: StudyFormatter) -> Rows:
    avoidance, phototaxis = f"{AVOIDANCE}, {{}}", f"{PHOTOTAXIS}, {{}}"
    yield (
        "Obstacle avoidance, error under 1 m",
        "ordered about 75%; critical a little less; chaotic just over 50%",
        study.format_levels(avoidance, create_threshold_formatter(1)),
    )
    yield (
        "Obstacle avoidance, median error in training → on unseen headings",
        "ordered and critical slightly worse; chaotic clearly worse",
        study.format_levels(avoidance, create_change_formatter("error", "test_error")),
    )
    yield (
        "Phototaxis, error under 1 m",
        "nearly every run",
        study.format_levels(phototaxis, create_threshold_formatter(1)),
    )

    def format_state_counts(group: GroupResults) -> str:
        peak = np.median(
            [max(r["visited_states"] for r in g.history) for _, g in group.iterate_records()]
        )
        first, last = (format_median(m, group) for m in ("visited_states_before", "visited_states"))
        return f"{first} → {peak:.0f} → {last}"

    yield (
        "Visited states of an ordered network: first → peak → trained (medians)",
        "rise, then settle near 50",
        study.format_group(avoidance.format("ordered"), format_state_counts),
    )
    for name, pattern in ("obstacle avoidance", avoidance), ("phototaxis", phototaxis):
        yield (
            f"Complexity against error at the ten largest gains, {name}",
            "median r about -0.6",
            study.format_levels(pattern, create_median_formatter("complexity_correlation")),
        )
    for name, pattern in ("obstacle avoidance", avoidance), ("phototaxis", phototaxis):
        yield (
            f"`auto`, {name}",
            "",
            study.format_group(
                pattern.format("auto"),
                lambda g: f"{create_threshold_formatter(1)(g)} under 1 m; {format_auto_outcome(g)}",
            ),
        )
    for reading in AVOIDANCE_READINGS:
        yield (
            f"Obstacle avoidance, `{reading}`, error under 1 m",
            "",
            study.format_levels(f"{AVOIDANCE}, {reading}, {{}}", create_threshold_formatter(1)),
        )


def compare_network_sizes(study: StudyFormatter) -> Rows:
    for name, task in ("Obstacle avoidance", AVOIDANCE), ("Phototaxis", PHOTOTAXIS):
        for regime, published in zip(REGIMES, ("unchanged", "worse", "much worse"), strict=True):
            pattern, sizes = f"{task}, {regime}, {{}}", ("N=20", "N=40")
            counts = study.format_levels(pattern, create_threshold_formatter(1), sizes)
            test = study.format_rank_test("error", *map(pattern.format, sizes))
            yield (
                f"{name}, {regime}, error under 1 m",
                f"{published} at N = 40",
                counts if test == NOT_RUN else f"{counts}; errors: {test}",
            )


def compare_thesis_landscapes(study: StudyFormatter) -> Rows:
    for name, task, medians, test in (
        ("Obstacle avoidance", AVOIDANCE, "ordered above chaotic", "p = 0.0008"),
        ("Phototaxis", PHOTOTAXIS, "high in each regime", "not significant"),
    ):
        measured = study.format_levels(f"{task}, {{}}", create_median_formatter("autocorrelation"))
        yield f"{name}, median autocorrelation", medians, measured
        measured = study.format_rank_test("autocorrelation", f"{task}, ordered", f"{task}, chaotic")
        yield f"{name}, ordered against chaotic", test, measured


def compare_algorithms(study: StudyFormatter) -> Rows:
    def format_outcome(group: GroupResults) -> str:
        count = create_threshold_formatter(0.3)(group)
        return f"{count}; median {format_median('error', group)}; {group.solved} solved"

    def format_cost(group: GroupResults) -> str:
        microseconds = 1e6 * group["seconds"].sum() / group["evaluations"].sum()
        return f"{microseconds:.2g} µs; {group['seconds'].mean():.2g} s, with its check"

    for name, published in (
        ("sd", "4 of 60; median just under 0.6"),
        ("ga", "10 of 60"),
        ("ga-bit", "the same, if its mutation was per bit"),
        *((name, "the same") for name in ("ga-node", "ga-inverse", "ga-unbiased")),
        ("ils-sd", "11 of 60; median a little over 0.4"),
        ("ils-vnd", "12 of 60; median a little over 0.4"),
        *((name, "") for name in ("tabu", "annealing", "auto")),
    ):
        yield f"`{name}`, error under 0.3", published, study.format_group(name, format_outcome)
    for first, second, published in (
        ("sd", "ga", "0.01"),
        ("sd", "ils-sd", "1.4e-07"),
        ("ils-sd", "ils-vnd", "0.56"),
        ("ils-sd", "ga", "0.0002"),
    ):
        yield (
            f"`{first}` against `{second}`",
            f"p = {published}",
            study.format_rank_test("error", first, second),
        )
    for name, published in ("sd", "700 ms; 19 hours"), ("ils-sd", "700 ms; 97 hours"):
        yield (
            f"`{name}`, time of an evaluation; of a run",
            published,
            study.format_group(name, format_cost),
        )


def compare_trajectories(study: StudyFormatter) -> Rows:
    def format_solved_within_budget(group: GroupResults) -> str:
        count = (group["solved"] * (group["evaluations"] <= 80_000)).sum()
        return f"{count:.0f} of {group.run_count}"

    yield (
        "Reach, ordered, solved within 80,000 evaluations",
        "30 of 30",
        study.format_group("paper/reach, ordered", format_solved_within_budget),
    )
    for task, published in (
        ("reach", "ordered all; critical a little less; chaotic 10%"),
        ("window", "the same order of regimes; the hardest task"),
        ("fixed_point", "the same order of regimes"),
    ):
        yield (
            f"`{task}`, solved",
            published,
            study.format_levels(f"paper/{task}, {{}}", format_trajectory_outcome),
        )
        yield (
            f"`{task}`, `auto`",
            "",
            study.format_group(f"paper/{task}, auto", format_auto_outcome),
        )
    for reading, (tasks, regimes) in TRAJECTORY_READINGS.items():
        for task in tasks:
            pattern = f"paper/{task}, {reading}, {{}}"
            measured = study.format_levels(pattern, format_trajectory_outcome, regimes)
            yield f"`{task}`, `{reading}`, solved", "", measured


def compare_sweeps(study: StudyFormatter) -> Rows:
    for task, baseline, others, published in (
        ("window", "z=500", ("z=50", "z=100"), "z = 500 is hardest"),
        ("window", "tau=10", ("tau=20", "tau=50", "tau=100"), "no difference"),
        ("window", "gamma=2", ("gamma=0.5", "gamma=1"), "no difference"),
        ("fixed_point", "alpha=0.5", ("alpha=0.25", "alpha=0.75"), "up to 0.5 slightly better"),
    ):
        pattern, levels = f"paper/{task}, {{}}", ("baseline", *others)
        name, names = baseline.split("=")[0], list(map(pattern.format, levels))
        measured = study.format_levels(pattern, format_trajectory_outcome, levels).replace(
            "baseline", baseline
        )
        yield f"`{task}` by {name}, solved", published, measured
        if (test := study.format_chi_squared_test(*names)) != NOT_RUN:
            test = (
                f"solved (chi-squared): {test}; errors: {study.format_rank_test('error', *names)}"
            )
        yield f"`{task}` by {name}, tests", "", test
    measured = study.format_levels(
        "paper/window, auto, {}", format_solved_count, ("z=50", "z=100", "z=500")
    )
    yield "`window`, `auto`", "", measured
    yield (
        "`fixed_point`, `auto`",
        "",
        study.format_group("paper/fixed_point, auto", format_solved_count),
    )


def compare_paper_landscapes(study: StudyFormatter) -> Rows:
    for task, published in (
        ("reach", "about 0.9 ordered and critical; 0.4 chaotic"),
        ("window", "as for reach"),
        ("density", "0.4 to 0.6"),
    ):
        measured = study.format_levels(
            f"paper/{task}, {{}}", create_median_formatter("autocorrelation")
        )
        yield f"`{task}`, median autocorrelation", published, measured


def compare_density(study: StudyFormatter) -> Rows:
    selected_error = "test_error_picked_on_test"
    for nodes, published in (11, "close to ILS"), (21, "clearly the lowest"):
        size, ils = f"N = {nodes}", f"nodes={nodes}, ils-paper, {{}}"
        yield (
            f"{size}, majority rule, median test error",
            published,
            study.format_group(
                f"nodes={nodes}, majority rule", create_median_formatter("test_error")
            ),
        )
        yield (
            f"{size}, ILS, median test error",
            "",
            study.format_levels(ils, create_median_formatter("test_error")),
        )
        yield (
            f"{size}, ILS, selected on the test set",
            "alike",
            study.format_levels(ils, create_median_formatter(selected_error)),
        )
        measured = study.format_rank_test(selected_error, *map(ils.format, REGIMES))
        yield f"{size}, ILS, between regimes", "no difference", measured
        measured = study.format_group(f"nodes={nodes}, auto", create_median_formatter("test_error"))
        yield f"{size}, `auto`, median test error", "", measured
        for measure, published in (
            ("sensitivity", "ends at about 1.3"),
            ("pattern_distance", "falls"),
            ("attractors", "differ little between regimes"),
            ("mean_period", "differ little between regimes"),
        ):
            measured = study.format_levels(
                ils, create_change_formatter(f"{measure}_before", measure)
            )
            yield f"{size}, {measure.replace('_', ' ')}, before → after ILS", published, measured
    measured = study.format_levels(
        "nodes=21, ga-steady, {}", create_median_formatter(selected_error)
    )
    yield "N = 21, the best GA, selected on the test set", "worse than ILS", measured
    for regime in REGIMES:
        names = (f"nodes=21, {algorithm}, {regime}" for algorithm in ("ils-paper", "ga-steady"))
        yield (
            f"N = 21, ILS against that GA, {regime}",
            "significant",
            study.format_rank_test(selected_error, *names),
        )


def compare_ga_settings(study: StudyFormatter) -> Rows:
    selected_error = "test_error_picked_on_test"
    for regime in REGIMES:
        groups = [group for group in study.groups.values() if group.group.panel == regime]
        groups.sort(key=lambda group: group.median(selected_error))
        tests = run_rank_sum_tests(
            {group.group.name: group.get_defined_values(selected_error) for group in groups}
        )
        wins = Counter(t.first if t.effect > 0.5 else t.second for t in tests if t.p_holm < 0.05)
        best = (
            "({1}, {2}, {3})".format(*group.group.levels.values())
            + f" {format_median(selected_error, group)},"
            + f" beats {wins[group.group.name]} of {len(groups) - 1}"
            for group in groups[:3]
        )
        yield (
            f"The best (mutation, rate, crossover), {regime}: median selected on the test set",
            "(node-function, 0.1, 0.9) and (node-function, 0.1, 0.1) beat the rest",
            "; ".join(best) or NOT_RUN,
        )


STUDIES = {
    "thesis/regimes": compare_regimes,
    "thesis/network_size": compare_network_sizes,
    "thesis/landscapes": compare_thesis_landscapes,
    "thesis/algorithms": compare_algorithms,
    "paper/trajectories": compare_trajectories,
    "paper/sweeps": compare_sweeps,
    "paper/landscapes": compare_paper_landscapes,
    "paper/density": compare_density,
    "paper/ga_settings": compare_ga_settings,
}


def describe_provenance(name: str, results: StudyResults | None) -> Iterator[str]:
    """Each command that filled the directory, with its time, and a warning short of full size."""
    command = f"bn-epuck study {name} --out runs/{name}"
    if not results:
        yield f"- `{command}`: **{NOT_RUN}**"
        return
    for invocation in results.directory.read_manifest().invocations:
        extras = "".join(f" --extra {extra}" for extra in invocation.extras)
        minutes, seconds = divmod(round(invocation.seconds), 60)
        duration = f"{minutes} min {seconds} s" if minutes else f"{seconds} s"
        summary = f"{invocation.run_count:,} runs in {duration} on {invocation.workers}"
        yield f"- `{command}{extras}`: {summary}"
    full = load_study(name)
    finished_count = sum(
        min(g.run_count, results.groups[g.name].run_count)
        for g in full.groups
        if g.name in results.groups
    )
    if finished_count < full.run_count:
        yield f"- **Only {finished_count:,} of the {full.run_count:,} runs are finished.**"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", nargs="*", type=Path, default=[Path("runs")])
    results_by_name: dict[str, StudyResults] = {}
    for directory in parser.parse_args().directories:
        if not (files := sorted(directory.rglob("study.json"))):
            print(f"{directory}: holds no study", file=sys.stderr)
        for file in files:
            try:
                results = StudyResults.load(file.parent)
            except InputError as error:
                print(error, file=sys.stderr)
                continue
            if (name := results.plan.name) in results_by_name and name in STUDIES:
                parser.error(
                    f"both {results_by_name[name].directory.path} and {file.parent} hold {name}"
                )
            results_by_name[name] = results
    for name, rows in STUDIES.items():
        print(f"## {name}\n", *describe_provenance(name, results_by_name.get(name)), "", sep="\n")
        print_table(
            ("Experiment", "Published", "Ours"), rows(StudyFormatter(results_by_name.get(name)))
        )


if __name__ == "__main__":
    main()
