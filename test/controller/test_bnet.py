import json
import shutil
import subprocess
from pathlib import Path

import biodivine_aeon
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import CASES, run_bn_epuck

from bn_controller import Controller, Coupling, InputError, Network, Rule
from bn_controller.bnet import load_network_file, parse_bnet, read_bnet, to_bnet
from bn_controller.dot import to_dot
from bn_controller.expressions import remove_inessential_inputs
from bn_trainer.analysis.dynamics import find_attractors, pin_nodes

_CANDIDATES = [parent / "shared" / "models" for parent in Path(__file__).parents[2:]]
MODELS = next(filter(Path.is_dir, _CANDIDATES), Path("absent"))
EXPECTED = json.loads((MODELS / "expected.json").read_text())["models"] if MODELS.is_dir() else {}


def parse_inline(text):
    return parse_bnet(text.replace("; ", "\n"))


def list_periods_and_basins(network):
    return sorted((attractors.period, attractors.basin) for attractors in find_attractors(network))


def normalise_functions(network):
    """Each node's function, independent of the order and number of its written inputs."""
    result = []
    for inputs, table in map(remove_inessential_inputs, network.rules.values()):
        nodes = [network.index[name] for name in inputs]
        cube = np.array(list(table)).reshape([2] * len(nodes)).transpose(np.argsort(nodes))
        result.append((sorted(nodes), "".join(cube.ravel())))
    return result


@pytest.mark.skipif(not EXPECTED, reason="the published models are absent")
@pytest.mark.parametrize("name", EXPECTED)
def test_published_model_has_reference_attractors(name):
    network, expected = read_bnet(MODELS / name), EXPECTED[name]
    assert len(network) == expected["nodes"]
    assert normalise_functions(parse_bnet(to_bnet(network))) == normalise_functions(network)
    if expected["attractors"]:
        assert [list(pair) for pair in list_periods_and_basins(network)] == expected["attractors"]
    sample = find_attractors(network, samples=100)
    reference = biodivine_aeon.BooleanNetwork.from_bnet(to_bnet(network)).infer_valid_graph()
    fixed_points = biodivine_aeon.FixedPoints.symbolic(biodivine_aeon.AsynchronousGraph(reference))
    assert (sample.basins.sum(), sample.fixed_point_count) == (100, fixed_points.cardinality())


@pytest.mark.parametrize(
    ("text", "pins", "expected"),
    [
        ("x, 1; y, x; z, y", {}, [("111", 1, 8)]),
        ("x, x; y, x; z, y", {}, [("000", 1, 4), ("111", 1, 4)]),
        (
            "W, W; Y, Y; Z, W; X, Y & Z",
            {"Z": 0},
            [(state, 1, 4) for state in ("0000", "0100", "1000", "1100")],
        ),
        ("a, 1; b, a", {}, [("11", 1, 4)]),
        ("A, A; B, A | B; C, B | C", {"A": 1}, [("111", 1, 8)]),
        (
            "A, A; B, A | B; C, B | C",
            {},
            [("000", 1, 1), ("001", 1, 1), ("011", 1, 2), ("111", 1, 4)],
        ),
        ("Targets, Factors; a, b; b, a", {}, [("00", 1, 1), ("10", 2, 2), ("11", 1, 1)]),
        ("a, a && b; b, b", {}, [("00", 1, 2), ("01", 1, 1), ("11", 1, 1)]),
        ("a, a; b, a & !b", {}, [("00", 1, 2), ("10", 2, 2)]),
    ],
)
def test_attractors_are_correct_for_constants_pins_and_self_loops(text, pins, expected):
    network = pin_nodes(parse_inline(text), pins)
    for version in (network, parse_bnet(to_bnet(network))):
        attractors = [
            ("".join(map(str, a.state)), a.period, a.basin) for a in find_attractors(version)
        ]
        assert sorted(attractors) == expected


def test_first_line_is_rule_if_its_names_are_nodes():
    assert list_periods_and_basins(read_bnet(CASES / "first_rule.bnet")) == [(4, 4)]


def test_first_line_is_header_if_it_holds_column_titles():
    assert list_periods_and_basins(read_bnet(CASES / "other_header.bnet")) == [
        (1, 1),
        (1, 1),
        (2, 2),
    ]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("targets, factors; factors, a", "factors a"),
        ("targets, factors; targets, a", "targets a"),
        ("targets, factors, probabilities; a, a", "a"),
        ("Gene, Function; a, a", "a"),
        ("node, rule; node, !rule", "node rule"),
        ("targets, factors; node, rule; a, a", "node a rule"),
        ("a, b; c, c", "a c b"),
        ("gene, signal; a, gene", "gene a signal"),
        ("gene, true; a, a", "gene a"),
    ],
)
def test_header_is_distinguished_from_rule(text, names):
    assert parse_inline(text).names == tuple(names.split())


