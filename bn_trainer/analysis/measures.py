"""Exact measures of the nodes' functions: sensitivity, Derrida curve and patterns."""

import functools
import itertools
import math

import numpy as np
from numpy.typing import NDArray

from bn_controller.expressions import remove_inessential_inputs
from bn_controller.network import MAX_IN_DEGREE, Diagram, Network, Rule, format_table, parse_table

CRITICAL_BAND = 0.1  # around a sensitivity of 1; a finite network never lies exactly on the line
_DERRIDA_POINTS = 100
_MAX_DIAGRAM_INPUTS, _MAX_VERTEX_PAIRS = 128, 100_000


def compute_sensitivity(network: Network) -> float:
    """How many nodes a one-node change alters in one step, averaged over nodes and states."""
    total = float(_compute_spectrum(network) @ np.arange(MAX_IN_DEGREE + 1))
    return (total + sum(map(_sum_influences, _list_diagrams(network)))) / len(network)


def classify_regime(network: Network) -> str:
    """Whether small perturbations decay (ordered), persist (critical) or spread (chaotic)."""
    excess = round(compute_sensitivity(network) - 1, 9)
    return "critical" if abs(excess) <= CRITICAL_BAND else "chaotic" if excess > 0 else "ordered"


def compute_derrida_curve(network: Network) -> dict[int, float]:
    """The mean Hamming distance, one step later, of all pairs of states a given distance apart.

    Empty if a decision diagram exceeds the limits of `_compute_diagram_spectrum`.
    """
    node_count, spectrum = len(network), _compute_spectrum(network)
    for diagram in _list_diagrams(network):
        if (weights := _compute_diagram_spectrum(diagram)) is None:
            return {}
        spectrum = np.polynomial.polynomial.polyadd(spectrum, weights).astype(float)
    distances = {1, *np.linspace(0, node_count, _DERRIDA_POINTS + 1).round().astype(int).tolist()}
    # A parity of `level` inputs changes when an odd number of them are among those that differ.
    return {
        distance: math.fsum(
            weight * _compute_hypergeometric_probability(odd_count, node_count, distance, level)
            for level, weight in enumerate(spectrum.tolist())
            for odd_count in range(1, level + 1, 2)
            if weight
        )
        for distance in sorted(distances)
    }


def _compute_hypergeometric_probability(hits: int, total: int, marked: int, sampled: int) -> float:
    ways = math.comb(marked, hits) * math.comb(total - marked, sampled - hits)
    return ways / math.comb(total, sampled)


@functools.lru_cache(maxsize=1)
def _compute_spectrum(network: Network) -> NDArray[np.float64]:
    """The Fourier weight of the truth tables, summed, by the number of inputs in a parity."""
    total = np.zeros(MAX_IN_DEGREE + 1)
    for rule in network.functions.values():
        if isinstance(rule, Rule):
            if len(set(rule.inputs)) < len(rule.inputs):
                rule = remove_inessential_inputs(rule)
            total += _compute_table_spectrum(rule.table)
    return total


def _list_diagrams(network: Network) -> list[Diagram]:
    return [rule for rule in network.functions.values() if isinstance(rule, Diagram)]


@functools.lru_cache(maxsize=64)
def _sum_influences(diagram: Diagram) -> float:
    """The probability that flipping an input flips the function, summed over the inputs."""
    from bn_controller.bdd import iterate_cofactors

    flip_count = sum((low ^ high).bdd.cardinality() for low, high in iterate_cofactors(diagram))
    return flip_count / 2 ** len(diagram.inputs)


def _compute_diagram_spectrum(diagram: Diagram) -> NDArray[np.float64] | None:
    """The Fourier weights by level: the coefficients of the noise stability, a polynomial in r.

    Two inputs with correlation r descend the diagram together. Each pair of vertices holds
    the probability that they reach it. None beyond _MAX_DIAGRAM_INPUTS or _MAX_VERTEX_PAIRS.
    """
    degree, vertices = len(diagram.inputs), diagram.vertices
    if degree > _MAX_DIAGRAM_INPUTS:
        return None
    levels: list[dict[tuple[int, ...], NDArray[np.float64]]] = [{} for _ in range(degree + 1)]
    levels[0][len(vertices) - 1, len(vertices) - 1] = np.eye(degree + 1)[0]
    for level, pairs in enumerate(levels[:-1]):
        if sum(map(len, levels)) > _MAX_VERTEX_PAIRS:
            return None
        for pair, probability in pairs.items():
            shifted = np.concatenate([[0], probability[:-1]])  # multiplied by r
            weights = (probability + shifted) / 4, (probability - shifted) / 4
            first, second = (vertices[v][1:] if vertices[v][0] == level else (v, v) for v in pair)
            for i, j in itertools.product((0, 1), repeat=2):
                child = tuple(sorted((first[i], second[j])))
                children = levels[min(vertices[vertex][0] for vertex in child)]
                children[child] = children.get(child, 0) + weights[i != j]
    return np.sum([p if a == b else -p for (a, b), p in levels[-1].items()], axis=0)


@functools.lru_cache(maxsize=1024)
def _compute_table_spectrum(table: str) -> np.ndarray:
    input_count = len(table).bit_length() - 1
    values = 1.0 - 2.0 * parse_table(table).reshape([2] * input_count)
    for axis in range(input_count):  # the Walsh-Hadamard transform
        low, high = values.take(0, axis), values.take(1, axis)
        values = np.stack([low + high, low - high], axis) / 2
    return np.bincount(_count_ones_per_row(input_count), values.ravel() ** 2, MAX_IN_DEGREE + 1)


def _count_ones_per_row(input_count: int) -> NDArray[np.int64]:
    ones = np.zeros(1, np.int64)
    for _ in range(input_count):
        ones = np.concatenate([ones, ones + 1])
    return ones


def build_majority_table(input_count: int) -> str:
    """The truth table of the majority function. A tie gives 0."""
    return format_table(2 * _count_ones_per_row(input_count) > input_count)


def compute_pattern_distance(network: Network) -> int | None:
    """In how many rows the nodes' average table, rounded, differs from the majority rule.

    Identity nodes are excluded. None unless the rest share one odd in-degree.
    """
    if _list_diagrams(network):
        return None
    rules = [rule for name, rule in network.rules.items() if rule != Rule.create_identity(name)]
    degrees = {len(rule.inputs) for rule in rules}
    if len(degrees) != 1 or (degree := degrees.pop()) % 2 == 0:
        return None
    pattern = np.mean([parse_table(rule.table) for rule in rules], axis=0) >= 0.5
    return int((pattern != parse_table(build_majority_table(degree))).sum())
