"""Recorded episodes, and the memory that the report and the replay need for long ones."""

import tracemalloc

import numpy as np
import pytest
from support import build_wired_controller, create_runner, sample_trial

from bn_controller import Controller, InputError
from bn_controller.network import Rule
from bn_trainer import load_task
from bn_trainer.api.replay import render_replay
from bn_trainer.core.options import ExecutionOptions
from bn_trainer.episodes.episode import TrajectoryRow
from bn_trainer.reports import animation
from bn_trainer.reports import robot as report


@pytest.mark.parametrize("backend", ["kinematic", "pybullet"])
def test_truncated_trajectory_keeps_outcome_of_whole_episode(backend):
    task, controller = load_task("phototaxis"), Controller.load("phototaxis")
    runner, trial = create_runner(task, controller, backend), sample_trial(task)
    whole, truncated = runner.record_episode(trial), runner.record_episode(trial, max_tick_count=7)
    assert truncated.outcome == whole.outcome and whole.outcome.ticks > 7
    assert np.array_equal(truncated.trajectory, whole.trajectory[:7])


def test_states_at_selected_ticks_match_controller_states():
    task, controller = load_task("sequence"), Controller.load("sequence")
    episode = create_runner(task, controller).record_episode(sample_trial(task))
    controller.reset()
    expected = []
    for symbol in episode.trajectory["symbol"].tolist():
        controller.step_symbol(symbol)
        expected.append(controller.state.copy())
    assert np.array_equal(episode.compute_states(controller), expected)
    ticks = np.arange(3, len(expected), 37)
    assert np.array_equal(episode.compute_states(controller, ticks), expected[3::37])


def test_replay_refuses_setting_without_effect_on_animation():
    with pytest.raises(InputError, match=r"check\.trials: has no effect"):
        render_replay("phototaxis", settings={"check.trials": 5})


def measure_peak_memory(function, tick_count):
    task = load_task(
        {
            "arena": {"enclosure": [1, 1]},
            "start": {"x": 0.5, "y": 0.5},
            "time_limit": tick_count / 10,
            "coupling": {"outputs": {"left": {"wheel": "left", "speeds": [0, 0.05]}}},
            "objective": {"no_contact": {}},
            "network": {"nodes": 4},
        }
    )
    controller = build_wired_controller(task, left=Rule((), "1"))
    tracemalloc.start()
    try:
        function(task, controller)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_report_needs_less_memory_than_one_long_trajectory():
    def build_trajectory_section(task, controller):
        assert (
            "first 20,000 ticks"
            in next(report.build_robot_sections(task, controller, 0, ExecutionOptions())).text
        )

    assert (
        measure_peak_memory(build_trajectory_section, 600_000)
        < 600_000 * TrajectoryRow.dtype.itemsize
    )


def test_replay_needs_little_more_memory_than_one_long_trajectory(monkeypatch):
    monkeypatch.setattr(animation, "_MAX_FRAME_COUNT", 2)
    peak = measure_peak_memory(lambda task, controller: render_replay(controller, task), 600_000)
    assert peak < 1.5 * 600_000 * TrajectoryRow.dtype.itemsize
