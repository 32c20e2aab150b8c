"""Plots of an arena on matplotlib axes, in metres."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from bn_controller.common.arrays import Floats
from bn_trainer.objective.zones import encode_point, resolve_point
from bn_trainer.schema.robot import RobotTaskSchema
from epuck_sim.geometry import compute_extents
from epuck_sim.meshes import build_polygon
from epuck_sim.trials import Trial

SHADES = "#000000", "#808080", "#ffffff"  # in the order of `COLOURS`
_WALL_COLOUR, LED_COLOUR = "#8a5a2b", "#ff2020"
_CORNER_POINT_COUNT = 9
_GOAL_COLOUR, _AVOID_COLOUR, _OTHER_ZONE_COLOUR = "#1a9641", "#d7191c", "#7b5ea7"
_MAX_ZONE_LABELS = 30
ZONE_LEGEND = "Dashed zones are invisible to the robot: green is a goal, and red is forbidden."


def compute_view_bounds(trial: Trial) -> tuple[Floats, Floats]:
    """Return the minimum and maximum (x, y) to plot. A corridor is cut after its stripes."""
    low, high = trial.world.compute_bounds()
    if trial.has_stripes:
        end = max(trial.edges[np.isfinite(trial.edges)].max(), trial.robot_parameters.x)
        low[0], high[0] = min(low[0], 0), end + 0.15
    return low, high


def draw_floor(axes: Axes, trial: Trial, shades: tuple[str, ...] = SHADES) -> None:
    """Draw the floor colour, the stripes of `trial`, and the patches and lines."""
    axes.set_facecolor(shades[trial.colours[0]])
    for start, end, colour in zip(trial.edges, trial.edges[1:], trial.colours[1:], strict=False):
        if colour != trial.colours[0]:
            axes.axvspan(start, end, color=shades[colour], linewidth=0, zorder=0)
    markings = trial.world.patches.shapes
    patches = [build_polygon(shape, _CORNER_POINT_COUNT) for shape in markings]
    fills = [shades[colour] for colour in markings["colour"]]
    axes.add_collection(PolyCollection(patches, facecolors=fills, linewidths=0, zorder=0.5))


def create_panels(trials: Sequence[Trial]) -> tuple[Figure, list[Axes]]:
    """Create a page-wide figure with axes for each of `trials`, and room for their titles."""
    sizes = [np.subtract(*compute_view_bounds(trial)[::-1]) for trial in trials]
    aspect = max(np.divide(*size.clip(0.1)[::-1]) if size.any() else 1 for size in sizes)
    column_count = min(1 if aspect < 0.3 else 2 if aspect < 0.65 else 3, len(trials))
    row_count = -(-len(trials) // column_count)
    height = row_count * (min(max(8.2 / column_count * aspect, 0.5), 5) + 0.55)
    figure, margin = Figure((9, height)), 0.3 / height
    spacing = 0.55 * row_count / (height - 0.55 * row_count)
    grid = figure.add_gridspec(
        row_count,
        column_count,
        left=0.06,
        right=0.98,
        bottom=margin,
        top=1 - margin,
        hspace=spacing,
    )
    panels = [figure.add_subplot(grid[index]) for index in range(len(trials))]
    for axes in panels:
        axes.tick_params(labelsize=8)
        axes.locator_params("x", nbins=10 // column_count)
        axes.locator_params("y", nbins=2 if aspect < 0.3 else 4)
    return figure, panels


def _draw_zones(axes: Axes, trial: Trial, task: RobotTaskSchema) -> None:
    """Draw the zones, coloured by their role in the objective, and the circle of `reach`."""
    objective, names, zones = task.objective, task.arena.zone_names, trial.world.zones
    visits = objective.visit.zones if objective.visit else ()
    goals = {*visits, objective.stop and objective.stop.zone}
    colours = dict.fromkeys(names, _OTHER_ZONE_COLOUR) | dict.fromkeys(goals, _GOAL_COLOUR)
    colours |= dict.fromkeys(objective.avoid.zones if objective.avoid else (), _AVOID_COLOUR)
    style: dict[str, Any] = {
        "linestyle": "--",
        "linewidth": 1.2,
        "facecolor": "none",
        "zorder": 1.5,
    }
    if names:
        outlines = [build_polygon(zone, _CORNER_POINT_COUNT) for zone in zones]
        edge_colours = [colours[name] for name in names]
        axes.add_collection(PolyCollection(outlines, edgecolors=edge_colours, **style))
    for name, zone in zip(names, zones, strict=True) if len(names) <= _MAX_ZONE_LABELS else ():
        order = f"{visits.index(name) + 1}. " if name in visits and len(visits) > 1 else ""
        box = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 0.8}
        label = axes.text(
            zone.x,
            zone.y + 0.6 * compute_extents(zone)[1],
            order + name[:20],
            color=colours[name],
            bbox=box,
        )
        label.set(size=7, ha="center", va="center", parse_math=False, zorder=1.8)
    if reach := objective.reach:
        centre = resolve_point(zones, *encode_point(task.arena, reach.point))
        axes.add_artist(Circle(centre, reach.within, edgecolor=_GOAL_COLOUR, **style))


def draw_arena(axes: Axes, trial: Trial, task: RobotTaskSchema | None = None) -> None:
    """Draw the floor, walls, obstacles and lamps, and with the trial's `task` its zones."""
    draw_floor(axes, trial)
    if task:
        _draw_zones(axes, trial, task.variant_tasks[trial.variant])
    solids = [build_polygon(shape, _CORNER_POINT_COUNT) for shape in trial.world.walls.shapes]
    axes.add_collection(
        PolyCollection(solids, facecolors=_WALL_COLOUR, edgecolors=_WALL_COLOUR, linewidths=2)
    )
    for lamp in trial.world.lamps:
        axes.plot(
            lamp.x, lamp.y, "*", color="#ffc400", mec="#7a5c00", ms=16, zorder=5, clip_on=False
        )
    low, high = compute_view_bounds(trial)
    axes.update_datalim([low, high])
    axes.margins(0.02, 0.04)
    axes.set_aspect("equal")
    if trial.has_stripes:
        axes.set_xlim(low[0] - 0.1, high[0])
