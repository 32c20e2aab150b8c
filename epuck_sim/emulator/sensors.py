"""Conversion of simulated readings to a physical robot's raw counts."""

import numpy as np

from bn_controller.sensors import Readings
from epuck_sim.emulator.firmware import Counts

_CLEAR, _DARK, _WHITE = [np.inf] * 8, [0.0] * 8, [1.0] * 3

# The readings in each scene of `bn-epuck calibrate`.
SCENES = {
    "open": Readings(_CLEAR, _DARK, _WHITE),
    "dark": Readings(_CLEAR, _DARK, _WHITE),
    "lamp": Readings(_CLEAR, [1.0, 0.7, 0.0, 0.0, 0.0, 0.0, 0.7, 1.0], _WHITE),
    "white": Readings(_CLEAR, _DARK, _WHITE),
    "grey": Readings(_CLEAR, _DARK, [0.5] * 3),
    "black": Readings(_CLEAR, _DARK, [0.0] * 3),
}


class Sensors:
    """One robot's sensors. Each has an offset or a gain of its own, drawn from the seed."""

    def __init__(self, seed: int = 0) -> None:
        self._rng = rng = np.random.default_rng(seed)
        self._crosstalk = rng.uniform(20, 400, 8)
        self._dark = rng.uniform(3850, 4050, 8)
        self._black, self._white = rng.uniform(260, 340, 3), rng.uniform(900, 1000, 3)

    def compute_counts(self, readings: Readings) -> Counts:
        # Enki's fit to a real robot, in centimetres. It is flat below 3 mm.
        x = np.clip(100 * np.array(readings.proximity), 0.3, 1e3)
        reflected = 3731 * 0.61 / (x**2 - 0.6 * x + 0.7)
        # Printed grey is lighter in infrared than half way, which only calibration can correct.
        shade = np.interp(readings.ground, (0, 0.5, 1), (0, 0.65, 1))
        return Counts(
            self._digitise_signals(self._crosstalk + reflected, 4095),
            self._digitise_signals(self._dark - 3600 * np.array(readings.light), 4095),
            self._digitise_signals(self._black + (self._white - self._black) * shade, 1023),
        )

    def _digitise_signals(self, values: np.ndarray, max_count: int) -> tuple[int, ...]:
        noisy = values + self._rng.normal(0, 2, len(values))
        return tuple(noisy.round().clip(0, max_count).astype(int).tolist())
