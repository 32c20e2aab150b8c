"""Rule lists: ordered rules over inputs and a few registers, which compile to a Boolean network.

Bit i of every mask is node i: the coupling's inputs, its outputs, and then the registers. Each node
takes its value from the first matching rule that writes it. Without one, an output becomes 0 and
a register keeps its value.
"""

import functools
import operator
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bn_controller.common.jit import inline, kernel
from bn_controller.coupling import Coupling
from bn_controller.expressions import remove_inessential_inputs
from bn_controller.network import NetworkArrays, Rule, format_table

PHASE_WIDTH, LATCH_COUNT, TIMER_WIDTH = 3, 2, 5
_REGISTER_NAMES = (
    *(f"phase_{bit}" for bit in range(PHASE_WIDTH)),
    *(f"latch_{index}" for index in range(LATCH_COUNT)),
    "timer_running",
    *(f"timer_{bit}" for bit in range(TIMER_WIDTH)),
)


class Cube(NamedTuple):
    """Values for the nodes in `mask`: a conjunction of literals, or an assignment."""

    mask: int = 0
    values: int = 0

    def merge(self, other: "Cube") -> "Cube":
        """Return both cubes' literals. Where they conflict, `other` wins."""
        return Cube(self.mask | other.mask, self.values & ~other.mask | other.values)

    def implies(self, other: "Cube") -> bool:
        return self.merge(other) == self

    def remove_nodes(self, mask: int) -> "Cube":
        return Cube(self.mask & ~mask, self.values & ~mask)

    def negate_literals(self) -> "Cube":
        return Cube(self.mask, self.mask ^ self.values)


class ListRule(NamedTuple):
    condition: Cube
    effect: Cube


type RuleList = tuple[ListRule, ...]


def join_masks(masks: Iterable[int]) -> int:
    return functools.reduce(operator.or_, masks, 0)


def list_bits(mask: int) -> list[int]:
    return [1 << index for index in range(mask.bit_length()) if mask >> index & 1]


