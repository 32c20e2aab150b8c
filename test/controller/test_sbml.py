import itertools
import json
import operator
import shutil
import subprocess
import sys
import time
from pathlib import Path

import biodivine_aeon
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import run_bn_epuck

import bn_trainer
from bn_controller import Controller, InputError, Network, Rule
from bn_controller.bnet import load_network_file, parse_bnet, read_bnet, to_bnet
from bn_controller.expressions import Expression
from bn_controller.network import Diagram
from bn_controller.sbml import parse_sbml, read_sbml, to_sbml
from bn_trainer.analysis.dynamics import find_attractors

libsbml = pytest.importorskip("libsbml", reason="the extra sbml is not installed")

_CANDIDATES = [parent / "shared" / "models" for parent in Path(__file__).parents[2:]]
MODELS = next(filter(Path.is_dir, _CANDIDATES), Path("absent"))
EXPECTED = json.loads((MODELS / "expected.json").read_text())["models"] if MODELS.is_dir() else {}
COMPARISONS = {
    "eq": operator.eq,
    "neq": operator.ne,
    "lt": operator.lt,
    "leq": operator.le,
    "gt": operator.gt,
    "geq": operator.ge,
}


def parse_inline(text):
    return parse_bnet(text.replace("; ", "\n"))


def format_operand(operand):
    if isinstance(operand, int):
        return f'<cn type="integer"> {operand} </cn>'
    return operand if operand.startswith("<") else f"<ci> {operand} </ci>"


def format_apply(operator_name, *operands):
    return f"<apply><{operator_name}/>{''.join(map(format_operand, operands))}</apply>"


def format_species(key, **attributes):
    attributes = {"id": key, "compartment": "cell", "constant": "false"} | attributes
    text = " ".join(f'qual:{name}="{value}"' for name, value in attributes.items())
    return f"<qual:qualitativeSpecies {text}/>"


def format_input(species, **attributes):
    attributes = {"qualitativeSpecies": species, "transitionEffect": "none"} | attributes
    text = " ".join(f'qual:{name}="{value}"' for name, value in attributes.items())
    return f"<qual:input {text}/>"


def format_transition(outputs, *terms, default=0, inputs=""):
    """`outputs` holds species ids separated by spaces. A term is a resultLevel and its MathML."""
    output_text = "".join(
        f'<qual:output qual:qualitativeSpecies="{key}" qual:transitionEffect="assignmentLevel"/>'
        for key in outputs.split()
    )
    term_text = "" if default is None else f'<qual:defaultTerm qual:resultLevel="{default}"/>'
    for level, math in terms:
        term_text += (
            f'<qual:functionTerm qual:resultLevel="{level}">'
            f'<math xmlns="http://www.w3.org/1998/Math/MathML">{format_operand(math)}</math>'
            "</qual:functionTerm>"
        )
    return (
        f"<qual:transition><qual:listOfInputs>{inputs}</qual:listOfInputs>"
        f"<qual:listOfOutputs>{output_text}</qual:listOfOutputs>"
        f"<qual:listOfFunctionTerms>{term_text}</qual:listOfFunctionTerms></qual:transition>"
    )


def format_document(species, *transitions):
    """The species are on line 3, and the transitions on line 4."""
    elements = (
        item if item.startswith("<") else format_species(item, maxLevel=1) for item in species
    )
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n'
        '<sbml xmlns="http://www.sbml.org/sbml/level3/version1/core" level="3" version="1" '
        'xmlns:qual="http://www.sbml.org/sbml/level3/version1/qual/version1" qual:required="true">'
        f"<model>\n<qual:listOfQualitativeSpecies>{''.join(elements)}"
        f"</qual:listOfQualitativeSpecies>\n<qual:listOfTransitions>{''.join(transitions)}"
        "</qual:listOfTransitions>\n</model></sbml>\n"
    )


def format_condition_document(math):
    return format_document("abc", format_transition("a", (1, math)))


def assert_same_dynamics(network, expected):
    """Compare successors: of all states up to 8 nodes, and of 300 random ones above."""
    assert network.names == expected.names
    if len(network) <= 8:
        states = list(itertools.product((0, 1), repeat=len(network)))
    else:
        rng = np.random.default_rng(0)
        states = rng.random((300, len(network))) < rng.random((300, 1))
    for state in states:
        assert network.step(state).tolist() == expected.step(state).tolist()


