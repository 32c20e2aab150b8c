"""The coupling: how sensors set input nodes, and how output nodes set wheels and LEDs."""

import math
from collections.abc import Collection
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from bn_controller.common.arrays import Floats
from bn_controller.common.jit import inline, kernel, make_jitable
from bn_controller.common.records import Record, RecordArray
from bn_controller.common.schema import Schema
from bn_controller.epuck import BROADCAST_BIT, LED_COUNT, MAX_SPEED, clamp_wheel_speed
from bn_controller.network import Bits, Network, NetworkArrays, update_state
from bn_controller.sensors import SENSOR_COUNTS, SENSOR_INDICES, SENSOR_OFFSETS, SENSOR_TYPES

MAX_INPUTS = 32
DARK_THRESHOLD = 0.01  # relative levels are 0 unless a sensor reads more: they would be noise

if TYPE_CHECKING:
    Sense = str
else:
    Sense = Literal[*SENSOR_COUNTS]
Name = Annotated[str, Field(min_length=1, max_length=200)]
Speed = Annotated[float, Field(ge=-MAX_SPEED, le=MAX_SPEED)]


class Input(Schema):
    """A node that is 1 when any of its sensors reads over `above` and at most `below`."""

    sense: Sense
    sensors: tuple[int, ...] = Field(min_length=1, max_length=max(SENSOR_COUNTS.values()))
    above: float | None = None
    below: float | None = None
    relative: bool = False
    """Light only: take each level as a fraction of the brightest sensor's."""

    @property
    def value_range(self) -> tuple[float, float]:
        return (
            -math.inf if self.above is None else self.above,
            math.inf if self.below is None else self.below,
        )

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        sensor_count = SENSOR_COUNTS[self.sense]
        if not all(0 <= sensor < sensor_count for sensor in self.sensors):
            raise ValueError(f"{self.sense} sensors are numbered 0 to {sensor_count - 1}")
        thresholds = [value for value in self.value_range if math.isfinite(value)]
        if not thresholds or self.value_range[0] >= self.value_range[1]:
            raise ValueError("give `above`, `below`, or both with `above` the smaller")
        upper_bound = SENSOR_TYPES[SENSOR_INDICES[self.sense]].max_value
        if not all(0 <= value < upper_bound for value in thresholds):
            raise ValueError(f"a {self.sense} threshold must be at least 0 and under {upper_bound}")
        if self.relative and self.sense != "light":
            raise ValueError("only light can be `relative`")
        return self


class Output(Schema):
    """A node that drives a wheel, LEDs or the broadcast bit. A wheel's speeds are summed."""

    wheel: Literal["left", "right"] | None = None
    speeds: tuple[Speed, Speed] = (0.0, 0.05)
    """In m/s, when the node is 0 and when it is 1."""
    leds: tuple[Annotated[int, Field(ge=0, lt=LED_COUNT)], ...] = ()
    broadcast: Literal[True] | None = None

    @property
    def led_bits(self) -> int:
        return sum(1 << led for led in set(self.leds))

    def find_unused_keys(self) -> dict[str, str]:
        return {} if self.wheel else {"speeds": "this output drives no wheel"}

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        if sum(map(bool, (self.wheel, self.leds, self.broadcast))) != 1:
            raise ValueError("give either `wheel` or `leds` or `broadcast`")
        return self


class Threshold(Record, aligned=True):
    """One sensor's threshold for one input. `bit` is that input's bit in a symbol."""

    sensor: Annotated[int, np.uint32]
    relative: bool
    bit: int
    above: float
    below: float


class Effect(Record, aligned=True):
    """Each wheel's speed when `node` is 0 and 1, and its bits of `build_command`."""

    node: Annotated[int, np.uint32]
    left: Annotated[Floats, np.float64, 2]
    right: Annotated[Floats, np.float64, 2]
    leds: int


class CouplingArrays(NamedTuple):
    """A coupling for kernels. A tick's inputs form a *symbol*, whose bit i is input i."""

    thresholds: tuple[RecordArray[Threshold], ...]  # for each of `SENSOR_TYPES`
    input_nodes: NDArray[np.uint32]
    outputs: RecordArray[Effect]

    def select_inputs(self, mask: int) -> "CouplingArrays":
        """A copy in which only the symbol bits of `mask` are sensed; the others are 0."""
        thresholds = tuple(rows[rows["bit"] & mask != 0] for rows in self.thresholds)
        return self._replace(thresholds=thresholds)


