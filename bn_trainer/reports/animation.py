"""An animation of one episode: the arena, a zoomed view of the robot, and its network."""

import io
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from numpy.typing import NDArray
from PIL import Image

from bn_controller.controller import Controller
from bn_controller.epuck import BODY_RADIUS, LED_BEARINGS
from bn_controller.graph_layout import compute_node_positions
from bn_controller.network import Network
from bn_trainer.automata.simplification import simplify_controller
from bn_trainer.episodes.episode import Episode, Trajectory
from bn_trainer.optimisation.initial_networks import build_input_rules
from bn_trainer.reports.arena_plot import LED_COLOUR, compute_view_bounds, draw_arena
from bn_trainer.reports.swarm_plot import BODY_COLOUR, BROADCAST_COLOUR, SwarmArtist, format_caption
from bn_trainer.schema.robot import RobotTaskSchema
from bn_trainer.verification.summary import Summary

_MAX_FRAME_COUNT, _FRAME_MS = 200, 70
_MAX_PATH_POINTS, _MAX_LABEL_COUNT = 10_000, 24
_ZOOM_RANGE = np.array([-0.2, 0.2])  # metres from the robot
_ON_COLOUR, _OFF_COLOUR = "#1f77b4", "#ffffff"


def render_animation(
    task: RobotTaskSchema, controller: Controller | None, episode: Episode
) -> bytes:
    """Return a GIF, accelerated to at most 14 seconds. Without `controller` it has no network."""
    tick_count = max(map(len, episode.trajectories))
    ticks = np.linspace(0, tick_count - 1, min(tick_count, _MAX_FRAME_COUNT), dtype=int)
    scene = _Scene(task, controller, episode, ticks)
    # One palette for all frames: quantising each separately is slow and causes flicker.
    sample = np.vstack([np.asarray(scene.render_frame(tick)) for tick in ticks[::-40]])
    palette = Image.fromarray(sample).quantize(128, Image.Quantize.FASTOCTREE)
    first, *others = (
        scene.render_frame(tick).quantize(palette=palette, dither=Image.Dither.NONE)
        for tick in ticks
    )
    gif, durations = io.BytesIO(), [_FRAME_MS] * len(others) + [2000]
    first.save(
        gif, "GIF", save_all=True, append_images=others, duration=durations, loop=0, optimize=False
    )
    return gif.getvalue()


def _describe_ticks(
    controller: Controller, episode: Episode, ticks: NDArray[np.int64]
) -> list[str]:
    """The active lines of the summary of `explain`, for ascending `ticks` from 0."""
    if not controller.coupling.outputs:
        return [""] * len(ticks)
    # With every input, so that the episode's symbols apply.
    rules = build_input_rules(controller.coupling)
    rules |= simplify_controller(controller).controller.network.rules
    reduced = Controller(Network(rules), controller.coupling, controller.tick)
    summary, symbols = Summary.from_controller(reduced), episode.trajectory["symbol"][ticks]
    states = reduced.state, *episode.compute_states(reduced, ticks[1:] - 1)
    return [
        "\n".join(summary.describe_tick(reduced, state, symbol))
        for state, symbol in zip(states, symbols, strict=True)
    ]