def assert_round_trip(network):
    text = to_sbml(network)
    document = libsbml.readSBMLFromString(text)
    document.checkConsistency()
    errors = (document.getError(i) for i in range(document.getNumErrors()))
    assert [error.getMessage() for error in errors] == []
    assert_same_dynamics(result := parse_sbml(text), network)
    return result


def get_signs(text):
    document = libsbml.readSBMLFromString(text)
    return {
        (source.getQualitativeSpecies(), transition.getOutput(0).getQualitativeSpecies()): (
            source.getSign()
        )
        for transition in document.getModel().getPlugin("qual").getListOfTransitions()
        for source in transition.getListOfInputs()
    }


def list_periods_and_basins(network):
    return sorted([attractor.period, attractor.basin] for attractor in find_attractors(network))


@pytest.mark.skipif(not EXPECTED, reason="the published models are absent")
@pytest.mark.parametrize("name", EXPECTED)
def test_published_model_has_same_attractors_after_round_trip(name):
    network = read_bnet(MODELS / name)
    result = assert_round_trip(network)
    assert to_bnet(result) == to_bnet(network)
    if expected := EXPECTED[name]["attractors"]:
        assert list_periods_and_basins(result) == expected
    else:
        summaries = [bn_trainer.inspect(model, samples=100) for model in (result, network)]
        assert summaries[0]["attractors"] == summaries[1]["attractors"]


@pytest.mark.parametrize(
    "condition", [("geq", "a", "t"), ("gt", "a", 0), ("neq", "a", 0), ("leq", 1, "a")]
)
def test_thresholds_by_input_id_and_inequalities_give_period_four(condition):
    text = format_document(
        "ab",
        format_transition("a", (1, format_apply("lt", "b", 1)), inputs=format_input("b")),
        format_transition(
            "b", (1, format_apply(*condition)), inputs=format_input("a", id="t", thresholdLevel=1)
        ),
    )
    assert parse_sbml(text) == parse_inline("a, !b; b, a")
    assert list_periods_and_basins(parse_sbml(text)) == [[4, 4]]


def test_inhibition_is_exported_as_negative():
    network = parse_inline("a, !b; b, a")
    assert get_signs(to_sbml(network)) == {
        ("b", "a"): libsbml.INPUT_SIGN_NEGATIVE,
        ("a", "b"): libsbml.INPUT_SIGN_POSITIVE,
    }
    assert assert_round_trip(network) == network


@pytest.mark.parametrize("extra_count", [0, 25])
def test_signs_follow_function_and_not_expression(extra_count):
    extra = "".join(f" | x{i}" for i in range(extra_count))
    signs = get_signs(to_sbml(parse_bnet(f"y, a & !b | !a & c | !(d & !e) | (f & !f){extra}")))
    assert [signs[name, "y"] for name in "abcde"] == [
        getattr(libsbml, f"INPUT_SIGN_{sign}")
        for sign in ("DUAL", "NEGATIVE", "POSITIVE", "NEGATIVE", "POSITIVE")
    ]
    assert signs.get(("f", "y")) == (libsbml.INPUT_SIGN_UNKNOWN if extra_count else None)


@pytest.mark.parametrize("name", COMPARISONS)
def test_comparison_matches_integer_arithmetic_in_either_operand_order(name):
    inputs = format_input("a", id="t0", thresholdLevel=0) + format_input(
        "a", id="t1", thresholdLevel=1
    )
    for operands in itertools.product(["a", "b", "t0", "t1", -1, 0, 1, 2], repeat=2):
        transition = format_transition("a", (1, format_apply(name, *operands)), inputs=inputs)
        network = parse_sbml(format_document("ab", transition))
        for a, b in itertools.product((0, 1), repeat=2):
            values = [{"a": a, "b": b, "t0": 0, "t1": 1}.get(item, item) for item in operands]
            assert network.step([a, b])[0] == COMPARISONS[name](*values), operands


