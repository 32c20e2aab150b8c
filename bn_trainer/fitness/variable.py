"""The fitness function of networks whose nodes vary in their number of inputs."""

import math

import numpy as np

from bn_controller.common.jit import kernel
from bn_controller.controller import Controller
from bn_controller.coupling import CouplingArrays
from bn_controller.network import Network, NetworkArrays
from bn_trainer.automata.rule_list import extract_rules
from bn_trainer.episodes.transition_cache import CachedPolicy
from bn_trainer.fitness.robot import RobotFitness


class VariableNetworkFitness:
    """A network has the nodes of the runner's controller, whose inputs must come first."""

    def __init__(self, fitness: RobotFitness, shortcuts: bool) -> None:
        self._fitness, self._shortcuts = fitness, shortcuts
        self._input_count = len(fitness.runner.controller.coupling.inputs)
        self._couplings: dict[int, CouplingArrays] = {}
        self._used_entries = np.zeros(0, np.uint8)
        self._cached_inputs = 0  # every cached episode has these inputs in its symbols

    def compute_error(self, network: NetworkArrays, error_bound: float = math.inf) -> float:
        """Return `inf` above `error_bound`. The arrays may be longer than their used parts."""
        fitness, runner = self._fitness, self._fitness.runner
        error_bound = error_bound if self._shortcuts else math.inf
        if not fitness.is_compiled:
            controller = self._build_controller(network)
            return fitness.evaluate_controller(controller, error_bound, self._shortcuts)
        if len(self._used_entries) < len(network.table):
            self._used_entries = np.zeros_like(network.table)
        # A sensor that no node reads is not simulated.
        inputs, table_length = _measure_network(network, self._input_count)
        coupling = self._select_inputs(inputs | self._cached_inputs)
        used_entries = self._used_entries[:table_length]
        policy = CachedPolicy(network, coupling, runner.policy.transition_cache, used_entries)
        uses_cache = self._shortcuts and not inputs & ~self._cached_inputs
        error = fitness.evaluate_policy(policy, error_bound, uses_cache)
        if math.isfinite(error):  # so every trial has an episode with `inputs`
            self._cached_inputs = inputs
        return error

    def _build_controller(self, network: NetworkArrays) -> Controller:
        base = self._fitness.runner.controller
        names, inputs = base.network.names, base.coupling.inputs
        rules = base.network.rules | extract_rules(network, names, names, inputs)
        return Controller(Network(rules), base.coupling, base.tick)

    def _select_inputs(self, mask: int) -> CouplingArrays:
        if mask not in self._couplings:
            self._couplings[mask] = self._fitness.runner.policy.coupling.select_inputs(mask)
        return self._couplings[mask]


@kernel
def _measure_network(network: NetworkArrays, input_count: int) -> tuple[int, int]:
    """The mask of the inputs that other nodes read, and the total length of the tables."""
    mask = 0
    for edge in range(network.input_starts[input_count], network.input_starts[-1]):
        if network.inputs[edge] < input_count:
            mask |= 1 << int(network.inputs[edge])
    return mask, int(network.table_starts[-1])
