"""All fixed points of a network, and the nodes that constant rules freeze.

A SAT solver lists a few fixed points even under dense wiring. A BDD counts any number of them,
but only under sparse or modular wiring.
"""

import itertools
from collections import deque
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from pysat.solvers import Solver

from bn_controller.network import Bits, Diagram, Network
from bn_trainer.analysis.shannon import expand_rule

_MAX_SAT_VERTICES = 2**19  # of all rules' decision diagrams, as estimated before they are built
_MAX_SAT_STATES, _MAX_SAT_STATE_BITS = 2**10, 2**18
_MAX_SAT_WORK = 2**25  # conflicts times nodes
_CONFLICTS_PER_CALL = 2_000


def find_fixed_points(network: Network, max_listed: int) -> tuple[int | None, Bits]:
    """Return the exact count, or None beyond both solvers' limits, and fixed points as rows."""
    states, complete = _enumerate_with_sat(network)
    if complete:
        return len(states), states[:max_listed]
    from bn_trainer.analysis.bdd_solver import BddSolver  # imports the BDD library

    solver = BddSolver(network)
    if solver.count is None:
        return None, states[:max_listed]
    return solver.count, solver.list_states(max_listed)


def propagate_constants(network: Network) -> dict[str, int]:
    """Return the nodes that reach one value from every state, by three-valued simulation."""

    def select(condition: int | None, if_true: int | None, if_false: int | None) -> int | None:
        if condition is None:
            return if_true if if_true == if_false else None
        return if_true if condition else if_false

    readers: dict[str, list[str]] = {name: [] for name in network.names}
    for name, rule in network.functions.items():
        for source in rule.inputs:
            readers[source].append(name)
    constants: dict[str, int] = {}
    pending = deque(network.names)
    while pending:
        if (name := pending.popleft()) not in constants:
            rule = network.functions[name]
            operands = [constants.get(source) for source in rule.inputs]
            if (value := expand_rule(rule, operands, select, 0, 1)) is not None:
                constants[name] = value
                pending += readers[name]
    return {name: constants[name] for name in network.names if name in constants}


def _enumerate_with_sat(network: Network) -> tuple[Bits, bool]:
    """Return the fixed points found within the limits, and whether there is no other."""
    node_count, satisfiable = len(network), None
    states: list[np.ndarray] = []
    vertex_count = sum(
        len(rule.vertices if isinstance(rule, Diagram) else rule.table)
        for rule in network.functions.values()
    )
    if vertex_count <= _MAX_SAT_VERTICES:
        # In the main thread, PySAT would turn Ctrl-C into an error of its own.
        with Solver("cadical195") as solver, ThreadPoolExecutor(1) as thread:
            _encode_equations(network, solver)
            max_states = min(_MAX_SAT_STATES, _MAX_SAT_STATE_BITS // node_count)
            max_conflicts = _MAX_SAT_WORK // max(node_count, 256)
            while len(states) <= max_states and solver.accum_stats()["conflicts"] < max_conflicts:
                solver.conf_budget(_CONFLICTS_PER_CALL)
                if (satisfiable := thread.submit(solver.solve_limited).result()) is False:
                    break
                if satisfiable:
                    literals = np.array(solver.get_model()[:node_count])
                    states.append(literals > 0)
                    solver.add_clause((-literals).tolist())
    return np.array(states, np.uint8).reshape(-1, node_count), satisfiable is False


def _encode_equations(network: Network, solver: Solver) -> None:
    """Add clauses under which each node equals its function. Node i is the variable i + 1."""
    variables = itertools.count(len(network) + 1)
    true = next(variables)
    solver.add_clause([true])

    def select(condition: int, if_true: int, if_false: int) -> int:
        if if_true == if_false:
            return if_true
        result = next(variables)
        for literal, value in (-condition, if_true), (condition, if_false):
            solver.append_formula([[literal, -value, result], [literal, value, -result]])
        return result

    for variable, rule in enumerate(network.functions.values(), 1):
        operands = [network.index[source] + 1 for source in rule.inputs]
        value = expand_rule(rule, operands, select, -true, true)
        solver.append_formula([[-variable, value], [variable, -value]])
