"""Boolean expressions in the syntax of .bnet files, to and from truth tables."""

import functools
import itertools
import operator
import re
import urllib.parse
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import boolean
import numpy as np

from bn_controller.common.arrays import pack_integer
from bn_controller.common.schema import InputError
from bn_controller.network import MAX_IN_DEGREE, Diagram, Rule, format_table

if TYPE_CHECKING:
    from bn_controller.bdd import BddContext

NAME_PATTERN = re.compile(r"[\w.]+")
MAX_MINIMISED_INPUTS = 6  # the cost of exact minimisation grows exponentially
# Beyond either total, rules over more than MAX_MINIMISED_INPUTS names become decision diagrams.
MAX_ROWS = 2**27  # of all truth tables
MAX_WORK = 2**39  # each rule's token count times its row count

_OPERAND_PATTERN = re.compile(r'[\w.]+|"[\w.%~-]*"')  # a name, a number or a quoted name
_TOKEN_PATTERN = re.compile(rf"{_OPERAND_PATTERN.pattern}|&&|\|\||\S")
_TOKEN_ALIASES = {
    **dict.fromkeys(["&&", "and", "And", "AND"], "&"),
    **dict.fromkeys(["||", "or", "Or", "OR"], "|"),
    **dict.fromkeys(["~", "not", "Not", "NOT"], "!"),
    **dict.fromkeys(["true", "True", "TRUE"], "1"),
    **dict.fromkeys(["false", "False", "FALSE"], "0"),
}
_OPERATOR_TOKENS = {
    "&": boolean.TOKEN_AND,
    "|": boolean.TOKEN_OR,
    "!": boolean.TOKEN_NOT,
    "(": boolean.TOKEN_LPAR,
    ")": boolean.TOKEN_RPAR,
}
# BoolNet's counting functions: (operands that are 1, operands, threshold) -> value.
_COUNTING_FUNCTIONS = {
    "all": lambda one_count, count, _: one_count == count,
    "any": lambda one_count, count, _: one_count > 0,
    "maj": lambda one_count, count, _: 2 * one_count > count,
    "sumgt": lambda one_count, _, threshold: one_count > threshold,
    "sumlt": lambda one_count, _, threshold: one_count < threshold,
    "sumis": lambda one_count, _, threshold: one_count == threshold,
}
_TEMPORAL_FUNCTIONS = ("timeis", "timelt", "timegt")
KEYWORDS = frozenset([*_TOKEN_ALIASES, *_COUNTING_FUNCTIONS, *_TEMPORAL_FUNCTIONS])

_ALGEBRA = boolean.BooleanAlgebra()

# A Boolean function with the operators &, | and ^: a `bdd.Function`, or a truth table as one
# integer whose bit r is the value in row r.
type _Operand = Any
type _Term = str | _Operand  # a token, or an evaluated subexpression


def is_name(token: str) -> bool:
    return (
        bool(NAME_PATTERN.fullmatch(token))
        and token not in _TOKEN_ALIASES
        and not _is_number(token)
    )


def quote_name(name: str) -> str:
    """The token for any node name: the name itself, or its percent-encoding in double quotes."""
    return name if is_name(name) else f'"{urllib.parse.quote(name, safe="")}"'


def unquote_name(token: str) -> str:
    """The inverse of `quote_name`."""
    return urllib.parse.unquote(token[1:-1]) if token[0] == '"' else token


def _is_number(token: str) -> bool:
    return token.replace(".", "").isdecimal() or not token.strip(".")


