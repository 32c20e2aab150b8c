"""Profiles: the conventions in which e-puck drivers differ."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from bn_controller.common.files import get_config_path, read_yaml
from bn_controller.common.schema import InputError, Schema, format_unknown_name, validate_schema
from bn_controller.epuck import AXLE, LED_COUNT, PROXIMITY_RANGE
from bn_controller.sensors import BLACK_RANGE, SENSOR_COUNTS

# Bounds on an estimated baseline, as fractions of the light scale, for a sensor that has been
# lit since start-up: its excess over the darkest sensor's, and its absolute value.
MAX_BASELINE_SPREAD, MAX_BASELINE = 0.05, 0.5

_TopicName = Annotated[str, Field(pattern=r"^/?[A-Za-z_][0-9A-Za-z_]*(/[A-Za-z_][0-9A-Za-z_]*)*$")]


class Profile(Schema):
    """config/profiles/bn_epuck.yaml explains the fields."""

    dark: float = 0.0
    bright: float = 1.0
    light_baseline: tuple[float, ...] | Literal["auto", "none"] = "none"
    ground_limits: tuple[float, float] = (-1.0, 1.0)
    velocity_topics: tuple[_TopicName, ...] = Field(("cmd_vel",), min_length=1)
    bool_leds: tuple[Annotated[int, Field(ge=0, lt=LED_COUNT)], ...] = ()
    stamped: bool = False
    axle: float = Field(AXLE, ge=0.03, le=0.1)
    speed_gain: float = Field(1.0, ge=0.5, le=2)
    use_sim_time: bool = False
    simulated: bool = False

    @field_validator("light_baseline", mode="before")
    @classmethod
    def _validate_light_baseline(cls, value: Any) -> Any:
        if value in ("auto", "none") or (isinstance(value, list | tuple) and len(value) == 8):
            return value
        raise ValueError(f"expected auto, none or a list of 8 readings, not {value!r:.60}")

    @model_validator(mode="after")
    def _validate_ranges(self) -> Self:
        if self.dark == self.bright:
            raise ValueError("`dark` and `bright` must differ")
        baseline = self.light_baseline
        if isinstance(baseline, tuple) and not all(0 <= self.scale_light(x) < 1 for x in baseline):
            raise ValueError("light_baseline: expected values from `dark` up to `bright`")
        if self.ground_limits[0] >= self.ground_limits[1]:
            raise ValueError("ground_limits: expected [minimum, maximum]")
        return self

    def scale_light(self, illuminance: float) -> float:
        """0 at `dark` and 1 at `bright`."""
        return (illuminance - self.dark) / (self.bright - self.dark)


class SensorDecoder:
    """Converts one robot's sensor messages to the units of `Readings`."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._min_light_levels = [MAX_BASELINE] * 8

    def decode_message(self, sense: str, index: int, message: Any) -> float:
        """The value of sensor `index`, or NaN if that sensor cannot produce it."""
        if sense == "proximity":
            # Drivers report open space as about 0.07 or more, and contact as zero or less.
            return math.inf if message.range >= PROXIMITY_RANGE else max(message.range, 0.0)
        if sense == "neighbours":
            return message.data[index] if len(message.data) == SENSOR_COUNTS[sense] else math.nan
        if sense == "light":
            level = self._subtract_baseline(index, self._profile.scale_light(message.illuminance))
        else:
            low, high = self._profile.ground_limits
            level = 1 - message.range / BLACK_RANGE if low <= message.range <= high else math.nan
        return min(max(level, 0.0), 1.0) if math.isfinite(level) else math.nan

    def _subtract_baseline(self, index: int, level: float) -> float:
        if (setting := self._profile.light_baseline) == "none":
            return level
        if not 0 <= level <= 1:  # raw counts have no values outside their scale
            return math.nan
        if setting == "auto":
            minima = self._min_light_levels
            minima[index] = min(minima[index], level)
            baseline = min(minima[index], min(minima) + MAX_BASELINE_SPREAD)
        else:
            baseline = self._profile.scale_light(setting[index])
        return (level - baseline) / (1 - baseline)


def load_profile(name: str) -> Profile:
    """A shipped profile by name, or a YAML file."""
    shipped_paths = {path.stem: path for path in sorted(get_config_path("profiles").glob("*.yaml"))}
    path = shipped_paths.get(name, Path(name))
    if not path.suffix:
        raise InputError(
            f"{format_unknown_name('profile', name, list(shipped_paths))} (or give a .yaml file)"
        )
    return validate_schema(Profile, read_yaml(path), path)
