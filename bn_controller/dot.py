"""A network's topology as a Graphviz graph."""

from collections.abc import Iterator

import numpy as np

from bn_controller.coupling import Coupling
from bn_controller.expressions import remove_inessential_inputs
from bn_controller.network import Diagram, Network, Rule

# By whether the input can activate its target, and whether it can inhibit it.
_EDGE_STYLES = {
    (True, False): "",
    (False, True): ' [arrowhead=tee, color="#c0392b"]',
    (True, True): ' [arrowhead=dot, color="#2471a3"]',
}


def to_dot(network: Network, coupling: Coupling | None = None) -> str:
    """Arrows activate, bars inhibit and dots do both. Inputs with no effect are omitted."""
    coupling = coupling or Coupling()
    lines = ["digraph network {", "  node [style=filled, fillcolor=white];"]
    for node, name in enumerate(network.names):
        role = ""
        if name in coupling.inputs:
            role = ', shape=box, fillcolor="#d6eaf8"'
        elif name in coupling.outputs:
            role = ', peripheries=2, fillcolor="#fdebd0"'
        label = name.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
        lines.append(f'  n{node} [label="{label}"{role}];')
    for node, (name, rule) in enumerate(network.functions.items()):
        if name not in coupling.inputs:
            for source, signs in compute_signs(rule):
                if signs in _EDGE_STYLES:
                    lines.append(f"  n{network.index[source]} -> n{node}{_EDGE_STYLES[signs]};")
    return "\n".join([*lines, "}\n"])


def compute_signs(rule: Rule | Diagram) -> Iterator[tuple[str, tuple[bool, bool]]]:
    """Each input, with whether it can activate the node and whether it can inhibit it."""
    if isinstance(rule, Diagram):
        from bn_controller.bdd import iterate_cofactors

        for source, (low, high) in zip(rule.inputs, iterate_cofactors(rule), strict=True):
            yield source, (not (high & ~low).bdd.is_false(), not (low & ~high).bdd.is_false())
        return
    reduced = remove_inessential_inputs(rule)
    table = reduced.table_tensor.astype(np.int8)
    for axis, source in enumerate(reduced.inputs):
        change = np.diff(table, axis=axis)
        yield source, (bool(change.max() > 0), bool(change.min() < 0))
