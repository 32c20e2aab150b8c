"""One robot's calibration: from its raw counts to the units of `Readings`."""

import math
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from shlex import quote
from typing import Annotated, Literal, Self

import numpy as np
from platformdirs import user_config_path
from pydantic import Field, model_validator

from bn_controller.common.files import format_yaml, read_yaml, write_atomically
from bn_controller.common.schema import InputError, Schema, validate_schema
from bn_controller.epuck import AXLE, WHEEL_RADIUS
from bn_controller.hardware.link import MAX_GROUND, MAX_INFRARED, Sample
from bn_controller.sensors import Readings

# Counts above open space against metres, for a white wall: GCtronic's 0.5 / sqrt(counts),
# which is continued to contact where the sensor saturates.
_DISTANCES = np.array([0.07, 0.06, 0.05, 0.045, 0.04, 0.035, 0.03, 0.025, 0.02, 0.015, 0.01, 0])
_COUNTS = np.append((0.5 / _DISTANCES[:-1]) ** 2, MAX_INFRARED)

MAX_OFFSET = 200  # a higher count indicates an object within 35 mm
MIN_LIGHT_SPAN = 200
MIN_GROUND_DIFFERENCE = 40
MIN_SEPARATION = 8  # standard deviations between two levels, so 4 to the threshold between them

# The instruction for each calibration scene, by sense and in order.
SCENES = {
    "proximity": {"open": "Stand the robot on the floor with 10 cm clear all round it."},
    "light": {
        "dark": "Light the room as it will be for the task, with the lamp off.",
        "lamp": "Switch the lamp on, and stand the robot facing it about 1 m away.",
    },
    "ground": {
        shade: f"Stand the robot with its front half on {shade}."
        for shade in ("white", "grey", "black")
    },
}

_Offset = Annotated[float, Field(ge=0, le=MAX_OFFSET)]
_Infrared = Annotated[float, Field(ge=0, le=MAX_INFRARED)]
_InfraredCounts = Annotated[tuple[_Infrared, ...], Field(min_length=8, max_length=8)]
_GroundCounts = Annotated[
    tuple[Annotated[float, Field(ge=0, le=MAX_GROUND)], ...], Field(min_length=3, max_length=3)
]


class Proximity(Schema):
    open: Annotated[tuple[_Offset, ...], Field(min_length=8, max_length=8)] = (0,) * 8
    """Each sensor's count in open space."""

    @classmethod
    def measure_samples(cls, open_space: Sequence[Sample]) -> Self:
        level, noise = _compute_statistics([sample.proximity for sample in open_space])
        if max(level) > MAX_OFFSET:
            raise InputError(
                f"proximity sensor {np.argmax(level)} reads {max(level):.0f} in open space, "
                f"over {MAX_OFFSET}; clear 10 cm all round the robot"
            )
        if max(noise) > _COUNTS[0]:
            raise InputError(
                f"proximity sensor {np.argmax(noise)} has a standard deviation of "
                f"{max(noise):.0f} in open space; keep hands and flickering lamps away"
            )
        return cls(open=level)

    def convert_counts(self, counts: Sequence[int]) -> list[float]:
        signals = np.subtract(counts, self.open)
        return np.interp(signals, _COUNTS, _DISTANCES, left=math.inf).tolist()


class Light(Schema):
    dark: _InfraredCounts
    """Each sensor's count with the lamp off. Light lowers the count."""
    span: Annotated[float, Field(ge=MIN_LIGHT_SPAN, le=MAX_INFRARED)]
    """The decrease in counts that maps to 1. It is shared, since controllers compare sensors."""

    @classmethod
    def measure_samples(cls, dark: Sequence[Sample], lamp: Sequence[Sample]) -> Self:
        level, noise = _compute_statistics([sample.light for sample in dark])
        lamp_level, _ = _compute_statistics([sample.light for sample in lamp])
        span = round(float(np.subtract(level, lamp_level).max()), 1)
        if span < (min_difference := max(MIN_LIGHT_SPAN, MIN_SEPARATION * max(noise))):
            raise InputError(
                f"dark and lamp are too close to distinguish: {span:.0f} counts, where "
                f"{min_difference:.0f} are needed. The sensors see infrared, so use an "
                "incandescent or halogen lamp, not an LED, bring it nearer, and shut out daylight"
            )
        return cls(dark=level, span=span)

    def convert_counts(self, counts: Sequence[int]) -> list[float]:
        return (np.subtract(self.dark, counts) / self.span).clip(0, 1).tolist()


