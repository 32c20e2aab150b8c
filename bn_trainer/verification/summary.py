"""A controller in a few lines: what sets and clears each memory bit, and what each mode does."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bn_controller.controller import Controller
from bn_controller.network import Bits
from bn_controller.sensors import Readings
from bn_trainer.automata.alphabet import Integers, StateLimitError, reorder_bits
from bn_trainer.automata.behaviour import Behaviour, format_speed
from bn_trainer.automata.conditions import Conditions
from bn_trainer.automata.mealy import build_machine, extract_cone, group_outputs
from bn_trainer.automata.naming import format_literal
from bn_trainer.schema.proof import MAX_NAMES, evaluate_condition
from epuck_sim.sensors.ground import CENTRE_GROUND_SENSOR
from epuck_sim.world.schema import COLOURS

MAX_LINES = 24  # which leaves one for dead ends

_MAX_TRANSITIONS, _MAX_MEMORY_BITS, _MAX_MODES, _MAX_LITERALS = 20_000, 10, 4, 12

type _Mask = NDArray[np.bool_]


class _Action(NamedTuple):
    command: str
    condition: str  # empty for the last action of a mode
    transitions: _Mask  # those in which it is the first that applies


class _Mode(NamedTuple):
    condition: str  # empty if it is the only one
    actions: list[_Action]


class _GroupSummary:
    """A group of outputs. Arrays have a row for each reachable state and a column per symbol."""

    def __init__(self, controller: Controller, name: str, outputs: list[str], wheel: str) -> None:
        """`wheel` is empty unless the outputs are those of only this wheel."""
        cone = extract_cone(controller, outputs)
        self.name, self._cone, machine = name, cone, build_machine(cone)
        network, inputs = cone.network, cone.coupling.inputs
        sources = {s for n, rule in network.rules.items() if n not in inputs for s in rule.inputs}
        self.memory = [name for name in network.names if name in sources and name not in inputs]
        if len(self.memory) > _MAX_MEMORY_BITS or machine.next_states.size > _MAX_TRANSITIONS:
            raise StateLimitError(f"over {_MAX_MEMORY_BITS} memory bits, or too many states")
        self._symbols, self._next_states = machine.symbols, machine.next_states
        self._memory_words = machine.states[:, [network.index[n] for n in self.memory]] @ (
            1 << np.arange(len(self.memory))
        )
        input_names, input_words = _name_inputs(cone, machine.symbols)
        self._names = [*self.memory, *input_names]
        self._words = self._memory_words[:, None] | input_words << len(self.memory)
        values, indices = np.unique(machine.values, return_inverse=True)
        behaviour, commands = Behaviour(name, outputs, machine), machine.commands
        texts = np.array(
            [
                format_speed(getattr(commands[v], wheel)) if wheel else behaviour.format_command(v)
                for v in values.tolist()
            ]
        )
        self._commands = texts[indices.reshape(machine.values.shape)]
        self.modes = self._list_modes()

    def format_memory_lines(self) -> Iterator[str]:
        for bit, name in enumerate(self.memory):
            is_set = np.broadcast_to(
                (self._memory_words >> bit & 1 == 1)[:, None], self._words.shape
            )
            is_next_set = is_set[self._next_states, 0]
            if not np.isin(self._words[is_next_set] ^ 1 << bit, self._words[~is_next_set]).any():
                condition = self._format_condition(is_next_set, np.ones_like(is_set), 1 << bit)
                yield f"{name} is 1 for one tick after {condition}."
                continue
            clauses = [
                f"{verb} by {self._format_condition(changes, scope)}"
                if changes.any()
                else f"never {verb}"
                for verb, scope, changes in (
                    ("set", ~is_set, is_next_set & ~is_set),
                    ("cleared", is_set, is_set & ~is_next_set),
                )
            ]
            yield f"{name} is {clauses[0]}; it is {clauses[1]}."

    def format_mode_lines(self) -> Iterator[str]:
        for mode in self.modes:
            yield self.name + f", while {mode.condition}" * bool(mode.condition) + ":"
            yield from (f"  {_format_action(action, mode)}" for action in mode.actions)

    def describe_tick(self, controller: Controller, state: Bits, symbol: int) -> str:
        """The line that applies if `controller` is in `state` and reads `symbol`."""
        names, nodes = list(controller.coupling.inputs), controller.network.index
        (symbol,) = reorder_bits(np.array([symbol]), names, list(self._cone.coupling.inputs))
        word = sum(int(state[nodes[name]]) << bit for bit, name in enumerate(self.memory))
        index = np.argmax(self._memory_words == word), np.searchsorted(self._symbols, symbol)
        return next(
            f"while {mode.condition}, " * bool(mode.condition) + _format_action(action, mode)
            for mode in self.modes
            for action in mode.actions
            if action.transitions[index]
        )

    def _list_modes(self) -> list[_Mode]:
        """States with the same command for every symbol form a mode, if that gives only a few."""
        _, indices = np.unique(self._commands, axis=0, return_inverse=True)
        everything = np.ones(self._words.shape, bool)
        mode_indices = list(dict.fromkeys(indices.tolist()))
        if not 1 < len(mode_indices) <= _MAX_MODES:
            return [_Mode("", self._list_actions(everything))]
        scopes = (everything & (indices == index).reshape(-1, 1) for index in mode_indices)
        input_mask = -1 << len(self.memory)
        return [
            _Mode(self._format_condition(scope, everything, input_mask), self._list_actions(scope))
            for scope in scopes
        ]

    def _list_actions(self, scope: _Mask) -> list[_Action]:
        """A decision list. The command on open floor is its default, if there is one."""
        commands, actions = sorted({*self._commands[scope].tolist()}), []
        default = "off" if "off" in commands else self._commands[scope.any(axis=1).argmax(), 0]
        commands.remove(default)
        while commands:
            options = [(command, scope & (self._commands == command)) for command in commands]
            action = min(
                (_Action(c, self._format_condition(mask, scope), mask) for c, mask in options),
                key=lambda action: len(action.condition),
            )
            actions.append(action)
            commands.remove(action.command)
            scope = scope & ~action.transitions
        return [*actions, _Action(str(default), "", scope)]

    def _format_condition(self, selected: _Mask, scope: _Mask, hidden_bits: int = 0) -> str:
        """Text that holds for exactly the `selected` transitions in `scope`. This is checked."""
        words = self._words[scope] & ~hidden_bits
        distinct_words, first_indices = np.unique(words, return_index=True)
        symbols = [f"v{bit}" for bit in range(len(self._names))]
        conditions = Conditions(symbols, distinct_words)
        text = min(
            (conditions.format_condition(selected[scope][first_indices], v) for v in (0, 1)),
            key=lambda text: text.count("v"),
        )
        if text.count("v") > min(_MAX_LITERALS, MAX_NAMES):
            raise StateLimitError(f"a condition has over {_MAX_LITERALS} literals")
        if not np.array_equal(evaluate_condition(text, symbols, words), selected[scope]):
            raise AssertionError(f"the condition {text} differs from the network")
        return _convert_to_words(text, self._names)


@dataclass(frozen=True)
class Summary:
    groups: list[_GroupSummary]
    lines: list[str]

    @classmethod
    def from_controller(cls, controller: Controller) -> "Summary":
        """If the steering as a whole is too large, each wheel is summarised on its own."""
        groups, notes, outputs = list[_GroupSummary](), [], controller.coupling.outputs
        for name, names in group_outputs(controller).items():
            options = [[(name, names, "")]]
            if len(wheels := sorted({outputs[n].wheel or "" for n in names})) > 1:
                options.append(
                    [
                        (f"{w.capitalize()} wheel", [n for n in names if outputs[n].wheel == w], w)
                        for w in wheels
                    ]
                )
            for parts in options:
                with contextlib.suppress(StateLimitError):
                    new_groups = [_GroupSummary(controller, *part) for part in parts]
                    if len(_format_lines(groups + new_groups)) < MAX_LINES:
                        groups += new_groups
                        break
            else:
                notes.append(name)
        note = f"{', '.join(notes)}: too large to summarise; try `bn-epuck minimise`."
        return cls(groups, _format_lines(groups) + [note] * bool(notes))

    def describe_tick(self, controller: Controller, state: Bits, symbol: int) -> list[str]:
        """The active line of each summarised group, for a `state` before the tick."""
        return [f"{g.name}: {g.describe_tick(controller, state, symbol)}" for g in self.groups]


def _format_lines(groups: Sequence[_GroupSummary]) -> list[str]:
    memory_lines = dict.fromkeys(f"  {line}" for g in groups for line in g.format_memory_lines())
    header = ["Memory, all 0 at the start:"] if memory_lines else []
    return [*header, *memory_lines, *(line for g in groups for line in g.format_mode_lines())]


def _format_action(action: _Action, mode: _Mode) -> str:
    if not action.condition:
        return ("otherwise " if len(mode.actions) > 1 else "always ") + action.command
    prefix = "if" if action is mode.actions[0] else "else if"
    return f"{prefix} {action.condition}: {action.command}"


def _name_inputs(controller: Controller, symbols: Integers) -> tuple[list[str], Integers]:
    """Inputs that together tell the colour under the centre sensor become those colours."""
    inputs = controller.coupling.inputs
    names = list(inputs)
    centre_names = [
        name
        for name, entry in inputs.items()
        if (entry.sense, entry.sensors) == ("ground", (CENTRE_GROUND_SENSOR,))
    ]
    mask = sum(1 << names.index(name) for name in centre_names)
    patterns = [
        controller.encode_readings(Readings([1.0] * 8, [0.0] * 8, [level] * 3)) & mask
        for level in np.linspace(0, 1, len(COLOURS)).tolist()
    ]
    other_names = [name for name in names if name not in centre_names]
    if sorted(patterns) != np.unique(symbols & mask).tolist() or {*COLOURS} & {*other_names}:
        return names, symbols
    colour_words = sum((symbols & mask == p) << bit for bit, p in enumerate(patterns))
    other_words = reorder_bits(symbols, names, other_names)
    return [*COLOURS, *other_names], colour_words | other_words << len(COLOURS)


def _convert_to_words(text: str, names: Sequence[str]) -> str:
    def format_match(match: re.Match[str]) -> str:
        name = names[int(match[2])]
        literal = format_literal(name, not match[1])
        is_ambiguous = literal == f"not_{name}" or (match[1] and literal in names)
        return f"not {name}" if is_ambiguous else literal

    text = "any input" if text == "1" else text.replace("&", "and").replace("|", "or")
    return re.sub(r"(!?)v(\d+)", format_match, text)