@pytest.mark.parametrize("text", ["Knoten, Regel; a, !a", "target, factor; a, target"])
def test_ambiguous_first_line_is_refused(text):
    with pytest.raises(InputError, match=r"line 1: .* is ambiguous"):
        parse_inline(text)


def test_task_file_is_refused_as_network():
    with pytest.raises(InputError, match=r"distance\.yaml: this is a task file"):
        load_network_file(CASES / "distance.yaml")


def test_rule_beyond_bdd_limit_is_refused_by_line(monkeypatch):
    monkeypatch.setattr("bn_controller.bdd.MAX_VERTICES", 1000)
    ordering = " & ".join(f"x{i}" for i in range(30))  # the worst order for the pairs below
    products = " | ".join(f"x{i} & x{i + 15}" for i in range(15))
    with pytest.raises(InputError, match=r"line 2: .* exceeds the size limit$"):
        parse_inline(f"a, a; b, {ordering} | {products}")


def test_parser_orders_inputs_and_appends_identity_nodes():
    network = parse_inline("b, !b & z & a | 0; a, a")
    assert network.names == ("b", "a", "z")
    assert network.rules["b"] == Rule(("b", "a", "z"), "00010000")
    assert network.rules["z"] == Rule.create_identity("z")


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbftargets, factors\r\na, b & !c\r\nb, 1\r\nc, a | 0\r\n",
        b"# model\n\nTARGETS,Functions\n a ,\t(b)&&(~c) # why\nb,TRUE\n\nc, a||false,",
        b"a, NOT c AND b\rb, true\rc, any(a, 0)",
    ],
)
def test_syntax_variants_parse_to_same_network(tmp_path, content):
    (tmp_path / "model.bnet").write_bytes(content)
    assert read_bnet(tmp_path / "model.bnet") == parse_inline("a, b & !c; b, 1; c, a")


@pytest.mark.parametrize(
    ("rule", "table"),
    [
        ("maj(a, b, c)", "00010111"),
        ("maj(a, b)", "0001"),
        ("!all(a, !b) & (c)", "01010001"),
        ("sumgt(a, b | c, 1)", "00000111"),
        ("sumlt(a, maj(a, b, c), 1)", "11100000"),
        ("sumis(a, b, 1, 2)", "0110"),
    ],
)
def test_counting_function_has_expected_table(rule, table):
    assert parse_inline(f"a, {rule}").rules["a"].table == table


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("a, !a", "'a' already has a rule on line 1"),
        ("b, a, 0.5", "probabilities"),
        ("b, a[-2]", "delays"),
        ("b, timegt(3)", "delays"),
        ("b, (a !b)", "operator is missing"),
        ("b, ((a) b)", "operator is missing"),
        ("b, a &", "operand is missing"),
        ("b, (a", r"unmatched '\('"),
        ("b, a) | (b", r"unmatched '\)'"),
        ("b, (a, b)", "unexpected ','"),
        ("b, a ^ b", r"unexpected '\^'"),
        ("b, a | 2", "only constants"),
        ("b, sumgt(a, b)", "an integer"),
        ("b, xor(a, b)", "unknown function"),
        ("b = a", "expected `target, expression`"),
        ("1, a", "cannot name a node"),
        ("targets, factors", "follows a rule"),
        ("b, a\u200b", "u200b"),
    ],
)
def test_invalid_rule_is_refused_with_line_number(line, message):
    with pytest.raises(InputError, match=f"line 3: .*{message}"):
        parse_bnet(f"a, a\n\n{line}")


TEXTS = st.recursive(
    st.sampled_from("abc01"),
    lambda inner: (
        inner.map("!{}".format)
        | inner.map("({})".format)
        | st.builds("{} {} {}".format, inner, st.sampled_from("&|"), inner)
    ),
)


@given(st.lists(TEXTS, min_size=10, max_size=10))
def test_expressions_match_python_evaluation(texts):
    for text in texts:
        network = parse_inline(f"a, {text}; b, b; c, c")
        python = text.replace("!", " not ").replace("&", "and").replace("|", "or")
        for state in np.ndindex(2, 2, 2):
            assert network.step(state)[0] == eval(python, dict(zip("abc", state, strict=True)))


