from collections import Counter

import pytest

from bn_trainer import inspect, landscape, load_task
from bn_trainer.core.random_streams import RandomStream
from bn_trainer.episodes.episode import EpisodeConfig
from bn_trainer.episodes.python_rollout import EpisodeScorer
from bn_trainer.episodes.state_usage import StateUsage
from bn_trainer.tasks.registry import create_task_kind
from epuck_sim.backends.registry import create_simulator

TASK, SEED = "thesis/obstacle_avoidance", 0


def test_state_usage_matches_formulas_for_known_visit_counts():
    usage = StateUsage.from_visit_counts([4, 2, 2], trials=1)
    assert usage[2:] == pytest.approx((3, 1.5, 1 / 24, 1 / 16))


def test_visited_states_match_stepwise_simulation():
    task = load_task(TASK, {"network.bias": "chaotic", "time_limit": 20})
    controller = create_task_kind(task).build_controller(
        create_task_kind(task).create_search(SEED).initial_network
    )
    controller.origin = {"task": task.as_dict(), "seed": SEED}
    simulator, visit_counts = create_simulator("kinematic", task.tick), Counter()
    trials = task.sample_training_trials(RandomStream.SEARCH.create_generator(SEED))
    for trial in trials.list_trials():
        simulator.reset(trial)
        controller.reset()
        scorer = EpisodeScorer(EpisodeConfig.from_task(task), simulator.robots[0])
        while not scorer.done:
            simulator.step(controller.step(simulator.read_sensors()))
            scorer.record_tick()
            visit_counts[controller.state.tobytes()] += 1
    expected = StateUsage.from_visit_counts(visit_counts.values(), trials.size)._asdict()
    summary = inspect(controller)
    assert len(visit_counts) > 10
    assert {name: summary[name] for name in expected} == pytest.approx(expected)


def test_landscape_of_robot_task_is_autocorrelated():
    values = landscape(TASK, walks=5, steps=200)
    assert max(value or 0 for value in values) > 0.5
