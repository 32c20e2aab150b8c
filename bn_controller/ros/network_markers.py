"""A controller's network as a graph in rviz: inputs left, outputs right, the rest in a ring."""

from visualization_msgs.msg import Marker

from bn_controller.controller import Controller
from bn_controller.graph_layout import compute_node_positions
from bn_controller.ros import markers
from bn_controller.ros.markers import NETWORK_X, PANEL_RADIUS, create_point_marker

MAX_NODES = 300


class NetworkDrawing:
    def __init__(self, controller: Controller) -> None:
        self._controller = controller
        network, coupling = controller.network, controller.coupling
        title = markers.create_title_marker("names", f"network of {len(network)} nodes", NETWORK_X)
        self._static_markers = [title]
        self._node_marker = None
        if len(network) > MAX_NODES:
            title.text += ", too many to draw"
            return
        positions = compute_node_positions(controller.network, controller.coupling)
        for position in positions.values():
            position[:] = PANEL_RADIUS * position + (NETWORK_X, markers.PANEL_Y)
        columns = (coupling.inputs, -1, markers.BLUE), (coupling.outputs, 1, markers.ORANGE)
        for names, side, rgba in columns:
            for name in names:
                x, y = positions[name]
                x += side * markers.TEXT_HEIGHT * (1 + len(name) / 4)  # labels are centred
                self._static_markers.append(markers.create_text_marker("names", name, x, y, rgba))
        endpoints = [
            positions[end]
            for name, rule in network.rules.items()
            for source in rule.inputs
            for end in (source, name)
        ]
        links = create_point_marker("links", Marker.LINE_LIST, endpoints, 0.015, markers.GREY)
        links.colors = [markers.DARK_GREY, markers.WHITE] * (len(endpoints) // 2)  # source, target
        self._static_markers.append(links)
        size = PANEL_RADIUS * min(0.15, 5 / len(network))
        self._node_marker = create_point_marker(
            "nodes", Marker.SPHERE_LIST, positions.values(), size, markers.WHITE, z=size
        )

    def build_markers(self) -> list[Marker]:
        """The graph, with the nodes of value 1 highlighted."""
        if self._node_marker is None:
            return self._static_markers
        colours = markers.DARK_GREY, markers.YELLOW
        self._node_marker.colors = [colours[value] for value in self._controller.state]
        return [*self._static_markers, self._node_marker]