class _Scene:
    """Static artists are drawn once; each frame blits the animated ones over them."""

    def __init__(
        self,
        task: RobotTaskSchema,
        controller: Controller | None,
        episode: Episode,
        ticks: NDArray[np.int64],
    ) -> None:
        self.episode, self.tick = episode, controller.tick if controller else task.tick
        self.stride = -(-len(episode.trajectory) // _MAX_PATH_POINTS)
        low, high = compute_view_bounds(episode.trial)
        boxes: tuple[tuple[float, float, float, float], ...]
        if is_wide := high[0] - low[0] > 3 * (high[1] - low[1]):
            figure = Figure((9, 4.8), dpi=100)
            boxes = (0.02, 0.73, 0.96, 0.2), (0.02, 0.13, 0.32, 0.58), (0.37, 0.12, 0.62, 0.6)
        else:
            figure = Figure((11, 4.8), dpi=100)
            boxes = (0.01, 0.13, 0.45, 0.78), (0.475, 0.66, 0.13, 0.3), (0.5, 0.12, 0.49, 0.55)
        if not controller:  # the zoomed view takes the network's area
            boxes = boxes[0], (0.34, 0.12, 0.32, 0.58) if is_wide else (0.5, 0.13, 0.49, 0.78)
        self.overview, self.zoom = map(figure.add_axes, boxes[:2])
        self.canvas = FigureCanvasAgg(figure)
        trajectory = episode.trajectory[:: self.stride]
        self.overview.plot(trajectory["x"], trajectory["y"], alpha=0)  # sets the axis limits
        for axes in self.overview, self.zoom:
            draw_arena(axes, episode.trial, task)
            axes.set(xticks=[], yticks=[])
        for artist in *self.zoom.lines, *self.zoom.texts:
            artist.set_clip_on(True)
        self.robots = [_RobotArtists(self.overview, 2), _RobotArtists(self.zoom, 6)]
        self.swarms = [SwarmArtist(axes, episode) for axes in (self.overview, self.zoom)]
        self.swarms *= bool(episode.other_trajectories)
        self.caption, self.last_tick = format_caption(task, episode), ticks[-1]
        ticks = np.unique(ticks.clip(max=len(episode.trajectory) - 1))  # the first robot's
        self.nodes = None
        if controller:
            self.nodes = _draw_network(figure.add_axes(boxes[-1]), controller)
            self.states = dict(zip(ticks, episode.compute_states(controller, ticks), strict=True))
            self.rule_texts = dict(
                zip(ticks, _describe_ticks(controller, episode, ticks), strict=True)
            )
        self.time_label = figure.text(0.02, 0.94, "", fontsize=12)
        self.rule_label = figure.text(0.02, 0.11, "", fontsize=10, va="top", parse_math=False)
        labels = self.time_label, self.rule_label
        node_artists = [self.nodes] if self.nodes else []
        discs = [swarm.discs for swarm in self.swarms[:1]]
        self.animated = [self.zoom, *discs, *self.robots[0].artists, *node_artists, *labels]
        for animated_artist in self.animated:
            animated_artist.set_animated(True)
        self.canvas.draw()
        self.background = self.canvas.copy_from_bbox(figure.bbox)

    def render_frame(self, tick: int) -> Image.Image:
        suffix = f", {self.caption}" if tick == self.last_tick else ""
        self.time_label.set_text(f"{(tick + 1) * self.tick:.0f} s{suffix}")
        for swarm in self.swarms:
            swarm.show_tick(tick)
        tick = min(tick, len(self.episode.trajectory) - 1)
        trajectory = self.episode.trajectory[[*range(0, tick, self.stride), tick]]
        x, y = trajectory[-1].x, trajectory[-1].y
        self.zoom.set(xlim=x + _ZOOM_RANGE, ylim=y + _ZOOM_RANGE)
        for robot in self.robots:
            robot.update_artists(trajectory)
        if self.nodes:
            self.nodes.set_facecolor(np.where(self.states[tick], _ON_COLOUR, _OFF_COLOUR))
            self.rule_label.set_text(self.rule_texts[tick])
        else:
            self.rule_label.set_text(
                f"left {trajectory[-1].left:+.3f} m/s, right {trajectory[-1].right:+.3f} m/s"
            )
        self.canvas.restore_region(self.background)
        for artist in self.animated:
            self.canvas.figure.draw_artist(artist)
        return Image.fromarray(np.asarray(self.canvas.buffer_rgba())).convert("RGB")


class _RobotArtists:
    def __init__(self, axes: Axes, led_size: float) -> None:
        (self.path_line,) = axes.plot([], [], color=_ON_COLOUR, linewidth=1)
        (self.led_path_line,) = axes.plot([], [], color=LED_COLOUR, linewidth=2.5)
        self.body = Circle((0, 0), BODY_RADIUS, color=BODY_COLOUR, zorder=3)
        axes.add_artist(self.body)
        (self.heading_line,) = axes.plot([], [], color="white", linewidth=led_size / 2, zorder=4)
        (self.leds,) = axes.plot([], [], "o", color=LED_COLOUR, markersize=led_size, zorder=4)
        self.artists = self.path_line, self.led_path_line, self.body, self.heading_line, self.leds

    def update_artists(self, trajectory: Trajectory) -> None:
        row = trajectory[-1]
        x, y, heading, leds = row.x, row.y, row.heading, row.leds
        self.path_line.set_data(trajectory["x"], trajectory["y"])
        self.led_path_line.set_data(
            trajectory["x"], np.where(trajectory["leds"], trajectory["y"], np.nan)
        )
        self.body.set(center=(x, y), color=BROADCAST_COLOUR if row.broadcast else BODY_COLOUR)
        length = 0.85 * BODY_RADIUS
        self.heading_line.set_data(
            [x, x + length * np.cos(heading)], [y, y + length * np.sin(heading)]
        )
        bearings = heading + LED_BEARINGS[(leds >> np.arange(len(LED_BEARINGS))) & 1 == 1]
        self.leds.set_data(x + BODY_RADIUS * np.cos(bearings), y + BODY_RADIUS * np.sin(bearings))


def _draw_network(axes: Axes, controller: Controller) -> Any:
    positions, coupling = (
        compute_node_positions(controller.network, controller.coupling),
        controller.coupling,
    )
    rules = controller.network.rules
    edges = [
        (positions[source], positions[name]) for name in rules for source in rules[name].inputs
    ]
    axes.add_collection(LineCollection(edges, colors="#cccccc", linewidths=0.6))
    for names, side, align in (coupling.inputs, -1, "right"), (coupling.outputs, 1, "left"):
        for name in names:
            x, y = positions[name]
            axes.text(
                x + 0.12 * side, y, name[:20], ha=align, va="center", fontsize=9, parse_math=False
            )
    hidden_names = [name for name in rules if name not in coupling.inputs | coupling.outputs]
    for name in hidden_names if len(hidden_names) <= _MAX_LABEL_COUNT else ():
        x, y = positions[name]
        axes.text(x, y + 0.09, name[:24], ha="center", va="bottom", fontsize=8, parse_math=False)
    axes.set(xlim=(-2.7, 2.4), ylim=(-1.2, 1.2))
    axes.set_axis_off()
    x, y = np.array(list(positions.values())).T
    return axes.scatter(x, y, min(110, 4000 / len(x)), edgecolors="#333333", zorder=3)
