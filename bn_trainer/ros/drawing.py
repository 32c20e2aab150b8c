"""A training run in rviz: its error curve, and the paths of its best controller so far."""

import math
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
from visualization_msgs.msg import Marker

from bn_controller.controller import Controller
from bn_controller.ros import markers
from bn_controller.ros.markers import (
    CURVE_X,
    PANEL_RADIUS,
    PANEL_Y,
    MarkerPublisher,
    create_point_marker,
    create_text_marker,
)
from bn_controller.ros.node import Node
from bn_trainer.api.training import Progress
from bn_trainer.core.options import ExecutionOptions
from bn_trainer.core.random_streams import RandomStream
from bn_trainer.episodes.episode import EpisodeConfig
from bn_trainer.episodes.runner import record_episodes
from bn_trainer.schema.robot import RobotTaskSchema
from epuck_sim.ros.drawing import draw_fixtures, draw_path, draw_zones
from epuck_sim.trials import TrialBatch, sample_trials

PATH_COUNT, PATH_POINT_COUNT, MAX_CURVE_POINTS = 6, 300, 1000
MAX_PATH_TICKS = 20_000


class TrainingDrawing:
    """Paths are computed in a separate thread, since the first call may have to compile."""

    def __init__(self, node: Node) -> None:
        self._marker_publisher = MarkerPublisher(
            node, "training_markers", self._draw_markers, live=False
        )
        self._curve: list[tuple[int, float]] = []
        self._progress: Progress | None = None
        self._pending_controller: Controller | None = None
        self._outcome = ""
        self._paths: list[Marker] = []
        self._executor = ThreadPoolExecutor(1)

    def record_progress(self, progress: Progress) -> None:
        self._progress = progress
        if math.isfinite(progress.error):
            if len(self._curve) == MAX_CURVE_POINTS:
                self._curve = self._curve[::2]
            if not self._curve or self._curve[-1][1] != progress.error:
                self._curve.append((progress.evaluations, progress.error))
        self._marker_publisher.clear_markers()

    def set_controller(self, controller: Controller) -> None:
        self._pending_controller = controller
        self._marker_publisher.clear_markers()

    def set_outcome(self, outcome: str) -> None:
        self._outcome = outcome
        self._marker_publisher.clear_markers()

    def close(self) -> None:
        self._executor.shutdown(cancel_futures=True)

    def _draw_markers(self) -> list[Marker]:
        if (progress := self._progress) is None:
            return []
        controller, self._pending_controller = self._pending_controller, None
        if controller and isinstance(progress.task, RobotTaskSchema):
            self._executor.submit(draw_paths, progress.task, controller).add_done_callback(
                self._store_paths
            )
        title = f"{progress.task.name}: {self._outcome or progress.stage or 'searching'}"
        return [*draw_curve(self._curve[:], progress.evaluations, title), *self._paths]

    def _store_paths(self, paths: Future[list[Marker]]) -> None:
        if not paths.cancelled():
            self._paths = paths.result()
            self._marker_publisher.clear_markers()


def draw_paths(task: RobotTaskSchema, controller: Controller) -> list[Marker]:
    """One world of the task, and the paths from fixed starts in it: blue if passed, else red."""
    rng = RandomStream.EVALUATION.create_generator(0)
    (trial,) = task.sample_trials(1, rng).list_trials()
    task, world = task.variant_tasks[trial.variant], trial.world
    trials = TrialBatch.from_trial(trial._replace(variant=0))
    if task.robot_count == 1:
        trials = sample_trials(task.arena, task.start, task.errors, PATH_COUNT, rng, world)
    marker_list = draw_fixtures(world) + draw_zones(world, task.arena.zone_names)
    config = EpisodeConfig.from_task(task)
    for episode in record_episodes(config, controller, trials, ExecutionOptions(), MAX_PATH_TICKS):
        colour = markers.RED if episode.outcome.failure else markers.BLUE
        for trajectory in episode.trajectories[:PATH_COUNT]:
            rows = trajectory[np.linspace(0, len(trajectory) - 1, PATH_POINT_COUNT).astype(int)]
            points = np.column_stack([rows["x"], rows["y"]]).tolist()
            marker_list.append(draw_path("best paths", points, colour))
    return marker_list


def draw_curve(curve: list[tuple[int, float]], evaluation_count: int, title: str) -> list[Marker]:
    """A step plot of the errors, whose last step extends to `evaluation_count`."""
    width, height, margin = 3 * PANEL_RADIUS, 2 * PANEL_RADIUS, markers.TEXT_HEIGHT
    left, bottom = CURVE_X - width / 2, PANEL_Y - height / 2
    axes = (left, bottom + height), (left, bottom), (left + width, bottom)
    marker_list = [
        markers.create_title_marker("curve", title, CURVE_X),
        create_point_marker("curve", Marker.LINE_STRIP, axes, 0.02, markers.GREY),
        create_text_marker("curve", f"{evaluation_count:,} evaluations", CURVE_X, bottom - margin),
    ]
    if curve:
        counts, errors = np.array(curve).T
        max_error = errors.max() or 1
        xs = np.append(counts.repeat(2)[1:], evaluation_count) / max(
            evaluation_count, counts[-1], 1
        )
        points = np.column_stack(
            [left + width * xs, bottom + height * errors.repeat(2) / max_error]
        )
        x, y = points[-1]
        marker_list += [
            create_point_marker("curve", Marker.LINE_STRIP, points, 0.035, markers.YELLOW, z=0.01),
            create_text_marker("curve", f"{max_error:.2g}", left - 2 * margin, bottom + height),
            create_text_marker("curve", "0", left - margin, bottom),
            create_text_marker(
                "curve", f"error {errors[-1]:.3g}", x - 2 * margin, y + margin, markers.YELLOW
            ),
        ]
    return marker_list
