"""Behaviour that is specific to the PyBullet backend."""

import gc
import sys

import pytest
from support import create_exact_trial

from bn_controller import Command, InputError
from bn_controller.epuck import WHEEL_RADIUS
from bn_trainer import evaluate
from epuck_sim.backends import bullet
from epuck_sim.backends.bullet import BulletSimulator
from epuck_sim.world.schema import Arena


@pytest.mark.parametrize("speed", [0.07, 0.095, 0.1215], ids=["11", "15", "19"])
def test_repeated_trial_gives_identical_pose_at_any_substep_count(speed):
    poses = set()
    with BulletSimulator(0.2) as simulator:
        for _ in range(3):
            simulator.reset(create_exact_trial(Arena(), 0, 0, 0))
            for _ in range(20):
                simulator.step(Command(-speed, speed))
            poses.add(simulator.robots[0].pose)
    assert len(poses) == 1


def test_torque_limit_is_independent_of_substep_count(monkeypatch):
    monkeypatch.setattr(bullet, "_STALL_TORQUE", 1e-4)
    arena, speeds = Arena(walls=[[(-0.04, -1), (-0.04, 1)]]), []  # near enough for substeps
    for count in 1, 2, 5, 10:
        monkeypatch.setattr(bullet, "_CONTACT_TIME_STEP", 0.1 / count)
        with BulletSimulator(0.1) as simulator:
            simulator.reset(create_exact_trial(arena, 0, 0, 0))
            simulator.step(Command(0.1, 0.1))
            assert simulator._substep_count == count
            (speed, _, _), _ = bullet.pybullet.getBaseVelocity(
                simulator._bodies[0], simulator._client_id
            )
            speeds.append(speed)
    # Two torques act for 0.1 s on 0.151 kg, and on two wheels of 5e-6 kg m^2.
    expected = 2 * 1e-4 / WHEEL_RADIUS * 0.1 / (0.151 + 2 * 5e-6 / WHEEL_RADIUS**2)
    assert speeds == pytest.approx([expected] * 4, rel=0.05)


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_interrupted_constructor_raises_only_keyboard_interrupt(monkeypatch):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(bullet.pybullet, "connect", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        BulletSimulator(0.1)
    gc.collect()


def test_missing_pybullet_gives_one_line_of_installation_steps(monkeypatch):
    monkeypatch.setitem(sys.modules, "pybullet", None)
    assert evaluate("obstacle_avoidance", trials=1).trials == 1
    with pytest.raises(InputError, match=r"\A.*pip install pybullet.*compiler.*conda-forge.*\Z"):
        evaluate("obstacle_avoidance", trials=1, backend="pybullet")
