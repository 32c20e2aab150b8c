"""Start positions for several robots in one arena."""

import contextlib

import numpy as np

from bn_controller.common.arrays import Floats
from bn_controller.common.schema import InputError
from bn_controller.epuck import BODY_RADIUS
from epuck_sim.geometry import compute_bounds
from epuck_sim.robot.error_model import ErrorModel
from epuck_sim.trials import Start, Trial, TrialBatch, sample_trials
from epuck_sim.world.arrays import World
from epuck_sim.world.free_space import find_regions
from epuck_sim.world.sampling import get_layer_sampler
from epuck_sim.world.schema import Arena

_MIN_GAP = 0.04  # between a robot and another robot or a wall
_MIN_SPACING = 2 * BODY_RADIUS + _MIN_GAP  # between centres
_START_SAMPLE_COUNT, _ARENA_SAMPLE_COUNT = 50, 500
_WORLD_RETRY_COUNT = 20
_OVERSAMPLING = 10  # for the dense packing


def sample_separated_trials(
    arena: Arena, start: Start, errors: ErrorModel, count: int, rng: np.random.Generator
) -> list[Trial]:
    """Sample a trial for each of `count` robots in one world, which is resampled if too full."""
    for _ in range(_WORLD_RETRY_COUNT * get_layer_sampler(arena).is_active):
        with contextlib.suppress(InputError):
            return _sample_in_one_world(arena, start, errors, count, rng)
    return _sample_in_one_world(arena, start, errors, count, rng)


def _sample_in_one_world(
    arena: Arena, start: Start, errors: ErrorModel, count: int, rng: np.random.Generator
) -> list[Trial]:
    """The starts are within `start` first, then across the arena.

    Where the random positions do not fit, the robots take those of a fixed dense packing. That
    packing alone decides whether `count` is accepted, so the decision depends only on the world.
    """
    first = sample_trials(arena, start, errors, 1, rng)
    if count == 1:
        return first.list_trials()
    first = TrialBatch.from_trial(*first.list_trials())
    setting = arena, first.worlds[0], start, errors
    samples = _sample_candidates(*setting, np.random.default_rng(0), _OVERSAMPLING)
    sorted_positions = np.unique(samples.positions, axis=0)  # the order makes the packing dense
    packing = sorted_positions[_select_separated(sorted_positions, count)]
    if len(packing) < count:
        raise InputError(
            f"robots: the arena has no room for {count}; the maximum is {len(packing)}"
        )

    candidates = TrialBatch.concatenate_batches(first, _sample_candidates(*setting, rng))
    if len(indices := _select_separated(candidates.positions, count)) == count:
        return candidates.select_rows(indices).list_trials()
    positions = np.vstack([first.positions, sorted_positions])
    if len(indices := _select_separated(positions, count)) == count:
        packing = positions[indices]  # the first robot keeps its start
    trials = candidates.select_rows(range(count))
    trials.robot_parameters["x"], trials.robot_parameters["y"] = packing.T
    return trials.list_trials()


def _sample_candidates(
    arena: Arena,
    world: World,
    start: Start,
    errors: ErrorModel,
    rng: np.random.Generator,
    oversampling: int = 1,
) -> TrialBatch:
    """Sample trials within `start`, then in the solids' bounding box, if reachable from `start`."""
    (left, bottom), (right, top) = compute_bounds(world.walls.shapes)
    box = Start(x=(left, right), y=(bottom, top), heading=start.heading, gap=_MIN_GAP)
    batches = [sample_trials(arena, start, errors, oversampling * _START_SAMPLE_COUNT, rng, world)]
    with contextlib.suppress(InputError):  # the box has no free space
        batches.append(
            sample_trials(arena, box, errors, oversampling * _ARENA_SAMPLE_COUNT, rng, world)
        )
    trials = TrialBatch.concatenate_batches(*batches)
    masks = [region.start_mask for region in find_regions(arena, world, trials.positions)]
    reachable = np.any([mask for mask in masks if mask[: batches[0].size].any()], axis=0)
    return trials.select_rows(np.flatnonzero(reachable))


def _select_separated(positions: Floats, max_count: int) -> list[int]:
    """Greedily select the indices of positions that are at least `_MIN_SPACING` apart."""
    indices: list[int] = []
    available = np.ones(len(positions), bool)
    while available.any() and len(indices) < max_count:
        indices.append(int(available.argmax()))
        available &= np.hypot(*(positions - positions[indices[-1]]).T) >= _MIN_SPACING
    return indices
