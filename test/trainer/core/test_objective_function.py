"""Loading an objective file, and the fingerprint of an objective function."""

import functools
import subprocess
import sys
import threading

import numpy as np
import pytest
from support import CASES

from bn_controller import InputError
from bn_trainer import evaluate
from bn_trainer.core.objective_function import (
    compute_fingerprint,
    load_function,
    matches_fingerprint,
)

SOURCES = {
    "main.py": """
import functools, math, pathlib, threading
import numpy as np
import helpers
from constants import LIMIT

LOCK = threading.Lock()
WEIGHTS = np.loadtxt(pathlib.Path(__file__).with_name("weights.txt"))
UNRELATED = 1

class Scaler:
    factor = 2

    def __call__(self, value):
        return value * self.factor + 3

@functools.cache
def get_offset(depth=4):
    return get_offset(depth - 1) if depth else 5

def compute_error(path):
    import deferred  # a comment
    with LOCK:
        total = sum(weight * LIMIT for weight in WEIGHTS if "a" in {"a", "b", "c"})
    return Scaler()(total) + helpers.get_penalty() + get_offset() + deferred.BONUS + math.sin(1)
""",
    "constants.py": "LIMIT = 6",
    "helpers.py": "def get_penalty(): return 7",
    "deferred.py": "BONUS = 8",
    "weights.txt": "9 10",
}


@pytest.fixture(autouse=True)
def restore_sys_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def fingerprint_sources(directory, old="", new=""):
    directory.mkdir(exist_ok=True)
    for name, source in SOURCES.items():
        (directory / name).write_text(source.replace(old, new))
    return compute_fingerprint(load_function(f"{directory}/main.py:compute_error"))


def test_objective_file_imports_sibling_module():
    objective = f"{CASES}/imports_sibling.py:compute_error"
    assert evaluate("obstacle_avoidance", trials=2, objective=objective).success_rate == 1


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("factor = 2", "factor = 0"),
        ("+ 3", "- 3"),
        ("depth=4", "depth=0"),
        ("else 5", "else 0"),
        ("LIMIT = 6", "LIMIT = 0"),
        ("return 7", "return 0"),
        ("BONUS = 8", "BONUS = 0"),
        ("9 10", "9 11"),
        ("math.sin", "math.cos"),
    ],
)
def test_fingerprint_changes_with_referenced_code_or_data(tmp_path, old, new):
    saved = fingerprint_sources(tmp_path)
    edited = fingerprint_sources(tmp_path, old, new)
    assert not matches_fingerprint(saved, edited)
    assert not matches_fingerprint({"source": saved["source"]}, edited)  # from another Python


def test_fingerprint_ignores_location_comments_and_unreferenced_code(tmp_path):
    saved = fingerprint_sources(tmp_path / "saved")
    for old, new in ("UNRELATED = 1", "\nUNRELATED = 2"), ("a comment", "another comment"):
        assert matches_fingerprint(saved, fingerprint_sources(tmp_path / "moved", old, new))


def test_fingerprint_is_equal_in_another_process_that_imports_the_function(tmp_path):
    saved = fingerprint_sources(tmp_path)
    script = "import main, bn_trainer.core.objective_function as f; "
    script += "print(f.compute_fingerprint(main.compute_error))"
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert output == f"{saved}\n"


class WeightedLength:
    def __init__(self, weight):
        self.weight, self.event = weight, threading.Event()

    def __call__(self, path):
        return self.weight * len(path)


@pytest.mark.parametrize(
    "create_function",
    [
        lambda weight: lambda path: weight,
        lambda weight: lambda path, weights={"x": [weight]}: weights["x"][0],
        lambda weight: functools.partial(np.linalg.norm, ord=weight),
        lambda weight: WeightedLength(weight).__call__,
        WeightedLength,
    ],
)
def test_fingerprint_covers_parameters_of_any_callable(create_function):
    first, same, other = (compute_fingerprint(create_function(weight)) for weight in (1, 1, 2))
    assert (first == same, matches_fingerprint(first, other)) == (True, False)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("\nimport absent", "line 2: ModuleNotFoundError"),
        ("def f(:", "SyntaxError"),
        ("", "no func"),
    ],
)
def test_objective_file_that_fails_to_load_is_refused(tmp_path, source, message):
    (tmp_path / "main.py").write_text(source)
    with pytest.raises(InputError, match=message):
        load_function(f"{tmp_path}/main.py:f")
