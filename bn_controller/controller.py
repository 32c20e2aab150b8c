"""A network coupled to a robot, and its file format."""

import json
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from bn_controller.common.files import (
    MAX_BYTES,
    NETWORK_FORMAT,
    TASK_FORMAT,
    XML_FORMAT,
    detect_format,
    expand_user_path,
    get_config_path,
    parse_json,
    read_text,
    write_atomically,
)
from bn_controller.common.schema import InputError, Schema, require_type, validate_schema
from bn_controller.coupling import Coupling, Name, compute_command, encode_observation
from bn_controller.epuck import Command, build_command
from bn_controller.network import Bits, Network, Rule
from bn_controller.sensors import SENSOR_COUNTS, Readings

FORMAT = 1

# At the longest tick and maximum speed the robot still moves less than its radius.
Tick = Annotated[float, Field(ge=0.005, le=0.25)]


class _NodeSchema(Schema):
    inputs: tuple[str, ...]
    table: str


class _AttributeSchema(Schema):
    """The constraints of `_FileSchema` that `Network` and `Coupling` do not enforce themselves."""

    tick: Tick
    node_names: tuple[Name, ...]


class _FileSchema(Schema):
    format: Literal[1]
    tick: Tick
    coupling: Coupling
    network: dict[Name, _NodeSchema]
    origin: dict[str, Any] = {}


class Controller:
    """Call `step` once every `tick` seconds. `origin` holds the task, seed and scores."""

    def __init__(
        self,
        network: Network,
        coupling: Coupling,
        tick: float = 0.1,
        origin: Mapping[str, Any] | None = None,
    ) -> None:
        require_type("origin", origin, Mapping | None, "a mapping")
        self.network, self.coupling, self.tick = network, coupling, tick
        self.origin = dict(origin or {})
        self._validate_attributes()
        self.coupling_arrays = coupling.build_arrays(network)
        self.reset()

    def _validate_attributes(self) -> None:
        """Raise InputError for any attribute that `load` would reject in a saved file."""
        network, coupling = self.network, self.coupling
        require_type("network", network, Network, "a Network")
        require_type("coupling", coupling, Coupling, "a Coupling")
        attributes = {"tick": self.tick, "node_names": network.names}
        self.tick = validate_schema(_AttributeSchema, attributes, "").tick
        _check_file_size(sum(len(rule.table) for rule in network.rules.values()))
        for name in (*coupling.inputs, *coupling.outputs):
            if name not in network.index:
                raise InputError(f"coupling: the network has no node '{name}'")
        for name in coupling.inputs:
            if network.rules[name] != Rule.create_identity(name):
                raise InputError(
                    f"network: input node '{name}' must read only itself, with the table 01"
                )
        require_type("origin", self.origin, dict, "a dict")
        try:
            parse_json(json.dumps(self.origin, allow_nan=False), "as saved")
        except (TypeError, ValueError, RecursionError) as error:
            raise InputError(f"origin: expected finite JSON data ({error})") from None

    def reset(self) -> None:
        """Set every node to 0, as at the start of a trial."""
        self.state: Bits = np.zeros(len(self.network), np.uint8)

    def step(self, readings: Readings) -> Command:
        """Advance one tick."""
        return self.step_symbol(self.encode_readings(readings))

    def encode_readings(self, readings: Readings) -> int:
        """The symbol for these readings: bit i is the value of the coupling's input i."""
        all_values: list[float] = []
        for sense, count in SENSOR_COUNTS.items():
            values = getattr(readings, sense)
            if len(values) != count:
                raise InputError(f"{sense}: expected {count} readings, not {len(values)}")
            if any(map(math.isnan, values)):
                for sensor in self.coupling.list_used_sensors(sense):
                    if math.isnan(values[sensor]):
                        raise InputError(f"{sense} sensor {sensor} reads NaN")
            all_values.extend(values)
        return encode_observation(self.coupling_arrays, np.array(all_values, np.float64))

    def step_symbol(self, symbol: int) -> Command:
        """Advance one tick on inputs that are already encoded."""
        previous_state, self.state = self.state.copy(), np.empty_like(self.state)
        left, right, bits = compute_command(
            self.network.arrays, self.coupling_arrays, symbol, previous_state, self.state, None
        )
        return build_command(left, right, bits)

    @classmethod
    def load(cls, path: str | Path) -> "Controller":
        """Load a controller file, the one in a run directory, or a shipped one by its name."""
        require_type("controller", path, str | os.PathLike, "a path or a shipped controller's name")
        path = expand_user_path(path)
        shipped_path = get_config_path("controllers", f"{path}.json")
        if not (path.exists() or path.is_absolute()) and shipped_path.is_file():
            path = shipped_path
        path = path / "controller.json" if path.is_dir() else path
        return cls.from_json(read_text(path), path)

    @classmethod
    def from_json(cls, text: str, source: object = "controller") -> "Controller":
        """Parse a controller file's text. Errors name `source`."""
        require_type("text", text, str, "a str")
        if (file_format := detect_format(text)) in (NETWORK_FORMAT, TASK_FORMAT, XML_FORMAT):
            raise InputError(
                f"{source}: this is {file_format}, but a controller is required; "
                "use a controller.json or a run directory that `train` wrote"
            )
        data = parse_json(text, source)
        version = data.get("format") if isinstance(data, dict) else None
        if not isinstance(version, int | float):
            raise InputError(
                f"{source}: format: no version number, expected {FORMAT} without quotes; "
                "use a file that `train` wrote"
            )
        if version > FORMAT:
            raise InputError(
                f"{source}: format: {version} is newer than {FORMAT}; upgrade bn_epuck"
            )
        file = validate_schema(_FileSchema, data, source)
        rules = {name: Rule(node.inputs, node.table) for name, node in file.network.items()}
        try:
            return cls(Network(rules), file.coupling, file.tick, file.origin)
        except InputError as error:
            raise InputError(f"{source}: {error}") from None

    def to_json(self) -> str:
        self._validate_attributes()
        document = {
            "format": FORMAT,
            "tick": self.tick,
            "coupling": self.coupling.model_dump(exclude_none=True),
            "network": {
                name: {"inputs": inputs, "table": table}
                for name, (inputs, table) in self.network.rules.items()
            },
            "origin": self.origin,
        }
        text = json.dumps(document, indent=1) + "\n"
        _check_file_size(len(text))
        return text

    def _repr_html_(self) -> str:
        from bn_controller.display import render_network_html  # a robot does not need it

        return render_network_html(self.network, self.coupling)

    def save(self, path: str | Path) -> None:
        write_atomically(expand_user_path(path), self.to_json())


def _check_file_size(byte_count: int) -> None:
    if byte_count > MAX_BYTES:
        raise InputError(f"the controller's file would exceed the limit of {MAX_BYTES >> 20} MB")
