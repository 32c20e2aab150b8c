"""The kernel cache, with a small package of kernels that runs in processes of its own."""

import os
import resource
import subprocess
import sys

import pytest

from bn_controller.common import kernel_cache

CALLEE = "from bn_controller.common.jit import kernel\n\n@kernel\ndef get_value():\n    return {}\n"
CALLER = (
    "from bn_controller.common.jit import kernel\n{}\n\n@kernel\ndef call():\n    return {}()\n"
)
IMPORT_FORMS = [
    ("from sample.inner.callee import get_value", "get_value"),
    ("from sample.inner import callee", "callee.get_value"),
    ("import sample.inner.callee", "sample.inner.callee.get_value"),
    ("import sample.inner.callee as alias", "alias.get_value"),
    ("from .inner.callee import get_value", "get_value"),
    ("from . import inner", "inner.get_value"),
    ("from sample.inner import get_value", "get_value"),
    ("try:\n    from .inner.callee import get_value\nfinally:\n    pass", "get_value"),
]
PRINT_RESULTS = f"""
from importlib import import_module
from bn_controller.common.jit import specialise_kernel
for index in range({len(IMPORT_FORMS)}):
    call = import_module(f"sample.caller_{{index}}").call
    print(specialise_kernel(call)(), bool(hasattr(call, "stats") and call.stats.cache_hits))
"""


@pytest.fixture
def run_callers(tmp_path):
    """Return a function that gives the set of the callers' results, each with a cache hit flag."""
    (tmp_path / "sample/inner").mkdir(parents=True)
    (tmp_path / "sample/__init__.py").touch()
    (tmp_path / "sample/inner/__init__.py").write_text("from .callee import get_value\n")
    for index, form in enumerate(IMPORT_FORMS):
        (tmp_path / f"sample/caller_{index}.py").write_text(CALLER.format(*form))

    def run_callers(callee_value, preexec_fn=None, **environment):
        (tmp_path / "sample/inner/callee.py").write_text(CALLEE.format(callee_value))
        result = subprocess.run(
            [sys.executable, "-B", "-c", PRINT_RESULTS],
            cwd=tmp_path,
            env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), **environment},
            capture_output=True,
            text=True,
            preexec_fn=preexec_fn,
        )
        assert (result.returncode, result.stderr) == (0, "")
        return set(result.stdout.splitlines())

    return run_callers


def test_edited_callee_invalidates_caller_for_every_import_form(run_callers):
    assert run_callers(1) == {"1 False"}
    assert run_callers(1) == {"1 True"}
    assert run_callers(2) == {"2 False"}


def test_damaged_entries_are_compiled_and_cached_again(run_callers, tmp_path):
    run_callers(1)
    directories = sorted(tmp_path.glob("cache/*/caller_*"))
    damages = [(suffix, fraction) for suffix in ("nbi", "nbc") for fraction in (0, 0.5)] * 2
    for directory, (suffix, fraction) in zip(directories, damages, strict=True):
        [path] = directory.glob(f"*.{suffix}")
        os.truncate(path, int(path.stat().st_size * fraction))
    assert run_callers(1) == {"1 False"}
    assert run_callers(1) == {"1 True"}


def test_kernels_run_when_cache_writes_fail(run_callers, tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    assert run_callers(1, limit_file_size) == {"1 False"}
    assert not list(tmp_path.glob("cache/**/*.nbc*"))


def test_kernels_run_as_python_when_jit_is_disabled(run_callers):
    assert run_callers(1, NUMBA_DISABLE_JIT="1") == {"1 False"}


def test_unsigned_overflow_prints_no_warning_when_jit_is_disabled():
    program = (
        "import numpy as np; from bn_controller.common.splitmix import compute_splitmix\n"
        "print(hex(compute_splitmix(np.uint64(0), 1)))"
    )
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    output = subprocess.check_output([sys.executable, "-Werror", "-c", program], env=environment)
    assert output == b"0xe220a8397b1dcdaf\n"  # SplitMix64's first output for the seed 0


def test_least_recently_used_directories_are_evicted(run_callers, tmp_path):
    directories = [tmp_path / f"cache/bn_epuck_kernels/module-{age}" for age in range(5)]
    for age, directory in enumerate(directories):
        directory.mkdir(parents=True)
        (directory / "kernel.nbc").touch()
        os.truncate(directory / "kernel.nbc", int(kernel_cache.MAX_CACHE_BYTES * 0.4))
        os.utime(directory, (1000 - age, 1000 - age))
    (user_file := tmp_path / "cache/other.nbc").touch()
    run_callers(1)
    assert [directory.exists() for directory in directories] == [True, True, False, False, False]
    assert user_file.exists()
