"""The cases on which `auto` trains a stage, and their entries in a checkpoint."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bn_controller.epuck import IR_POSITIONS
from bn_trainer.fitness.input_traces import InputTrace, TraceSegment
from epuck_sim.geometry import Shape
from epuck_sim.robot.error_model import RobotParameters
from epuck_sim.trials import TrialBatch
from epuck_sim.world.arrays import Layers, LightSource, World, concatenate_arrays

# Later fields of `RobotParameters` and of `LightSource` have keys of their own.
_FURTHER_ROBOT_KEYS = ["light_cos", "light_sin", "light_offset", "packet_loss", "packet_range"]
_FURTHER_ROBOT_KEYS += ["ray_x", "ray_y", "friction", "fault_count"]
_FURTHER_ROBOT_KEYS += ["fault_masks", "fault_modes", "fault_times", "fault_levels"]
_FURTHER_KEYS = {"lamps": ("height", "intensity")}
# The fields of `setups` in format 1. For a swarm it has a row of robots for each trial.
_SETUP_DTYPE = np.dtype(
    [(name, "f8") for name in ("x", "y", "heading")]
    + [("seed", "u8"), ("delay", "i8"), ("wheel_gains", "f8", 2), ("wheel_noise", "f8")]
    + [("axle", "f8"), ("ray_cos", "f8", 8), ("ray_sin", "f8", 8), ("proximity_scales", "f8", 8)]
    + [("proximity_noise", "f8"), ("ground_levels", "f8", 3)]
    + [(name, "f8") for name in ("ground_noise", "ground_spot", "lamp_gain", "light_noise")]
)
_SHAPE_DTYPE = np.dtype(
    [(name, "f8") for name in ("x", "y", "ux", "uy", "half_length", "half_width", "radius")]
    + [("colour", "i8")]
)
_LAMP_DTYPE = np.dtype([("x", "f8"), ("y", "f8"), ("power", "f8"), ("above_walls", "?")])
# For each of `Layers`: its key, its dtype in the file, and its dtype in memory.
_LAYER_ENTRIES = (
    ("solids", _SHAPE_DTYPE, Shape.dtype),
    ("markings", _SHAPE_DTYPE, Shape.dtype),
    ("lamps", _LAMP_DTYPE, LightSource.dtype),
    ("zones", _SHAPE_DTYPE, Shape.dtype),
)
_SEGMENT_FIELDS = "symbol", "colour", "stripe", "ticks", "output_mask", "forbidden_values"


@dataclass(frozen=True)
class TrainingSet:
    """What a stage is trained on: trials to simulate, and input traces to replay."""

    trials: TrialBatch
    input_traces: list[InputTrace] = field(default_factory=list)

    def __add__(self, other: "TrainingSet") -> "TrainingSet":
        return TrainingSet(
            TrialBatch.concatenate_batches(self.trials, other.trials),
            self.input_traces + other.input_traces,
        )


def encode_training_set(training_set: TrainingSet) -> dict[str, Any]:
    """The keys, and the order of the columns in `tapes`, are part of format 1."""
    trials = training_set.trials
    robots = np.asarray(trials.robot_parameters) if trials.swarms is None else trials.swarms
    columns = ([trace[name] for name in _SEGMENT_FIELDS] for trace in training_set.input_traces)
    return {
        "tapes": [np.transpose(trace_columns).tolist() for trace_columns in columns],
        **_encode_records("setups", robots, _SETUP_DTYPE, _FURTHER_ROBOT_KEYS),
        "edges": trials.edges,
        "colours": trials.colours,
        "variants": trials.variants,
        **_encode_worlds(trials),
    }


def _encode_worlds(trials: TrialBatch) -> dict[str, Any]:
    worlds, indices = [world.layers for world in trials.worlds], trials.world_indices
    if trials.sampled_layers:
        worlds, indices = [t.world.layers for t in trials.list_trials()], np.arange(trials.size)
    lengths = np.array([list(map(len, layers)) for layers in worlds], np.int64)
    entries = {"world_indices": indices, "layer_lengths": lengths.reshape(-1, len(_LAYER_ENTRIES))}
    for index, (key, file_dtype, dtype) in enumerate(_LAYER_ENTRIES):
        rows = concatenate_arrays((layers[index] for layers in worlds), dtype)
        entries |= _encode_records(key, rows, file_dtype, _FURTHER_KEYS.get(key, ()))
    return entries


def _decode_worlds(entries: Mapping[str, Any]) -> tuple[World, ...]:
    columns = []
    for (key, _, dtype), lengths in zip(_LAYER_ENTRIES, entries["layer_lengths"].T, strict=True):
        rows = _decode_records(entries, key, dtype, _FURTHER_KEYS.get(key, ()))
        columns.append(np.split(rows, lengths.cumsum())[:-1])
    return tuple(World.from_layers(Layers(*layers)) for layers in zip(*columns, strict=True))


def decode_training_set(entries: Mapping[str, Any], world: World) -> TrainingSet:
    """`world` is that of every trial, if `entries` are from a release that stored none."""
    input_traces = [TraceSegment.allocate_array(len(rows)) for rows in entries["tapes"]]
    for trace, rows in zip(input_traces, entries["tapes"], strict=True):
        for name, column in zip(_SEGMENT_FIELDS, np.transpose(rows), strict=True):
            trace[name] = column
    setups, edges, colours = entries["setups"], entries["edges"], entries["colours"]
    robots = _decode_records(entries, "setups", RobotParameters.dtype, _FURTHER_ROBOT_KEYS)
    for name in "cos", "sin":  # the first release had one bearing for both senses
        robots[f"light_{name}"] = entries.get(f"light_{name}", setups[f"ray_{name}"])
    if "ray_x" not in entries:
        robots["ray_x"], robots["ray_y"] = IR_POSITIONS.T
    is_swarm = robots.ndim == 2
    trials = TrialBatch.from_world(
        world, robots[:, 0].copy() if is_swarm else robots, edges, colours
    )
    trials = replace(trials, swarms=robots if is_swarm else None)
    if "world_indices" in entries:
        indices = {"world_indices": entries["world_indices"], "variants": entries["variants"]}
        trials = replace(trials, worlds=_decode_worlds(entries), **indices)
    return TrainingSet(trials, input_traces)


def _encode_records(
    key: str, records: Any, file_dtype: np.dtype, further_keys: Collection[str]
) -> dict[str, Any]:
    """Raises an error for a field that neither `file_dtype` nor `further_keys` has."""
    rows = np.zeros(records.shape, file_dtype)
    for name in records.dtype.names:
        if name not in further_keys:
            rows[name] = records[name]
    return {key: rows} | {name: records[name] for name in further_keys}


def _decode_records(
    entries: Mapping[str, Any], key: str, dtype: np.dtype, further_keys: Collection[str]
) -> Any:
    """A field that an earlier release did not save is 0."""
    records = np.zeros(entries[key].shape, dtype)
    for name in entries[key].dtype.names:
        records[name] = entries[key][name]
    for name in further_keys:
        records[name] = entries.get(name, 0)
    return records
