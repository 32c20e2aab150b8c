"""A network as sums of products, and the random moves that shrink it.

A cover is an array with one product per row, in the layout of `fill_tables`. Column `NODE` is the
bit of the node that the product sets, or 0 in a free row.
"""

import itertools
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from bn_controller.common.jit import inline, kernel
from bn_controller.common.records import Record
from bn_controller.common.splitmix import compute_uniform
from bn_controller.network import Network, NetworkArrays
from bn_trainer.automata.alphabet import Integers
from bn_trainer.automata.conditions import list_products
from bn_trainer.automata.rule_list import allocate_network, fill_tables

MASK, VALUES, NODE, NODE_VALUE = range(4)
NODE_COST = 6  # in literals

_MAX_NODES, _MAX_PRODUCTS, _SPARE_ROWS = 63, 400, 8
_FURTHER_MOVE_PROBABILITY = 0.45


class DriftStatus(Record):
    seed: np.uint64
    sample_count: int
    input_mask: int
    output_mask: int
    optional_mask: int  # these count as nodes only if a product sets them
    source_mask: int  # the inputs that a product may read
    write_only_mask: int  # the outputs that no product may start to read
    max_in_degree: int
    temperature: float  # the mean rise in cost that is accepted
    node_count: int  # of the candidate, without the inputs
    literal_count: int


class Drift(NamedTuple):
    status: DriftStatus
    cover: Integers
    candidate: Integers
    rows: Integers  # `candidate` is a view of the first ones; the others never change
    network: NetworkArrays  # of `rows`


def fits_cover(network: Network) -> bool:
    """Whether the masks have room for its nodes, and the moves for its products."""
    product_counts = (len(list_products(rule.table)) for rule in network.rules.values())
    totals = itertools.accumulate(product_counts)
    return len(network) <= _MAX_NODES and all(total <= _MAX_PRODUCTS for total in totals)


def build_cover(network: Network, names: Collection[str]) -> Integers:
    """The products of the nodes `names`, and some free rows."""
    rows = []
    for name, rule in network.rules.items():
        if name in names:
            bits = [1 << network.index[source] for source in rule.inputs]
            node = 1 << network.index[name]
            for product in list_products(rule.table):
                mask = sum(bits[position] for position, _ in product)
                values = sum(bits[position] * value for position, value in product)
                rows.append((mask, values, node, node))
    return np.array([*rows, *[(0, 0, 0, 0)] * _SPARE_ROWS], np.int64)


def allocate_drift(
    status: DriftStatus, network: Network, names: Collection[str], frozen_names: Collection[str]
) -> Drift:
    """The nodes `names` may change."""
    cover = build_cover(network, names)
    rows = np.vstack([cover, build_cover(network, frozen_names)])
    arrays = allocate_network(len(network), status.max_in_degree)
    return Drift(status, cover, rows[: len(cover)], rows, arrays)


@kernel
def propose_cover(drift: Drift, max_attempt_count: int) -> bool:
    """Mutate `cover` into a `candidate` that differs and whose cost is acceptable."""
    status, cover, candidate = drift.status, drift.cover, drift.candidate
    live_mask = measure_cover(status, cover)
    cost = NODE_COST * status.node_count + status.literal_count
    for _ in range(max_attempt_count):
        for row in range(len(cover)):
            for column in range(4):
                candidate[row, column] = cover[row, column]
        _apply_move(status, candidate, live_mask)
        while _sample_uniform(status) < _FURTHER_MOVE_PROBABILITY:
            _apply_move(status, candidate, live_mask)
        measure_cover(status, candidate)
        max_cost = cost - status.temperature * np.log(_sample_uniform(status) + 1e-300)
        difference = 0
        for row in range(len(cover)):
            for column in range(3):
                difference |= candidate[row, column] ^ cover[row, column]
        if (
            difference
            and NODE_COST * status.node_count + status.literal_count <= max_cost
            and fill_tables(drift.rows, 0, status.max_in_degree, drift.network)
        ):
            return True
    return False


