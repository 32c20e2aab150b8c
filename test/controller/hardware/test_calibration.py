import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bn_controller import InputError, Readings
from bn_controller.hardware.calibration import (
    Calibration,
    Ground,
    Light,
    Proximity,
    get_default_path,
)
from bn_controller.hardware.link import Sample
from epuck_sim.emulator.firmware import VARIANTS, Board
from epuck_sim.emulator.sensors import SCENES, Sensors


class SensorFixture:
    """An emulated robot's sensors without a link."""

    def __init__(self, seed=0):
        self.sensors = Sensors(seed)
        self.board = Board(VARIANTS["epuck2"], counts=self.sensors.compute_counts(SCENES["open"]))
        self.board.power_on()

    def read_sample(self, readings):
        self.board.counts = counts = self.sensors.compute_counts(readings)
        return Sample(tuple(self.board.read_proximity()), counts.light, counts.ground, (0, 0), None)

    def collect_samples(self, name):
        return [self.read_sample(SCENES[name]) for _ in range(20)]

    def measure_calibration(self):
        calibration = Calibration()
        for sense in ("proximity", "light", "ground"):
            calibration = calibration.measure_sense(sense, self.collect_samples)
        return calibration


@given(st.integers(0, 99), st.floats(0.015, 0.05), st.floats(0, 1), st.floats(0, 1))
def test_calibration_recovers_readings_from_raw_counts(seed, distance, light, ground):
    sensors = SensorFixture(seed)
    expected = Readings([distance] * 4 + [math.inf] * 4, [light] * 8, [ground] * 3)
    readings = sensors.measure_calibration().convert_sample(sensors.read_sample(expected))
    assert readings.proximity == pytest.approx(expected.proximity, rel=0.08)
    assert readings.light == pytest.approx(expected.light, abs=0.005)
    assert readings.ground == pytest.approx(expected.ground, abs=0.03)


def test_proximity_distance_decreases_with_count():
    distances = [Proximity().convert_counts([count] * 8)[0] for count in range(4096)]
    assert (distances[0], distances[100], distances[4095]) == (math.inf, pytest.approx(0.05), 0)
    assert distances == sorted(distances, reverse=True)


def test_measurement_rejects_indistinguishable_levels():
    sensors = SensorFixture()
    white, grey, black, dark = map(sensors.collect_samples, ["white", "grey", "black", "dark"])
    with pytest.raises(InputError, match="grey and white are too close"):
        Ground.measure_samples(white, white, black)
    with pytest.raises(InputError, match="black and grey are too close"):
        Ground.measure_samples(black, grey, white)
    with pytest.raises(InputError, match="too close"):  # moved while it was measured
        Ground.measure_samples(white, grey + black[:5], black)
    with pytest.raises(InputError, match=r"dark and lamp are too close.*halogen"):
        Light.measure_samples(dark, dark)
    near = Readings([math.inf] * 3 + [0.02] * 5, [0] * 8, [1] * 3)
    with pytest.raises(InputError, match=r"proximity sensor [3-7] reads"):
        Proximity.measure_samples([sensors.read_sample(near)] * 20)


def test_uncalibrated_sense_is_nan_and_names_calibrate_command():
    sensors = SensorFixture()
    sample = sensors.read_sample(SCENES["grey"])
    readings = Calibration().convert_sample(sample)
    assert np.isnan([*readings.light, *readings.ground]).all()
    unavailable = Calibration().find_unavailable_senses(sample, "/dev/my robot")
    assert "bn-epuck calibrate --robot '/dev/my robot' --only light" in unavailable["light"]
    assert not sensors.measure_calibration().find_unavailable_senses(sample, "robot")
    no_module_sample = Sample(sample.proximity, sample.light, (0, 0, 0), (0, 0), None)
    assert (
        "no ground sensors"
        in sensors.measure_calibration().find_unavailable_senses(no_module_sample, "robot")[
            "ground"
        ]
    )
    assert np.isnan(sensors.measure_calibration().convert_sample(no_module_sample).ground).all()


def test_calibration_file_round_trips_and_rejects_invalid_values(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    assert Calibration.load_for_address("tcp://127.0.0.1:5") == Calibration()
    (calibration := SensorFixture().measure_calibration()).save(
        path := get_default_path("tcp://127.0.0.1:5")
    )
    assert path.is_relative_to(tmp_path)
    assert get_default_path("./epuck-port") == get_default_path(f"{Path.cwd()}/epuck-port")
    assert Calibration.load_for_address("tcp://127.0.0.1:5") == calibration
    assert Calibration.load_for_address("tcp://127.0.0.1:6") == Calibration()
    with pytest.raises(InputError, match="No such file"):
        Calibration.load_for_address("tcp://127.0.0.1:5", tmp_path / "typo.yaml")
    path.write_text("ground: {black: [3, 3, 3], grey: [9, 9, 9], white: [900, 900, 900]}")
    with pytest.raises(InputError, match="ground: black and grey are too close"):
        Calibration.load(path)
    path.write_text("axle: 53")
    with pytest.raises(InputError, match="axle"):
        Calibration.load(path)
