"""The starts of a swarm: each robot is drawn from `start` until it overlaps nothing."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bn_controller.common.jit import kernel
from bn_controller.common.schema import InputError
from bn_controller.epuck import BODY_RADIUS
from epuck_sim.geometry import compute_clearance
from epuck_sim.robot.error_model import ErrorModel, RobotParameters
from epuck_sim.trials import (
    Start,
    TrialArrays,
    TrialBatch,
    add_origins,
    get_default_x,
    sample_robots,
    sample_trials,
)
from epuck_sim.world.schema import Arena
from epuck_sim.world.table import get_world

_CANDIDATES_PER_ROBOT = 2  # in each round
_ROUND_COUNT, _RETRY_COUNT = 24, 20
_VALIDATION_ROBOTS, _MIN_FIT_SHARE = 2000, 0.75


def sample_swarm_trials(
    arena: Arena,
    start: Start,
    errors: ErrorModel,
    robot_count: int,
    trial_count: int,
    rng: np.random.Generator,
) -> TrialBatch:
    """A trial in which `robot_count` robots do not fit is drawn again."""
    batches: list[TrialBatch] = []
    for _ in range(_RETRY_COUNT):
        trials, placed_counts = _place_swarms(arena, start, errors, robot_count, trial_count, rng)
        batches.append(trials.select_rows(np.flatnonzero(placed_counts == robot_count)))
        if not (trial_count := trial_count - batches[-1].size):
            return TrialBatch.concatenate_batches(*batches)
    raise InputError(f"robots: `start` has no room for {robot_count:,}; widen it")


def validate_swarm_start(arena: Arena, start: Start, robot_count: int) -> None:
    """Raise InputError unless `robot_count` robots fit in most trials."""
    trial_count = min(max(_VALIDATION_ROBOTS // robot_count, 1), 16)
    rng = np.random.default_rng(0)
    _, placed_counts = _place_swarms(arena, start, ErrorModel(), robot_count, trial_count, rng)
    if np.mean(placed_counts == robot_count) < _MIN_FIT_SHARE:
        raise InputError(
            f"no room for {robot_count:,} robots, only for about {placed_counts.min():,}; "
            "widen its ranges, or lower `robots`"
        )


def _place_swarms(
    arena: Arena,
    start: Start,
    errors: ErrorModel,
    robot_count: int,
    trial_count: int,
    rng: np.random.Generator,
) -> tuple[TrialBatch, NDArray[np.int64]]:
    """Return trials, and how many robots each holds."""
    trials = sample_trials(arena, start, errors, trial_count, rng)
    swarms: Any = np.zeros((trial_count, robot_count), RobotParameters.dtype)
    swarms[:, 0], placed_counts = trials.robot_parameters, np.ones(trial_count, np.int64)
    default_x = np.tile(get_default_x(start, trials.edges), _CANDIDATES_PER_ROBOT * robot_count)
    for _ in range(_ROUND_COUNT):
        candidates = np.reshape(
            sample_robots(start, errors, len(default_x), rng, default_x), (-1, trial_count)
        )
        add_origins(candidates, arena, start, trials)
        _add_robots(trials.arrays, candidates, start.gap, swarms, placed_counts)
        if (placed_counts == robot_count).all():
            break
    return replace(trials, swarms=swarms), placed_counts


@kernel
def _add_robots(
    trials: TrialArrays, candidates: Any, gap: float, swarms: Any, placed_counts: NDArray[np.int64]
) -> None:
    """Column i of `candidates` is for trial i. `gap` is kept from solids and from robots."""
    for row in range(len(swarms)):
        walls = get_world(trials.worlds, trials.indices[row]).walls
        for index in range(len(candidates)):
            candidate, count = candidates[index, row], placed_counts[row]
            if count == swarms.shape[1]:
                break
            is_free = compute_clearance(walls, candidate.x, candidate.y) > BODY_RADIUS + gap
            while is_free and count:
                count -= 1
                dx, dy = swarms[row, count].x - candidate.x, swarms[row, count].y - candidate.y
                is_free = dx * dx + dy * dy > (2 * BODY_RADIUS + gap) ** 2
            if is_free:
                swarms[row, placed_counts[row]] = candidate
                placed_counts[row] += 1
