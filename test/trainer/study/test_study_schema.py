import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from bn_controller.common.files import format_yaml, read_yaml
from bn_controller.common.schema import InputError
from bn_trainer.schema.loader import list_shipped_files, load_task
from bn_trainer.study.measures import compute_error_correlation
from bn_trainer.study.plan import encode_file_name
from bn_trainer.study.schema import load_study
from bn_trainer.study.statistics import apply_holm_correction, run_fisher_tests, run_rank_sum_tests

PUBLISHED_RUN_COUNTS = {
    "thesis/regimes": 2 * 3 * 100,
    "thesis/network_size": 2 * 3 * 2 * 100,
    "thesis/landscapes": 2 * 3 * 30,
    "thesis/algorithms": 4 * 60,
    "paper/trajectories": 3 * 3 * 30,
    "paper/sweeps": 11 * 30,
    "paper/landscapes": 3 * 3 * 1000,
    "paper/density": (2 + 2 * 3 + 3) * 100,
    "paper/ga_settings": 12 * 3 * 30,
    "adaptation/biases": 5 * 30,
    "swarm/missions": 7 * 5,
}


def load_plan(**study):
    return load_study({"task": "paper/reach"} | study)


def list_group_tasks(plan, name):
    return [job.variant.task for job in plan.iterate_jobs() if job.group.name == name]


@pytest.mark.parametrize("name", sorted({*PUBLISHED_RUN_COUNTS, *list_shipped_files("studies")}))
def test_shipped_studies_have_published_sizes_and_valid_extras(name):
    assert load_study(name).run_count == PUBLISHED_RUN_COUNTS[name]
    extras = list(read_yaml(list_shipped_files("studies")[name]).get("extras", ()))
    plan = load_study(name, runs=2, extras=extras)
    assert {group.run_count for group in plan.groups} == {2}
    assert {group.extra for group in plan.groups} == {"", *extras}


def test_algorithm_study_alternates_ordered_and_critical_networks():
    plan = load_study("thesis/algorithms")
    assert [group.name for group in plan.groups] == ["sd", "ils-sd", "ils-vnd", "ga"]
    biases = [task["network"]["bias"] for task in list_group_tasks(plan, "ga")]
    assert biases == ["ordered", "critical"] * 30


def test_factors_are_crossed_and_grids_are_joined():
    plan = load_plan(
        settings={"nodes": 12},
        factors=[{"N": [10, 20], "regime": ["ordered", 0.3]}, {"fast": {"auto": {"k": 2}}}],
        split_by="N",
    )
    assert {group.name: (group.panel, group.label) for group in plan.groups} == {
        "N=10, ordered": ("N=10", "ordered"),
        "N=10, regime=0.3": ("N=10", "regime=0.3"),
        "N=20, ordered": ("N=20", "ordered"),
        "N=20, regime=0.3": ("N=20", "regime=0.3"),
        "auto": ("", "auto"),
    }
    assert list_group_tasks(plan, "N=20, regime=0.3")[0]["network"] == {
        "nodes": 20,
        "k": 3,
        "bias": 0.3,
    }
    assert list_group_tasks(plan, "auto")[0]["network"] == {"nodes": 12, "k": 2, "bias": "ordered"}


def test_nested_override_preserves_sibling_keys():
    plan = load_plan(
        task="thesis/sequence", settings={"network": {"k": 2}}, factors={"errors": 0.5}
    )
    (task, *_) = list_group_tasks(plan, "errors=0.5")
    assert (task["network"]["nodes"], task["network"]["k"], task["errors"]["scale"]) == (30, 2, 0.5)


def test_task_path_is_relative_to_study_file(tmp_path):
    (tmp_path / "mine.yaml").write_text(format_yaml(load_task("paper/window", {"z": 7}).as_dict()))
    (tmp_path / "s.yaml").write_bytes(b'\xef\xbb\xbftask: mine.yaml\r\nruns: "2"\r\n')
    assert [task["z"] for task in list_group_tasks(load_study(tmp_path / "s.yaml"), "all")] == [
        7,
        7,
    ]


