"""The figures of one panel of a study, each as SVG."""

import contextlib
import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, NullLocator

from bn_controller.common.arrays import Floats
from bn_trainer.core.results import compute_exact_interval
from bn_trainer.study.results import Curves, GroupResults

_FIGURE_WIDTH = 9.6  # inches
_MAX_POINT_COUNT = 300  # per group, drawn individually
_STYLE: Any = {
    "text.parse_math": False,  # names from users' files are not parsed as TeX
    "svg.fonttype": "none",
    "svg.hashsalt": "bn_epuck",
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
}

Groups = Sequence[GroupResults]


@contextlib.contextmanager
def apply_style() -> Iterator[None]:
    """Create and save the figures within this context."""
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the viewer's fonts draw the text
        yield


def plot_boxes(groups: Groups, measures: Sequence[str]) -> Figure:
    figure, subplots = _create_group_figure(groups, len(measures))
    for axes, measure in zip(subplots, measures, strict=True):
        for row, group in enumerate(groups):
            if len(values := group.get_defined_values(measure)):
                _draw_box(axes, row, values)
        axes.set_xlabel(format_measure_name(measure))
    return figure


def _draw_box(axes: Axes, row: int, values: Floats) -> None:
    """Tukey's box, from lines: `Axes.boxplot` is not horizontal in all supported versions."""
    (box,) = mpl.cbook.boxplot_stats(values)
    low, median, high = box["q1"], box["med"], box["q3"]
    axes.plot([box["whislo"], box["whishi"]], [row, row], color="0.3", linewidth=0.8, zorder=0)
    corners = [low, high, high, low], row + np.array([-0.3, -0.3, 0.3, 0.3])
    axes.fill(*corners, facecolor=_get_colour(row), edgecolor="0.3", linewidth=0.8)
    axes.plot([median, median], [row - 0.3, row + 0.3], color="black", linewidth=1.8)
    outliers = _subsample_values(np.unique(box["fliers"]))
    axes.plot(outliers, np.full(len(outliers), row), "o", color="0.3", markersize=3, mfc="none")


def plot_success_rates(groups: Groups, counts: Mapping[str, Sequence[int]]) -> Figure:
    """One subplot for each success criterion in `counts`, which has a count per group."""
    figure, subplots = _create_group_figure(groups, len(counts))
    for axes, (title, successes) in zip(subplots, counts.items(), strict=True):
        for row, (group, count) in enumerate(zip(groups, successes, strict=True)):
            interval = compute_exact_interval(count, group.run_count)
            axes.plot(interval, [row, row], color=_get_colour(row))
            axes.plot(count / group.run_count, row, "o", color=_get_colour(row))
        axes.set(xlim=(-0.04, 1.04), xticks=[0, 0.5, 1], title=title, xlabel="fraction of runs")
    return figure


def plot_run_lengths(
    groups: Groups, curves: Sequence[Curves], evaluations: Floats, thresholds: Sequence[float]
) -> Figure:
    figure, subplots = _create_evaluation_figure(groups, len(thresholds), evaluations)
    for index, (axes, threshold) in enumerate(zip(subplots, thresholds, strict=True)):
        for row, curve in enumerate(curves):
            axes.step(
                evaluations, curve.reached_fractions[index], where="post", **_get_line_style(row)
            )
        axes.set(title=f"error ≤ {threshold:g}", ylim=(-0.03, 1.03), ylabel="fraction of runs")
    return figure


def plot_traces(
    groups: Groups, curves: Sequence[Curves], evaluations: Floats, measures: Sequence[str]
) -> Figure:
    figure, subplots = _create_evaluation_figure(groups, len(measures), evaluations)
    for axes, measure in zip(subplots, measures, strict=True):
        for row, curve in enumerate(curves):
            if measure in curve.means:
                axes.plot(evaluations, curve.means[measure], **_get_line_style(row))
        axes.set_title(format_measure_name(measure))
    return figure


