"""State statistics of a controller's episodes: equations 5.1 and 5.2 of the thesis."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from bn_controller.controller import Controller
from bn_trainer.core.options import ExecutionOptions
from bn_trainer.episodes.episode import EpisodeConfig
from bn_trainer.episodes.runner import record_episodes
from bn_trainer.schema.robot import RobotTaskSchema
from epuck_sim.trials import TrialBatch


class StateUsage(NamedTuple):
    trials: int
    ticks: int
    visited_states: int
    entropy: float
    """In bits."""
    disequilibrium: float
    complexity: float

    @classmethod
    def from_visit_counts(cls, visit_counts: Collection[int], trials: int) -> "StateUsage":
        """From the number of ticks spent in each visited state."""
        probabilities = np.fromiter(visit_counts, float) / sum(visit_counts)
        entropy = float(probabilities @ np.log2(1 / probabilities))
        disequilibrium = float(((probabilities - 1 / len(probabilities)) ** 2).sum())
        counts = trials, sum(visit_counts), len(visit_counts)
        return cls(*counts, entropy, disequilibrium, entropy * disequilibrium)


def measure_state_usage(
    task: RobotTaskSchema, controller: Controller, trial_batch: TrialBatch
) -> StateUsage:
    visit_counts: Counter[bytes] = Counter()
    config = EpisodeConfig.from_task(task.replace_tick(controller.tick))
    for episode in record_episodes(config, controller, trial_batch, ExecutionOptions()):
        packed = np.packbits(episode.compute_states(controller), axis=1)
        visit_counts.update(packed.view(f"V{packed.shape[1]}").ravel().tolist())
    return StateUsage.from_visit_counts(visit_counts.values(), trial_batch.size)
