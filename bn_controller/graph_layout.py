"""Node positions for drawing a controller's network."""

import numpy as np

from bn_controller.common.arrays import Floats
from bn_controller.coupling import Coupling
from bn_controller.network import Network


def compute_node_positions(network: Network, coupling: Coupling) -> dict[str, Floats]:
    """Inputs in a column on the left, outputs on the right, and the rest on the unit circle."""
    coupled_names = coupling.inputs | coupling.outputs
    hidden_names = [name for name in network.names if name not in coupled_names]
    angles = np.linspace(0, 2 * np.pi, len(hidden_names), endpoint=False)
    points = np.column_stack([np.sin(angles), np.cos(angles)])
    positions = dict(zip(hidden_names, points, strict=True))
    for names, x in (coupling.inputs, -1.35), (coupling.outputs, 1.35):
        heights = np.linspace(1.2, -1.2, len(names) + 2)[1:-1]
        positions |= {name: np.array([x, y]) for name, y in zip(names, heights, strict=True)}
    return {name: positions[name] for name in network.names}
