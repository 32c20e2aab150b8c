"""Synchronous Boolean networks and their update kernels."""

import functools
import itertools
import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bn_controller.common.jit import inline, kernel
from bn_controller.common.schema import (
    InputError,
    format_unknown_name,
    require_integer,
    require_type,
)

MAX_NODES = 100_000
MAX_IN_DEGREE = 20  # of a truth table

Bits = NDArray[np.uint8]
Indices = NDArray[np.uint32]  # unsigned, so that compiled code omits the negative index check


def parse_table(table: str) -> Bits:
    """A truth table's digits as numbers."""
    return np.frombuffer(table.encode(), np.uint8) & np.uint8(1)


def format_table(bits: ArrayLike) -> str:
    """The inverse of `parse_table`, for an array of any shape."""
    return (np.asarray(bits, np.uint8) + np.uint8(ord("0"))).tobytes().decode()


class Rule(NamedTuple):
    """A node's function: `table[row]` is "0" or "1", with the first input as the row's high bit."""

    inputs: tuple[str, ...]
    table: str

    @classmethod
    def create_identity(cls, name: str) -> "Rule":
        """The rule of an input node, which is the identity function."""
        return cls((name,), "01")

    @property
    def table_tensor(self) -> Bits:
        """The table with one axis for each input."""
        return parse_table(self.table).reshape([2] * len(self.inputs))


class Diagram(NamedTuple):
    """A node's function as a binary decision diagram, where a truth table would be too large."""

    inputs: tuple[str, ...]
    vertices: tuple[tuple[int, int, int], ...]
    """A position in `inputs`, and the next vertex if that input is 0 and if it is 1.

    Vertices 0 and 1 are the constants. Children precede parents, so the last is the root.
    """
    tokens: tuple[str, ...]
    """The expression that the diagram was built from."""


class NetworkArrays(NamedTuple):
    """A network for kernels. Node i owns `[starts[i]:starts[i + 1]]` of each flat array."""

    inputs: Indices
    input_starts: Indices
    table: Bits
    table_starts: Indices


class MixedArrays(NamedTuple):
    """Any network for kernels. In `tables`, a node that has a `Diagram` is the constant 0."""

    tables: NetworkArrays
    roots: Indices  # rows of (node, root vertex)
    vertices: Indices  # rows of (input node, next vertex if 0, next vertex if 1)


@inline
def get_table_index(network: NetworkArrays, state: Bits, node: int) -> int:
    """The index in `network.table` of a node's next value."""
    row = 0
    for edge in range(network.input_starts[node], network.input_starts[node + 1]):
        row = 2 * row + state[network.inputs[edge]]
    return network.table_starts[node] + row


@kernel
def update_state(
    network: NetworkArrays, state: Bits, out: Bits, used_entries: Bits | None = None
) -> None:
    """Write the successor of `state` to `out`, and flag the table entries in `used_entries`."""
    for node in range(len(network.table_starts) - 1):
        entry = get_table_index(network, state, node)
        out[node] = network.table[entry]
        if used_entries is not None:
            used_entries[entry] = 1


@inline
def evaluate_diagram(vertices: Indices, vertex: int, state: Bits) -> int:
    """The value in `state` of the diagram whose root is `vertex`."""
    while vertex > 1:
        vertex = vertices[vertex, 2 if state[vertices[vertex, 0]] else 1]
    return vertex


@kernel
def update_mixed(network: MixedArrays, state: Bits, out: Bits) -> None:
    """Write the successor of `state` to `out`."""
    update_state(network.tables, state, out)
    for row in range(len(network.roots)):
        node, root = network.roots[row, 0], network.roots[row, 1]
        out[node] = evaluate_diagram(network.vertices, root, state)