@pytest.mark.parametrize(
    ("study", "message"),
    [
        ({"factors": {"algoritm": ["sd"]}}, "'algoritm'; did you mean 'algorithm'"),
        ({"factors": {"network.nods": [10]}}, "did you mean 'nodes'"),
        ({"factors": {"algorithm": ["sd", "gaa"]}}, "group 'gaa'.*search.algorithm"),
        ({"factors": {"size": {"a": {"nodes": 1}}}}, "group 'a'.*network.nodes"),
        ({"factors": {"network": {"nodes": [10, 20]}}}, "network.nodes: "),
        ({"factors": {"algorithm": {"sd": None, "ga": None}}}, "go in a list"),
        ({"factors": {"nodes": []}}, "no levels"),
        ({"factors": {"nodes": [10, 10]}}, "2 groups are named"),
        ({"factors": {"regime": "ordered", "bias": 0.5}}, "two factors set `network.bias`"),
        ({"factors": {"backend": "pybullet"}}, "no robot"),
        ({"factors": {"name": "a\nb"}}, "printable"),
        ({"factors": dict.fromkeys("abcdefghij", range(100))}, "over 1,000 combinations"),
        ({"factors": {"nodes": [10]}, "split_by": "node"}, "did you mean 'nodes'"),
        ({"factors": {"nodes": [10, 20]}, "runs": 10**6}, "limit is 1,000,000"),
        ({"factor": {}}, "did you mean 'factors'"),
        ({"task": None}, "task: name one"),
        ({"runs": 0}, "runs"),
        ({"factors": {"z": [5, 6]}}, "group 'z=5'.*z: has no effect"),
        ({"settings": {"z": 5}}, "settings: z: has no effect"),
        ({"factors": {"description": ["a", "b"]}}, "'a' and 'b' have the same effective"),
        ({"factors": {"size": {"a": {}, "b": {"nodes": 100}}}}, "same effective settings"),
        ({"walk": 5, "factors": {"algorithm": "ga"}}, "search.algorithm: has no effect"),
        ({"walk": 5, "settings": {"evaluations": 9}}, "search.evaluations: has no effect"),
        ({"walk": 5, "attractors": True}, "attractors: has no effect"),
        ({"walk": 5, "thresholds": [1]}, "thresholds: has no effect"),
    ],
)
def test_invalid_study_is_refused(study, message):
    with pytest.raises(InputError, match=message):
        load_plan(**study)


def test_shared_setting_is_accepted_if_any_group_uses_it():
    window = {"factors": {"task": "paper/window"}}
    plan = load_plan(settings={"z": 5}, factors={"task": ["paper/reach", "paper/window"]})
    assert list_group_tasks(plan, "paper/window")[0]["z"] == 5
    assert load_plan(settings={"z": 5}, extras={"window": window}).run_count == 30


def test_saved_group_keeps_its_ineffective_settings():
    study = {"task": "paper/reach", "settings": {"tau": 3}, "factors": {"z": [5, 6]}}
    assert len(load_study(study, saved_groups=dict.fromkeys(["z=5", "z=6"])).groups) == 2
    with pytest.raises(InputError, match=r"z=6.*has no effect"):
        load_study(study, saved_groups={"z=5": None})


@given(st.sets(st.text(max_size=80) | st.text("aA./_ ", max_size=3), max_size=20))
def test_file_names_are_safe_and_distinct(names):
    files = {encode_file_name(name).lower() for name in names}
    assert len(files) == len(names)
    assert all(file.replace("_", "").replace("-", "a").isalnum() for file in files)


@given(st.lists(st.floats(0, 1), max_size=8), st.floats(0.001, 0.5))
def test_holm_correction_matches_stepwise_procedure(p_values, level):
    steps = enumerate(sorted(p_values))
    rejected = itertools.takewhile(lambda s: s[1] * (len(p_values) - s[0]) <= level, steps)
    significant = np.array(p_values)[apply_holm_correction(p_values) <= level]
    assert sorted(significant) == [p for _, p in rejected]


def test_pairwise_tests_match_exact_values():
    low, high = np.arange(4.0), np.arange(4.0) + 10
    first, second, same = run_rank_sum_tests({"a": low, "b": high, "c": high, "none": np.empty(0)})
    assert first == pytest.approx(("a", "b", 2 / 70, 6 / 70, 1))
    assert (second.p_holm, same.p_holm, same.effect) == pytest.approx((6 / 70, 1, 0.5))
    assert run_rank_sum_tests({"a": np.zeros(3), "b": np.zeros(3)})[0].p == 1
    (fisher,) = run_fisher_tests({"a": np.zeros(4), "b": np.ones(4)})
    assert fisher == pytest.approx(("a", "b", 2 / 70, 2 / 70, -1))


def test_correlation_uses_ten_largest_improvements():
    errors = 100 - np.cumsum([0, *[5, 0.01] * 10])
    values = np.random.default_rng(0).random(len(errors))
    history = [{"error": e, "x": x, "flat": 1} for e, x in zip(errors, values, strict=True)]
    expected = stats.pearsonr(errors[1::2], values[1::2]).statistic
    assert compute_error_correlation(history, "x") == pytest.approx(expected)
    assert compute_error_correlation(history, "flat") is None
    assert compute_error_correlation(history[:3], "x") is None
