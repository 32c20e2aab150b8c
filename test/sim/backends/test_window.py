"""PyBullet's window, with its drawing calls sent to a headless client."""

import numpy as np
import pybullet
import pytest

from bn_controller import Command
from bn_trainer import load_task
from epuck_sim.backends.registry import create_simulator


@pytest.mark.parametrize("name", ["sequence", "phototaxis_obstacles", "line_following"])
def test_window_preserves_simulation_results(monkeypatch, name):
    monkeypatch.setattr(pybullet, "GUI", pybullet.DIRECT)
    task = load_task(name)

    def compute_final_states(window):
        with create_simulator("pybullet", task.tick, window) as simulator:
            for trial in task.sample_trials(3, np.random.default_rng(0)).list_trials():
                simulator.reset(trial)
                for _ in range(100):
                    simulator.step(Command(0.1, 0.09, (True,) * 8))
                yield simulator.robots[0].pose, list(simulator.read_sensors().proximity)

    assert list(compute_final_states(window=True)) == list(compute_final_states(window=False))
