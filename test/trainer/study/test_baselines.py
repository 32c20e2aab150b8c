"""Policies as baselines of a study."""

import csv
import json
import threading
from types import SimpleNamespace

import pytest
from support import run_bn_epuck

from bn_controller import Command, Controller, InputError
from bn_controller.common.files import write_yaml
from bn_trainer import run_study
from bn_trainer.core.objective_function import compute_fingerprint
from bn_trainer.study.baselines import load_baselines
from bn_trainer.study.results import StudyResults
from bn_trainer.study.schema import load_study

STUDY = {
    "task": "obstacle_avoidance",
    "runs": 2,
    "traces": False,
    "settings": {
        "algorithm": "sd",
        "evaluations": 5,
        "training.trials": 2,
        "check.trials": 3,
        "check.pybullet_trials": 0,
    },
}
POLICY_SOURCE = """
from bn_controller import Controller

class Wrapper:
    def __init__(self): self.controller = Controller.load("obstacle_avoidance")
    def reset(self): self.controller.reset()
    def step(self, readings): return self.controller.step(readings)
"""


def create_policy(command, **attributes):
    return SimpleNamespace(reset=int, step=lambda readings: command, **attributes)


def list_baseline_groups(study, **options):
    baselines = load_baselines({"still": create_policy(Command())})
    return [g for g in load_study(study, baselines=baselines, **options).groups if g.baseline]


def test_baselines_are_scored_saved_and_resumed(tmp_path):
    policy_path, out = tmp_path / "policy.py", tmp_path / "out"
    policy_path.write_text(POLICY_SOURCE)
    write_yaml(study_path := tmp_path / "study.yaml", STUDY)
    options = "--baseline", f"{policy_path}:Wrapper", "--baseline", "obstacle_avoidance"
    process = run_bn_epuck("study", study_path, "--out", out, "--jobs", 1, "--json", *options)
    assert process.returncode == 0, process.stderr
    summaries = json.loads(process.stdout)["groups"]
    solved_counts = {group["name"]: group["solved"] for group in summaries}
    assert solved_counts == {"all": 0, "Wrapper": 2, "obstacle_avoidance": 2}
    groups = StudyResults.load(out).groups
    for measure in "error", "test_error", "test_success_rate":
        assert list(groups["Wrapper"][measure]) == list(groups["obstacle_avoidance"][measure])
    with (out / "runs.csv").open() as file:
        rows = [(row["baseline"], bool(row["controller"])) for row in csv.DictReader(file)]
    assert rows[::2] == [("", True), ("Wrapper", False), ("obstacle_avoidance", False)]
    assert "all,Wrapper" in (out / "tests.csv").read_text()

    def stop_at_start(progress):
        raise StopIteration(progress.finished_count, progress.run_count)

    baselines = {"Wrapper": f"{policy_path}:Wrapper", "new": create_policy(Command())}
    with pytest.raises(StopIteration, match=r"\(4, 6\)"):  # one baseline is omitted, one added
        run_study(study_path, out=out, baselines=baselines, progress=stop_at_start)
    policy_path.write_text(POLICY_SOURCE.replace("self.controller.reset()", "pass"))
    with pytest.raises(InputError, match="group 'Wrapper' has another policy"):
        run_study(study_path, out=out, baselines=baselines)


def test_baseline_has_a_group_for_each_panel_and_set_of_trials():
    regimes = {"ordered": [{"bias": 0.85}, {"bias": 0.15}], "chaotic": {"bias": 0.5}}
    study = STUDY | {"factors": {"task": ["t_maze", "clutter"], "regime": regimes}}
    groups = list_baseline_groups(study)
    assert [(group.name, group.levels) for group in groups] == [
        (f"{name}, still", {"task": name, "baseline": "still"}) for name in ("t_maze", "clutter")
    ]
    groups = list_baseline_groups(STUDY | {"factors": {"errors": [0, 2], "nodes": [12, 20]}})
    assert {group.name: group.variants[0].task["errors"]["scale"] for group in groups} == {
        "still (as errors=0, nodes=12)": 0,
        "still (as errors=2, nodes=12)": 2,
    }


def test_extra_does_not_rename_a_baseline():
    study = STUDY | {"extras": {"noisy": {"factors": {"errors": [2]}}}}
    groups = list_baseline_groups(study, extras=["noisy"])
    assert [group.name for group in groups] == ["still", "still (as errors=2)"]


def test_fingerprint_follows_attributes_but_not_the_state_of_a_controller():
    policy = SimpleNamespace(controller=Controller.load("t_maze"), gain=1)
    expected = compute_fingerprint(policy)
    policy.controller.step_symbol(1)
    assert compute_fingerprint(policy) == expected
    policy.gain = 2
    assert compute_fingerprint(policy) != expected


@pytest.mark.parametrize(
    ("study", "baselines", "message"),
    [
        (STUDY, ["t_maze"], "baselines: expected a dict"),
        (STUDY, {"": "t_maze"}, "baseline '': use at most"),
        (STUDY, {"all": "t_maze"}, "another group is named 'all'"),
        (STUDY, {"a": object()}, "baseline 'a': .* has no method reset"),
        (STUDY, {"a": create_policy(None)}, "baseline 'a': step must return"),
        (STUDY, {"a": create_policy(Command(), lock=threading.Lock())}, "cannot be pickled"),
        ({"task": "paper/reach"}, {"a": "t_maze"}, "no group has a robot task"),
        ({"task": "thesis/phototaxis", "walk": 5}, {"a": "t_maze"}, "`walk` replaces"),
        (STUDY | {"baselines": {"a": "policy.py:Policy"}}, None, "baselines"),
    ],
)
def test_invalid_baseline_is_refused_before_any_run(study, baselines, message, tmp_path):
    with pytest.raises(InputError, match=message):
        run_study(study, out=tmp_path / "out", baselines=baselines)
    assert not (tmp_path / "out").exists()
