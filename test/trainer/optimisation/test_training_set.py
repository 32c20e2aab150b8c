"""The checkpoint entries of the counterexamples of `auto`."""

import numpy as np
import pytest

from bn_trainer import load_task
from bn_trainer.fitness.input_traces import build_property_trace
from bn_trainer.optimisation.training_set import (
    TrainingSet,
    decode_training_set,
    encode_training_set,
)


def test_training_set_round_trips_through_format_1_entries():
    task = load_task("sequence")
    trials = task.sample_trials(3, np.random.default_rng(0))
    input_trace = build_property_trace(np.array([5, 6]), {0: 0, 1: 1})
    entries = encode_training_set(TrainingSet(trials, [input_trace]))
    assert entries["tapes"] == [[[5, 0, 0, 1, 3, 2], [6, 0, 0, 1, 3, 2]]]
    decoded = decode_training_set(entries, task.arena.world)
    assert decoded.trials.robot_parameters.tobytes() == trials.robot_parameters.tobytes()
    assert np.array_equal(decoded.trials.edges, trials.edges)
    assert np.array_equal(decoded.trials.colours, trials.colours)
    assert np.array_equal(decoded.input_traces, [input_trace])


@pytest.mark.parametrize("name", ["clutter", "t_maze"])
@pytest.mark.parametrize("count", [0, 5])
def test_sampled_worlds_and_variants_are_stored_whole(name, count):
    task = load_task(name)
    trials = task.sample_trials(5, np.random.default_rng(0)).select_rows(range(count))
    entries = encode_training_set(TrainingSet(trials))
    decoded = decode_training_set(entries, load_task("sequence").arena.world).trials
    expected, actual = (
        [(trial.world.compute_key(), trial.variant) for trial in batch.list_trials()]
        for batch in (trials, decoded)
    )
    assert actual == expected and len(actual) == count
