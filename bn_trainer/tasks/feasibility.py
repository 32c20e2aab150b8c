"""Refusal of a task that no controller can solve, from upper bounds on what a robot can do."""

import math
from collections import defaultdict
from collections.abc import Collection

import numpy as np

from bn_controller.common.arrays import Floats
from bn_controller.common.schema import InputError
from bn_controller.epuck import BODY_RADIUS
from bn_trainer.objective.scoring import compute_tick_limit
from bn_trainer.objective.term import StartSample
from bn_trainer.objective.terms.distance import MIN_DISPLACEMENT
from bn_trainer.schema.robot import RobotTaskSchema
from epuck_sim.trials import Start, TrialBatch, sample_unchecked_trials
from epuck_sim.world.arrays import World
from epuck_sim.world.free_space import find_regions
from epuck_sim.world.sampling import get_layer_sampler

_START_COUNT = 1000
_MAX_SHAPE_COUNT = 500_000  # in all sampled worlds; large ones get fewer starts
# So many worlds with sampled solids are checked singly. Their share of failures gets this margin.
_WORLD_COUNT, _WORLD_SHARE_MARGIN = 16, 0.25
_MIN_FREE_SHARE = 0.03  # of a start's ranges; `sample_trials` fails at random near 0.01


def validate_feasibility(task: RobotTaskSchema) -> None:
    """Raise InputError, naming a key, if more starts must fail than `check.share` allows."""
    for index, variant in enumerate(task.variant_tasks):
        with task.locate_errors(index):
            _validate_variant(variant, len(task.variant_tasks))


def _validate_variant(task: RobotTaskSchema, variant_count: int) -> None:
    for key, start in task.starts.items():
        _validate_free_share(task, key, start)
    _validate_zone_roles(task)
    trials = task.sample_trials(_count_starts(task), np.random.default_rng(0))
    sample = _build_sample(task, trials, task.arena.world)  # sampled solids only add limits
    regions, terms = sample.regions, task.objective.terms
    if len({region.is_bounded for region in regions}) > 1:
        raise InputError("start: the ranges lie both inside and outside a closed wall; narrow them")
    for term in terms.values():
        term.validate_feasibility(sample)

    max_failure_share = min((1 - task.check.share) * variant_count, 1 - 1e-6) + 1e-9
    required_terms = {*task.required_terms, *(t for s in task.active_stages for t in s.terms)}
    bounds = [
        (name, bound)
        for region in regions
        for name, term in terms.items()
        for bound in term.list_space_bounds(sample, region)
    ]
    bounds += [(name, bound) for name in terms for bound in terms[name].list_time_bounds(sample)]
    term_errors: dict[str, Floats] = defaultdict(lambda: np.zeros(len(sample.positions)))
    for name, bound in bounds:
        if name in required_terms and bound.is_unmet.mean() > max_failure_share:
            raise InputError(f"{bound.message} ({bound.is_unmet.mean():.1%} of the starts)")
        term_errors[name] = np.maximum(term_errors[name], terms[name].weight * bound.min_error)
    error_limit = task.success.error_below or math.inf
    if np.mean(sum(term_errors.values()) >= error_limit) > max_failure_share:
        cause = max(
            (bound for _, bound in bounds), key=lambda bound: bound.min_error.mean()
        ).message
        raise InputError(f"success.error_below: no error can be under {error_limit:g}; {cause}")
    if get_layer_sampler(task.arena).has_solids:
        max_share = min(max_failure_share + _WORLD_SHARE_MARGIN, 1 - 1e-9)
        _validate_worlds(task, trials, required_terms & terms.keys(), max_share)


def _validate_worlds(
    task: RobotTaskSchema, trials: TrialBatch, term_names: Collection[str], max_share: float
) -> None:
    """Check the limits that sampled walls and obstacles impose, in a few of `trials`."""
    batches = [trials.select_rows([row]) for row in range(_WORLD_COUNT)]
    samples = [_build_sample(task, batch, batch.list_trials()[0].world) for batch in batches]
    messages = []  # for each world that has no solution
    for sample in samples:
        terms = (task.objective.terms[name] for name in sorted(term_names))
        bounds = (b for term in terms for b in term.list_space_bounds(sample, *sample.regions))
        messages += [bound.message for bound in bounds if bound.is_unmet.any()][:1]
    if len(messages) > max_share * _WORLD_COUNT:
        raise InputError(f"{messages[0]} (in {len(messages)} of {_WORLD_COUNT} sampled arenas)")


def _validate_zone_roles(task: RobotTaskSchema) -> None:
    visit, avoid, stop = task.objective.visit, task.objective.avoid, task.objective.stop
    for name in avoid.zones if avoid else ():
        if (visit and name in visit.zones) or (stop and name == stop.zone):
            raise InputError(
                f"objective.avoid.zones: '{name}' is also a zone to visit or stop in; keep one"
            )


def _validate_free_share(task: RobotTaskSchema, key: str, start: Start) -> None:
    rng = np.random.default_rng(0)
    trials, _ = sample_unchecked_trials(task.arena, start, task.errors, _count_starts(task), rng)
    distances = trials.compute_start_clearances()
    if (free_share := np.mean(distances > BODY_RADIUS + start.gap)) < _MIN_FREE_SHARE:
        raise InputError(
            f"{key}: only {free_share:.1%} of the ranges is clear of walls and obstacles; "
            f"at least {_MIN_FREE_SHARE:.0%} must be"
        )


def _count_starts(task: RobotTaskSchema) -> int:
    return min(_START_COUNT, _MAX_SHAPE_COUNT // (task.sampled_shape_count or 1))


def _build_sample(task: RobotTaskSchema, trials: TrialBatch, world: World) -> StartSample:
    positions, zones, parameters = trials.positions, trials.zones, task.build_objective_parameters()
    tick_limits = np.full(trials.size, task.tick_limit)
    for row, (x, y) in enumerate(positions.tolist() if task.time_factor else ()):
        tick_limits[row] = compute_tick_limit(parameters, zones[row].copy(), x, y)
    travel = task.max_speed * task.tick * tick_limits
    time_key = "time_limit" if task.time_limit else "time_factor"
    cause = f"{time_key} and the wheel speeds allow at most {travel.max():.3g} m"
    if idle_wheels := [side for side in ("left", "right") if not any(task.get_speed_range(side))]:
        travel = np.minimum(travel, MIN_DISPLACEMENT)
        cause = f"coupling.outputs has no speed for the {' or '.join(idle_wheels)} wheel"
    regions = find_regions(task.arena, world, positions)
    geometry = positions, zones, trials.compute_start_clearances(), regions
    return StartSample(task.context, *geometry, tick_limits, travel, cause)
