"""The proof that a controller has a property, whatever its sensors read."""

from dataclasses import dataclass

import numpy as np

from bn_controller.controller import Controller
from bn_trainer.automata.alphabet import Integers, StateLimitError, complete_symbols
from bn_trainer.automata.mealy import MAX_UPDATES, build_machine, extract_cone
from bn_trainer.schema.proof import Property, evaluate_condition


@dataclass(frozen=True, eq=False)
class Violation:
    """From the start, these symbols make the property's outputs take these values."""

    symbols: Integers
    outputs: dict[str, int]


def find_violation(controller: Controller, claim: Property) -> Violation | None:
    """A shortest violation, or None if there is none. May raise `StateLimitError`."""
    machine = build_machine(
        extract_cone(controller, claim.inputs + claim.outputs)
    ).merge_equivalent_states()
    if machine.next_states.size * claim.ticks > MAX_UPDATES:
        raise StateLimitError(f"over {MAX_UPDATES:,} transitions, with the ticks counted")
    inputs, outputs = list(machine.coupling.inputs), list(machine.coupling.outputs)
    condition_holds = evaluate_condition(claim.when, inputs, machine.symbols)
    forbidden = evaluate_condition(claim.never, outputs, machine.values) & condition_holds

    # A vertex is a state and the tick count for which `when` has held. The search is breadth first.
    predecessors = np.full(len(machine) * claim.ticks, -1)  # encodes a vertex and a column
    frontier, predecessors[0], symbol_count = np.array([0]), 0, len(machine.symbols)
    while len(frontier):
        states, held_ticks = np.divmod(frontier, claim.ticks)
        violations = np.argwhere(forbidden[states] & (held_ticks == claim.ticks - 1)[:, None])
        if len(violations):
            row, column = violations[0]
            value = int(machine.values[states[row], column])
            vertex, path = frontier[row], [column]
            while vertex:
                vertex, column = divmod(predecessors[vertex], symbol_count)
                path.append(column)
            symbols = machine.symbols[path[::-1]]
            symbols = complete_symbols(symbols, machine.coupling, controller.coupling)
            return Violation(symbols, {name: value >> bit & 1 for bit, name in enumerate(outputs)})
        counts = np.minimum(held_ticks + 1, claim.ticks - 1)[:, None] * condition_holds
        targets, first = np.unique(
            machine.next_states[states] * claim.ticks + counts, return_index=True
        )
        is_new = predecessors[targets] < 0
        rows, columns = np.divmod(first[is_new], symbol_count)
        predecessors[targets[is_new]] = frontier[rows] * symbol_count + columns
        frontier = targets[is_new]
    return None
