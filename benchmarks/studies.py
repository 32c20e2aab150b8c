"""Studies: their rate on two workers, the time they spend outside runs, and their memory.

Rates and overhead are wall-clock times, so this needs two idle cores. Needs Linux.
"""

import csv
import itertools
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.common import (
    FIRST_SEED,
    create_parser,
    create_temporary_directory,
    measure_process,
    print_table,
)
from bn_controller.common.files import write_yaml

# The whole command, which then reports its own peak memory, apart from its workers'.
COMMAND = """
import atexit, pathlib
from bn_trainer.cli import main
atexit.register(lambda: print(pathlib.Path("/proc/self/status").read_text()))
main()
"""
KINEMATIC = {"check.trials": 100, "check.pybullet_trials": 0}
STUDIES = {
    "short": {"task": "thesis/obstacle_avoidance", "settings": KINEMATIC},
    "shortest": {
        "task": "thesis/obstacle_avoidance",
        "settings": KINEMATIC | {"evaluations": 100},
        "traces": False,
    },
}


class StudyMeasurement(NamedTuple):
    wall_seconds: float
    overhead: float
    """The share of the workers' time that was not spent inside a run."""
    run_seconds: float
    """The mean seconds of a run."""
    own_megabytes: float
    largest_megabytes: float


def measure_study(study: dict[str, Any], runs: int, jobs: int, out: Path) -> StudyMeasurement:
    factors = {"regime": ["ordered", "chaotic"]}
    file = out.with_suffix(".yaml")
    write_yaml(file, study | {"runs": runs // 2, "seed": FIRST_SEED, "factors": factors})
    measurement = measure_process(
        sys.executable, "-c", COMMAND, "study", file, "--out", out, "--jobs", jobs
    )
    with (out / "runs.csv").open() as table:
        seconds = sorted(float(row["seconds"]) for row in csv.DictReader(table))
    assert len(seconds) == runs
    # A worker's first run also loads the compiled code, which is overhead.
    run_seconds = sum(seconds[:-jobs]) / (runs - jobs)
    peak = int(re.findall(r"VmHWM:\s*(\d+)", measurement.stdout)[0]) / 1024
    return StudyMeasurement(
        measurement.wall_seconds,
        1 - run_seconds * runs / jobs / measurement.wall_seconds,
        run_seconds,
        peak,
        measurement.peak_megabytes,
    )


def generate_rows(output_directory: Path, quick: bool) -> Iterator[tuple[str, str, str]]:
    numbers = itertools.count()

    def measure_case(name: str, runs: int, jobs: int = 2) -> StudyMeasurement:
        return measure_study(STUDIES[name], runs, jobs, output_directory / str(next(numbers)))

    run_count = 20 if quick else 1000
    measure_case("short", 2, 1)  # compiles
    one_worker, two_workers = measure_case("short", run_count, 1), measure_case("short", run_count)
    yield (
        f"Two workers against one, {run_count:,} runs of {1000 * one_worker.run_seconds:.0f} ms",
        f"{one_worker.wall_seconds / two_workers.wall_seconds:.2f} times "
        f"({one_worker.wall_seconds:.0f} s, {two_workers.wall_seconds:.0f} s)",
        "at least 1.8",
    )
    large, larger = measure_case("shortest", run_count), measure_case("shortest", 10 * run_count)
    for runs, measurement in (run_count, two_workers), (run_count, large), (10 * run_count, larger):
        yield (
            f"Overhead with start-up and report, "
            f"{runs:,} runs of {1000 * measurement.run_seconds:.0f} ms",
            f"{measurement.overhead:.1%} of {measurement.wall_seconds:.1f} s",
            "under 10%",
        )
    for process_label, field in (
        ("the command", "own_megabytes"),
        ("any process", "largest_megabytes"),
    ):
        yield (
            f"Peak memory of {process_label}, {run_count:,} and {10 * run_count:,} runs",
            f"{getattr(large, field):.0f} MB, {getattr(larger, field):.0f} MB",
            "flat",
        )


def main() -> None:
    quick = create_parser(__doc__).parse_args().quick
    with create_temporary_directory() as output_directory:
        print_table(("Figure", "Measured", "Target"), generate_rows(Path(output_directory), quick))


if __name__ == "__main__":
    main()