@pytest.mark.parametrize(
    ("math", "expected"),
    [
        (format_apply("and", "a", "b", "c"), "a & b & c"),
        (format_apply("or", "a", format_apply("not", "b")), "a | !b"),
        (format_apply("not", format_apply("not", format_apply("or", "a", "b"))), "a | b"),
        (format_apply("xor", "a", "b", "c"), "sumis(a, b, c, 1) | a & b & c"),
        (format_apply("implies", format_apply("eq", "b", 0), "c"), "b | c"),
        (format_apply("and", "<true/>", "b"), "b"),
        (format_apply("or", "<false/>", 0, "c"), "c"),
        (format_apply("and"), "1"),
        (format_apply("or"), "0"),
        (format_apply("xor", "b"), "b"),
        (format_apply("leq", "a", "b", "c"), "(!a | b) & (!b | c)"),
        (format_apply("geq", format_apply("plus", "a", "b", "c"), 2), "maj(a, b, c)"),
        (format_apply("eq", "b", "<cn>1.0</cn>"), "b"),
        ("<true/>", "1"),
        ("c", "c"),
    ],
)
def test_mathml_operator_gives_expected_function(math, expected):
    network = parse_sbml(format_condition_document(math))
    assert_same_dynamics(network, parse_inline(f"a, {expected}; b, b; c, c"))


@pytest.mark.parametrize(
    ("default", "terms", "expected"),
    [
        (0, [], "0"),
        (1, [], "1"),
        (1, [(0, "b")], "!b"),
        (1, [(1, "b")], "1"),
        (0, [(1, "b"), (1, "c")], "b | c"),
        (1, [(0, "b"), (0, "c")], "!b & !c"),
        (0, [(0, format_apply("not", "b")), (1, format_apply("and", "b", "c"))], "b & c"),
        (1, [(0, format_apply("not", "b")), (1, format_apply("and", "b", "c"))], "b"),
        (None, [], "a"),
    ],
)
def test_function_terms_combine_with_default_term(default, terms, expected):
    network = parse_sbml(format_document("abc", format_transition("a", *terms, default=default)))
    assert_same_dynamics(network, parse_inline(f"a, {expected}; b, b; c, c"))


def test_outputs_of_one_transition_share_its_rule():
    network = parse_sbml(format_document("abc", format_transition("a b", (1, "c"))))
    assert network == parse_inline("a, c; b, c; c, c")


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"constant": "true"}, "a"),
        ({"constant": "true", "initialLevel": 1}, "1"),
        ({"constant": "true", "initialLevel": 0, "maxLevel": 0}, "0"),
        ({"initialLevel": 1}, "a"),
        ({}, "a"),
    ],
)
def test_species_without_transition_is_input_or_constant(attributes, expected):
    network = parse_sbml(format_document([format_species("a", **attributes)]))
    assert network == parse_bnet(f"a, {expected}")


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["NAD(P)H", "", "p53"], ("NAD(P)H", "b", "p53")),
        (["x", "x", "y"], ("a", "b", "y")),
        (["x", "x", "a"], ("a", "b", "c")),
    ],
)
def test_node_takes_species_name_if_unique(labels, expected):
    species = [format_species(key, name=name) for key, name in zip("abc", labels, strict=True)]
    assert parse_sbml(format_document(species)).names == expected


def test_annotations_layout_and_unknown_attributes_are_ignored():
    inputs = format_input("b", sign="mixed", essential="true")
    text = format_document("ab", format_transition("a", (1, "b"), inputs=inputs))
    text = text.replace(
        "<model>", '<model><x:listOfLayouts xmlns:x="urn:x"><x:y/></x:listOfLayouts>'
    )
    text = text.replace("<qual:transition>", "<qual:transition><notes><p>a</p></notes><!-- c -->")
    assert parse_sbml(text) == parse_inline("a, b; b, b")
    assert parse_sbml(text.replace("qual:", "q:").replace("xmlns:qual", "xmlns:q")) == parse_sbml(
        text
    )


@pytest.mark.parametrize(
    ("attributes", "transition"),
    [
        ({"maxLevel": 2}, ""),
        ({"initialLevel": 2}, ""),
        ({}, format_transition("s1", (2, "a"))),
        ({"maxLevel": 1}, format_transition("s1", default=2)),
        ({}, format_transition("a", (1, format_apply("leq", 2, "s1")))),
        ({}, format_transition("a", inputs=format_input("s1", thresholdLevel=2))),
    ],
)
def test_multi_valued_species_is_refused_by_name(attributes, transition):
    text = format_document(["a", format_species("s1", name="Cro", **attributes)], transition)
    with pytest.raises(InputError, match=r"species 'Cro' \(id s1\) is multi-valued"):
        parse_sbml(text)


