"""Attractor search, pinned nodes and trajectories."""

import contextlib
import dataclasses
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from bn_controller import InputError, Network, Rule
from bn_controller.common.schema import format_unknown_name, require_integer, require_type
from bn_controller.network import Bits, update_mixed
from bn_trainer.analysis.attractors import Attractors
from bn_trainer.analysis.exhaustive import (
    MAX_EXHAUSTIVE_NODES,
    StateLimitError,
    enumerate_attractors,
)
from bn_trainer.analysis.fixed_points import find_fixed_points, propagate_constants
from bn_trainer.analysis.sampled import DEFAULT_SAMPLES, sample_attractors

MAX_DEFAULT_EXHAUSTIVE_NODES = 28  # each further node doubles the time
MAX_UNSAMPLED_STATES, MAX_UNSAMPLED_BITS = 2**16, 2**24  # of the fixed points added to a sample


def find_attractors(
    network: Network, *, exhaustive: bool = False, samples: int | None = None, seed: int = 0
) -> Attractors:
    """Enumerate all states where time and memory allow; else sample, and add the fixed points.

    `exhaustive` and `samples` each force one method.
    """
    require_type("network", network, Network, "a Network")
    require_integer("seed", seed)
    if exhaustive and samples is not None:
        raise InputError("`exhaustive` and `samples` exclude each other; give one")
    if samples is None:
        max_nodes = MAX_EXHAUSTIVE_NODES if exhaustive else MAX_DEFAULT_EXHAUSTIVE_NODES
        constants = {
            name: int(rule.table)
            for name, rule in network.functions.items()
            if isinstance(rule, Rule) and not rule.inputs
        }
        # Clamping constant nodes omits no attractor, but it changes the basins.
        if constants and len(network) <= max_nodes:
            with contextlib.suppress(StateLimitError):
                return enumerate_attractors(network, {})
        if exhaustive:
            return enumerate_attractors(network, constants)
        if len(network) - len(constants) <= max_nodes:
            with contextlib.suppress(StateLimitError):
                return enumerate_attractors(network, constants)
    sample = sample_attractors(network, DEFAULT_SAMPLES if samples is None else samples, seed)
    return _add_fixed_points(sample)


def _add_fixed_points(sample: Attractors) -> Attractors:
    """Append the fixed points that no start reached, with a basin of 0."""
    network, byte_count = sample.network, sample.packed_states.shape[1]
    max_listed = min(MAX_UNSAMPLED_STATES, MAX_UNSAMPLED_BITS // len(network))
    count, states = find_fixed_points(network, max_listed)
    packed = np.packbits(states, axis=1, bitorder="little")
    packed = np.pad(packed, [(0, 0), (0, byte_count - packed.shape[1])])
    sampled = {row.tobytes() for row in sample.packed_states}
    packed = packed[np.array([row.tobytes() not in sampled for row in packed], bool)]
    return dataclasses.replace(
        sample,
        periods=np.pad(sample.periods, (0, len(packed)), constant_values=1),
        basins=np.pad(sample.basins, (0, len(packed))),
        packed_states=np.concatenate([sample.packed_states, packed]),
        fixed_point_count=count,
        frozen_core=propagate_constants(network),
    )


def pin_nodes(network: Network, values: Mapping[str, int]) -> Network:
    """The network with the rules of the nodes in `values` replaced by constants."""
    for name, value in values.items():
        if name not in network.index:
            raise InputError(format_unknown_name("node", name, network.names))
        if value not in (0, 1):
            raise InputError(f"node '{name}' can be pinned to 0 or 1, not {value!r}")
    return Network(network.functions | {name: Rule((), str(int(v))) for name, v in values.items()})


def compute_trajectory(network: Network, start: ArrayLike, steps: int) -> Bits:
    """The states from `start` on, as `steps + 1` rows."""
    require_integer("steps", steps)
    network.step(start)  # validates `start`
    states = np.empty((steps + 1, len(network)), np.uint8)
    states[0] = start
    for step in range(steps):
        update_mixed(network.mixed_arrays, states[step], states[step + 1])
    return states