class Expression:
    """A tokenised rule. Its `names` are known before any table is built."""

    def __init__(self, text: str) -> None:
        self.tokens = [_TOKEN_ALIASES.get(token, token) for token in _TOKEN_PATTERN.findall(text)]
        pairs = dict.fromkeys(itertools.pairwise(["(", *self.tokens, ")"]))
        if not self.tokens:
            raise InputError("the rule is empty; write an expression, or 0 or 1")
        functions = {token.lower() for token, successor in pairs if successor == "("}
        if "[" in self.tokens or not functions.isdisjoint(_TEMPORAL_FUNCTIONS):
            raise InputError("delays and time tests are not supported; use a chain of nodes")
        for token, next_token in pairs:
            _check_pair(token, next_token)
        self._names_by_token = {
            token: unquote_name(token)
            for token, successor in pairs
            if (is_name(token) or token[0] == '"') and successor != "("
        }
        self.names = list(self._names_by_token.values())

    def build_rule(self, inputs: Sequence[str]) -> Rule:
        """The truth table over `inputs`, which must contain all of `names`."""
        row_count = 2 ** len(inputs)
        columns = dict(zip(inputs, _build_columns(len(inputs)), strict=True))
        table = self.evaluate_tokens(columns, 2**row_count - 1)
        return Rule(tuple(inputs), f"{table:0{row_count}b}"[::-1])

    def build_diagram(self, context: "BddContext") -> Diagram:
        """The decision diagram over `names`, for an expression of any width."""
        if len(self.names) > len(context.variables):
            raise InputError(f"the limit is {len(context.variables):,} inputs")
        literals = {name: context.create_literal(i) for i, name in enumerate(self.names)}
        vertices = self.evaluate_tokens(literals, context.true).get_vertices().tolist()
        vertices[:2] = [(len(self.names), low, high) for _, low, high in vertices[:2]]
        return Diagram(tuple(self.names), tuple(vertices), tuple(self.tokens))

    def evaluate_tokens(self, operands: dict[str, _Operand], true: _Operand) -> _Operand:
        """The expression's function, given that of each name and the constant `true`."""
        # Counting functions are evaluated at their ')', which leaves only &, | and !.
        terms: list[_Term] = []
        open_indices = []
        operands = {token: operands[name] for token, name in self._names_by_token.items()}
        for token, next_token in itertools.pairwise([*self.tokens, ""]):
            if token == "(":
                open_indices.append(len(terms))
            elif token == "," and not open_indices:
                raise InputError("probabilities are not supported; remove the third column")
            elif token == ")":
                if not open_indices:
                    raise InputError("unmatched ')'; check the parentheses")
                start = open_indices.pop()
                if start and isinstance(name := terms[start - 1], str) and is_name(name):
                    terms[start - 1 :] = [_evaluate_count(name.lower(), terms[start + 1 :], true)]
                    continue
            terms.append(token if next_token == "(" else operands.get(token, token))
        if open_indices:
            raise InputError("unmatched '('; check the parentheses")
        return _evaluate_terms(terms, true)


class RuleBuilder:
    """Builds the rules of one network, within shared limits on memory and work."""

    def __init__(
        self, node_indices: Mapping[str, int], max_table_degree: int = MAX_IN_DEGREE
    ) -> None:
        self._node_indices, self._max_table_degree = node_indices, max_table_degree
        self._row_count = self._work = 0

    def build_function(self, expression: Expression, node_count: int = 1) -> Rule | Diagram:
        """A table with its inputs in node order, or a diagram, that `node_count` nodes share."""
        if (degree := len(expression.names)) <= self._max_table_degree:
            self._row_count += 2**degree * node_count
            self._work += 2**degree * len(expression.tokens)
        is_within_budget = self._row_count <= MAX_ROWS and self._work <= MAX_WORK
        if degree > (self._max_table_degree if is_within_budget else MAX_MINIMISED_INPUTS):
            return expression.build_diagram(self._context)
        return expression.build_rule(sorted(expression.names, key=self._node_indices.__getitem__))

    @functools.cached_property
    def _context(self) -> "BddContext":
        from bn_controller.bdd import BddContext  # only wide rules need the library

        return BddContext()


def _check_pair(token: str, next_token: str) -> None:
    """Operands and operators must alternate. The parser alone would drop the b of `(a !b)`."""
    if next_token not in "&|!()," and not _OPERAND_PATTERN.fullmatch(next_token):
        raise InputError(f"unexpected {next_token!a}; rules contain names, 0, 1 and ! & | ( )")
    if next_token == "(" and is_name(token):
        if token.lower() not in _COUNTING_FUNCTIONS:
            known_names = ", ".join(_COUNTING_FUNCTIONS)
            raise InputError(f"unknown function '{token}'; use one of: {known_names}")
    elif token in "&|!(,":
        if next_token in "&|),":
            symbol = next_token if token == "(" else token
            raise InputError(f"an operand is missing next to '{symbol}'")
    elif next_token not in "&|),":
        raise InputError(f"an operator is missing between '{token}' and '{next_token}'; use & or |")


@functools.cache
def _build_columns(input_count: int) -> list[int]:
    rows = np.arange(2**input_count)
    return [pack_integer(rows >> shift & 1) for shift in reversed(range(input_count))]