class RuleCompiler:
    """The nodes of a coupling's rule lists, and the buffers of one compiled network."""

    def __init__(self, coupling: Coupling, max_in_degree: int) -> None:
        self.names = [*coupling.inputs, *coupling.outputs]
        self.input_count, self._first_register = len(coupling.inputs), len(self.names)
        for name in _REGISTER_NAMES:
            while name in self.names:
                name += "_"
            self.names.append(name)
        self.input_mask = (1 << self.input_count) - 1
        self.output_mask = (1 << self._first_register) - 1 - self.input_mask
        self.phase_mask = 2**PHASE_WIDTH - 1 << self._first_register
        self.latch_mask = 2**LATCH_COUNT - 1 << self._first_register + PHASE_WIDTH
        self.running_mask = 1 << self._first_register + PHASE_WIDTH + LATCH_COUNT
        self.timer_mask = (2**TIMER_WIDTH - 1) * 2 * self.running_mask
        self._max_in_degree = max_in_degree
        self._buffers = allocate_network(len(self.names), max_in_degree)

    def build_phase_cube(self, phase: int) -> Cube:
        return Cube(self.phase_mask, phase << self._first_register)

    def build_timer_start(self, tick_count: int) -> Cube:
        """Return the effect that keeps `timer_running` at 1 for the next `tick_count` ticks."""
        return Cube(self.timer_mask | self.running_mask, (2 * tick_count + 1) * self.running_mask)

    def compile_rules(self, rules: RuleList) -> NetworkArrays | None:
        """Return buffers that the next call overwrites, or None if an in-degree is too high."""
        live_mask = self._compute_live_mask(rules)
        timer_width = (live_mask & self.timer_mask).bit_count()
        rows = [
            (condition.mask & live_mask, condition.values, effect.mask & live_mask, effect.values)
            for condition, effect in (*rules, *self._list_countdown_rules(timer_width))
            if not condition.values & ~live_mask
        ]
        held_mask, buffers = live_mask & ~self.output_mask, self._buffers
        rule_rows = np.array(rows, np.int64).reshape(-1, 4)
        return buffers if fill_tables(rule_rows, held_mask, self._max_in_degree, buffers) else None

    def count_nodes(self, rules: RuleList) -> int:
        """An upper bound, with every input and output."""
        return (self._compute_live_mask(rules) | self.output_mask).bit_count()

    def _compute_live_mask(self, rules: RuleList) -> int:
        """A node that no rule sets is always 0, and must not count towards any in-degree."""
        set_mask = join_masks(rule.effect.values for rule in rules)
        timer_width = (set_mask // (2 * self.running_mask)).bit_length()
        return self.input_mask | set_mask | (2**timer_width - 1) * 2 * self.running_mask

    def build_node_rules(self, rules: RuleList) -> dict[str, Rule]:
        """Return the rules of the outputs and of the registers on which they depend."""
        arrays, names = self.compile_rules(rules), self.names
        assert arrays
        inputs, outputs = names[: self.input_count], names[self.input_count : self._first_register]
        return extract_rules(arrays, names, outputs, inputs)

    def _list_countdown_rules(self, timer_width: int) -> list[ListRule]:
        """Subtracting 1 clears the lowest set bit, and sets the bits below it."""
        unit, rules = 2 * self.running_mask, []
        for bit in range(timer_width):
            lowest_bit = Cube((2 ** (bit + 1) - 1) * unit, 2**bit * unit)
            rules.append(ListRule(lowest_bit, lowest_bit.negate_literals()))
        is_last_tick = Cube((2**timer_width - 1) * unit, unit)
        return [*rules, ListRule(is_last_tick, Cube(self.running_mask, 0))]


def allocate_network(node_count: int, max_in_degree: int) -> NetworkArrays:
    """Buffers for `fill_tables`."""
    return NetworkArrays(
        np.zeros(node_count * max_in_degree, np.uint32),
        np.zeros(node_count + 1, np.uint32),
        np.zeros(node_count * 2**max_in_degree, np.uint8),
        np.zeros(node_count + 1, np.uint32),
    )


def extract_rules(
    arrays: NetworkArrays, names: Sequence[str], roots: Iterable[str], inputs: Collection[str]
) -> dict[str, Rule]:
    """The rules of `roots` and of all that they depend on, other than `inputs`."""
    rules, pending = {}, list(roots)
    for name in pending:
        if name not in rules and name not in inputs:
            node = names.index(name)
            sources = arrays.inputs[slice(*arrays.input_starts[node : node + 2])]
            table = format_table(arrays.table[slice(*arrays.table_starts[node : node + 2])])
            rules[name] = remove_inessential_inputs(Rule(tuple(names[i] for i in sources), table))
            pending += rules[name].inputs
    return {name: rules[name] for name in names if name in rules}


@kernel
def fill_tables(
    rules: NDArray[np.int64], held_mask: int, max_in_degree: int, network: NetworkArrays
) -> bool:
    """A row of `rules` is the mask and the values of a condition, then those of its effect."""
    node_count = len(network.table_starts) - 1
    for node in range(node_count):
        node_bit = 1 << node
        support = held_mask & node_bit
        for rule in rules:
            if rule[2] & node_bit:
                support |= rule[0]
        in_degree = 0
        for source in range(node_count - 1, -1, -1):  # the first input is the row's highest bit
            if support >> source & 1:
                if in_degree == max_in_degree:
                    return False
                network.inputs[network.input_starts[node] + in_degree] = source
                in_degree += 1
        network.input_starts[node + 1] = network.input_starts[node] + in_degree
        network.table_starts[node + 1] = network.table_starts[node] + (1 << in_degree)
        table = network.table[network.table_starts[node] : network.table_starts[node + 1]]
        held_bit = _compress_bits(held_mask & node_bit, support)
        for row in range(len(table)):
            table[row] = (row & held_bit) != 0
        for index in range(len(rules) - 1, -1, -1):  # earlier rules overwrite later ones
            if rules[index, 2] & node_bit:
                mask = _compress_bits(rules[index, 0], support)
                values = _compress_bits(rules[index, 1], support)
                for row in range(len(table)):
                    if row & mask == values:
                        table[row] = (rules[index, 3] & node_bit) != 0
    return True


@inline
def _compress_bits(bits: int, mask: int) -> int:
    """Pack the bits that `mask` selects into the lowest positions."""
    result, position = 0, 1
    while mask:
        if bits & mask & -mask:
            result |= position
        mask, position = mask & (mask - 1), 2 * position
    return result