class Ground(Schema):
    """Each sensor's count on the three shades, which map to 0, 0.5 and 1."""

    black: _GroundCounts
    grey: _GroundCounts
    white: _GroundCounts

    @model_validator(mode="after")
    def _validate_levels(self) -> Self:
        if error_message := _check_separation([self.black, self.grey, self.white], [(0, 0, 0)] * 3):
            raise ValueError(error_message)
        return self

    @classmethod
    def measure_samples(
        cls, white: Sequence[Sample], grey: Sequence[Sample], black: Sequence[Sample]
    ) -> Self:
        shades = black, grey, white
        if not all(sample.has_ground for shade in shades for sample in shade):
            raise InputError(NO_GROUND_MODULE)
        statistics = [_compute_statistics([sample.ground for sample in shade]) for shade in shades]
        levels, noises = zip(*statistics, strict=True)
        if error_message := _check_separation(levels, noises):
            raise InputError(
                f"{error_message}. Print with a laser printer, since most inkjet inks look "
                "white in infrared, and try a darker or lighter grey"
            )
        return cls(black=levels[0], grey=levels[1], white=levels[2])

    def convert_counts(self, counts: Sequence[int]) -> list[float]:
        sensors = zip(counts, self.black, self.grey, self.white, strict=True)
        return [float(np.interp(count, shades, (0, 0.5, 1))) for count, *shades in sensors]


_MEASURE_FUNCTIONS: dict[str, Callable[..., Schema]] = {
    "proximity": Proximity.measure_samples,
    "light": Light.measure_samples,
    "ground": Ground.measure_samples,
}
NO_GROUND_MODULE = "the robot reports no ground sensors; fit the module, then power it off and on"


class Calibration(Schema):
    """Proximity works without measuring. Light and ground are unknown until they are measured."""

    format: Literal[1] = 1
    wheel_radius: Annotated[float, Field(ge=0.015, le=0.025)] = WHEEL_RADIUS
    axle: Annotated[float, Field(ge=0.04, le=0.07)] = AXLE
    proximity: Proximity = Proximity()
    light: Light | None = None
    ground: Ground | None = None

    @classmethod
    def load(cls, path: str | Path) -> Self:
        return validate_schema(cls, read_yaml(path), path)

    @classmethod
    def load_for_address(cls, address: str, path: str | Path | None = None) -> Self:
        """The file at `path`, else the one that `bn-epuck calibrate` saved for `address`."""
        if not path and not get_default_path(address).exists():
            return cls()
        return cls.load(path or get_default_path(address))

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, self.to_yaml())

    def to_yaml(self) -> str:
        return format_yaml(self.model_dump(mode="json", exclude_none=True))

    def measure_sense(self, sense: str, collect_samples: Callable[[str], Sequence[Sample]]) -> Self:
        """A copy with `sense` measured again, from samples of each of its `SCENES`."""
        samples = [collect_samples(scene) for scene in SCENES[sense]]
        return self.model_copy(update={sense: _MEASURE_FUNCTIONS[sense](*samples)})

    def convert_sample(self, sample: Sample) -> Readings:
        """The sample in physical units, with NaN for the senses that are unavailable."""
        ground = self.ground if sample.has_ground else None
        return Readings(
            self.proximity.convert_counts(sample.proximity),
            self.light.convert_counts(sample.light) if self.light else [math.nan] * 8,
            ground.convert_counts(sample.ground) if ground else [math.nan] * 3,
        )

    def find_unavailable_senses(
        self, sample: Sample, address: str, path: str | Path | None = None
    ) -> dict[str, str]:
        """The senses that this robot cannot provide, each with its cause and fix."""
        command = f"bn-epuck calibrate --robot {quote(address)}"
        command += f" --calibration {quote(str(path))}" if path else ""
        unavailable = {
            sense: f"the {sense} sensors are not calibrated; run: {command} --only {sense}"
            for sense in ("light", "ground")
            if getattr(self, sense) is None
        }
        if not sample.has_ground:
            unavailable["ground"] = f"{NO_GROUND_MODULE} and run: {command} --only ground"
        return unavailable


def get_default_path(address: str) -> Path:
    """A robot's calibration file. For an RFCOMM port it is named after the Bluetooth address."""
    address_file = Path("/sys/class/tty", Path(address).name, "address")
    location = address if "://" in address else str(Path(address).absolute())
    name = address_file.read_text() if address_file.exists() else location
    name = re.sub(r"[^\w.]+", "-", name).strip("-")[-100:]
    return user_config_path("bn_epuck") / "robots" / f"{name}.yaml"


def _compute_statistics(rows: Sequence[Sequence[int]]) -> tuple[tuple[float, ...], ...]:
    """Each sensor's median and standard deviation."""
    return tuple(np.median(rows, axis=0).tolist()), tuple(np.std(rows, axis=0).tolist())


def _check_separation(levels: Sequence[Sequence[float]], noises: Sequence[Sequence[float]]) -> str:
    """An error message if the levels of black, grey and white are too close, else ""."""
    for i, names in enumerate(["black and grey", "grey and white"]):
        for sensor in range(3):
            darker, lighter = levels[i][sensor], levels[i + 1][sensor]
            noise = max(noises[i][sensor], noises[i + 1][sensor])
            min_difference = max(MIN_GROUND_DIFFERENCE, MIN_SEPARATION * noise)
            if lighter - darker < min_difference:
                return (
                    f"{names} are too close to distinguish: ground sensor {sensor} reads "
                    f"{darker:.0f} and {lighter:.0f}, expected an increase of {min_difference:.0f}"
                )
    return ""
