"""The error model: deviations from the ideal robot per trial, and noise per tick."""

import math
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from bn_controller.common.arrays import Floats
from bn_controller.common.records import Record, RecordArray
from bn_controller.common.schema import Schema
from bn_controller.epuck import AXLE, IR_BEARINGS, IR_POSITIONS
from epuck_sim.world.arrays import MAX_SPOT_WIDTH
from epuck_sim.world.schema import RANGE_VALIDATORS

MAX_DELAY, MAX_FAULTS = 7, 20

DEFAULT_PACKET_LOSS, DEFAULT_PACKET_RANGE = 0.8, 0.5
_RING_RADIUS = 0.036

# ARGoS has noise per tick and no other error. Its uniform noise on proximity and ground readings
# is given here as a standard deviation, and for proximity in metres.
_ARGOS_ERRORS = {
    **dict.fromkeys(["wheel_gain", "delay", "proximity_scale", "proximity_bearing"], 0),
    **dict.fromkeys(["ground_level", "ground_spot", "light_noise"], 0),
    **{
        "axle": [AXLE, AXLE],
        "lamp_brightness": 1,
        "proximity_noise": 0.002,
        "friction": 0.49,
        "proximity_ring": 11.25,
    },
}
_PRESET_KEYS = "wheel_noise", "light_offset", "ground_noise", "packet_loss", "packet_range"
PRESETS: dict[str, dict[str, Any]] = {
    name: _ARGOS_ERRORS | dict(zip(_PRESET_KEYS, values, strict=True))
    for name, values in {
        "chocolate": (0.05, 0.05, 0.029, 0.85, 0.7),
        "gianduja": (0.05, 0.05, 0.0012, 0.8, 0.5),
        "pseudo_reality": (0.15, 0.9, 0.029, 0.9, 0.5),
    }.items()
}

_Fraction = Annotated[float, Field(ge=0, le=0.5)]
_Axle = Annotated[float, Field(ge=0.045, le=0.07)]


class RobotParameters(Record):
    """One robot in one trial. Noise levels are standard deviations."""

    x: float
    y: float
    heading: float
    seed: np.uint64
    delay: int
    wheel_gains: Annotated[Floats, np.float64, 2]
    wheel_noise: float
    axle: float
    ray_cos: Annotated[Floats, np.float64, 8]
    ray_sin: Annotated[Floats, np.float64, 8]
    proximity_scales: Annotated[Floats, np.float64, 8]
    proximity_noise: float
    ground_levels: Annotated[Floats, np.float64, 3]
    ground_noise: float
    ground_spot: float
    lamp_gain: float
    light_noise: float
    light_cos: Annotated[Floats, np.float64, 8]
    light_sin: Annotated[Floats, np.float64, 8]
    light_offset: float  # the bound of a uniform noise
    packet_loss: float
    packet_range: float
    ray_x: Annotated[Floats, np.float64, 8]  # where each proximity ray starts
    ray_y: Annotated[Floats, np.float64, 8]
    friction: float
    fault_count: int
    fault_masks: Annotated[NDArray[np.int32], np.int32, MAX_FAULTS]  # 0 if it was not drawn
    fault_modes: Annotated[NDArray[np.int32], np.int32, MAX_FAULTS]
    fault_times: Annotated[Floats, np.float64, MAX_FAULTS]
    fault_levels: Annotated[Floats, np.float64, MAX_FAULTS]  # a wheel's gain, or a stuck reading


