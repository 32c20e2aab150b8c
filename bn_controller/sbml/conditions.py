"""Translates the MathML of a function term to the syntax of `Expression`."""

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from bn_controller.common.schema import InputError
from bn_controller.sbml.library import import_libsbml

# Each comparison, and its form as a counting function: a negation and a name.
_COMPARISONS = {
    "eq": (operator.eq, "", "sumis"),
    "neq": (operator.ne, "!", "sumis"),
    "gt": (operator.gt, "", "sumgt"),
    "leq": (operator.le, "!", "sumgt"),
    "lt": (operator.lt, "", "sumlt"),
    "geq": (operator.ge, "!", "sumlt"),
}
_OPERAND_COUNTS = {"not": 1, "implies": 2, "neq": 2}


class Level(NamedTuple):
    """An integer: `offset` plus the number of true `conditions`."""

    conditions: tuple[str, ...] = ()
    offset: int = 0
    identifier: str | None = None
    """The species or the input whose level or threshold this is."""


class ConditionTranslator:
    """`check_level(identifier, level)` is called where a species is compared with a number."""

    def __init__(self, check_level: Callable[[str, int], None]) -> None:
        self._libsbml, self._check_level = import_libsbml(), check_level

    def translate_math(self, root: Any, resolve_identifier: Callable[[str], Level]) -> str:
        """The condition of the libSBML tree `root`, whose children are deleted."""
        stack: list[tuple[Any, list[Level]]] = [(root, [])]
        while True:
            node, operands = stack[-1]
            if node.getNumChildren():
                stack.append((node.getChild(0), []))
                continue
            if (node_type := node.getType()) == self._libsbml.AST_NAME:
                level = resolve_identifier(node.getName())
            elif node_type == self._libsbml.AST_INTEGER:
                level = Level(offset=node.getInteger())
            else:
                level = self._apply_operator(node.getName() or node.getOperatorName(), operands)
            stack.pop()
            if not stack:
                return _to_condition(level)
            parent, siblings = stack[-1]
            siblings.append(level)
            parent.removeChild(0, True)  # a linked list: getChild(i) would take quadratic time

    def _apply_operator(self, name: str, operands: Sequence[Level]) -> Level:
        if len(operands) != (expected_count := _OPERAND_COUNTS.get(name, len(operands))):
            raise InputError(f"<{name}> has {len(operands)} operands, not {expected_count}")
        if name in ("true", "false"):
            return Level(offset=int(name == "true"))
        if name == "plus":
            conditions = itertools.chain.from_iterable(level.conditions for level in operands)
            return Level(tuple(conditions), sum(level.offset for level in operands))
        if name == "piecewise":
            if (operands[0], operands[2]) != (Level(offset=1), Level(offset=0)):
                raise InputError("<piecewise> must give 1 in its <piece> and 0 in <otherwise>")
            return Level((_to_condition(operands[1]),))
        if name not in _COMPARISONS:
            return Level((combine_conditions(name, [_to_condition(level) for level in operands]),))
        if len(operands) < 2:
            raise InputError(f"<{name}> has {len(operands)} operands, not 2")
        # An inner operand of a chain is used twice, so nested chains would grow exponentially.
        if any(level.conditions and not level.identifier for level in operands[1:-1]):
            raise InputError(f"<{name}> has a compound inner operand; compare two at a time")
        pairs = itertools.pairwise(operands)
        return Level(
            (combine_conditions("and", [self._compare_levels(name, *pair) for pair in pairs]),)
        )

    def _compare_levels(self, name: str, left: Level, right: Level) -> str:
        for species, number in (left, right), (right, left):
            if species.identifier and species.conditions and not number.conditions:
                self._check_level(species.identifier, number.offset)
        # As -x = !x - 1, the comparison is between a count of conditions and a threshold.
        conditions = [*left.conditions, *map(negate_condition, right.conditions)]
        threshold = right.offset - left.offset + len(right.conditions)
        compare, negation, function = _COMPARISONS[name]
        results = [compare(count, threshold) for count in range(len(conditions) + 1)]
        if len(set(results)) == 1:
            return str(int(results[0]))
        if len(conditions) == 1:
            return conditions[0] if results[1] else negate_condition(conditions[0])
        return f"{negation}{function}({','.join(conditions)},{threshold})"


def negate_condition(condition: str) -> str:
    return condition[1:] if condition[0] == "!" else f"!{condition}"


def combine_conditions(name: str, conditions: Sequence[str]) -> str:
    """Apply the MathML operator `name`. Each condition is one operand, and so is the result."""
    if name == "not":
        return negate_condition(conditions[0])
    if name == "implies":
        name, conditions = "or", [negate_condition(conditions[0]), conditions[1]]
    if len(conditions) < 2:
        return conditions[0] if conditions else str(int(name == "and"))
    if name == "xor":
        halves = conditions[: len(conditions) // 2], conditions[len(conditions) // 2 :]
        return f"sumis({','.join(combine_conditions(name, half) for half in halves)},1)"
    return f"({('&' if name == 'and' else '|').join(conditions)})"


def _to_condition(level: Level) -> str:
    if level.identifier and not level.conditions:
        raise InputError(f"the threshold '{level.identifier}' is not a condition; compare with it")
    if level.offset < 0 or level.offset + len(level.conditions) > 1:
        raise InputError(
            "a number other than 0 or 1, or a sum, is not a condition; compare with it"
        )
    return level.conditions[0] if level.conditions else str(level.offset)
