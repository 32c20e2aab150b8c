"""The .bnet format of BoolNet, pyboolnet and AEON: one `target, expression` per line."""

import contextlib
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from bn_controller.common.files import (
    CONTROLLER_FORMAT,
    TASK_FORMAT,
    XML_FORMAT,
    detect_format,
    expand_user_path,
    read_text,
)
from bn_controller.common.schema import InputError, require_type
from bn_controller.controller import Controller
from bn_controller.expressions import (
    KEYWORDS,
    NAME_PATTERN,
    Expression,
    RuleBuilder,
    format_expression,
    is_name,
    quote_name,
)
from bn_controller.network import MAX_IN_DEGREE, MAX_NODES, Diagram, Network, Rule

MAX_BYTES = 16 * 2**20

_STANDARD_HEADER = re.compile(r"targets\s*,\s*(factors|functions)(\s*,\s*probabilities)?", re.I)
_HEADER = re.compile(
    r"(target|node|gene|name|variable)s?\s*,\s*(factor|function|rule|expression|formula)s?", re.I
)
_TWO_WORDS = re.compile(r"[^\W\d_]{3,}\s*,\s*[^\W\d_]{3,}")
# Keywords of some parser of the format. BoolNet evaluates rules as R.
_RESERVED_WORDS = {word.lower() for word in KEYWORDS} | set(
    "targets if else for in while repeat break next function na nan inf null".split()  # noqa: SIM905
)


def load_network_file(path: str | Path) -> Network | Controller:
    """A .bnet or SBML-qual file's network, or a controller as `Controller.load` resolves it."""
    path = expand_user_path(path)
    if path.is_dir() or not path.exists() or path.suffix.lower() == ".json":
        return Controller.load(path)
    text = read_text(path)  # once, since the path may be a pipe
    if (file_format := detect_format(text)) == CONTROLLER_FORMAT:
        return Controller.from_json(text, path)
    if file_format == XML_FORMAT or path.suffix.lower() in (".sbml", ".xml"):
        from bn_controller.sbml import parse_sbml

        return parse_sbml(text, path)
    return parse_bnet(text, path)


def get_network(source: Network | Controller) -> Network:
    return source.network if isinstance(source, Controller) else source


def read_bnet(path: str | Path) -> Network:
    return parse_bnet(read_text(path, MAX_BYTES), path)


def parse_bnet(text: str, source: object = "bnet") -> Network:
    """Nodes keep the file's order. Names without a rule follow, and keep their values."""
    require_type("text", text, str, "a str")
    if len(text) > MAX_BYTES:
        raise InputError(f"{source}: larger than the limit of {MAX_BYTES >> 20} MB")
    if (file_format := detect_format(text)) in (CONTROLLER_FORMAT, TASK_FORMAT, XML_FORMAT):
        raise InputError(f"{source}: this is {file_format}, but a .bnet network is required")
    stripped = (line.partition("#")[0].strip().rstrip(",; \t") for line in text.split("\n"))
    lines = [(number, line) for number, line in enumerate(stripped, 1) if line]
    if lines:
        with _locate_errors(source, lines[0][0]):
            if _is_header(lines[0][1], [line for _, line in lines[1:]]):
                del lines[0]
    if not lines:
        raise InputError(f"{source}: contains no rules; write one `target, expression` per line")

    line_numbers: dict[str, int] = {}
    expressions: dict[str, Expression] = {}
    for number, line in lines:
        with _locate_errors(source, number):
            if number > lines[0][0] and _STANDARD_HEADER.fullmatch(line):
                raise InputError(f"the header '{line}' follows a rule; remove it")
            target, parsed = _parse_line(line)
            if (previous := line_numbers.setdefault(target, number)) != number:
                raise InputError(f"'{target}' already has a rule on line {previous}; keep one")
            expressions[target] = parsed
            if len(expressions) > MAX_NODES:
                raise InputError(f"more than the limit of {MAX_NODES:,} nodes")

    input_names = (name for parsed in expressions.values() for name in parsed.names)
    order = {name: node for node, name in enumerate(dict.fromkeys([*expressions, *input_names]))}
    rules: dict[str, Rule | Diagram] = {name: Rule.create_identity(name) for name in order}
    builder = RuleBuilder(order, MAX_IN_DEGREE)
    for target, parsed in expressions.items():
        with _locate_errors(source, line_numbers[target]):
            rules[target] = builder.build_function(parsed)
    return Network(rules)


def _is_header(line: str, other_lines: list[str]) -> bool:
    """Whether the first `line` holds column titles rather than the rule `target, source`."""
    is_standard = _STANDARD_HEADER.fullmatch(line)
    if not (is_standard or _TWO_WORDS.fullmatch(line)):
        return False
    target, source, *probabilities = (word.strip() for word in line.split(","))
    if not (probabilities or is_name(source)):
        return False  # the source is the constant true or false
    has_rule = any(other.partition(",")[0].strip() == target for other in other_lines)
    uses_target, uses_source = (
        any(name in other and name in NAME_PATTERN.findall(other) for other in other_lines)
        for name in (target, source)
    )
    if is_standard and (probabilities or has_rule or not uses_target):
        return True
    if is_standard or _HEADER.fullmatch(line):
        if has_rule or not (uses_target or uses_source):
            return True
        if uses_target and uses_source:
            return False
    elif uses_target or uses_source or not other_lines:
        return False
    raise InputError(
        f"'{line}' is ambiguous; remove it if it is a header, "
        f"or write `{target}, ({source})` if it is a rule"
    )


@contextlib.contextmanager
def _locate_errors(source: object, line_number: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: line {line_number}: {error!s:.300}") from None


def _parse_line(line: str) -> tuple[str, Expression]:
    target, comma, text = (part.strip() for part in line.partition(","))
    if not comma:
        raise InputError(f"expected `target, expression`, not '{line:.60}'")
    if not is_name(target):
        raise InputError(f"'{target:.60}' cannot name a node; rename it with letters, digits, _")
    if '"' in text:  # quoted names are not part of the format
        raise InputError("unexpected '\"'; rules contain names, 0, 1 and ! & | ( )")
    return target, Expression(text)


def to_bnet(network: Network) -> str:
    """Text that the common tools parse identically. Names that they would reject are changed."""
    require_type("network", network, Network, "a Network")
    names = assign_identifiers(network.names)
    identifiers_by_token = {quote_name(old): new for old, new in names.items()}
    lines = ["targets, factors"]
    lines += [f"# {new} was {old!a}" for old, new in names.items() if new != old]
    for name, rule in network.functions.items():
        if isinstance(rule, Diagram):
            tokens = (  # a name before '(' is a function's
                token if next_token == "(" else identifiers_by_token.get(token, token)
                for token, next_token in itertools.pairwise([*rule.tokens, ""])
            )
            text = re.sub(r"([&|])", r" \1 ", "".join(tokens)).replace(",", ", ")
        else:
            text = format_expression(Rule(tuple(map(names.__getitem__, rule.inputs)), rule.table))
        lines.append(f"{names[name]}, {text}")
    return "\n".join(lines) + "\n"


def assign_identifiers(names: Sequence[str]) -> dict[str, str]:
    """A distinct plain identifier for each name: the name itself if it is valid."""
    used_names, identifiers = set(names), {}
    for name in names:
        identifier = re.sub(r"\W", "_", name, flags=re.ASCII)
        if not identifier[:1].isalpha() or identifier.lower() in _RESERVED_WORDS:
            identifier = f"n_{identifier}"
        while identifier != name and identifier in used_names:
            identifier += "_"
        used_names.add(identifier)
        identifiers[name] = identifier
    return identifiers