VALID_DOCUMENT = format_document("ab", format_transition("a", (1, "b"), inputs=format_input("b")))
INVALID_DOCUMENTS = {
    "not valid XML .no element found": "",
    "line 4: not valid XML": VALID_DOCUMENT[:-40],
    "root element is <gxl>": "<gxl/>",
    "no qualitative species": '<sbml level="2"><model><listOfSpecies/></model></sbml>',
    "SBML-qual is required": "<sbml/>",
    "line 1: a DOCTYPE": '<!DOCTYPE sbml [<!ENTITY e SYSTEM "absent.txt">]><sbml>&e;</sbml>',
    "requires the package 'comp'": VALID_DOCUMENT.replace(
        "<sbml ",
        '<sbml xmlns:c="http://www.sbml.org/sbml/level3/version1/comp/version1" c:required="true" ',
    ),
    "must be in the namespace": VALID_DOCUMENT.replace("qual:listOfTrans", "listOfTrans"),
    "<functionterm> is not supported": VALID_DOCUMENT.replace("functionTerm", "functionterm"),
    "write maxLevel": VALID_DOCUMENT.replace("maxLevel", "maxlevel"),
    "line 3: .* lacks the required attribute constant": VALID_DOCUMENT.replace("constant", "x"),
    "resultLevel must be a non-negative integer": format_document(
        "a", format_transition("a", default=-1)
    ),
    "'b' .*'consumption'.*Petri": VALID_DOCUMENT.replace('"none"', '"consumption"'),
    "'a' .*'production'.*Petri": VALID_DOCUMENT.replace("assignmentLevel", "production"),
    "a second <defaultTerm>": VALID_DOCUMENT.replace(
        "<qual:defaultTerm", '<qual:defaultTerm qual:resultLevel="1"/><qual:defaultTerm'
    ),
    "line 3: two species have the id 'a'": format_document("aa"),
    "line 4: 'z' is not the id": format_document("a", format_transition("z")),
    "has no output": format_document("a", format_transition("")),
    "'a' is an output twice": format_document("a", *[format_transition("a")] * 2),
    "'a' is constant": VALID_DOCUMENT.replace('"false"', '"true"'),
    "has maxLevel 0 but resultLevel 1": VALID_DOCUMENT.replace('maxLevel="1"', 'maxLevel="0"'),
    "'a'.* no defaultTerm": format_document("a", format_transition("a", (1, "a"), default=None)),
    "not fully defined": format_document(
        "a", format_transition("a", default=None, inputs=format_input("a"))
    ),
    "can both apply": format_document("ab", format_transition("a", (1, "a"), (0, "b"))),
    "'t' .* no thresholdLevel": format_document(
        "a",
        format_transition(
            "a", (1, format_apply("geq", "a", "t")), inputs=format_input("a", id="t")
        ),
    ),
    "threshold 't' is not a condition": format_document(
        "a", format_transition("a", (1, "t"), inputs=format_input("a", id="t", thresholdLevel=1))
    ),
    "id 'a' of an input": format_document(
        "a", format_transition("a", inputs=format_input("a", id="a"))
    ),
    "line 4: transition of species 'a': 'z' is not a species": format_condition_document("z"),
    "<times> is not supported": format_condition_document(format_apply("times", "a", "b")),
    "<not> has 2 operands": format_condition_document(format_apply("not", "a", "b")),
    "<eq> has 1 operands": format_condition_document(format_apply("eq", "a")),
    "a sum, is not a condition": format_condition_document(format_apply("plus", "a", "b")),
    "integer level, not '1.5'": format_condition_document('<cn type="integer">1.5</cn>'),
    "<math> has 2 child elements": format_condition_document("<true/><false/>"),
    "unexpected text 'b'": format_condition_document("<apply><or/><ci>a</ci>b</apply>"),
    "<apply> has no operator": format_condition_document("<apply/>"),
    "deeper than the limit of 2,000": format_condition_document(
        "<apply><not/>" * 100_000 + "<true/>" + "</apply>" * 100_000
    ),
}


