"""Couples a `Board` to a simulator: motor rates go in, and sensor counts come out."""

import copy
import math

from bn_controller.epuck import WHEEL_RADIUS, Command
from epuck_sim.backends.simulator import Simulator
from epuck_sim.emulator.firmware import Board
from epuck_sim.emulator.sensors import SCENES, Sensors
from epuck_sim.trials import Trial

_STEP_LENGTH = math.tau * WHEEL_RADIUS / 1000


class EmulatedRobot:
    def __init__(self, board: Board, simulator: Simulator, seed: int = 0) -> None:
        self.board, self.simulator, self.sensors = board, simulator, Sensors(seed)
        self.scene: str | None
        """One of `SCENES`, or None in the arena."""
        self.set_scene("open")
        board.power_on()

    def set_scene(self, scene: str | None) -> None:
        """Switch the sensors to a calibration scene, or with None to the arena."""
        self.scene = scene
        self._update_counts()

    def start_trial(self, trial: Trial) -> None:
        """Reset the simulator to `trial`. The link's delay replaces the trial's."""
        robot_parameters = copy.copy(trial.robot_parameters)
        robot_parameters.delay = 0
        self.simulator.reset(trial._replace(robot_parameters=robot_parameters))
        self.set_scene(None)

    def step(self) -> None:
        """Advance by the simulator's tick."""
        board = self.board
        if not self.scene:
            left, right = board.rates
            self.simulator.step(Command(_STEP_LENGTH * left, _STEP_LENGTH * right, board.leds))
        board.advance_time(self.simulator.tick)
        self._update_counts()

    def __str__(self) -> str:
        pose, (left, right) = self.simulator.robots[0].pose, self.board.rates
        location = f"x {pose.x:.3f} m, y {pose.y:.3f} m, heading {math.degrees(pose.heading):.0f}"
        leds = "".join("01"[lit] for lit in self.board.leds) + ", body" * self.board.body_led
        return f"{self.scene or location}; wheels {left:.0f} and {right:.0f} steps/s; LEDs {leds}"

    def _update_counts(self) -> None:
        readings = SCENES[self.scene] if self.scene else self.simulator.read_sensors()
        self.board.counts = self.sensors.compute_counts(readings)
