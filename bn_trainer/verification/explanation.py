"""`explain`: a controller's rules, state machines and proofs, as data and as text."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from bn_controller.controller import Controller
from bn_trainer.automata.behaviour import (
    MAX_LISTED_TRANSITIONS,
    MAX_MODES,
    Behaviour,
    compute_behaviours,
)
from bn_trainer.automata.conditions import format_input, format_rule
from bn_trainer.automata.dead_ends import has_dead_end
from bn_trainer.automata.simplification import SimplificationResult, simplify_controller
from bn_trainer.core.results import Proof, are_all_proved, encode_proof
from bn_trainer.verification.summary import Summary

MAX_BRIEF_LINES = 40  # rules or transitions
MODES_NOTE = "With each input held until the outputs settle, it is in one of these modes."
_DEAD_END_LINES = {
    None: "The steering is too large to check for dead ends.",
    False: "No dead end: from every reachable state, some inputs move the wheels.",
    True: "It has a dead end: after some inputs, the wheels never move again.",
}


@dataclass(frozen=True)
class Explanation:
    original: Controller
    simplified: SimplificationResult
    behaviours: list[Behaviour]
    proofs: list[Proof]

    @classmethod
    def from_controller(cls, controller: Controller, proofs: list[Proof]) -> Self:
        simplified = simplify_controller(controller)
        return cls(controller, simplified, compute_behaviours(simplified.controller), proofs)

    @property
    def states(self) -> int | None:
        """The sum of the machines' state counts. None if one is too large."""
        sizes = [len(behaviour.machine) for behaviour in self.behaviours if behaviour.machine]
        return sum(sizes) if len(sizes) == len(self.behaviours) else None

    @property
    def memory_bits(self) -> int | None:
        """Bits that suffice for all machines: separately encoded, or as the nodes they share."""
        if not self.states:
            return None
        machine_bits = sum(behaviour.bits or 0 for behaviour in self.behaviours)
        return min(machine_bits, _count_state_nodes(self.simplified.controller))

    @property
    def proved(self) -> bool | None:
        return are_all_proved(self.proofs)

    @functools.cached_property
    def has_dead_end(self) -> bool | None:
        """None if there are no wheels, or too many states."""
        return has_dead_end(self.simplified.controller)

    @functools.cached_property
    def summary_lines(self) -> list[str]:
        lines = Summary.from_controller(self.simplified.controller).lines
        has_wheels = any(output.wheel for output in self.original.coupling.outputs.values())
        return [*lines, _DEAD_END_LINES[self.has_dead_end]] if has_wheels else lines

    @property
    def inputs(self) -> dict[str, str]:
        inputs = self.simplified.controller.coupling.inputs
        return {name: format_input(entry) for name, entry in inputs.items()}

    @property
    def unused_inputs(self) -> list[str]:
        remaining_inputs = self.simplified.controller.coupling.inputs
        return [name for name in self.original.coupling.inputs if name not in remaining_inputs]

    @property
    def rules(self) -> dict[str, str]:
        """Each remaining node's next value, the outputs first."""
        reduced = self.simplified.controller
        names = dict.fromkeys([*reduced.coupling.outputs, *reduced.network.names])
        rules = reduced.network.rules
        return {
            name: format_rule(rules[name]) for name in names if name not in reduced.coupling.inputs
        }

    @property
    def summary(self) -> str:
        remaining_count = len(self.simplified.controller.network)
        original_count = len(self.original.network)
        text = f"{remaining_count:,} of its {original_count:,} nodes remain after simplification, "
        if limit := self.simplified.limit:
            text += f"which is exact by construction but too large to check: {limit}."
        else:
            text += "with the same outputs in every reachable state for all sensor readings."
        if self.unused_inputs:
            text += f" It ignores {', '.join(self.unused_inputs)}."
        if (bits := self.memory_bits) is not None:
            node_count = _count_state_nodes(self.original)
            text += f" Its behaviour fits in {bits} of the network's {node_count:,} bits of memory."
        return text

    def format_rule_lines(self, max_count: int | None = None) -> Iterator[str]:
        rules = self.rules
        lines = [*self.inputs.items(), *itertools.islice(rules.items(), max_count)]
        width = min(max(len(name) for name, _ in lines), 24)
        yield from (f"{name:<{width}} = {text}" for name, text in lines)
        if max_count and len(rules) > max_count:
            yield f"and {len(rules) - max_count:,} more; `bn-epuck explain --full` lists them"

    def format_text(self, full: bool = False) -> str:
        """Unless `full`, long lists are left out."""
        blocks = [
            self.summary_lines,
            [self.summary],
            ["Rules", *_indent_lines(self.format_rule_lines(None if full else MAX_BRIEF_LINES))],
            *(
                [
                    f"{behaviour.name}: {behaviour.summary}",
                    *_indent_lines(format_behaviour_lines(behaviour, full)),
                ]
                for behaviour in self.behaviours
            ),
            *([proof.summary, *_indent_lines(format_proof_lines(proof))] for proof in self.proofs),
        ]
        return "\n\n".join(map("\n".join, blocks))

    __str__ = format_text

    def as_dict(self) -> dict[str, Any]:
        return {
            "nodes": len(self.original.network),
            "remaining_nodes": len(self.simplified.controller.network),
            "summary": self.summary_lines,
            "dead_end": self.has_dead_end,
            "equivalence_checked": not self.simplified.limit,
            "inputs": self.inputs,
            "unused_inputs": self.unused_inputs,
            "rules": self.rules,
            "states": self.states,
            "memory_bits": self.memory_bits,
            "machines": [behaviour.as_dict() for behaviour in self.behaviours],
            "proved": self.proved,
            "proofs": [encode_proof(proof) for proof in self.proofs],
        }


