"""Reduces an SBML document to the elements and attributes that define the dynamics.

libSBML cannot be given a user's file directly. It overflows the stack on deep nesting, reads the
integer "1.5" as 1, and takes quadratic time in the number of errors that it logs, even harmless
ones such as Cell Collective's `essential` attribute on every input.
"""

import dataclasses
import re
from xml.parsers import expat
from xml.sax.saxutils import quoteattr

from bn_controller.common.schema import InputError
from bn_controller.network import MAX_NODES
from bn_controller.sbml.library import MAX_DEPTH

_QUAL_NAMESPACE = "http://www.sbml.org/sbml/level3/version1/qual/version1"
_MATHML_NAMESPACE = "http://www.w3.org/1998/Math/MathML"
_PACKAGE_NAMESPACE = re.compile(r"http://www\.sbml\.org/sbml/level3/version\d+/(\w+)/version\d+")
# Version 2 accepts all of version 1, and adds `implies`.
_ROOT_ATTRIBUTES = (
    ' xmlns="http://www.sbml.org/sbml/level3/version2/core" level="3" version="2"'
    f' xmlns:qual="{_QUAL_NAMESPACE}" qual:required="true"'
)

_OPERATORS = "and", "or", "not", "xor", "implies", "eq", "neq", "lt", "leq", "gt", "geq", "plus"
_OPERANDS = "apply", "ci", "cn", "true", "false", "piecewise"
_QUAL_CHILDREN = {
    "model": ("listOfQualitativeSpecies", "listOfTransitions"),
    "listOfQualitativeSpecies": ("qualitativeSpecies",),
    "listOfTransitions": ("transition",),
    "transition": ("listOfInputs", "listOfOutputs", "listOfFunctionTerms"),
    "listOfInputs": ("input",),
    "listOfOutputs": ("output",),
    "listOfFunctionTerms": ("defaultTerm", "functionTerm"),
}
_QUAL_TAGS = {tag for tags in _QUAL_CHILDREN.values() for tag in tags}
_CHILDREN = _QUAL_CHILDREN | {
    "sbml": ("model",),
    "functionTerm": ("math",),
    "piecewise": ("piece", "otherwise"),
    **dict.fromkeys(["math", "apply", "piece", "otherwise"], _OPERANDS),
}
_REPEATABLE_TAGS = {"qualitativeSpecies", "transition", "input", "output", "functionTerm"}
_CHILD_COUNTS = {"functionTerm": 1, "math": 1, "piece": 2, "otherwise": 1}

# Each attribute's valid values, and their description.
_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*"), "an identifier of ASCII letters, digits and _"
_LEVEL = re.compile(r"\+?[0-9]{1,9}"), "a non-negative integer"
_ATTRIBUTE_TYPES = {
    **dict.fromkeys(["id", "qualitativeSpecies"], _IDENTIFIER),
    **dict.fromkeys(["maxLevel", "initialLevel", "thresholdLevel", "resultLevel"], _LEVEL),
    "constant": (re.compile("true|false|0|1"), "true or false"),
}
# Each element's required attributes, and the optional ones that are kept.
_ATTRIBUTES = {
    "qualitativeSpecies": (("id", "constant"), ("name", "maxLevel", "initialLevel")),
    "input": (("qualitativeSpecies", "transitionEffect"), ("id", "thresholdLevel")),
    "output": (("qualitativeSpecies", "transitionEffect"), ()),
    "defaultTerm": (("resultLevel",), ()),
    "functionTerm": (("resultLevel",), ()),
}
_LOGICAL_EFFECTS = {"input": "none", "output": "assignmentLevel"}
_FIXED_ATTRIBUTES = {
    "sbml": _ROOT_ATTRIBUTES,
    "qualitativeSpecies": ' qual:compartment="default"',
    "math": f' xmlns="{_MATHML_NAMESPACE}"',
    "cn": ' type="integer"',
}
_INTEGER = re.compile(r"([+-]?[0-9]{1,9})(\.0*)?")


