import json
from collections import Counter

from support import run_bn_epuck

from bn_trainer import load_task, train
from bn_trainer.core.results import EvaluationResult, FailureKind
from bn_trainer.tasks.diagnosis import diagnose_failures


def test_unsolved_run_names_the_term_zone_and_variant(tmp_path):
    (path := tmp_path / "left.bnet").write_text(
        "left_forward, !wall_ahead\nleft_reverse, wall_ahead\nright_forward, 1\n"
    )
    options = "--evaluations=1", "--set=check.pybullet_trials=0", "--json"
    process = run_bn_epuck(
        "train", "t_maze", "--initial", path, "--out", tmp_path / "run", *options
    )
    diagnosis = json.loads(process.stdout)["diagnosis"]
    assert any(s.endswith("failed avoid at the zone 'left_arm' in variant 1.") for s in diagnosis)
    assert any(sentence.startswith("To try: ") for sentence in diagnosis)
    assert "in variant 1." in (tmp_path / "run" / "report.html").read_text()


def test_timeout_names_the_goal(tmp_path):
    run = train("explore", out=tmp_path, evaluations=1, settings={"check.pybullet_trials": 0})
    assert "kinematic trials failed no_contact." in run.verdict.diagnosis[0]
    result = EvaluationResult(10, 1, 0.5, 100, {}, {}, Counter({FailureKind("time", 0, -1): 9}))
    assert list(diagnose_failures(load_task("explore"), {"pybullet": result})) == [
        "9 of 10 pybullet trials failed area.",
        "Only PyBullet fails. Train with larger errors: raise auto.margin, or errors.scale.",
    ]
