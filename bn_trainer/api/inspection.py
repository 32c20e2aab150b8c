"""`inspect`: a summary of a network's dynamics."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from bn_controller import Controller, InputError, Network
from bn_controller.bnet import get_network, load_network_file
from bn_controller.common.schema import require_type
from bn_controller.network import Bits
from bn_trainer.analysis.attractors import Attractors
from bn_trainer.analysis.dynamics import find_attractors, pin_nodes
from bn_trainer.analysis.measures import (
    classify_regime,
    compute_derrida_curve,
    compute_pattern_distance,
    compute_sensitivity,
)

MAX_LISTED_ATTRACTORS, MAX_LISTED_BITS = 2**20, 2**28  # in a summary

type NetworkSource = Network | Controller | str | Path


def inspect(
    source: NetworkSource,
    *,
    pin: Mapping[str, int] | None = None,
    exhaustive: bool = False,
    samples: int | None = None,
    trials: int | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """The object that `bn-epuck inspect --json` prints, for a network, a controller or a file."""
    accepted_types = Network | Controller | str | os.PathLike
    require_type("source", source, accepted_types, "a Network, a Controller, a str or a Path")
    require_type("pin", pin, Mapping | None, "a mapping from node names to 0 or 1")
    model = source if isinstance(source, Network | Controller) else load_network_file(source)
    if trials is not None and (pin or not isinstance(model, Controller)):
        raise InputError("trials: requires a robot's controller with no pinned node")
    network = pin_nodes(get_network(model), pin or {})
    attractors = find_attractors(network, exhaustive=exhaustive, samples=samples, seed=seed)
    selection = slice(min(MAX_LISTED_ATTRACTORS, MAX_LISTED_BITS // len(network)))
    rows = zip(
        attractors.periods[selection].tolist(),
        attractors.basins[selection].tolist(),
        _format_states(attractors.get_states(selection)),
        strict=True,
    )
    summary = {
        "nodes": len(network),
        "names": list(network.names),
        "method": "exhaustive" if attractors.exhaustive else "sampled",
        "starts": attractors.starts,
        "unresolved": attractors.unresolved,
        "clamped": list(attractors.clamped),
        "attractor_count": attractors.count,
        "fixed_point_count": attractors.fixed_point_count,
        "mean_period": attractors.mean_period,
        "attractors": [
            {"period": period, "basin": basin, "share": basin / attractors.starts, "state": state}
            for period, basin, state in rows
        ],
        "transients": {
            "mean": attractors.mean_transient,
            "longest": len(attractors.transients) - 1 if len(attractors.transients) else None,
        },
        "frozen": attractors.frozen,
        "frozen_core": dict(attractors.frozen_core),
        "sensitivity": compute_sensitivity(network),
        "regime": classify_regime(network),
        "derrida": [list(point) for point in compute_derrida_curve(network).items()] or None,
        "pattern_distance": compute_pattern_distance(network),
    }
    if isinstance(model, Controller) and model.coupling.inputs:
        summary["inputs"] = list(model.coupling.inputs)
        summary["per_input"] = _group_by_input(attractors, list(model.coupling.inputs))
    if isinstance(model, Controller) and (
        trials is not None or (not pin and _has_robot_task(model))
    ):
        from bn_trainer.api.state_usage import state_usage

        summary |= state_usage(model, trials=trials, seed=seed)._asdict()
    return summary


def _has_robot_task(controller: Controller) -> bool:
    return bool(controller.coupling.outputs) and "task" in controller.origin


def _format_states(states: Bits) -> list[str]:
    return [row.decode() for row in (states + ord("0")).view(f"S{states.shape[1]}").ravel()]


def _group_by_input(attractors: Attractors, inputs: list[str]) -> list[dict[str, Any]]:
    """Input nodes keep their values, so each attractor belongs to one constant input."""
    values = np.ascontiguousarray(
        attractors.get_states()[:, [attractors.network.index[i] for i in inputs]]
    )
    periods: dict[str, list[int]] = {}
    for value, period in zip(_format_states(values), attractors.periods.tolist(), strict=True):
        periods.setdefault(value, []).append(period)
    return [
        {"input": value, "attractors": len(cycles), "periods": sorted(set(cycles))}
        for value, cycles in sorted(periods.items())
    ]
