"""The sections of a run's report that show a trajectory or a classifier."""

from collections.abc import Iterator
from typing import cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bn_controller import Network
from bn_trainer.analysis.dynamics import compute_trajectory
from bn_trainer.analysis.measures import (
    classify_regime,
    compute_pattern_distance,
    compute_sensitivity,
)
from bn_trainer.core.options import ExecutionOptions
from bn_trainer.reports.html import Section, create_wide_figure
from bn_trainer.schema.density import DensityTask
from bn_trainer.schema.trajectory import TrajectoryTask
from bn_trainer.tasks.density import DensityTaskKind
from bn_trainer.tasks.run import Run
from bn_trainer.tasks.trajectory import TrajectoryTaskKind

_MAX_COLUMNS = 2000


def build_trajectory_sections(run: Run, options: ExecutionOptions) -> Iterator[Section]:
    kind = TrajectoryTaskKind(task := cast(TrajectoryTask, run.task))
    start, target = kind.get_endpoints(run.seed)
    differences = compute_trajectory(run.controller.network, start, task.steps)
    differences ^= target
    distances = differences.sum(axis=1)
    step = 1 + int(distances[1:].argmin())
    if distances[step]:
        text = f"The closest state, at step {step:,}, has {distances[step]} nodes off target."
    else:
        text = f"The target is first met at step {step:,}."

    figure = Figure((9, 5))
    figure.subplots_adjust(0.08, 0.1, 0.98, 0.98, hspace=0.08)
    distance_axes, node_axes = figure.subplots(2, sharex=True, height_ratios=(2, 3))
    distance_axes.plot(distances, linewidth=1)
    distance_axes.set(ylabel="nodes off target", ylim=(-0.03 * int(distances.max(initial=1)), None))
    if task.goal != "reach":
        distance_axes.axvspan(task.z, task.steps, color="C2", alpha=0.15, label="from z on")
        distance_axes.legend(loc="upper right")
    image = differences[:: -(-len(differences) // _MAX_COLUMNS)].T
    extent = -0.5, task.steps + 0.5, len(start) - 0.5, -0.5
    node_axes.imshow(
        image, cmap="Blues", vmin=0, vmax=1, aspect="auto", extent=extent, interpolation="none"
    )
    node_axes.set(xlabel="step", ylabel="node")
    for axes in distance_axes, node_axes:
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    yield Section("Trajectory", f"{text} Dark nodes differ from the target.", figures=[figure])

    if task.uses_auto and task.goal != "reach":
        figure, axes = create_wide_figure()
        _plot_measure(axes, run, "first_hit", "first hit")
        axes.axhline(task.z, color="0.4", linestyle="--", label="z")
        axes.set(ylabel="step", ylim=(0, None))
        axes.legend(loc="lower right")
        text = "The error is equal for all early hits, so auto maximises the step of the first hit."
        yield Section("Delaying the hit", text, figures=[figure])
    yield _build_dynamics_section(kind.create_initial_network(run.seed), run.controller.network)


def build_density_sections(run: Run, options: ExecutionOptions) -> Iterator[Section]:
    kind = DensityTaskKind(cast(DensityTask, run.task))
    figure, axes = create_wide_figure()
    _plot_measure(axes, run, "training_error", "training")
    text, test = "The fraction of examples that the best network so far misclassifies.", None
    if "test_error" in run.history[0].measures:
        test, majority = kind.get_test_set(run.seed), kind.create_majority_network(run.seed)
        _plot_measure(axes, run, "test_error", "test")
        benchmark = kind.compute_result(majority, [test]).error
        axes.axhline(benchmark, color="0.4", linestyle="--", label="majority rule, test")
        best = min(run.history, key=lambda improvement: improvement.measures["test_error"])
        text += (
            f" Best on test, which is the paper's figure, is {best.measures['test_error']:.4g}"
            f" at evaluation {best.evaluations:,}."
            " It is biased low, since the test set selected it."
        )
    axes.set(xscale="log", ylabel="misclassified", ylim=(0, None))
    axes.legend(loc="upper right")
    yield Section("Training and test error", text, figures=[figure])

    if test is not None:
        figure, axes = create_wide_figure()
        one_counts = test.states.sum(axis=1)
        counts = np.unique(one_counts)
        for name, network in ("trained", run.controller.network), ("majority rule", majority):
            errors = [
                kind.compute_result(network, [test.select_rows(one_counts == count)]).error
                for count in counts
            ]
            axes.plot(counts, errors, "-o", ms=4, label=name)
        axes.set(xlabel="ones in the example", ylabel="misclassified")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.legend(loc="upper right")
        yield Section("Test error by density", figures=[figure])
    yield _build_dynamics_section(kind.create_initial_network(run.seed), run.controller.network)


def _plot_measure(axes: Axes, run: Run, measure: str, label: str) -> None:
    values = [improvement.measures[measure] for improvement in run.history]
    evaluations = [improvement.evaluations for improvement in run.history]
    axes.step([*evaluations, run.evaluations], [*values, values[-1]], where="post", label=label)
    axes.set_xlabel("evaluations")


def _build_dynamics_section(initial: Network, trained: Network) -> Section:
    def build_row(network: Network) -> tuple[object, ...]:
        distance = compute_pattern_distance(network)
        return (
            f"{compute_sensitivity(network):.3f}",
            classify_regime(network),
            "-" if distance is None else distance,
        )

    header = "network", "sensitivity", "regime", "pattern distance"
    return Section(
        "Dynamics",
        "bn-epuck inspect adds attractors, basins and transients.",
        table=[header, ("first", *build_row(initial)), ("trained", *build_row(trained))],
    )