def _evaluate_count(function: str, terms: list[_Term], true: _Operand) -> _Operand:
    groups = itertools.groupby(terms, lambda term: term == ",")
    operands = [list(group) for comma, group in groups if not comma]
    threshold = 0
    if function.startswith("sum"):
        last, *extra = operands.pop()
        if extra or not operands or not isinstance(last, str) or not last.isdecimal() or last[9:]:
            raise InputError(f"{function} takes operands and then an integer")
        threshold = int(last)
    counter = [true ^ true] * len(operands).bit_length()  # the number of ones, low bit first
    for operand in operands:
        carry = _evaluate_terms(operand, true)
        for position, digit in enumerate(counter):
            counter[position], carry = digit ^ carry, digit & carry
    result = true ^ true
    for one_count in range(len(operands) + 1):
        if _COUNTING_FUNCTIONS[function](one_count, len(operands), threshold):
            matches = (
                digit if one_count >> i & 1 else digit ^ true for i, digit in enumerate(counter)
            )
            result |= functools.reduce(operator.and_, matches)
    return result


def _evaluate_terms(terms: list[_Term], true: _Operand) -> _Operand:
    """Evaluate &, | and ! without recursion, since published rules nest deeply."""
    false = true ^ true
    tokens = []
    for position, term in enumerate(terms):
        if term == ",":
            raise InputError("unexpected ','; only functions such as maj(a, b, c) contain commas")
        if isinstance(term, str) and term not in (*_OPERATOR_TOKENS, "0", "1"):
            raise InputError(f"'{term}' is not a name, and the only constants are 0 and 1")
        token_type = _OPERATOR_TOKENS.get(term) if isinstance(term, str) else None
        operand = true if term == "1" else false if term == "0" else term
        tokens.append((token_type or boolean.TOKEN_SYMBOL, operand, position))

    # Each open operation has its remaining operands and its partial result.
    stack: list[tuple[type | None, Iterator[boolean.Expression], _Operand]] = []
    operation, operands, value = None, iter([_ALGEBRA.parse(tokens)]), false
    while True:
        node = next(operands, None)
        if node is not None and node.args:
            stack.append((operation, operands, value))
            operation, operands = type(node), iter(node.args)
            value = true if operation is boolean.AND else false
            continue
        if node is not None:
            operand = node.obj
        elif stack:
            operand = value ^ true if operation is boolean.NOT else value
            operation, operands, value = stack.pop()
        else:
            return value
        value = value & operand if operation is boolean.AND else value | operand


def remove_inessential_inputs(rule: Rule) -> Rule:
    """The same function over only the inputs that can change it, each listed once."""
    inputs = list(dict.fromkeys(rule.inputs))
    axes = [inputs.index(name) for name in rule.inputs]
    table = np.einsum(rule.table_tensor, axes, range(len(inputs)))
    for axis in reversed(range(len(inputs))):
        if np.array_equal(low := table.take(0, axis), table.take(1, axis)):
            table = low
            del inputs[axis]
    return Rule(tuple(inputs), format_table(table))


def format_expression(rule: Rule, minimise: bool = True) -> str:
    """An expression for a rule, with only `! & | ( ) 0 1`. `minimise` is shorter but slower."""
    inputs, table = remove_inessential_inputs(rule)
    return _build_template(table, minimise).format(*reversed(inputs))


@functools.lru_cache(maxsize=4096)
def _build_template(table: str, minimise: bool) -> str:
    """An expression in which `{i}` is the input that gives bit i of the row."""
    input_count = len(table).bit_length() - 1
    if len(set(table)) == 1:
        return table[0]
    if minimise and input_count <= MAX_MINIMISED_INPUTS:
        return _minimise_table(table, input_count)

    # Shannon expansion on the first input. A cofactor that implies the other needs no literal.
    first = f"{{{input_count - 1}}}"
    low, high = table[: len(table) // 2], table[len(table) // 2 :]
    if low == high:
        return _build_template(low, minimise)
    products = []
    for literal, half, other in ((f"!{first}", low, high), (first, high, low)):
        if "1" in half:
            remainder = _build_template(half, minimise)
            if not int(half, 2) & ~int(other, 2):
                products.append(remainder)
            else:
                remainder = f"({remainder})" if "|" in remainder else remainder
                products.append(literal if remainder == "1" else f"{literal} & {remainder}")
    return " | ".join(products)


def _minimise_table(table: str, input_count: int) -> str:
    import sympy  # slow to import, and only writing needs it

    symbols = sympy.symbols(f"x:{input_count}")
    form = sympy.SOPform(symbols[::-1], [row for row, bit in enumerate(table) if bit == "1"])
    products = [
        " & ".join(
            f"{{{bit}}}" if symbol in literals else f"!{{{bit}}}"
            for bit, symbol in reversed(list(enumerate(symbols)))
            if symbol in literals or ~symbol in literals
        )
        for literals in map(sympy.And.make_args, sympy.Or.make_args(form))
    ]
    products.sort(key=lambda product: (product.count("&"), product))
    return " | ".join(f"({p})" if "&" in p and len(products) > 1 else p for p in products)
