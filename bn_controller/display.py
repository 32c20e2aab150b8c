"""A controller as HTML, for notebooks: its wiring and its rules."""

from html import escape

from bn_controller.coupling import Coupling
from bn_controller.expressions import format_expression
from bn_controller.graph_layout import compute_node_positions
from bn_controller.network import Network

_MAX_NODES, _MAX_IN_DEGREE = 64, 8


def render_network_html(network: Network, coupling: Coupling) -> str:
    names = [name for name in network.names if name not in coupling.inputs]
    rows = []
    for name in names[:_MAX_NODES]:
        rule = network.rules[name]
        is_short = len(rule.inputs) <= _MAX_IN_DEGREE
        text = format_expression(rule) if is_short else f"a table over {', '.join(rule.inputs)}"
        rows.append(f"<tr><th>{escape(name)}</th><td>{escape(text)}</td></tr>")
    table = f"<table><tr><th>Node</th><th>Next value</th></tr>{''.join(rows)}</table>"
    if len(names) > _MAX_NODES:
        return f"{table}<p>and {len(names) - _MAX_NODES:,} more nodes</p>"
    return _render_wiring(network, coupling) + table


def _render_wiring(network: Network, coupling: Coupling) -> str:
    """Inputs are on the left, and outputs on the right."""
    positions = {
        name: (360 + 140 * x, 140 - 110 * y)
        for name, (x, y) in compute_node_positions(network, coupling).items()
    }
    edges, nodes = [], []
    for name, (x, y) in positions.items():
        for source in network.rules[name].inputs:
            edges.append(
                '<path d="M{:.0f} {:.0f}L{:.0f} {:.0f}"/>'.format(*positions[source], x, y)
            )
        anchor, offset = ("end", -10) if name in coupling.inputs else ("start", 10)
        nodes.append(
            f'<circle cx="{x:.0f}" cy="{y:.0f}" r="6" fill="#1f77b4"/><text x="{x + offset:.0f}" '
            f'y="{y + 4:.0f}" text-anchor="{anchor}">{escape(name[:24])}</text>'
        )
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" width="720" height="280" font-size="12" '
        f'fill="currentColor"><g stroke="#aaa">{"".join(edges)}</g>{"".join(nodes)}</svg>'
    )