@kernel
def measure_cover(status: DriftStatus, cover: Integers) -> int:
    """Free the rows that no output depends on, and set the counts. Returns the remaining nodes."""
    live_mask, previous_mask = status.output_mask, 0
    while live_mask != previous_mask:
        previous_mask = live_mask
        for row in cover:
            if row[NODE] & live_mask:
                live_mask |= row[MASK]
    written_mask = status.literal_count = 0
    for row in cover:
        if not row[NODE] & live_mask:
            row[MASK] = row[VALUES] = row[NODE] = 0
        row[NODE_VALUE] = row[NODE]
        written_mask |= row[NODE]
        status.literal_count += _count_bits(row[MASK])
    status.node_count = _count_bits(written_mask | live_mask & ~status.optional_mask)
    return live_mask & ~status.input_mask


@kernel
def _apply_move(status: DriftStatus, cover: Integers, live_mask: int) -> None:
    row, choice = cover[_sample_used_row(status, cover)], _sample_uniform(status)
    old_bit, node = _sample_bit(status, row[MASK]), _sample_bit(status, live_mask)
    memory_mask = live_mask & ~status.write_only_mask
    is_input = not memory_mask or _sample_uniform(status) < 0.5
    new_bit = _sample_bit(status, status.source_mask if is_input else memory_mask)
    new_value = new_bit if _sample_uniform(status) < 0.5 else 0
    if choice < 0.15:
        _replace_literal(row, old_bit, 0, 0)
    elif choice < 0.25:
        row[NODE] = 0
    elif choice < 0.55:
        _replace_literal(row, old_bit, new_bit, new_value)
    elif choice < 0.65:
        _replace_literal(row, 0, new_bit, new_value)
    elif choice < 0.72:
        _add_product(cover, node, new_bit, new_value)
    elif choice < 0.8:
        mask, values = row[MASK] & ~old_bit, row[VALUES] & ~(old_bit | new_bit)
        _add_product(cover, node, mask | new_bit, values | new_value)
    elif choice < 0.84:
        _replace_function(cover, node, new_bit, new_value)
    elif choice < 0.88:
        _copy_function(cover, row[NODE], old_bit & live_mask)
    elif choice < 0.95:
        _substitute_node(cover, node, new_bit, new_value)
    else:
        _substitute_node(cover, node, 0, new_value)


@inline
def _replace_literal(row: Integers, old_bit: int, new_bit: int, new_value: int) -> None:
    row[MASK] = row[MASK] & ~old_bit | new_bit
    row[VALUES] = row[VALUES] & ~(old_bit | new_bit) | new_value


@kernel
def _add_product(cover: Integers, node: int, mask: int, values: int) -> None:
    for row in cover:
        if not row[NODE]:
            row[MASK], row[VALUES], row[NODE] = mask, values, node
            return


@kernel
def _replace_function(cover: Integers, node: int, mask: int, values: int) -> None:
    for row in cover:
        row[NODE] &= ~node
    _add_product(cover, node, mask, values)


@kernel
def _copy_function(cover: Integers, target: int, source: int) -> None:
    """`target` takes the function of `source`, and so has its value one tick earlier."""
    if source and source != target:
        for row in cover:
            row[NODE] &= ~target
        for row in cover:
            if row[NODE] == source:
                _add_product(cover, target, row[MASK], row[VALUES])


@kernel
def _substitute_node(cover: Integers, node: int, bit: int, value: int) -> None:
    """Read a literal in place of `node`. If `bit` is 0, read the constant `value != 0`."""
    for row in cover:
        if row[MASK] & node:
            is_positive = row[VALUES] & node != 0
            if not bit and is_positive != (value != 0):
                row[NODE] = 0
            _replace_literal(row, node, bit, bit & (value if is_positive else ~value))


@inline
def _sample_uniform(status: DriftStatus) -> float:
    status.sample_count += 1
    return compute_uniform(status.seed, status.sample_count)


@kernel
def _sample_used_row(status: DriftStatus, cover: Integers) -> int:
    used_count = 0
    for row in cover:
        used_count += row[NODE] != 0
    rank = int(_sample_uniform(status) * used_count)
    for index in range(len(cover)):
        rank -= cover[index, NODE] != 0
        if rank < 0:
            return index
    return 0


@kernel
def _sample_bit(status: DriftStatus, mask: int) -> int:
    for _ in range(int(_sample_uniform(status) * _count_bits(mask))):
        mask &= mask - 1
    return mask & -mask


@inline
def _count_bits(mask: int) -> int:
    count = 0
    while mask:
        mask, count = mask & (mask - 1), count + 1
    return count