def format_behaviour_lines(behaviour: Behaviour, full: bool) -> Iterator[str]:
    if not behaviour.machine:
        return
    transitions = behaviour.list_transitions(MAX_LISTED_TRANSITIONS if full else MAX_BRIEF_LINES)
    for state, group in itertools.groupby(transitions, lambda t: t.source):
        yield f"state {state}" + " (start)" * (state == 0)
        yield from (f"  {t.when}: {t.output_text}, to {t.target}" for t in group)
    if not transitions:
        is_listable = not full and behaviour.machine.next_states.size <= MAX_LISTED_TRANSITIONS
        option = "--full" if is_listable else "--json"
        yield f"`bn-epuck explain {option}` lists the transitions."
    if len(behaviour.machine) == 1 and transitions:
        return
    if not behaviour.modes:
        yield f"Its modes are not listed: there are over {MAX_MODES}, or the search hit its limit."
        return
    yield MODES_NOTE
    for index, mode in enumerate(behaviour.modes):
        yield f"{format_mode_name(index)}: while {mode.when}: {mode.output_text}"
        if mode.initial_when:
            yield "  from the start" + f" on {mode.initial_when}" * (mode.initial_when != mode.when)
        # A mode's own condition says when it follows, unless only a part of that leads there.
        successors = [
            format_mode_name(target) + f" on {when}" * (when != behaviour.modes[target].when)
            for when, target in mode.successors
        ]
        if successors:
            yield f"  then {', '.join(successors)}"


def format_mode_name(index: int) -> str:
    return chr(ord("A") + index)


def format_proof_lines(proof: Proof) -> Iterator[str]:
    yield f"Claim: {proof.claim}."
    yield "Assuming:"
    yield from (f"- {assumption}" for assumption in proof.assumptions)
    if proof.counterexample:
        yield "A shortest counterexample:"
    yield from (f"- {line}" if proof.counterexample else line for line in proof.detail)


def _count_state_nodes(controller: Controller) -> int:
    return len(controller.network) - len(controller.coupling.inputs)


def _indent_lines(lines: Iterator[str]) -> Iterator[str]:
    return (f"  {line}" for line in lines)