class Network:
    """An immutable network of named nodes. A state holds one 0 or 1 per node, in their order."""

    def __init__(self, rules: Mapping[str, Rule | Diagram]) -> None:
        require_type("rules", rules, Mapping, "a mapping from node names to Rules")
        self.functions = {name: _normalise_rule(name, rule) for name, rule in rules.items()}
        self.names = tuple(self.functions)
        self.index = {name: node for node, name in enumerate(self.names)}
        if not 1 <= len(self) <= MAX_NODES:
            raise InputError(f"a network needs 1 to {MAX_NODES:,} nodes, not {len(self):,}")
        for name, rule in self.functions.items():
            self._validate_rule(name, rule)

    def _validate_rule(self, name: str, rule: Rule | Diagram) -> None:
        for source in rule.inputs:
            if source not in self.index:
                message = format_unknown_name("input", source, self.names)
                raise InputError(f"node '{name}': {message}")
        if isinstance(rule, Diagram):
            return
        if (degree := len(rule.inputs)) > MAX_IN_DEGREE:
            raise InputError(f"node '{name}' has {degree} inputs; the limit is {MAX_IN_DEGREE}")
        if len(rule.table) != 2**degree or rule.table.strip("01"):
            raise InputError(f"node '{name}': its table must be {2**degree} digits, each 0 or 1")

    @classmethod
    def random(
        cls,
        nodes: int,
        k: int = 3,
        bias: float | str = "critical",
        seed: int | np.random.Generator | None = None,
    ) -> "Network":
        """A network in which each node reads `k` others. `bias` is as in `resolve_bias`."""
        require_integer("nodes", nodes, 1, MAX_NODES)
        require_integer("k", k, 0, MAX_IN_DEGREE)
        require_type("bias", bias, numbers.Real | str, "a probability or a regime's name")
        if isinstance(seed, str | numbers.Number):
            require_integer("seed", seed, 0, 2**128 - 1)
        names, rng = [f"x{node}" for node in range(nodes)], np.random.default_rng(seed)
        return cls(sample_rules(names, names, k, resolve_bias(bias, k), rng))

    @functools.cached_property
    def rules(self) -> dict[str, Rule]:
        """Every node's truth table, as controllers and searches require."""
        for name, rule in self.functions.items():
            if isinstance(rule, Diagram):
                raise InputError(
                    f"node '{name}' has {len(rule.inputs)} inputs and no truth table; "
                    "this network can only be stepped, inspected and exported"
                )
        return cast(dict[str, Rule], dict(self.functions))

    @functools.cached_property
    def mixed_arrays(self) -> MixedArrays:
        placeholders, roots, vertices = {}, [], [(0, 0, 0), (0, 1, 1)]
        for name, rule in self.functions.items():
            if isinstance(rule, Diagram):
                placeholders[name] = Rule((), "0")
                indices = [0, 1, *range(len(vertices), len(vertices) + len(rule.vertices) - 2)]
                sources = [self.index[source] for source in rule.inputs]
                for position, low, high in rule.vertices[2:]:
                    vertices.append((sources[position], indices[low], indices[high]))
                roots.append((self.index[name], indices[len(rule.vertices) - 1]))
        tables = (Network(self.functions | placeholders) if roots else self).arrays
        root_rows = np.array(roots, np.uint32).reshape(-1, 2)
        return MixedArrays(tables, root_rows, np.array(vertices, np.uint32))

    @functools.cached_property
    def arrays(self) -> NetworkArrays:
        rules = self.rules.values()
        return NetworkArrays(
            np.array([self.index[name] for rule in rules for name in rule.inputs], np.uint32),
            np.cumsum([0, *(len(rule.inputs) for rule in rules)]).astype(np.uint32),
            parse_table("".join(rule.table for rule in rules)),
            np.cumsum([0, *(len(rule.table) for rule in rules)]).astype(np.uint32),
        )

    def replace_arrays(self, inputs: Indices, table: Bits) -> "Network":
        """The same nodes and in-degrees, with the edges and tables of these flat arrays."""
        sources = tuple(self.names[node] for node in inputs.tolist())
        rule_inputs = _split_sequence(sources, self.arrays.input_starts)
        tables = _split_sequence(format_table(table), self.arrays.table_starts)
        return Network(dict(zip(self.names, map(Rule, rule_inputs, tables), strict=True)))

    def step(self, state: ArrayLike) -> Bits:
        """The successor of `state` under the synchronous update."""
        values = np.asarray(state)
        if values.shape != (len(self),) or not ((values == 0) | (values == 1)).all():
            raise InputError(f"state: expected {len(self)} values, each 0 or 1")
        out = np.empty(len(self), np.uint8)
        update_mixed(self.mixed_arrays, values.astype(np.uint8), out)
        return out

    def __len__(self) -> int:
        return len(self.names)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Network):
            return False
        return (
            self.names == other.names
            and self.functions == other.functions == cast(Network, other).functions
        )

    def __hash__(self) -> int:
        return hash(tuple(self.functions.items()))

    def __repr__(self) -> str:
        return f"<Network of {len(self)} nodes>"


def _split_sequence[S: (str, tuple[str, ...])](values: S, starts: Indices) -> list[S]:
    return [values[start:stop] for start, stop in itertools.pairwise(starts.tolist())]


def _normalise_rule(name: str, rule: Rule | Diagram) -> Rule | Diagram:
    # A search builds a network at each improvement, and `match` is several times slower.
    if type(rule) is Rule and type(rule.inputs) is tuple and type(name) is type(rule.table) is str:
        return rule
    match name, rule:
        case str(), Diagram():
            return rule
        case str(), (inputs, str(table)) if isinstance(inputs, Iterable):
            return Rule(tuple(inputs), table)
    raise InputError(f"rules: expected a str and a Rule, not {name!r:.60} and {rule!r:.60}")


def resolve_bias(regime: float | str, k: int, ordered: float = 0.9) -> float:
    """The probability of a 1 in a random table, given as a number or as a regime's name."""
    # The critical line is 2 K p (1 - p) = 1. Below K = 2 no bias reaches it; 0.5 is nearest.
    critical = round(0.5 + math.sqrt(0.25 - 0.5 / max(k, 2)), 6)
    # From K = 6 the published ordered bias would lie on the chaotic side of that line.
    biases = {
        "ordered": ordered if ordered > critical else (1 + critical) / 2,
        "critical": critical,
        "chaotic": 0.5,
    }
    if isinstance(regime, str):
        if regime not in biases:
            raise InputError(format_unknown_name("regime", regime, biases))
        return biases[regime]
    if not 0 <= regime <= 1:
        raise InputError(f"bias: expected 0 to 1, not {regime}")
    return regime


def sample_rules(
    names: Iterable[str], sources: Sequence[str], k: int, bias: float, rng: np.random.Generator
) -> dict[str, Rule]:
    """A random rule for each name, over `k` distinct `sources` other than itself."""
    max_k = min(len(sources) - 1, MAX_IN_DEGREE)
    if not 0 <= k <= max_k:
        raise InputError(f"K must be 0 to {max_k} among {len(sources)} nodes, not {k}")
    rules = {}
    for name in names:
        candidates = (sources[i] for i in rng.choice(len(sources), k + 1, replace=False))
        inputs = tuple(source for source in candidates if source != name)[:k]
        rules[name] = Rule(inputs, format_table(rng.random(2**k) < bias))
    return rules
