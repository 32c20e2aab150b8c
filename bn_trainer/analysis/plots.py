"""Plots of a network's dynamics, as matplotlib figures."""

import math
from collections.abc import Iterable

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from bn_controller.common.schema import InputError, require_type
from bn_controller.network import Bits, Network, update_mixed
from bn_trainer.analysis.dynamics import compute_trajectory
from bn_trainer.analysis.measures import classify_regime, compute_derrida_curve, compute_sensitivity

_MAX_COMPLETE_GRAPH_NODES = 11
_MAX_STARTS, _MAX_STEPS, _MAX_BASINS = 200, 150, 12
_MAX_LABELS = 64


def derrida_plot(network: Network) -> Figure:
    require_type("network", network, Network, "a Network")
    if not (curve := compute_derrida_curve(network)):
        raise InputError("the Derrida curve cannot be computed: a rule exceeds its size limit")
    figure = Figure((5, 5), layout="constrained")
    axes = figure.subplots()
    axes.axline((0, 0), slope=1, color="0.6", linestyle="--", label="distance unchanged")
    axes.plot(list(curve), list(curve.values()), marker=".", label="mean over all pairs of states")
    axes.set(xlim=(0, len(network)), ylim=(0, len(network)))
    axes.set(xlabel="Hamming distance", ylabel="Hamming distance one step later")
    sensitivity, regime = compute_sensitivity(network), classify_regime(network)
    axes.set_title(f"Derrida plot: sensitivity {sensitivity:.2f}, {regime}")
    axes.legend(loc="upper left")
    return figure


def plot_space_time(
    network: Network, start: ArrayLike | None = None, steps: int = 60, seed: int = 0
) -> Figure:
    """Every node over time, from `start` or from a random state."""
    if start is None:
        start = np.random.default_rng(seed).integers(0, 2, len(network))
    figure = Figure((9, 1.5 + 0.13 * min(len(network), _MAX_LABELS)), layout="constrained")
    axes = figure.subplots()
    states = compute_trajectory(network, start, steps)
    axes.imshow(states.T, cmap="Greys", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="step", ylabel="node", title="Space-time diagram (black is 1)")
    if len(network) <= _MAX_LABELS:
        labels = [name[:30] for name in network.names]
        axes.set_yticks(range(len(network)), labels, fontsize=7, parse_math=False)
    return figure


def plot_state_graph(network: Network, seed: int = 0) -> Figure:
    """The largest basins, as trees rooted at their attractors."""
    node_count = len(network)
    if is_complete := node_count <= _MAX_COMPLETE_GRAPH_NODES:
        starts = (np.arange(2**node_count)[:, None] >> np.arange(node_count) & 1).astype(np.uint8)
    else:
        start_count = min(_MAX_STARTS, max(1, 200_000 // node_count))
        starts = np.random.default_rng(seed).integers(0, 2, (start_count, node_count), np.uint8)
    successors, basins = _explore_states(network, starts)
    children: dict[int, list[int]] = {state: [] for state in successors}
    for state, successor in successors.items():
        if successor != -1:
            children[successor].append(state)

    plotted_basins = sorted(basins.items(), key=lambda basin: -basin[1])[:_MAX_BASINS]
    column_count = math.ceil(math.sqrt(len(plotted_basins)))
    row_count = math.ceil(len(plotted_basins) / column_count)
    panel_size = max(3, 7 / column_count)
    figure = Figure((panel_size * column_count, panel_size * row_count + 0.4), layout="constrained")
    for i, (cycle, start_count) in enumerate(plotted_basins):
        axes = figure.add_subplot(row_count, column_count, i + 1, aspect="equal")
        positions = _compute_layout(cycle, children)
        is_cycle = successors[cycle[0]] != -1
        edges = [(positions[s], positions[successors[s]]) for s in positions if successors[s] != -1]
        axes.add_collection(LineCollection(edges, colors="0.7", linewidths=0.6, zorder=0))
        axes.plot(*np.transpose(list(positions.values())), "C0o", markersize=2)
        if is_cycle:
            axes.plot(*np.transpose([positions[state] for state in cycle]), "C3o", markersize=5)
        title = f"period {len(cycle)}" if is_cycle else f"no cycle after {_MAX_STEPS} steps"
        axes.set_title(f"{title}, {start_count / len(starts):.1%} of starts", fontsize=9)
        axis_limit = 1.05 * max(1, np.abs(list(positions.values())).max())
        axes.set(xlim=(-axis_limit, axis_limit), ylim=(-axis_limit, axis_limit))
        axes.set_axis_off()
    origin = f"all {len(starts):,} states" if is_complete else f"{len(starts)} sampled starts"
    figure.suptitle(
        f"State graph from {origin}: {len(plotted_basins)} of {len(basins)} basins found"
    )
    return figure


def _explore_states(
    network: Network, starts: Iterable[Bits]
) -> tuple[dict[int, int], dict[tuple[int, ...], int]]:
    """Each state's successor by index, and the starts per cycle. A truncated path ends in -1."""
    indices: dict[bytes, int] = {}
    successors: dict[int, int] = {}
    cycles: dict[int, tuple[int, ...]] = {}
    basins: dict[tuple[int, ...], int] = {}
    for state in starts:
        first_index = len(indices)
        while (key := np.packbits(state).tobytes()) not in indices:
            if len(indices) - first_index == _MAX_STEPS:
                break
            indices[key] = len(indices)
            previous_state, state = state, np.empty_like(state)
            update_mixed(network.mixed_arrays, previous_state, state)
        path, end = range(first_index, len(indices)), indices.get(key, -1)
        successors |= zip(path, [*path[1:], end], strict=False)
        cycle = cycles.get(end) or tuple(path[-1:] if end == -1 else range(end, path.stop))
        cycles |= dict.fromkeys(path, cycle)
        basins[cycle] = basins.get(cycle, 0) + 1
    return successors, basins


def _compute_layout(
    cycle: tuple[int, ...], children: dict[int, list[int]]
) -> dict[int, tuple[float, float]]:
    """A ring per step from the cycle, with a sector for each tree in proportion to its leaves."""
    trees = {}
    order = list(cycle)
    for state in order:
        trees[state] = [child for child in children[state] if child not in cycle]
        order += trees[state]
    leaf_counts: dict[int, int] = {}
    for state in reversed(order):
        leaf_counts[state] = sum(leaf_counts[child] for child in trees[state]) or 1

    angle_per_leaf = math.tau / sum(leaf_counts[state] for state in cycle)
    positions = {}
    pending = [(list(cycle), 0, math.log2(len(cycle)))]
    for siblings, offset, radius in pending:
        for state in siblings:
            angle = angle_per_leaf * (offset + leaf_counts[state] / 2)
            positions[state] = radius * math.cos(angle), radius * math.sin(angle)
            pending.append((trees[state], offset, radius + 1))
            offset += leaf_counts[state]
    return positions
