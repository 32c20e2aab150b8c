"""A swarm's robots in a plot of the arena."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection, LineCollection

from bn_controller.epuck import BODY_RADIUS
from bn_trainer.core.results import format_score
from bn_trainer.episodes.episode import Episode, TrajectoryRow
from bn_trainer.schema.robot import RobotTaskSchema

BODY_COLOUR, BROADCAST_COLOUR = "#33995a", "#8e44ad"
_MAX_PATH_POINTS = 3000  # of all robots together


def format_caption(task: RobotTaskSchema, episode: Episode) -> str:
    if task.has_score and not episode.outcome.failure:
        return f"score {format_score(episode.scores[0])}"
    return episode.outcome.caption


class SwarmArtist:
    """A disc for each robot of an episode."""

    def __init__(self, axes: Axes, episode: Episode) -> None:
        self._trajectories, diameter = episode.trajectories, 2 * BODY_RADIUS
        self.discs = EllipseCollection(
            diameter, diameter, 0, units="xy", offset_transform=axes.transData, zorder=2.9
        )
        axes.add_collection(self.discs, autolim=False)

    def show_tick(self, tick: int) -> None:
        rows = TrajectoryRow.build_array([t[min(tick, len(t) - 1)] for t in self._trajectories])
        self.discs.set_offsets(np.column_stack([rows["x"], rows["y"]]))
        self.discs.set_facecolor(
            np.where(rows["broadcast"], BROADCAST_COLOUR, BODY_COLOUR).tolist()
        )


def draw_swarm_paths(axes: Axes, episode: Episode) -> None:
    """Every robot's path, and its disc where that ends."""
    stride = min(-(-sum(map(len, episode.trajectories)) // _MAX_PATH_POINTS), 20)
    paths = [np.column_stack([t["x"], t["y"]])[::-stride] for t in episode.trajectories]
    axes.add_collection(LineCollection(paths, colors="#1f77b4", linewidths=0.4, alpha=0.5))
    SwarmArtist(axes, episode).show_tick(max(map(len, episode.trajectories)))
