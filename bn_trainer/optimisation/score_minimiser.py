"""Shrinking a network whose score is noisy, by the moves of `minimiser`."""

import math

import numpy as np

from bn_controller.common.arrays import Floats
from bn_trainer.automata import cover as covers
from bn_trainer.automata.mealy import extract_cone
from bn_trainer.automata.rule_list import extract_rules
from bn_trainer.optimisation.minimiser import PROPOSAL_ATTEMPTS, Subnetwork, create_drift
from bn_trainer.optimisation.score_evaluator import ScoreEvaluator
from bn_trainer.optimisation.stage import StageContext
from epuck_sim.trials import TrialBatch

_MAX_TRIAL_COUNT, _BUDGET_PER_TRIAL = 128, 32
_FINALIST_COUNT = 4
_TOLERANCE = 0.01  # the share of the gain that a smaller network may lose
_STALL_LIMIT = 2000  # proposals


def minimise_scored_network(
    evaluator: ScoreEvaluator, subnetwork: Subnetwork, budget: int, rng: np.random.Generator
) -> tuple[Subnetwork, float | None]:
    """Return a network, and its mean error unless the `budget` of episodes allows no trial.

    A smaller network replaces the current one if it does as well on fixed trials. That favours
    lucky ones, so fresh trials then select among several sizes.
    """
    task, context = evaluator.task, StageContext(evaluator.task, 0, {})
    controller = context.assemble_controller(subnetwork)
    cone = extract_cone(controller, [*task.coupling.inputs, *task.coupling.outputs])
    levels = [{name: rule for name, rule in cone.network.rules.items() if name in subnetwork}]
    trial_count = min(budget // _BUDGET_PER_TRIAL, _MAX_TRIAL_COUNT)
    if trial_count < 2:
        return levels[0], None
    if covers.fits_cover(cone.network):
        episode_limit = evaluator.episode_count + budget - (2 * _FINALIST_COUNT + 1) * trial_count
        levels += _shrink_network(evaluator, context, levels[0], trial_count, episode_limit, rng)
    indices = np.unique(np.linspace(0, len(levels) - 1, _FINALIST_COUNT).round().astype(int))
    controllers = [evaluator.build_controller(levels[index]) for index in indices]
    errors = evaluator.compute_errors(controllers, task.sample_trials(2 * trial_count, rng)).mean(1)
    max_error = errors.min() + _TOLERANCE * evaluator.compute_gain(errors.min())
    smallest = np.flatnonzero(errors <= max_error)[-1]
    return levels[indices[smallest]], float(errors[smallest])


def _shrink_network(
    evaluator: ScoreEvaluator,
    context: StageContext,
    subnetwork: Subnetwork,
    trial_count: int,
    episode_limit: int,
    rng: np.random.Generator,
) -> list[Subnetwork]:
    """Return ever smaller networks."""
    controller = context.assemble_controller(subnetwork)
    drift, names = create_drift(context, controller, subnetwork, rng), controller.network.names
    trials = context.task.sample_trials(trial_count, rng)
    (errors,) = evaluator.compute_errors([evaluator.build_controller(subnetwork)], trials)
    covers.measure_cover(drift.status, drift.cover)
    size = (drift.status.node_count, drift.status.literal_count)
    levels, evaluated_rules = [], [subnetwork]
    stall_count = 0
    while stall_count < _STALL_LIMIT and evaluator.episode_count < episode_limit:
        stall_count += 1
        if not covers.propose_cover(drift, PROPOSAL_ATTEMPTS):
            break
        if (new_size := (drift.status.node_count, drift.status.literal_count)) >= size:
            continue
        rules = extract_rules(
            drift.network, names, context.stage.outputs, controller.coupling.inputs
        )
        if rules not in evaluated_rules:
            evaluated_rules.append(rules)
            if (new_errors := _compare_network(evaluator, rules, trials, errors)) is not None:
                drift.cover[:], size, errors, stall_count = drift.candidate, new_size, new_errors, 0
                levels.append(rules)
    return levels


def _compare_network(
    evaluator: ScoreEvaluator, subnetwork: Subnetwork, trials: TrialBatch, reference: Floats
) -> Floats | None:
    """Its errors, or None as soon as they are unlikely to sum to no more than `reference`."""
    controller, errors = evaluator.build_controller(subnetwork), np.zeros(0)
    while len(errors) < trials.size:
        batch = trials.select_rows(slice(len(errors), 2 * len(errors) or 1))
        errors = np.append(errors, evaluator.compute_errors([controller], batch))
        margin = reference.std() * math.sqrt(2 * len(errors) * (1 - len(errors) / trials.size))
        if errors.sum() > reference[: len(errors)].sum() + margin:
            return None
    return errors
