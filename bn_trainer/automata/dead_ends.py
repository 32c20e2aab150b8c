"""Dead ends: reachable states from which the wheels never move again, whatever the sensors read."""

import numpy as np

from bn_controller.controller import Controller
from bn_trainer.automata.alphabet import StateLimitError
from bn_trainer.automata.mealy import build_machine, extract_cone


def has_dead_end(controller: Controller) -> bool | None:
    """None if the controller drives no wheel, or its steering is too large to search."""
    wheels = [name for name, output in controller.coupling.outputs.items() if output.wheel]
    try:
        machine = build_machine(extract_cone(controller, wheels)) if wheels else None
    except StateLimitError:
        return None
    if not machine:
        return None
    moving_values = [value for value, c in machine.commands.items() if c.left or c.right]
    can_move, previous_count = np.isin(machine.values, moving_values).any(axis=1), -1
    while previous_count < (count := int(can_move.sum())):
        can_move |= can_move[machine.next_states].any(axis=1)
        previous_count = count
    return count < len(machine)