def plot_generalisation(groups: Groups, training_measure: str) -> Figure:
    figure = Figure((_FIGURE_WIDTH, 3.6 + _compute_legend_height(groups)), layout="constrained")
    axes = figure.subplots()
    axes.axline((0, 0), slope=1, color="0.6", linewidth=0.8, linestyle=":")
    for row, group in enumerate(groups):
        points = _subsample_values(group[training_measure]), _subsample_values(group["test_error"])
        axes.plot(*points, markersize=4, alpha=0.6, **_get_marker_style(row))
    axes.set(xlabel="training error", ylabel="test error")
    _add_legend(figure, groups, _get_marker_style)
    return figure


def format_measure_name(measure: str) -> str:
    return measure.replace("_", " ")


def _create_group_figure(groups: Groups, subplot_count: int) -> tuple[Figure, list[Axes]]:
    figure, subplots = _create_grid(subplot_count, 4, 0.85 + 0.27 * len(groups), sharey=True)
    subplots[0].set_yticks(range(len(groups)), _format_labels(groups))
    subplots[0].set_ylim(len(groups) - 0.5, -0.5)
    for axes in subplots:
        axes.locator_params("x", nbins=5)
    return figure, subplots


def _create_evaluation_figure(
    groups: Groups, subplot_count: int, evaluations: Floats
) -> tuple[Figure, list[Axes]]:
    figure, subplots = _create_grid(subplot_count, 3, 2.5, _compute_legend_height(groups))
    for axes in subplots:
        axes.set(xscale="log", xlabel="evaluations", xlim=(1, evaluations[-1]))
        axes.xaxis.set(major_formatter=EngFormatter(sep=""), minor_locator=NullLocator())
    _add_legend(figure, groups, _get_line_style)
    return figure, subplots


def _create_grid(
    count: int, max_column_count: int, height: float, legend_height: float = 0, sharey: bool = False
) -> tuple[Figure, list[Axes]]:
    row_count = math.ceil(count / max_column_count)
    figure = Figure((_FIGURE_WIDTH, row_count * height + legend_height), layout="constrained")
    column_count = math.ceil(count / row_count)
    subplots = list(figure.subplots(row_count, column_count, squeeze=False, sharey=sharey).flat)
    for axes in subplots[count:]:
        axes.remove()
    return figure, subplots[:count]


def _add_legend(figure: Figure, groups: Groups, get_style: Callable[[int], dict[str, Any]]) -> None:
    handles = [Line2D([], [], **get_style(row)) for row in range(len(groups))]
    # Some versions of matplotlib omit a label that starts with an underscore.
    labels = [f" {label}" for label in _format_labels(groups)]
    column_count = _count_legend_columns(groups)
    figure.legend(handles, labels, loc="outside lower center", ncols=column_count, frameon=False)


def _count_legend_columns(groups: Groups) -> int:
    return max(1, 135 // (10 + max(map(len, _format_labels(groups)))))


def _compute_legend_height(groups: Groups) -> float:
    return 0.1 + 0.2 * math.ceil(len(groups) / _count_legend_columns(groups))


def _format_labels(groups: Groups) -> list[str]:
    labels = (results.group.label for results in groups)
    return [label if len(label) <= 60 else f"{label[:29]}…{label[-30:]}" for label in labels]


def _subsample_values(values: Floats) -> Floats:
    """Return evenly spaced `values`, including the first and the last."""
    return values[np.linspace(0, len(values) - 1, min(len(values), _MAX_POINT_COUNT), dtype=int)]


def _get_colour(row: int) -> str:
    return f"C{row % 10}"


def _get_marker_style(row: int) -> dict[str, Any]:
    return {"color": _get_colour(row), "marker": "os^D"[row // 10 % 4], "linestyle": ""}


def _get_line_style(row: int) -> dict[str, Any]:
    return {"color": _get_colour(row), "linestyle": ("-", "--", ":", "-.")[row // 10 % 4]}