def filter_document(text: str) -> str:
    """The reduced document, in which each element keeps its line number."""
    parser = expat.ParserCreate(namespace_separator=" ")
    document_filter = _DocumentFilter(parser)
    try:
        parser.Parse(text, True)
    except expat.ExpatError as error:
        problem = expat.ErrorString(error.code)
        raise InputError(
            f"line {error.lineno}: not valid XML ({problem}); expected an intact SBML-qual file"
        ) from None
    except UnicodeEncodeError:
        raise InputError("not valid XML: the text contains a surrogate code point") from None
    except InputError as error:
        raise InputError(f"line {parser.CurrentLineNumber}: {error}") from None
    return "".join(document_filter.output)


@dataclasses.dataclass(slots=True)
class _OpenElement:
    tag: str
    is_mathml: bool
    child_tags: list[str] = dataclasses.field(default_factory=list)
    text_parts: list[str] = dataclasses.field(default_factory=list)


class _DocumentFilter:
    def __init__(self, parser: expat.XMLParserType) -> None:
        self.output = ['<?xml version="1.0" encoding="UTF-8"?>']
        self._parser, self._line_number = parser, 1
        self._stack: list[_OpenElement] = []
        self._skipped_depth = 0
        parser.buffer_text = True
        parser.StartDoctypeDeclHandler = self._reject_doctype
        parser.StartElementHandler = self._start_element
        parser.EndElementHandler = self._end_element
        parser.CharacterDataHandler = self._add_text

    def _reject_doctype(self, *_: object) -> None:
        raise InputError("a DOCTYPE is not part of SBML, and entities are not expanded; remove it")

    def _start_element(self, name: str, attributes: dict[str, str]) -> None:
        if len(self._stack) + self._skipped_depth >= MAX_DEPTH:
            raise InputError(f"elements are nested deeper than the limit of {MAX_DEPTH:,}")
        namespace, _, tag = name.rpartition(" ")
        if self._skipped_depth or self._is_ignored(namespace, tag):
            self._skipped_depth += 1
            return
        is_mathml = tag == "math" or bool(self._stack and self._stack[-1].is_mathml)
        if self._stack:
            _add_child(self._stack[-1], tag)
        else:
            _check_root(tag, attributes)
        if is_mathml or tag in _QUAL_TAGS:
            expected_namespace = _MATHML_NAMESPACE if is_mathml else _QUAL_NAMESPACE
            if namespace != expected_namespace:
                raise InputError(f"<{tag}> must be in the namespace {expected_namespace}")
        self._stack.append(_OpenElement(tag, is_mathml))
        line_breaks = "\n" * (self._parser.CurrentLineNumber - self._line_number)
        self._line_number += len(line_breaks)
        kept = _format_attributes(tag, attributes) if tag in _ATTRIBUTES else ""
        prefix = "qual:" if tag in _QUAL_TAGS else ""
        self.output.append(f"{line_breaks}<{prefix}{tag}{_FIXED_ATTRIBUTES.get(tag, '')}{kept}>")

    def _is_ignored(self, namespace: str, tag: str) -> bool:
        """Core SBML and optional packages cannot change a qualitative species."""
        if not self._stack or self._stack[-1].is_mathml:
            return False
        if self._stack[-1].tag in ("sbml", "model"):
            return namespace != _QUAL_NAMESPACE and tag != "model" and tag not in _QUAL_TAGS
        return tag in ("notes", "annotation")

    def _add_text(self, text: str) -> None:
        if not self._skipped_depth and not text.isspace():
            element = self._stack[-1]
            if element.tag in ("ci", "cn"):
                element.text_parts.append(text)
            elif element.is_mathml:
                raise InputError(f"unexpected text {text.strip()!r:.60} in <{element.tag}>")

    def _end_element(self, _: str) -> None:
        if self._skipped_depth:
            self._skipped_depth -= 1
            return
        element = self._stack.pop()
        tag, child_count = element.tag, len(element.child_tags)
        if child_count != (expected_count := _CHILD_COUNTS.get(tag, child_count)):
            raise InputError(f"<{tag}> has {child_count} child elements, not {expected_count}")
        if tag == "apply" and not child_count:
            raise InputError("<apply> has no operator")
        if tag == "piecewise" and element.child_tags != ["piece", "otherwise"]:
            raise InputError("<piecewise> must have one <piece> and then <otherwise>")
        if tag.startswith("listOf") and not child_count:  # libSBML logs an empty list as an error
            self.output[-1] = self.output[-1].partition("<")[0]
            return
        text = "".join(element.text_parts).strip()
        if tag == "ci" and not _IDENTIFIER[0].fullmatch(text):
            raise InputError(f"<ci> must contain {_IDENTIFIER[1]}, not {text!r:.60}")
        if tag == "cn":
            if not (match := _INTEGER.fullmatch(text)):
                raise InputError(f"<cn> must contain an integer level, not {text!r:.60}")
            text = match[1]
        self.output.append(f"{text}</{'qual:' if tag in _QUAL_TAGS else ''}{tag}>")


