"""A `Network` as an SBML-qual document."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from typing import Any

from bn_controller.common.schema import InputError, require_type
from bn_controller.dot import compute_signs
from bn_controller.expressions import (
    MAX_MINIMISED_INPUTS,
    Expression,
    format_expression,
    quote_name,
    remove_inessential_inputs,
)
from bn_controller.network import Diagram, Network, Rule
from bn_controller.sbml.formula import build_math
from bn_controller.sbml.library import MAX_BYTES, import_libsbml

# Lower bounds on the output, with which an oversized network is refused before it is built.
_MIN_BYTES_PER_NODE, _MIN_BYTES_PER_OPERATOR = 450, 160

_XML_TEXT = re.compile("[\t\n\r -\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]+")
# XML normalises literal white space in attributes, and libSBML does not escape the & of "&amp;".
_NAME_ESCAPES = str.maketrans({"&": "&amp;", "\t": "&#9;", "\n": "&#10;", "\r": "&#13;"})
# By whether the input can activate its target, and whether it can inhibit it.
_SIGNS = {(True, False): "POSITIVE", (False, True): "NEGATIVE", (True, True): "DUAL"}


def to_sbml(network: Network) -> str:
    """An SBML Level 3 Version 1 document, with one species and one transition for each node."""
    require_type("network", network, Network, "a Network")
    libsbml = import_libsbml()
    for name in network.names:
        if not _XML_TEXT.fullmatch(name):
            raise InputError(f"node {name!a:.60}: SBML cannot store this name; rename the node")
    tokens_by_name = _tokenise_rules(network)
    identifiers = _assign_species_ids(network.names)

    document = libsbml.SBMLDocument(libsbml.SBMLNamespaces(3, 1, "qual", 1))
    document.setPackageRequired("qual", True)
    compartment = document.createModel().createCompartment()
    compartment.setId(_reserve_identifier("default", set(identifiers.values())))
    compartment.setConstant(True)
    compartment.setSize(1)
    compartment.setUnits("dimensionless")
    model = document.getModel().getPlugin("qual")
    min_byte_count = 0
    for name, rule in network.functions.items():
        species = model.createQualitativeSpecies()
        species.setId(identifiers[name])
        species.setName(name.translate(_NAME_ESCAPES))
        species.setCompartment(compartment.getId())
        species.setConstant(False)
        species.setMaxLevel(1)
        try:
            min_byte_count += _add_transition(model, name, rule, tokens_by_name[name], identifiers)
        except InputError as error:
            raise InputError(f"node {name!r:.60}: {error}") from None
        _check_size(min_byte_count, tokens_by_name)
    text: str = libsbml.writeSBMLToString(document)
    _check_size(len(text), tokens_by_name)
    return text


def _tokenise_rules(network: Network) -> dict[str, Sequence[str]]:
    tokens_by_name: dict[str, Sequence[str]] = {}
    min_byte_count = len(network) * _MIN_BYTES_PER_NODE
    for name, rule in network.functions.items():
        if isinstance(rule, Diagram):
            tokens: Sequence[str] = rule.tokens
        else:
            inputs, table = remove_inessential_inputs(rule)
            quoted_rule = Rule(tuple(map(quote_name, inputs)), table)
            text = format_expression(quoted_rule, minimise=len(inputs) <= MAX_MINIMISED_INPUTS)
            tokens = Expression(text).tokens
        tokens_by_name[name] = tokens
        min_byte_count += (tokens.count("&") + tokens.count("|")) * _MIN_BYTES_PER_OPERATOR
        _check_size(min_byte_count, tokens_by_name)
    return tokens_by_name


def _check_size(byte_count: int, tokens_by_name: Mapping[str, Sequence[str]]) -> None:
    if byte_count > MAX_BYTES:
        name = max(tokens_by_name, key=lambda name: len(tokens_by_name[name]))
        raise InputError(
            f"the SBML file would exceed the limit of {MAX_BYTES >> 20} MB; "
            f"use --format bnet, or shorten long rules such as that of {name!r:.60}"
        )


def _assign_species_ids(names: Sequence[str]) -> dict[str, str]:
    """A distinct SBML identifier for each name: the name itself if it is valid."""
    used_ids, identifiers = set(names), {}
    for node, name in enumerate(names):
        if name.isascii() and name.isidentifier():
            identifiers[name] = name
        else:
            suffix = re.sub(r"\W+", "_", name, flags=re.ASCII)
            identifiers[name] = _reserve_identifier(f"n{node}_{suffix}", used_ids)
    return identifiers


def _reserve_identifier(identifier: str, used_ids: set[str]) -> str:
    while identifier in used_ids:
        identifier += "_"
    used_ids.add(identifier)
    return identifier


def _add_transition(
    model: Any,
    name: str,
    rule: Rule | Diagram,
    tokens: Sequence[str],
    identifiers: Mapping[str, str],
) -> int:
    """Returns a lower bound on the transition's size in bytes."""
    libsbml, transition = import_libsbml(), model.createTransition()
    for source_name, sign in _list_input_signs(rule).items():
        source = transition.createInput()
        source.setQualitativeSpecies(identifiers[source_name])
        source.setTransitionEffect(libsbml.INPUT_TRANSITION_EFFECT_NONE)
        source.setSign(getattr(libsbml, f"INPUT_SIGN_{sign}"))
    output = transition.createOutput()
    output.setQualitativeSpecies(identifiers[name])
    output.setTransitionEffect(libsbml.OUTPUT_TRANSITION_EFFECT_ASSIGNMENT_LEVEL)
    is_constant = len(tokens) == 1 and tokens[0] in ("0", "1")
    transition.createDefaultTerm().setResultLevel(int(tokens[0]) if is_constant else 0)
    if is_constant:
        return 0
    math, min_byte_count = build_math(tokens, identifiers)
    term = transition.createFunctionTerm()
    term.setResultLevel(1)
    term.setMath(math)
    return min_byte_count


def _list_input_signs(rule: Rule | Diagram) -> dict[str, str]:
    """The suffix of libSBML's INPUT_SIGN_* for each name in the written expression."""
    signs = dict.fromkeys(rule.inputs if isinstance(rule, Diagram) else (), "UNKNOWN")
    with contextlib.suppress(InputError):  # past the diagrams' work limit, signs remain unknown
        for source, effects in compute_signs(rule):
            signs[source] = _SIGNS.get(effects, "UNKNOWN")
    return signs
