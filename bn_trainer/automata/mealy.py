"""A controller as a Mealy machine: every reachable state, and its output for every symbol."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from bn_controller.common.arrays import Floats
from bn_controller.common.jit import kernel
from bn_controller.controller import Controller
from bn_controller.coupling import Coupling, CouplingArrays, compute_command
from bn_controller.epuck import Command, build_command
from bn_controller.expressions import remove_inessential_inputs
from bn_controller.network import Bits, Network, NetworkArrays, Rule
from bn_trainer.automata.alphabet import Integers, StateLimitError, list_possible_symbols

MAX_STATES = 20_000
MAX_TRANSITIONS = 250_000
MAX_UPDATES = 20_000_000  # of one node in one transition
_BATCH_BYTES = 2**20

_drop_unused_inputs = functools.lru_cache(maxsize=1024)(remove_inessential_inputs)


@dataclass(frozen=True, eq=False)
class MealyMachine:
    """It starts in state 0. The tables have a row for each state and a column for each symbol."""

    coupling: Coupling
    symbols: Integers
    next_states: Integers
    values: Integers
    """The output nodes after the transition: bit i is the coupling's output i."""
    commands: Mapping[int, Command]
    """The command for each of those values."""
    states: Bits
    """The nodes' values in each state, or in one of those that were merged into it."""

    def __len__(self) -> int:
        return len(self.next_states)

    def run_symbols(self, symbols: Iterable[int]) -> list[Command]:
        """The command of each tick, from the start."""
        column = {symbol: i for i, symbol in enumerate(self.symbols.tolist())}
        state, commands = 0, []
        for symbol in symbols:
            commands.append(self.commands[self.values[state, column[symbol]]])
            state = self.next_states[state, column[symbol]]
        return commands

    def merge_equivalent_states(self) -> "MealyMachine":
        """Merge the states that no input sequence distinguishes, by Moore's partition refinement.

        States come in breadth-first order, so equivalent machines get equal tables.
        """
        first, blocks = _index_distinct_rows(self.values)
        for _ in range(MAX_UPDATES // self.next_states.size):
            count = len(first)
            first, blocks = _index_distinct_rows(
                np.column_stack([blocks, blocks[self.next_states]])
            )
            if len(first) == count:
                next_states, values = blocks[self.next_states[first]], self.values[first]
                return replace(
                    self, next_states=next_states, values=values, states=self.states[first]
                )
        raise StateLimitError(f"over {MAX_UPDATES:,} steps to merge equivalent states")

    def merge_equal_commands(self) -> "MealyMachine":
        """The same machine, with one value for all those that give the same command."""
        representatives = {
            command: value for value, command in sorted(self.commands.items(), reverse=True)
        }
        values = sorted(self.commands)
        merged = np.array([representatives[self.commands[value]] for value in values])
        return replace(self, values=merged[np.searchsorted(values, self.values)])

    @property
    def persistent_states(self) -> Integers:
        """The states reachable after arbitrarily many ticks. The others are transient."""
        in_degrees = np.bincount(self.next_states.ravel(), minlength=len(self))
        transient_states = np.flatnonzero(in_degrees == 0).tolist()
        for state in transient_states:
            targets, counts = np.unique(self.next_states[state], return_counts=True)
            in_degrees[targets] -= counts
            transient_states += targets[in_degrees[targets] == 0].tolist()
        return np.flatnonzero(in_degrees)


def _index_distinct_rows(table: Integers) -> tuple[Integers, Integers]:
    """The first index of each distinct row, and each row's rank among those."""
    table = np.ascontiguousarray(table)
    rows = table.view(f"V{table.shape[1] * table.itemsize}").ravel()
    _, first, inverse = np.unique(rows, return_index=True, return_inverse=True)
    return np.sort(first), np.argsort(np.argsort(first))[inverse]


def extract_cone(controller: Controller, names: Collection[str]) -> Controller:
    """These nodes and all that they depend on. Only the outputs among `names` stay coupled."""
    all_rules, rules = controller.network.rules, dict[str, Rule]()
    pending = list(names)
    while pending:
        if (name := pending.pop()) not in rules:
            rules[name] = _drop_unused_inputs(all_rules[name])
            pending += rules[name].inputs
    coupled = {*names, *(rules.keys() & controller.coupling.inputs.keys())}
    network = Network({name: rules[name] for name in all_rules if name in rules})
    return Controller(network, controller.coupling.select_nodes(coupled), controller.tick)


def group_outputs(controller: Controller) -> dict[str, list[str]]:
    """The wheels' outputs together, and the LEDs' in groups that share no node or LED."""
    inputs, outputs = controller.coupling.inputs, controller.coupling.outputs
    led_groups: list[tuple[set[str], set[object]]] = []
    for name, output in outputs.items():
        if output.leds:
            names = {name}
            nodes = extract_cone(controller, names).network.rules.keys() - inputs.keys()
            resources = {*output.leds, *nodes}
            for other in [other for other in led_groups if other[1] & resources]:
                led_groups.remove(other)
                names, resources = names | other[0], resources | other[1]
            led_groups.append((names, resources))
    groups = {"Steering": [name for name, output in outputs.items() if output.wheel]}
    for names, _ in led_groups:
        ordered = [name for name in outputs if name in names]
        groups["LEDs" + f" ({', '.join(ordered)})" * (len(led_groups) > 1)] = ordered
    groups["Broadcast"] = [name for name, output in outputs.items() if output.broadcast]
    return {title: names for title, names in groups.items() if names}


def build_machine(controller: Controller, used_entries: Bits | None = None) -> MealyMachine:
    """Visit every reachable state, and flag each table entry read in `used_entries`."""
    network, symbols = controller.network, list_possible_symbols(controller.coupling)
    used_entries = np.zeros_like(network.arrays.table) if used_entries is None else used_entries
    node_count, symbol_count = len(network), len(symbols)
    state_limit = min(MAX_STATES, min(MAX_TRANSITIONS, MAX_UPDATES // node_count) // symbol_count)
    batch_size = 1 + _BATCH_BYTES // (node_count * symbol_count)
    states = [bytes(node_count)]
    state_indices = defaultdict(itertools.count(1).__next__, {states[0]: 0})  # in visit order
    expanded_count, target_indices, values, commands = 0, [], [], {}
    while expanded_count < len(states):
        if len(states) > state_limit:
            raise StateLimitError(f"over {state_limit:,} reachable states, the limit at this size")
        batch = states[expanded_count : expanded_count + batch_size]
        source_states = np.frombuffer(bytearray().join(batch), np.uint8).reshape(-1, node_count)
        target_states = np.empty((len(batch) * symbol_count, node_count), np.uint8)
        output_words = np.empty(len(target_states), np.int64)
        effects = np.empty((len(target_states), 3))
        buffers = source_states, target_states, output_words, effects, used_entries
        _compute_successors(network.arrays, controller.coupling_arrays, symbols, *buffers)
        successors = target_states.view(f"V{node_count}").ravel().tolist()
        target_indices.append(np.fromiter(map(state_indices.__getitem__, successors), np.int64))
        new_count = len(state_indices) - len(states)
        states += list(itertools.islice(reversed(state_indices), new_count))[::-1]
        values.append(output_words)
        expanded_count += len(batch)
        for row in np.unique(output_words, return_index=True)[1]:
            left, right, bits = effects[row].tolist()
            commands[int(output_words[row])] = build_command(left, right, int(bits))
    next_states, output_values = (
        np.hstack(table).reshape(-1, symbol_count) for table in (target_indices, values)
    )
    nodes = np.frombuffer(b"".join(states), np.uint8).reshape(-1, node_count)
    return MealyMachine(controller.coupling, symbols, next_states, output_values, commands, nodes)


@kernel
def _compute_successors(
    network: NetworkArrays,
    coupling: CouplingArrays,
    symbols: Integers,
    source_states: Bits,
    target_states: Bits,
    values: Integers,
    commands: Floats,
    used_entries: Bits,
) -> None:
    """Fill in one row for each state in `source_states` with each symbol."""
    for row in range(len(target_states)):
        state, symbol = source_states[row // len(symbols)], symbols[row % len(symbols)]
        commands[row, 0], commands[row, 1], commands[row, 2] = compute_command(
            network, coupling, symbol, state, target_states[row], used_entries
        )
        for node in coupling.input_nodes:  # the next tick overwrites them
            target_states[row, node] = 0
        values[row] = 0
        for bit, output in enumerate(coupling.outputs):
            values[row] |= np.int64(target_states[row, output.node]) << bit