class ErrorModel(Schema):
    """The defaults describe a real e-puck. `scale` multiplies them; 0 is an exact world."""

    preset: Literal["chocolate", "gianduja", "pseudo_reality"] | None = None
    """A published model, whose values replace the defaults."""
    scale: float = Field(default=1, ge=0, le=30)
    wheel_gain: _Fraction = 0.02
    wheel_noise: _Fraction = 0.02
    axle: Annotated[tuple[_Axle, _Axle], *RANGE_VALIDATORS] = (0.051, 0.057)
    delay: int = Field(default=1, ge=0, le=MAX_DELAY)
    """The maximum number of ticks between sensing and actuation."""
    proximity_scale: _Fraction = 0.2
    proximity_bearing: float = Field(default=3, ge=0, le=30)
    proximity_noise: float = Field(default=0.0015, ge=0, le=0.02)
    ground_level: _Fraction = 0.05
    ground_noise: _Fraction = 0.03
    ground_spot: float = Field(default=0.006, ge=0, le=MAX_SPOT_WIDTH)
    lamp_brightness: float = Field(default=2, ge=1, le=100)
    """The maximum factor by which lamps are brighter or dimmer."""
    light_noise: _Fraction = 0.03
    light_bearing: float = Field(default=0, ge=0, le=45)
    """Added to `proximity_bearing`, since one device senses both."""
    proximity_ring: Annotated[float, Field(ge=0, le=45)] | None = None
    """The rays are evenly spaced and radial, and sensor 7 has this bearing."""
    friction: Annotated[float, Field(ge=0, le=2)] | None = None
    """Between robots, in the kinematic backend."""
    light_offset: Annotated[float, Field(ge=0, le=1)] | None = None
    packet_loss: Annotated[float, Field(ge=0, lt=1)] | None = None
    packet_range: Annotated[float, Field(ge=0.1, le=2)] | None = None
    """Between centres."""

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, data: Any) -> Any:
        return PRESETS.get(str(data.get("preset")), {}) | data if isinstance(data, dict) else data

    @model_serializer(mode="wrap")
    def _omit_preset_values(self, serialise: SerializerFunctionWrapHandler) -> Any:
        """So a saved task takes the values of another preset, when that is set."""
        preset = PRESETS.get(self.preset or "", {})
        return {
            key: value
            for key, value in serialise(self).items()
            if key not in preset or not np.array_equal(value, preset[key])
        }

    @property
    def max_delay(self) -> int:
        return min(math.ceil(self.scale * self.delay), MAX_DELAY)

    def sample_parameters(
        self, count: int, rng: np.random.Generator
    ) -> RecordArray[RobotParameters]:
        """Sample every parameter of `count` robots except the start pose."""

        def sample_deviations(limit: float, *shape: int) -> np.ndarray:
            return self.scale * limit * rng.uniform(-1, 1, (count, *shape))

        parameters = RobotParameters.allocate_array(count)
        parameters["seed"] = rng.integers(2**63, size=count) * bool(self.scale)
        parameters["delay"] = rng.random(count) * (self.max_delay + 1)
        parameters["wheel_gains"] = (1 + sample_deviations(self.wheel_gain, 2)).clip(0, 2)
        axles = AXLE + self.scale * (rng.uniform(*self.axle, count) - AXLE)
        parameters["axle"] = axles.clip(AXLE / 2)
        bearings = IR_BEARINGS + np.radians(sample_deviations(self.proximity_bearing, 8))
        ray_bearings, origins = bearings, IR_POSITIONS.T
        if self.proximity_ring is not None:
            ring = np.radians(self.proximity_ring + 45 * np.arange(8)[::-1])
            ray_bearings = bearings - IR_BEARINGS + ring
            origins = _RING_RADIUS * np.array([np.cos(ring), np.sin(ring)])
        parameters["ray_cos"], parameters["ray_sin"] = np.cos(ray_bearings), np.sin(ray_bearings)
        parameters["ray_x"], parameters["ray_y"] = origins
        parameters["friction"] = self.friction or 0
        parameters["proximity_scales"] = (1 + sample_deviations(self.proximity_scale, 8)).clip(0.1)
        parameters["ground_levels"] = np.array([0, 0.5, 1]) + sample_deviations(
            self.ground_level, 3
        )
        parameters["ground_spot"] = min(self.scale * self.ground_spot, MAX_SPOT_WIDTH)
        parameters["lamp_gain"] = self.lamp_brightness ** sample_deviations(1)
        if self.light_bearing:
            bearings += np.radians(sample_deviations(self.light_bearing, 8))
        parameters["light_cos"], parameters["light_sin"] = np.cos(bearings), np.sin(bearings)
        for name in "wheel_noise", "proximity_noise", "ground_noise", "light_noise":
            parameters[name] = self.scale * getattr(self, name)
        loss = DEFAULT_PACKET_LOSS if self.packet_loss is None else self.packet_loss
        parameters["packet_loss"] = 1 - (1 - loss) ** self.scale
        parameters["packet_range"] = self.packet_range or DEFAULT_PACKET_RANGE
        parameters["light_offset"] = self.scale * (self.light_offset or 0)
        return parameters
