"""`make_problem`: a task's search space and error, for any outside optimiser."""

import functools
import threading
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bn_controller import Controller, InputError
from bn_controller.common.arrays import Floats
from bn_controller.common.schema import require_type
from bn_controller.network import Bits
from bn_trainer.api.arguments import ObjectiveSource, validate_arguments
from bn_trainer.api.evaluation import refuse_settings
from bn_trainer.core.objective_function import ObjectiveFunction
from bn_trainer.schema.loader import TaskSource, load_task
from bn_trainer.schema.robot import RobotTaskSchema
from bn_trainer.schema.robot_defaults import fill_genome_defaults
from bn_trainer.schema.task import Task
from bn_trainer.tasks.error_functions import bind_error_function
from bn_trainer.tasks.registry import create_task_kind
from bn_trainer.tasks.run import encode_origin


class Problem:
    """A genome is the truth tables of all nodes but the inputs, in node order.

    The wiring and the training trials are those of the built-in search with `seed`.
    """

    def __init__(
        self, task: Task, seed: int, backend: str, objective: ObjectiveFunction | str | None
    ) -> None:
        self.task, self._options = validate_arguments(task, seed, backend, 1, objective)
        self.seed, self._kind = int(seed), create_task_kind(self.task)
        self._network = self._kind.create_search(seed).initial_network
        arrays = self._network.arrays
        input_count = (
            len(self.task.coupling.inputs) if isinstance(self.task, RobotTaskSchema) else 0
        )
        self._first_entry = int(arrays.table_starts[input_count])  # the input nodes come first
        self._candidate = arrays._replace(table=arrays.table.copy())
        self._lock = threading.Lock()  # the kernels release the GIL, and share their buffers

    def __reduce__(self) -> tuple[Any, ...]:
        options = self._options
        return type(self), (self.task, self.seed, options.backend, options.objective_function)

    @property
    def genome_length(self) -> int:
        return len(self._network.arrays.table) - self._first_entry

    @property
    def initial_genome(self) -> Bits:
        """A copy of the genome from which the built-in search starts."""
        return self._network.arrays.table[self._first_entry :].copy()

    def evaluate_genomes(self, genomes: ArrayLike) -> Floats:
        """Return the error of each row of `genomes`, of shape (count, genome_length)."""
        rows = self._parse_bits("genomes", genomes, dimension_count=2)
        errors, entries = np.empty(len(rows)), self._candidate.table[self._first_entry :]
        with self._lock:
            compute_error = self._compute_error
            for index, row in enumerate(rows):  # Python handles Ctrl-C between two genomes
                entries[:] = row
                try:
                    errors[index] = compute_error()
                except BaseException:  # it may have left the episode cache inconsistent
                    del self._compute_error
                    raise
        return errors

    def build_controller(self, genome: ArrayLike) -> Controller:
        """Return the controller of one genome. Its `origin` has the task, and no verdict."""
        arrays, bits = self._network.arrays, self._parse_bits("genome", genome, dimension_count=1)
        table = np.concatenate([arrays.table[: self._first_entry], bits])
        controller = self._kind.build_controller(self._network.replace_arrays(arrays.inputs, table))
        controller.origin = encode_origin(self.task, self.seed, self._options.backend)
        return controller

    @functools.cached_property
    def _compute_error(self) -> Callable[[], float]:
        """Scores `_candidate`. The first access compiles or loads the kernels."""
        arguments = self._network, self._candidate, self.seed, self._options
        return bind_error_function(self._kind, *arguments)

    def _parse_bits(self, name: str, values: ArrayLike, dimension_count: int) -> Bits:
        length = self.genome_length
        shape = f"(count, {length})" if dimension_count == 2 else f"({length},)"
        try:
            array = np.asarray(values)
        except ValueError:
            raise InputError(f"{name}: expected the shape {shape}, not unequal rows") from None
        if array.ndim != dimension_count or array.shape[-1] != length:
            raise InputError(f"{name}: expected the shape {shape}, not {array.shape}")
        if array.dtype.kind not in "biuf":
            raise InputError(f"{name}: expected the numbers 0 and 1, not the dtype {array.dtype}")
        bits = array == 1
        if (is_invalid := array != bits).any():
            index = np.argwhere(is_invalid)[0].tolist()
            raise InputError(f"{name}{index}: expected 0 or 1, not {array[*index]}")
        return bits.view(np.uint8)


def make_problem(
    task: TaskSource,
    *,
    seed: int = 0,
    backend: str = "kinematic",
    settings: Mapping[str, Any] | None = None,
    objective: ObjectiveSource = None,
) -> Problem:
    """Return the problem that `train(task, seed=seed, algorithm="sd")` searches."""
    require_type("settings", settings, Mapping | None, "a dict")
    checked = {key: value for key, value in (settings or {}).items() if key != "search.shortcuts"}
    reason = "an outside optimiser replaces the search and the verdict"
    refuse_settings(checked, ("search", "auto", "check", "proof"), reason)
    loaded_task = load_task(task, _list_table_overrides(task) | dict(settings or {}))
    return Problem(loaded_task, seed, backend, objective)


def _list_table_overrides(task: TaskSource) -> dict[str, Any]:
    """The settings that select a search over tables, which `auto` may not be."""
    overrides: dict[str, Any] = {"search.algorithm": "sd"}
    if isinstance(task, RobotTaskSchema) and task.uses_rules:
        # A loaded task holds the defaults of rules, which are far too large for random tables.
        network = task.network.model_dump()
        defaults = fill_genome_defaults({"network": {"nodes": network["nodes"]}})["network"]
        defaults["nodes"] = fill_genome_defaults({})["network"]["nodes"]
        overrides |= {f"network.{key}": None for key in network if network[key] == defaults[key]}
    return overrides