class Coupling(Schema):
    """Input and output nodes, by their names in the network."""

    inputs: dict[Name, Input] = Field(default={}, max_length=MAX_INPUTS)
    outputs: dict[Name, Output] = Field(default={}, max_length=MAX_INPUTS)

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        if shared_names := self.inputs.keys() & self.outputs.keys():
            raise ValueError(f"'{min(shared_names)}' is both an input and an output; rename one")
        return self

    @property
    def needs_board(self) -> bool:
        """Whether it senses or sends through a range-and-bearing board."""
        senses_neighbours = any(entry.sense == "neighbours" for entry in self.inputs.values())
        return senses_neighbours or any(output.broadcast for output in self.outputs.values())

    def list_used_sensors(self, sense: str) -> list[int]:
        """The sensors of one type on whose values the inputs depend."""
        inputs = [entry for entry in self.inputs.values() if entry.sense == sense]
        if any(entry.relative for entry in inputs):
            return list(range(SENSOR_COUNTS[sense]))
        return sorted({sensor for entry in inputs for sensor in entry.sensors})

    def select_nodes(self, names: Collection[str]) -> "Coupling":
        """The coupling restricted to the nodes in `names`."""
        return Coupling(
            inputs={name: entry for name, entry in self.inputs.items() if name in names},
            outputs={name: entry for name, entry in self.outputs.items() if name in names},
        )

    def build_arrays(self, network: Network) -> CouplingArrays:
        def build_thresholds(sense: str) -> RecordArray[Threshold]:
            rows = [
                (sensor, entry.relative, 1 << i, *entry.value_range)
                for i, entry in enumerate(self.inputs.values())
                for sensor in entry.sensors
                if entry.sense == sense
            ]
            return Threshold.build_array(rows)

        effects = [
            (
                network.index[name],
                output.speeds if output.wheel == "left" else (0, 0),
                output.speeds if output.wheel == "right" else (0, 0),
                BROADCAST_BIT if output.broadcast else output.led_bits,
            )
            for name, output in self.outputs.items()
        ]
        return CouplingArrays(
            tuple(map(build_thresholds, SENSOR_COUNTS)),
            np.array([network.index[name] for name in self.inputs], np.uint32),
            Effect.build_array(effects),
        )


@inline
def encode_thresholds(thresholds: RecordArray[Threshold], values: Floats, max_value: float) -> int:
    """The bits of a symbol that one sensor type sets."""
    symbol = 0
    for threshold in thresholds:
        value = values[threshold.sensor]
        if threshold.relative:
            value = value / max_value if max_value > DARK_THRESHOLD else 0.0
        is_in_band = (value > threshold.above) & (value <= threshold.below)
        symbol |= threshold.bit * is_in_band
    return symbol


@make_jitable
def encode_sensor_type(coupling: CouplingArrays, type_index: int, all_values: Floats) -> int:
    """As `encode_thresholds`, with relative thresholds measured against the largest value."""
    values = all_values[SENSOR_OFFSETS[type_index] : SENSOR_OFFSETS[type_index + 1]]
    max_value = 0.0
    for value in values:
        max_value = max(max_value, value)
    return encode_thresholds(coupling.thresholds[type_index], values, max_value)


@kernel
def encode_observation(coupling: CouplingArrays, values: Floats) -> int:
    """The symbol for an array of all readings."""
    for sensor in range(SENSOR_OFFSETS[1]):
        values[sensor] = max(values[sensor], 0.0)  # in ROS, a proximity of -inf is below the range
    symbol = 0
    for type_index in range(len(coupling.thresholds)):
        symbol |= encode_sensor_type(coupling, type_index, values)
    return symbol


@kernel
def compute_command(
    network: NetworkArrays,
    coupling: CouplingArrays,
    symbol: int,
    state: Bits,
    out: Bits,
    used_entries: Bits | None = None,
) -> tuple[float, float, int]:
    """One tick: write the inputs to `state`, update it into `out`, and read the outputs.

    Returns the wheel speeds and the bits of `build_command`.
    """
    for i, node in enumerate(coupling.input_nodes):
        state[node] = (symbol >> i) & 1
    update_state(network, state, out, used_entries)
    left, right, leds = 0.0, 0.0, 0
    for output in coupling.outputs:
        value = out[output.node]
        left += output.left[value]
        right += output.right[value]
        leds |= output.leds * value
    return clamp_wheel_speed(left, MAX_SPEED), clamp_wheel_speed(right, MAX_SPEED), leds