def _check_root(tag: str, attributes: dict[str, str]) -> None:
    if tag != "sbml":
        raise InputError(f"the root element is <{tag:.60}>, not <sbml>; export it as SBML-qual")
    for name, value in attributes.items():
        namespace, _, key = name.rpartition(" ")
        match = _PACKAGE_NAMESPACE.fullmatch(namespace)
        if match and match[1] != "qual" and key == "required" and value.strip() in ("true", "1"):
            raise InputError(f"the model requires the package '{match[1]}'; only qual is supported")


def _add_child(parent: _OpenElement, tag: str) -> None:
    is_operator = parent.tag == "apply" and not parent.child_tags
    allowed_tags = _OPERATORS if is_operator else _CHILDREN.get(parent.tag, ())
    if tag not in allowed_tags:
        advice = f"; expected one of: {', '.join(allowed_tags)}" if allowed_tags else ""
        raise InputError(f"<{tag:.60}> is not supported at this position in <{parent.tag}>{advice}")
    if not parent.is_mathml and tag not in _REPEATABLE_TAGS and tag in parent.child_tags:
        raise InputError(f"<{parent.tag}> has a second <{tag}>; keep one")
    parent.child_tags.append(tag)
    if tag == "qualitativeSpecies" and len(parent.child_tags) > MAX_NODES:
        raise InputError(f"more than the limit of {MAX_NODES:,} species")


def _format_attributes(tag: str, attributes: dict[str, str]) -> str:
    values = {}
    required_keys, optional_keys = _ATTRIBUTES[tag]
    keys = {key.lower(): key for key in (*required_keys, *optional_keys)}
    for name in sorted(attributes, key=len):  # qual:id takes precedence over id
        namespace, _, key = name.rpartition(" ")
        if namespace in ("", _QUAL_NAMESPACE) and key.lower() in keys:
            if key != keys[key.lower()]:
                raise InputError(f"<{tag}> has the attribute '{key}'; write {keys[key.lower()]}")
            values[key] = attributes[name] if key == "name" else attributes[name].strip()
    for key in required_keys:
        if key not in values:
            raise InputError(f"<{tag}> lacks the required attribute {key}")
    for key, value in values.items():
        if key in _ATTRIBUTE_TYPES and not _ATTRIBUTE_TYPES[key][0].fullmatch(value):
            raise InputError(
                f"<{tag}>: {key} must be {_ATTRIBUTE_TYPES[key][1]}, not {value!r:.60}"
            )
        if key == "transitionEffect" and value != _LOGICAL_EFFECTS[tag]:
            raise InputError(
                f"{tag} '{values['qualitativeSpecies']}' has the transitionEffect {value!r:.60}, "
                f"not '{_LOGICAL_EFFECTS[tag]}'; Petri nets are not supported"
            )
    return "".join(f" qual:{key}={quoteattr(value)}" for key, value in values.items() if value)
