import subprocess
import sys

import psutil

from bn_controller.common.jit import is_cached
from bn_trainer import load_task
from bn_trainer.api import precompilation
from bn_trainer.automata.cover import propose_cover
from bn_trainer.verification.led_search import search_floors


def test_every_step_runs_and_leaves_its_kernels_in_the_cache():
    subprocess.run(
        [sys.executable, "-m", precompilation.__name__, *precompilation.STEPS], check=True
    )
    assert is_cached(propose_cover) and is_cached(search_floors)


def test_process_runs_only_for_an_empty_cache_and_ends_with_the_run(monkeypatch):
    def count_processes():
        commands = (child.cmdline() for child in psutil.Process().children())
        return sum(precompilation.__name__ in command for command in commands)

    for has_cache, job_count, expected in (False, 2, 1), (False, 1, 0), (True, 2, 0):
        monkeypatch.setattr(precompilation, "is_cached", lambda _, value=has_cache: value)
        with precompilation.precompile_kernels(load_task("t_maze"), job_count):
            assert count_processes() == expected
        assert count_processes() == 0
