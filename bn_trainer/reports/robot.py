"""The sections of a run's report that are specific to robot tasks."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure

from bn_controller.controller import Controller
from bn_trainer.core.options import ExecutionOptions
from bn_trainer.core.random_streams import RandomStream
from bn_trainer.core.results import FailureKind, format_table
from bn_trainer.episodes.episode import Episode, EpisodeConfig
from bn_trainer.episodes.runner import (
    evaluate_policy,
    iterate_batches,
    list_failure_kinds,
    record_episodes,
    run_trials,
)
from bn_trainer.reports.arena_plot import LED_COLOUR, ZONE_LEGEND, create_panels, draw_arena
from bn_trainer.reports.html import Section, create_wide_figure
from bn_trainer.reports.swarm_plot import draw_swarm_paths, format_caption
from bn_trainer.schema.robot import RobotTaskSchema
from bn_trainer.tasks.ablation import evaluate_dead_sensors
from bn_trainer.tasks.diagnosis import get_failure_zone
from epuck_sim.trials import TrialBatch

_SUCCESS_COLOUR, _FAILURE_COLOUR = "#1f77b4", "#e08a00"
_ERROR_SCALES = np.linspace(0, 3, 7)
_MAX_LABEL_COUNT, _MAX_ACTIVITY_TICKS = 64, 5000
_MAX_TRAJECTORY_TICKS, _MAX_SWARM_TICKS = 20_000, 300_000
_MAX_SEARCHED_TRIALS, _MAX_PANEL_COUNT = 1000, 6


def build_robot_sections(
    task: RobotTaskSchema, controller: Controller, seed: int, options: ExecutionOptions
) -> Iterator[Section]:
    options = replace(options, backend="kinematic")
    config, variants = EpisodeConfig.from_task(task), task.variant_tasks
    has_stripes = any(variant.arena.stripes for variant in variants)
    is_swarm = task.robot_count > 1
    has_one_world = not (has_stripes or task.variants or task.sampled_shape_count or is_swarm)
    count = 8 if has_one_world else 3 if has_stripes and not task.variants else _MAX_PANEL_COUNT
    trials = task.sample_trials(count, RandomStream.EVALUATION.create_generator(seed))
    episodes = list(record_episodes(config, controller, trials, options, _get_tick_limit(task)))
    yield Section(
        "Trajectories",
        "Typical episodes: unseen trials, each from its dot, in metres. Blue passed and orange "
        "failed; red marks lit LEDs."
        + f" {ZONE_LEGEND}" * any(v.arena.zones or v.objective.reach for v in variants)
        + " In a swarm, each robot is drawn where it ends, in purple if it broadcasts." * is_swarm
        + _describe_truncation(task, episodes),
        figures=[_plot_trajectories(task, episodes, has_one_world)],
    )
    yield from _build_failure_section(task, controller, seed, options)
    yield Section(
        "Node activity",
        "The first typical episode"
        + ", of one robot" * is_swarm
        + ". Dark is 1. Inputs come first, then outputs.",
        figures=[_plot_activity(controller, episodes[0])],
    )
    trial_count = min(task.check.trials, max(300 // task.robot_count, 5))
    yield Section(
        "Robustness",
        ("The mean score" if task.has_score else "Success")
        + f" on {trial_count} unseen trials, with its 95% interval, as all errors are scaled.",
        figures=[_plot_robustness(task, controller, trial_count, seed, options)],
    )
    if task.faults or "navigate" in task.term_names:
        results = evaluate_dead_sensors(task, controller, trial_count, seed, options)
        text = "Unseen trials with one sensor dead from the start, and no other fault."
        yield Section("Dead sensors", text, table=format_table(results))


def _build_failure_section(
    task: RobotTaskSchema, controller: Controller, seed: int, options: ExecutionOptions
) -> Iterator[Section]:
    """One episode of each kind of failure, the most frequent first, and then further ones."""
    config, trial_count = (
        EpisodeConfig.from_task(task),
        min(task.check.trials, max(_MAX_SEARCHED_TRIALS // task.robot_count, 5)),
    )
    counts: Counter[FailureKind] = Counter()
    examples: dict[tuple[int, FailureKind], TrialBatch] = {}  # by index within a kind, and kind
    for trials in iterate_batches(task, trial_count, seed):
        outcomes = run_trials(config, controller, trials, options)
        for row, kind in list_failure_kinds(outcomes).items():
            if counts[kind] < _MAX_PANEL_COUNT:
                examples[counts[kind], kind] = trials.select_rows([row])
            counts[kind] += 1
    if not counts:
        return
    keys = sorted(examples, key=lambda key: (key[0], -counts[key[1]]))[:_MAX_PANEL_COUNT]
    trials = TrialBatch.concatenate_batches(*(examples[key] for key in keys))
    episodes = list(record_episodes(config, controller, trials, options, _get_tick_limit(task)))
    yield Section(
        "Failed episodes",
        f"{counts.total():,} of {trial_count:,} unseen trials failed. The most frequent kind of "
        "failure comes first. Each path ends at its cross." + _describe_truncation(task, episodes),
        figures=[_plot_trajectories(task, episodes, has_one_world=False)],
    )


def _get_tick_limit(task: RobotTaskSchema) -> int:
    return min(_MAX_TRAJECTORY_TICKS, _MAX_SWARM_TICKS // task.robot_count)


def _describe_truncation(task: RobotTaskSchema, episodes: Sequence[Episode]) -> str:
    is_truncated = any(e.outcome.ticks > sum(map(len, e.trajectories)) for e in episodes)
    return is_truncated * f" Only the first {_get_tick_limit(task):,} ticks of each are drawn."


def _describe_episode(task: RobotTaskSchema, episode: Episode) -> str:
    outcome, variant = episode.outcome, episode.trial.variant
    text = format_caption(task, episode)
    if name := get_failure_zone(task, FailureKind(outcome.failure, variant, episode.zone)):
        text = f"failed ({outcome.failure} {name[:20]})"
    seconds = outcome.ticks * task.tick / task.robot_count
    return f"variant {variant}: " * bool(task.variants) + f"{text}, {seconds:.0f} s"


def _plot_trajectories(
    task: RobotTaskSchema, episodes: Sequence[Episode], has_one_world: bool
) -> Figure:
    groups = [list(episodes)] if has_one_world else [[episode] for episode in episodes]
    figure, panels = create_panels([group[0].trial for group in groups])
    for axes, group in zip(panels, groups, strict=True):
        for episode in group:
            if episode.other_trajectories:
                draw_swarm_paths(axes, episode)
                continue
            x, y, leds = (episode.trajectory[field] for field in ("x", "y", "leds"))
            colour = _FAILURE_COLOUR if episode.outcome.failure else _SUCCESS_COLOUR
            axes.plot(x, y, "-o", color=colour, linewidth=1, ms=4, markevery=[0])
            axes.plot(x, np.where(leds, y, np.nan), color=LED_COLOUR, linewidth=3)
            if episode.outcome.failure:
                axes.plot(x[-1], y[-1], "x", color=colour, ms=6, mew=1.5)
        draw_arena(axes, group[0].trial, task)
        if not has_one_world:
            axes.set_title(_describe_episode(task, group[0]), size=9, parse_math=False)
    return figure


def _plot_activity(controller: Controller, episode: Episode) -> Figure:
    network, coupling = controller.network, controller.coupling
    names = list(dict.fromkeys([*coupling.inputs, *coupling.outputs, *network.names]))
    ticks = np.arange(min(len(episode.trajectory), _MAX_ACTIVITY_TICKS))
    states = episode.compute_states(controller, ticks)[:, [network.index[name] for name in names]]
    figure_height = 0.6 + 0.14 * min(len(names), _MAX_LABEL_COUNT)
    figure = Figure((9, figure_height))
    figure.subplots_adjust(0.14, 0.5 / figure_height, 0.98, 1 - 0.1 / figure_height)
    axes = figure.subplots()
    extent = 0, len(states) * controller.tick, len(names) - 0.5, -0.5
    axes.imshow(
        states.T, cmap="Blues", vmin=0, vmax=1, aspect="auto", extent=extent, interpolation="none"
    )
    axes.set_xlabel("seconds")
    if len(names) <= _MAX_LABEL_COUNT:
        axes.set_yticks(
            range(len(names)), [name[:20] for name in names], fontsize=8, parse_math=False
        )
    return figure


def _plot_robustness(
    task: RobotTaskSchema,
    controller: Controller,
    trial_count: int,
    seed: int,
    options: ExecutionOptions,
) -> Figure:
    results = []
    for scale in _ERROR_SCALES:
        errors = task.errors.model_copy(update={"scale": scale * (task.errors.scale or 1)})
        scaled_task = task.model_copy(update={"errors": errors})
        arguments = trial_count, RandomStream.EVALUATION, seed, options
        results.append(evaluate_policy(scaled_task, controller, *arguments))
    figure, axes = create_wide_figure()
    reference = "the trained range" if task.errors.scale else "a real robot's range"
    if task.has_score:
        keys = "mean_score", "mean_score_low", "mean_score_high"
        values = np.array([[result.measures[key] for key in keys] for result in results])
    else:
        values = 100 * np.array([(result.success_rate, *result.interval) for result in results])
    axes.fill_between(_ERROR_SCALES, *values.T[1:], alpha=0.25)
    axes.plot(_ERROR_SCALES, values[:, 0], "-o")
    axes.set_xlabel(f"errors, as a multiple of {reference}")
    label, limits = ("score", (0, None)) if task.has_score else ("success (%)", (-3, 103))
    axes.set(ylabel=label, ylim=limits)
    return figure