@pytest.mark.parametrize("message", INVALID_DOCUMENTS)
def test_invalid_document_is_refused_with_cause(message):
    with pytest.raises(InputError, match=rf"^model\.sbml: .*{message}"):
        parse_sbml(INVALID_DOCUMENTS[message], "model.sbml")


def test_input_past_size_limits_is_refused(monkeypatch):
    with pytest.raises(InputError, match="limit of 64 MB"):
        parse_sbml(" " * (64 * 2**20 + 1))
    monkeypatch.setattr("bn_controller.sbml.xml_filter.MAX_NODES", 2)
    with pytest.raises(InputError, match="limit of 2 species"):
        parse_sbml(format_document("abc"))


def test_output_past_size_limit_is_refused():
    parity = "".join(str(row.bit_count() % 2) for row in range(2**19))
    names = tuple(f"x{i}" for i in range(19))
    network = Network({name: Rule((), "0") for name in names} | {"y": Rule(names, parity)})
    with pytest.raises(InputError, match=r"limit of 64 MB.*'y'"):
        to_sbml(network)


@pytest.mark.parametrize(
    ("depth", "rule_count", "message"), [(2_500, 1, "'y0'.*nested deeper"), (1_900, 8, "64 MB")]
)
def test_deeply_nested_output_is_refused(depth, rule_count, message):
    rule = "".join(f"(x{i % 22} {'&|'[i % 2]} " for i in range(depth)) + "x0" + ")" * depth
    network = parse_bnet("\n".join(f"y{i}, {rule}" for i in range(rule_count)))
    with pytest.raises(InputError, match=message):
        to_sbml(network)


def test_nesting_below_limit_is_read():
    math = "<apply><not/>" * 1_989 + "<ci>b</ci>" + "</apply>" * 1_989
    assert parse_sbml(format_condition_document(math)).rules["a"] == Rule(("b",), "10")


def test_reading_time_is_linear_in_operand_count():
    def measure_seconds(operand_count):
        text = format_condition_document(format_apply("or", *["b"] * operand_count))
        start = time.process_time()
        parse_sbml(text)
        return time.process_time() - start

    assert measure_seconds(40_000) < 30 * measure_seconds(4_000)


@pytest.mark.parametrize("k", [0, 1, 3, 8])
def test_random_network_survives_round_trip(k):
    assert_round_trip(Network.random(9, k, "chaotic", seed=k))


NAMES = [
    *[
        "4EBP",
        "a.b",
        "NAD(P)H",
        "a b",
        "a_b",
        "n0_4EBP",
        "β",
        "核",
        "🧬",
        "true",
        "1",
        "pi",
        "time",
    ],
    *[
        "default",
        "maj",
        "<b>",
        "a&b",
        "&amp;",
        "&#38;",
        "&#x41;",
        '"',
        "'",
        "{0}",
        "%41",
        " a\t\r\n",
    ],
]


def test_names_survive_round_trip():
    rules = {name: Rule((NAMES[i - 1], NAMES[i - 2]), "0010") for i, name in enumerate(NAMES)}
    assert_round_trip(Network(rules))


@given(st.text(st.characters(min_codepoint=32, max_codepoint=0xD7FF), min_size=1))
def test_any_printable_name_survives_round_trip(name):
    network = Network({name: Rule((name,), "10")})
    assert parse_sbml(to_sbml(network)) == network


@pytest.mark.parametrize("name", ["", "a\0", "\x1b", "\ud800"])
def test_name_that_xml_cannot_store_is_refused(name):
    with pytest.raises(InputError, match="cannot store this name"):
        to_sbml(Network({name: Rule((), "0")}))


@pytest.mark.parametrize(
    "template",
    [
        "any({0})",
        "!all({0}, 1) & (x0 | !!x1 | 0)",
        "maj({0})",
        "sumgt({0}, !x0, x1 & x2, 1, 12)",
        "sumlt({0}, 9) | sumis(x0, !x1, 1) & sumis(x2, 0) & !sumis(x3, 2)",
        "MAJ(any({0}), maj(x0, x1, !x2), x3)",
    ],
)
@pytest.mark.parametrize("input_count", [21, 40])
def test_wide_rule_survives_round_trip(template, input_count):
    network = parse_bnet("y, " + template.format(", ".join(f"x{i}" for i in range(input_count))))
    result = assert_round_trip(network)
    assert isinstance(result.functions["y"], Diagram)
    assert_same_dynamics(parse_bnet(to_bnet(result)), network)
    assert_round_trip(result)


