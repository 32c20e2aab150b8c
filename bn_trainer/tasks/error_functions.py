"""The error of one network, as a search over tables computes it, for each kind of task."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from bn_controller.common.jit import specialise_kernel
from bn_controller.network import Network, NetworkArrays
from bn_trainer.bitwise.packed import allocate_packed_network
from bn_trainer.core.options import ExecutionOptions
from bn_trainer.fitness.density import allocate_classifier, classify_examples
from bn_trainer.fitness.trajectory_error import score_network
from bn_trainer.tasks.density import DensityTaskKind
from bn_trainer.tasks.kind import TaskKind
from bn_trainer.tasks.robot import RobotTaskKind
from bn_trainer.tasks.trajectory import TrajectoryTaskKind


@functools.singledispatch
def bind_error_function(
    kind: TaskKind[Any],
    network: Network,
    genome: NetworkArrays,
    seed: int,
    options: ExecutionOptions,
) -> Callable[[], float]:
    """Return a function that scores the current contents of `genome` on the trials of `seed`.

    `genome` has the wiring of `network`, from which the search of `seed` starts.
    """
    raise NotImplementedError(type(kind).__name__)


@bind_error_function.register
def _bind_robot_error(
    kind: RobotTaskKind,
    network: Network,
    genome: NetworkArrays,
    seed: int,
    options: ExecutionOptions,
) -> Callable[[], float]:
    fitness, shortcuts = kind.create_fitness(seed, options), kind.task.search.shortcuts
    if fitness.is_compiled:
        policy = fitness.runner.policy._replace(network=genome)
        return functools.partial(fitness.evaluate_policy, policy, math.inf, shortcuts)

    def compute_error() -> float:
        controller = kind.build_controller(network.replace_arrays(genome.inputs, genome.table))
        return fitness.evaluate_controller(controller, math.inf, shortcuts)

    return compute_error


@bind_error_function.register
def _bind_trajectory_error(
    kind: TrajectoryTaskKind,
    network: Network,
    genome: NetworkArrays,
    seed: int,
    options: ExecutionOptions,
) -> Callable[[], float]:
    packed = allocate_packed_network(network, kind.task.steps + 2)
    return _bind_kernel(score_network, kind.build_goal(seed), packed, genome)


@bind_error_function.register
def _bind_density_error(
    kind: DensityTaskKind,
    network: Network,
    genome: NetworkArrays,
    seed: int,
    options: ExecutionOptions,
) -> Callable[[], float]:
    classifier = allocate_classifier(network, *kind.get_training_set(seed), kind.task.steps)
    shortcuts = np.bool_(kind.task.search.shortcuts)
    return _bind_kernel(classify_examples, classifier, genome, math.inf, shortcuts)


def _bind_kernel(function: Callable[..., tuple[Any, ...]], *arguments: Any) -> Callable[[], float]:
    """Bind the arguments of a kernel whose first result is the error."""
    entry_point = specialise_kernel(function, *arguments)
    return lambda: entry_point(*arguments)[0]
