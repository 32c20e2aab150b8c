"""Counting and listing the fixed points of a network with binary decision diagrams.

At a fixed point every node equals its function. A node that does not read itself is therefore
*eliminated*: its function is substituted into its readers. The equations of the remaining nodes
are conjoined into one BDD, whose solutions correspond one-to-one to the fixed points.
"""

import functools
import heapq
import itertools
import operator
from collections import Counter

import numpy as np

from bn_controller.bdd import Bdd, BddContext, BddLimitError, Function
from bn_controller.expressions import Expression
from bn_controller.network import Bits, Diagram, Network
from bn_trainer.analysis.shannon import expand_rule

_MAX_SUBSTITUTION_PAIRS = 2**18  # product of the BDD sizes of a function and one of its readers
_MAX_SPLIT_DEPTH = 24
_MAX_WORK = 2**24  # a few seconds


class BddSolver:
    """After construction, `count` is the number of fixed points, or None at a BDD limit."""

    def __init__(self, network: Network) -> None:
        self.count: int | None = None
        self._network, self._names = network, _order_variables(network)
        self._eliminated: list[tuple[int, Function]] = []
        try:
            self._convert_rules()
            self._eliminate_nodes()
            self._solutions = self._solve_equations()
            self.count = self._solutions.cardinality()
        except BddLimitError:
            pass

    def list_states(self, max_count: int) -> Bits:
        """Up to `max_count` fixed points, as rows."""
        if not self.count:
            return np.zeros((0, len(self._network)), np.uint8)
        valuations = itertools.islice(self._solutions.valuation_iterator(), max_count)
        states = np.array([bytearray(valuation.values()) for valuation in valuations], np.uint8)
        for variable, function in reversed(self._eliminated):
            vertices = function.get_vertices()
            indices = np.full(len(states), len(vertices) - 1)
            while len(rows := np.flatnonzero(indices > 1)):
                current = vertices[indices[rows]]
                values = states[rows, current["variable"]]
                indices[rows] = np.where(values, current["high"], current["low"])
            states[:, variable] = indices
        return states[:, np.argsort([self._network.index[name] for name in self._names])]

    def _convert_rules(self) -> None:
        context = self._context = BddContext(len(self._names), _MAX_WORK)
        literals = {name: context.create_literal(i) for i, name in enumerate(self._names)}
        self._functions: dict[int, Function] = {}
        self._supports: list[set[int]] = [set() for _ in literals]
        self._readers: list[set[int]] = [set() for _ in literals]
        for variable, name in enumerate(self._names):
            rule = self._network.functions[name]
            # Both conversions take one BDD operation per element, so the shorter form is used.
            if isinstance(rule, Diagram) and len(rule.tokens) < len(rule.vertices):
                function = Expression(" ".join(rule.tokens)).evaluate_tokens(literals, context.true)
            else:
                operands = [literals[source] for source in rule.inputs]
                function = expand_rule(rule, operands, Function.select, context.false, context.true)
            self._set_function(variable, function)

    def _set_function(self, variable: int, function: Function) -> None:
        for source in self._supports[variable]:
            self._readers[source].remove(variable)
        self._functions[variable], self._supports[variable] = function, function.get_support()
        for source in self._supports[variable]:
            self._readers[source].add(variable)

    def _eliminate_node(self, variable: int) -> set[int]:
        """Substitute a node into its readers. Returns the nodes whose connections changed."""
        function, readers = self._functions[variable], sorted(self._readers[variable])
        for reader in readers:
            low, high = self._functions[reader].get_cofactors(variable)
            self._set_function(reader, function.select(high, low))
        neighbours = self._supports[variable].union(readers)
        self._set_function(variable, self._context.false)
        del self._functions[variable]
        self._eliminated.append((variable, function))
        return neighbours

    def _eliminate_nodes(self) -> None:
        """Eliminate nodes in order of cost, while the BDDs stay small."""
        heap = [(self._estimate_cost(variable), variable) for variable in self._functions]
        heapq.heapify(heap)
        while heap:
            cost, variable = heapq.heappop(heap)
            if variable not in self._functions or cost != self._estimate_cost(variable):
                continue  # a stale entry
            if variable in self._supports[variable]:
                continue
            reader_sizes = (len(self._functions[reader]) for reader in self._readers[variable])
            pair_count = len(self._functions[variable]) * max(reader_sizes, default=0)
            if pair_count <= _MAX_SUBSTITUTION_PAIRS:
                for neighbour in self._eliminate_node(variable):
                    heapq.heappush(heap, (self._estimate_cost(neighbour), neighbour))

    def _estimate_cost(self, variable: int) -> int:
        return len(self._readers[variable]) * len(self._supports[variable])

    def _solve_equations(self) -> Bdd:
        context = self._context
        equations = [
            ~(context.create_literal(variable) ^ function)
            for variable, function in self._functions.items()
        ]
        zeros = {context.variables[variable]: False for variable, _ in self._eliminated}
        return _conjoin_functions(equations or [context.true]).bdd.r_select(zeros)


def _conjoin_functions(functions: list[Function], depth: int = 0) -> Function:
    """Conjoin pairwise. At a BDD limit, solve for each value of the most frequent variable."""
    context = functions[0].context
    try:
        while len(functions) > 1:
            pairs = itertools.batched(functions, 2)
            functions = [functools.reduce(operator.and_, pair) for pair in pairs]
        return functions[0]
    except BddLimitError:
        if depth == _MAX_SPLIT_DEPTH or context.remaining_work < 0:
            raise
    frequencies = Counter[int]()
    for function in functions:
        frequencies.update(dict.fromkeys(sorted(function.get_support()), len(function)))
    [(variable, _)] = frequencies.most_common(1)
    cases = zip(*(function.get_cofactors(variable) for function in functions), strict=True)
    low, high = (_conjoin_functions(list(case), depth + 1) for case in cases)
    return context.create_literal(variable).select(high, low)


def _order_variables(network: Network) -> list[str]:
    """Depth-first order from the node of highest degree, which keeps related nodes adjacent."""
    neighbours = {name: list(rule.inputs) for name, rule in network.functions.items()}
    for name, rule in network.functions.items():
        for source in rule.inputs:
            neighbours[source].append(name)
    stack = sorted(network.names, key=lambda name: len(neighbours[name]))
    visited: dict[str, None] = {}
    while stack:
        if (name := stack.pop()) not in visited:
            visited[name] = None
            stack += reversed(neighbours[name])
    return list(visited)