def test_long_operand_list_survives_round_trip():
    operands = [f"x{i % 21} & !x{i % 8} & x{i % 5} & x{i % 11}" for i in range(513)]
    assert_round_trip(parse_bnet(f"y, {' | '.join(operands)}"))


def test_wide_rule_over_arbitrary_names_can_be_analysed_and_exported():
    species = [format_species(f"s{i}", name=f"{i} (a|b)") for i in range(40)]
    math = format_apply("gt", format_apply("plus", *(f"s{i}" for i in range(1, 40))), 19)
    network = parse_sbml(format_document(species, format_transition("s0", (1, math))))
    rule = network.functions["0 (a|b)"]
    assert tuple(Expression(" ".join(rule.tokens)).names) == rule.inputs
    assert find_attractors(network, samples=10).fixed_point_count == 2**39
    assert parse_bnet(to_bnet(network)).functions["n_0__a_b_"].vertices == rule.vertices
    assert_round_trip(network)


def test_bnet_reader_refuses_quoted_names_and_xml():
    with pytest.raises(InputError, match="unexpected '\"'"):
        parse_bnet('a, "b"')
    with pytest.raises(InputError, match="this is an XML document"):
        parse_bnet(VALID_DOCUMENT)


INTERCHANGE_RULES = "a, !b & c | d; b, a & !c | !a & c; c, c; d, 0; e, 1; f, e & !f"


def test_aeon_reads_output_and_writes_readable_input():
    network = parse_inline(INTERCHANGE_RULES)
    reference = biodivine_aeon.BooleanNetwork.from_sbml(to_sbml(network))
    assert_same_dynamics(parse_sbml(reference.to_sbml()), network)


def test_boolnet_reads_output_and_writes_readable_input(tmp_path):
    check = ["Rscript", "-e", "library(BoolNet); library(XML)"]
    if not shutil.which("Rscript") or subprocess.run(check, capture_output=True).returncode:
        pytest.skip("R with BoolNet and XML is not installed")
    network = parse_inline(INTERCHANGE_RULES)
    (tmp_path / "in.sbml").write_text(to_sbml(network))
    script = 'library(BoolNet); toSBML(loadSBML("in.sbml"), "out.sbml")'
    subprocess.run(["Rscript", "-e", script], cwd=tmp_path, check=True, timeout=120)
    assert_same_dynamics(read_sbml(tmp_path / "out.sbml"), network)


@pytest.mark.parametrize("name", ["model.sbml", "model.XML", "model.txt"])
def test_file_is_recognised_by_content(tmp_path, name):
    (path := tmp_path / name).write_text(VALID_DOCUMENT, encoding="utf-8-sig", newline="\r\n")
    assert load_network_file(path) == parse_inline("a, b; b, b")
    assert bn_trainer.inspect(path)["fixed_point_count"] == 2


def test_commands_export_and_inspect_sbml(tmp_path):
    path = tmp_path / "controller.sbml"
    assert run_bn_epuck("export", "obstacle_avoidance", "--out", path).returncode == 0
    network = Controller.load("obstacle_avoidance").network
    assert_same_dynamics(read_sbml(path), network)
    summary = json.loads(run_bn_epuck("inspect", path, "--json").stdout)
    assert summary["attractors"] == bn_trainer.inspect(network)["attractors"]
    path.write_text(format_document([format_species("Cro", maxLevel=3)]))
    result = run_bn_epuck("export", path, "--format", "bnet")
    assert result.returncode == 2
    assert result.stderr.startswith(f"error: {path}: line 3: species 'Cro' is multi-valued")


def test_missing_library_error_names_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "libsbml", None)
    with pytest.raises(InputError, match=r"\[sbml\]"):
        parse_sbml(VALID_DOCUMENT)
    with pytest.raises(InputError, match=r"\[sbml\]"):
        to_sbml(parse_bnet("a, a"))


def test_library_is_not_imported_until_needed():
    code = "import sys, bn_controller.bnet, bn_controller.sbml; sys.exit('libsbml' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
