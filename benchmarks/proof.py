"""explain, the proofs and the exported C, on the shipped controllers and on some trained here.

The share of default `sequence` runs that come out proved is in benchmarks.transfer.
"""

import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks import enki
from benchmarks.common import FIRST_SEED, create_parser, create_temporary_directory, print_table
from bn_controller import Controller
from bn_controller.common.files import get_config_path
from bn_trainer import explain, load_task, train
from bn_trainer.api.evaluation import load_controller_and_task
from bn_trainer.automata.simplification import simplify_controller
from bn_trainer.core.random_streams import RandomStream
from bn_trainer.schema.loader import list_shipped_files
from bn_trainer.schema.robot import require_robot_task
from bn_trainer.tasks.registry import create_task_kind
from bn_trainer.verification.claims import prove_claims
from epuck_sim.backends.registry import create_simulator

sys.path.append(str(Path(__file__).parent.parent / "test"))  # for the tests' support modules
from support import proof as support

Row = tuple[object, ...]


def generate_controllers(output_directory: str, quick: bool) -> Iterator[tuple[str, Controller]]:
    """One for each robot task: the shipped one, or else a default run's."""
    for name in list_shipped_files("tasks"):
        if get_config_path("controllers", f"{name}.json").exists():
            yield name, Controller.load(name)
        elif not quick and load_task(name).kind == "robot":
            yield name, train(name, out=Path(output_directory, name), seed=FIRST_SEED).controller


def record_readings(controller: Controller, tick_count: int) -> NDArray[np.float32]:
    """What its sensors read over trials of its own task, one after the other."""
    task, rows = require_robot_task(load_controller_and_task(controller)[1]), []
    rng = RandomStream.EVALUATION.create_generator(FIRST_SEED)
    with create_simulator("kinematic", task.tick) as robot_simulator:
        while len(rows) < tick_count:
            robot_simulator.reset(*task.sample_trials(1, rng).list_trials())
            controller.reset()
            for _ in range(min(task.tick_limit, 1500, tick_count - len(rows))):
                readings = robot_simulator.read_sensors()
                rows.append([*readings.proximity, *readings.light, *readings.ground])
                robot_simulator.step(controller.step(readings))
    return np.array(rows, np.float32)


def measure_equivalence(name: str, controller: Controller, tick_count: int) -> Row:
    start = time.process_time()
    explanation = explain(controller)
    explanation.format_text()
    seconds = time.process_time() - start

    random = support.sample_readings(controller, tick_count, np.random.default_rng(FIRST_SEED))
    rows = np.vstack([record_readings(controller, tick_count), random])
    expected = support.run_controller(controller, rows)

    def count_differences(commands: NDArray[np.float32]) -> int:
        return int((commands != expected).any(axis=1).sum())

    with create_temporary_directory() as output_directory:
        compiled = support.CompiledC(controller, output_directory)
        return (
            name,
            f"{len(explanation.simplified.controller.network)} of {len(controller.network)}",
            " + ".join(
                str(len(p.machine)) if p.machine else "too large" for p in explanation.behaviours
            ),
            f"{seconds:.2f} s",
            count_differences(support.run_machines(explanation, rows))
            if explanation.states
            else "no machine",
            count_differences(support.run_controller(explanation.simplified.controller, rows)),
            count_differences(compiled.run_readings(rows)),
            f"{compiled.measure_cortex_m4_size():,} B",
        )


def measure_mutant_detection(count: int) -> Iterator[Row]:
    """The shipped `sequence` controller, with one entry of an LED node's table flipped."""
    controller, task = load_controller_and_task("sequence")
    simplified_rules = simplify_controller(controller).controller.network.rules
    names = list(controller.network.names)
    entries = [
        (name, row)
        for name in names[names.index("leds") :]
        for row in range(len(controller.network.rules[name].table))
        if name in simplified_rules
    ]
    entry_indices = np.random.default_rng(FIRST_SEED).permutation(len(entries))[:count]
    mutants = [support.flip_table_entry(controller, *entries[i]) for i in entry_indices]
    counterexamples = [
        proof.counterexample for c in mutants for proof in prove_claims(c, require_robot_task(task))
    ]
    refuted = [example for example in counterexamples if example]
    failing_count = sum(example.get("failures", 0) > 0 for example in refuted)
    yield (
        "One-bit faults in `sequence` that give a counterexample",
        f"{len(refuted)} of {len(counterexamples)}",
        "",
    )
    yield (
        "Counterexamples on whose floor some of 100 simulated robots fail",
        f"{failing_count} of {len(refuted)}",
        "at least one",
    )


def measure_success_in_enki(trial_count: int) -> Iterator[Row]:
    result = enki.run_in_enki("obstacle_avoidance", trial_count)
    success_count = int(((result.exited == 1) & (result.contact == 0)).sum())
    yield (
        "Exported C leaves Enki's corridor in time, without contact",
        f"{success_count} of {trial_count}",
        "at least 95 of 100",
    )


def measure_random_networks(quick: bool) -> Iterator[Row]:
    for nodes in (100,) if quick else (100, 1000):
        for k, bias in (2, "critical"), (3, "ordered"), (3, "critical"), (6, "chaotic"):
            task = load_task("sequence", {"network": {"nodes": nodes, "k": k, "bias": bias}})
            controller = create_task_kind(task).build_controller(
                create_task_kind(task).create_search(FIRST_SEED).initial_network
            )
            start = time.process_time()
            explanation = explain(controller, task)
            explanation.format_text()
            seconds = f"{time.process_time() - start:.2f} s"
            yield (
                nodes,
                k,
                bias,
                explanation.states or "too large",
                explanation.proofs[0].outcome,
                seconds,
            )


def main() -> None:
    quick = create_parser(__doc__).parse_args().quick
    tick_count = 2000 if quick else 100_000
    explain("sequence")  # start-up
    print(
        f"Differences from Controller.step: over {tick_count:,} recorded and as many random ones.\n"
    )
    header = (
        "Task",
        "Nodes kept",
        "States",
        "explain (under 2 s)",
        "Machines differ (0)",
        "Simplified differs (0)",
        "C differs (0)",
        "Cortex-M4 (under 2 kB)",
    )
    with create_temporary_directory() as output_directory:
        print_table(
            header,
            (
                measure_equivalence(*entry, tick_count)
                for entry in generate_controllers(output_directory, quick)
            ),
        )
    print_table(
        ("Measure", "Result", "Target"),
        [
            *measure_mutant_detection(10 if quick else 1000),
            *measure_success_in_enki(10 if quick else 100),
        ],
    )
    print_table(
        ("Random network's nodes", "K", "Regime", "States", "LED rule", "explain"),
        measure_random_networks(quick),
    )


if __name__ == "__main__":
    main()