def test_deep_and_wide_rules_load_and_export():
    names = [f"x{i}" for i in range(20)]
    deep = "!(" * 20_000 + "a" + " | b)" * 20_000
    wide = " | ".join(f"{names[i]} & !{names[i + 1]}" for i in range(0, 20, 2))
    network = parse_inline(f"a, {deep}; b, {wide}")
    assert network.rules["a"].table == "0010"
    assert network.rules["b"].table.count("0") == 3**10
    assert normalise_functions(parse_bnet(to_bnet(network))) == normalise_functions(network)


def create_network_with_reserved_names(seed, max_input_count):
    rng = np.random.default_rng(seed)
    names = ["0", "1", "n_0", "a b", "a_b", "TRUE", "maj", "targets", "é\n", "if", 'q"\\', "c"]
    degrees = rng.integers(0, max_input_count + 1, len(names))
    return Network(
        {
            name: Rule(tuple(map(str, rng.choice(names, k))), "".join(rng.choice(["0", "1"], 2**k)))
            for name, k in zip(names, degrees, strict=True)
        }
    )


@pytest.mark.parametrize("seed", range(5))
def test_export_preserves_functions_with_reserved_names(seed):
    network = create_network_with_reserved_names(seed, 9)
    reparsed = parse_bnet(to_bnet(network))
    assert normalise_functions(reparsed) == normalise_functions(network)
    for state in np.random.default_rng(seed).integers(0, 2, (50, len(network))):
        assert (reparsed.step(state) == network.step(state)).all()


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs r-cran-boolnet")
def test_boolnet_finds_same_attractors_in_export(tmp_path):
    networks = [
        create_network_with_reserved_names(1, 4),
        create_network_with_reserved_names(2, 8),
        Network.random(14, 3, 0.5, seed=3),
    ]
    paths = [tmp_path / f"{i}.bnet" for i in range(len(networks))]
    for path, network in zip(paths, networks, strict=True):
        path.write_text(to_bnet(network))
    script = """for (path in commandArgs(TRUE)) {
        net <- BoolNet::loadNetwork(path); net$fixed[] <- -1
        for (a in BoolNet::getAttractors(net)$attractors)
            cat(ncol(a$involvedStates), a$basinSize, "")
        cat("\\n") }"""
    output = subprocess.check_output(["Rscript", "-e", script, *paths], text=True)
    for line, network in zip(output.splitlines(), networks, strict=True):
        numbers = [int(number) for number in line.split()]
        assert sorted(zip(numbers[::2], numbers[1::2], strict=True)) == list_periods_and_basins(
            network
        )


def test_dot_marks_signs_and_roles():
    network = parse_inline("s, s; out, s & !b; b, out & !b | !out & b")
    sensor = {"sense": "ground", "sensors": [1], "below": 0.5}
    text = to_dot(network, Coupling(inputs={"s": sensor}, outputs={"out": {"wheel": "left"}}))
    edges = [line.strip()[:23] for line in text.splitlines() if "->" in line]
    dual_edges = [f"n{i} -> n2 [arrowhead=dot" for i in (1, 2)]
    assert edges == ["n0 -> n1;", "n2 -> n1 [arrowhead=tee", *dual_edges]
    assert 'label="s", shape=box' in text


@pytest.mark.skipif(not shutil.which("dot"), reason="needs graphviz")
def test_graphviz_parses_export_with_special_characters():
    text = to_dot(create_network_with_reserved_names(1, 3))
    assert subprocess.check_output(["dot", "-Tsvg"], input=text, text=True).count("<ellipse") >= 12


def test_export_command_overwrites_only_with_force(tmp_path):
    network, out = Network.random(6, seed=1), tmp_path / "out.bnet"
    Controller(network, Coupling()).save(tmp_path / "controller.json")
    out.write_text("mine")
    refusal = run_bn_epuck("export", tmp_path, "--format", "bnet", "--out", out)
    assert (refusal.returncode, out.read_text()) == (2, "mine")
    assert run_bn_epuck("export", tmp_path, "--out", out, "--force").returncode == 0
    assert normalise_functions(read_bnet(out)) == normalise_functions(network)


def test_shipped_controller_loads_by_name():
    assert load_network_file("sequence").network == Controller.load("sequence").network
    with pytest.raises(InputError, match=r"absent\.bnet.*check the path"):
        load_network_file("absent.bnet")
