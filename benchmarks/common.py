"""What the benchmarks share: their options, measuring a process, and printing a table."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

FIRST_SEED = 2000  # tuning uses the seeds below
BN_EPUCK = sys.executable, "-m", "bn_trainer.cli"

# Linux counts a process's peak memory from its parent's, so a small process is the parent.
_MEASURING_SCRIPT = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
wall = time.perf_counter() - start
print("", usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss, file=sys.stderr)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def create_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--quick", action="store_true", help="a small size, to see that it runs")
    return parser


@dataclass(frozen=True)
class ProcessMeasurement:
    """The resource usage of a process and of the children that it waited for."""

    cpu_seconds: float
    wall_seconds: float
    peak_megabytes: float
    stdout: str


def measure_process(
    *command: object, env: Mapping[str, str] | None = None, cwd: Path | None = None
) -> ProcessMeasurement:
    process = subprocess.run(
        [sys.executable, "-S", "-c", _MEASURING_SCRIPT, *map(str, command)],
        capture_output=True,
        text=True,
        env={**os.environ, **(env or {})},
        cwd=cwd,
    )
    if process.returncode:
        raise RuntimeError(f"{command} failed: {process.stderr}")
    cpu_seconds, wall_seconds, kilobytes = map(float, process.stderr.split()[-3:])
    return ProcessMeasurement(cpu_seconds, wall_seconds, kilobytes / 1024, process.stdout)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Each row appears as soon as it is known."""
    print("|", " | ".join(header), "|")
    print("|---" * len(header) + "|")
    for row in rows:
        print("|", " | ".join(map(str, row)), "|", flush=True)
    print()


def create_temporary_directory() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix=f"{Path(sys.argv[0]).stem}-")
