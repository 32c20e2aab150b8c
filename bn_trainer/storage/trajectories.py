"""Episodes as CSV, with one row per robot and tick."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from bn_controller.common.files import open_atomic_writer
from bn_trainer.episodes.episode import Episode
from bn_trainer.schema.robot import RobotTaskSchema
from bn_trainer.storage.output_directory import encode_csv

_FIELDS = "x", "y", "heading", "left", "right", "leds", "contact", "colour"


def write_trajectories(
    path: Path, task: RobotTaskSchema, inputs: Collection[str], episodes: Iterable[Episode]
) -> None:
    """`inputs` names the bits of a symbol. Only one episode is in memory at a time."""
    is_swarm = task.robot_count > 1
    fields = *_FIELDS, *["broadcast"] * is_swarm

    def iterate_rows() -> Iterator[tuple[Any, ...]]:
        for index, episode in enumerate(episodes):
            for robot, trajectory in enumerate(episode.trajectories):
                times = (task.tick * np.arange(1, len(trajectory) + 1)).round(6)
                columns = [times, *(trajectory[field].round(6) for field in fields)]
                columns += [trajectory["symbol"] >> bit & 1 for bit in range(len(inputs))]
                prefix = index, *[robot] * is_swarm, episode.trial.variant, episode.outcome.failure
                yield from (
                    (*prefix, *row) for row in zip(*map(np.ndarray.tolist, columns), strict=True)
                )

    header = ["trial", *["robot"] * is_swarm, "variant", "failure", "time", *fields]
    header += (f"input_{name}" for name in inputs)
    with open_atomic_writer(path) as file:
        encode_csv(file, header, iterate_rows())
