"""Translates the tokens of an `Expression` to libSBML's MathML tree."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from bn_controller.common.schema import InputError
from bn_controller.expressions import unquote_name
from bn_controller.sbml.library import MAX_DEPTH, import_libsbml

_MAX_OPERANDS = 256  # libSBML takes quadratic time in one operator's operand count
_MAX_FORMULA_DEPTH = MAX_DEPTH - 10  # the document's own elements enclose a formula
_COMPARISONS = {"sumgt": "RELATIONAL_GT", "sumlt": "RELATIONAL_LT", "sumis": "RELATIONAL_EQ"}


class _Operation(NamedTuple):
    operator: str  # the suffix of a libSBML constant AST_*
    operands: list["_Formula"]


type _Formula = _Operation | str | int  # a str is a species id


@dataclasses.dataclass
class _Group:
    """An open parenthesis: its finished arguments, and the current one as a sum of products."""

    function: str | None = None
    arguments: list[_Formula] = dataclasses.field(default_factory=list)
    products: list[list[_Formula]] = dataclasses.field(default_factory=lambda: [[]])
    is_negated: bool = False  # applies to the next operand

    def add_operand(self, operand: _Formula) -> None:
        self.products[-1].append(_negate_formula(operand) if self.is_negated else operand)
        self.is_negated = False

    def finish_argument(self) -> None:
        products = [_join_operands("LOGICAL_AND", product) for product in self.products]
        self.arguments.append(_join_operands("LOGICAL_OR", products))
        self.products = [[]]


def build_math(tokens: Sequence[str], identifiers: Mapping[str, str]) -> tuple[Any, int]:
    """The `ASTNode` of valid `tokens`, and a lower bound on its size in bytes as indented XML.

    `identifiers` maps node names to species ids.
    """
    libsbml = import_libsbml()
    root, min_byte_count = None, 0
    stack: list[tuple[Any, _Formula, int]] = [(None, _parse_tokens(tokens, identifiers), 1)]
    while stack:
        parent, formula, depth = stack.pop()
        if depth > _MAX_FORMULA_DEPTH:
            raise InputError(f"its rule is nested deeper than the limit of {MAX_DEPTH:,} elements")
        min_byte_count += 2 * depth
        if isinstance(formula, str):
            node = libsbml.ASTNode(libsbml.AST_NAME)
            node.setName(formula)
        elif isinstance(formula, int):
            node = libsbml.ASTNode(libsbml.AST_INTEGER)
            node.setValue(formula)
        else:
            operator, operands = formula
            node = libsbml.ASTNode(getattr(libsbml, f"AST_{operator}"))
            if len(operands) > _MAX_OPERANDS:
                batches = itertools.batched(operands, _MAX_OPERANDS)
                operands = [_group_operands(operator, batch) for batch in batches]
            depth += 2 if operator == "FUNCTION_PIECEWISE" else 1
            stack.extend((node, operand, depth) for operand in reversed(operands))
        if parent is None:
            root = node
        else:
            parent.addChild(node)
    return root, min_byte_count


def _parse_tokens(tokens: Sequence[str], identifiers: Mapping[str, str]) -> _Formula:
    groups = [_Group()]
    for previous, token, following in zip(["(", *tokens], tokens, [*tokens[1:], ")"], strict=False):
        group = groups[-1]
        if token == "(":
            groups.append(_Group(None if previous in "&|!(," else previous.lower()))
        elif token == ")":
            group.finish_argument()
            groups.pop()
            groups[-1].add_operand(_apply_function(group.function, group.arguments))
        elif token == ",":
            group.finish_argument()
        elif token == "|":
            group.products.append([])
        elif token == "!":
            group.is_negated = not group.is_negated
        elif token.isdecimal():
            is_threshold = group.function in _COMPARISONS and (previous, following) == (",", ")")
            constant = _Operation("CONSTANT_TRUE" if token == "1" else "CONSTANT_FALSE", [])
            group.add_operand(int(token) if is_threshold else constant)
        elif token != "&" and following != "(":
            group.add_operand(_Operation("RELATIONAL_EQ", [identifiers[unquote_name(token)], 1]))
    groups[0].finish_argument()
    return groups[0].arguments[0]


def _group_operands(operator: str, operands: Sequence[_Formula]) -> _Formula:
    return _Operation(operator, list(operands)) if len(operands) > 1 else operands[0]


def _join_operands(operator: str, operands: Sequence[_Formula]) -> _Formula:
    """Apply an associative `operator`, and merge the operands that apply the same one."""
    if len(operands) == 1:
        return operands[0]
    merged: list[_Formula] = []
    for operand in operands:
        if not isinstance(operand, _Operation) or operand.operator != operator:
            merged.append(operand)
        elif merged:
            merged += operand.operands
        else:
            merged = operand.operands  # not copied, so that ((a | b) | c) ... takes linear time
    return _Operation(operator, merged)


def _negate_formula(formula: _Formula) -> _Formula:
    match formula:
        case _Operation("RELATIONAL_EQ", [str(identifier), int(level)]) if level in (0, 1):
            return _Operation("RELATIONAL_EQ", [identifier, 1 - level])
        case _Operation("LOGICAL_NOT", [operand]):
            return operand
    return _Operation("LOGICAL_NOT", [formula])


def _apply_function(function: str | None, arguments: list[_Formula]) -> _Formula:
    """One of BoolNet's counting functions, or plain parentheses."""
    if function in (None, "all", "any"):
        return _join_operands("LOGICAL_OR" if function == "any" else "LOGICAL_AND", arguments)
    if function == "maj":
        function, arguments = "sumgt", [*arguments, len(arguments) // 2]
    *conditions, threshold = arguments
    if (function, len(conditions), threshold) == ("sumis", 2, 1):
        return _Operation("LOGICAL_XOR", conditions)
    count = _group_operands("PLUS", [_to_level(condition) for condition in conditions])
    return _Operation(_COMPARISONS[str(function)], [count, threshold])


def _to_level(condition: _Formula) -> _Formula:
    match condition:
        case _Operation("RELATIONAL_EQ", [str(identifier), 1]):
            return identifier
    return _Operation("FUNCTION_PIECEWISE", [1, condition, 0])
