"""Steering a trajectory to a target state: section 4 of the paper."""

import functools

import numpy as np

from bn_controller import Controller, InputError, Network
from bn_controller.network import Bits
from bn_controller.search.engine import FitnessFunction
from bn_trainer.bitwise.packed import allocate_packed_network, pack_bits
from bn_trainer.core.options import ExecutionOptions
from bn_trainer.core.random_streams import RandomStream
from bn_trainer.core.results import EvaluationResult, Verdict
from bn_trainer.fitness.neighbour_bounds import allocate_neighbours
from bn_trainer.fitness.trajectory import BEST_STEP, NO_STEP, run_trajectory_search
from bn_trainer.fitness.trajectory_error import Goal, score_network
from bn_trainer.schema.trajectory import TrajectoryTask
from bn_trainer.tasks.kind import get_training_seed
from bn_trainer.tasks.paper import MeasureFunction, PaperTaskKind

# The mean number of nodes that one off-target node flips in the initial network of `auto`.
# At much higher values, off-target nodes form feedback loops that the search may never break.
_INITIAL_SENSITIVITY = 0.06


class TrajectoryTaskKind(PaperTaskKind[TrajectoryTask]):
    def get_endpoints(self, seed: int) -> tuple[Bits, Bits]:
        """The start and the target."""
        states = RandomStream.SEARCH.create_generator(seed).integers(
            0, 2, (2, self.task.network.nodes), np.uint8
        )
        for state, digits in zip(states, (self.task.start, self.task.target), strict=True):
            if digits:
                state[:] = list(map(int, digits))
        return states[0], states[1]

    def build_goal(self, seed: int) -> Goal:
        z, requires_fixed_point = (
            1 if self.task.goal == "reach" else self.task.z,
            self.task.goal == "fixed_point",
        )
        earliness = np.clip((z - np.arange(self.task.steps + 1)) / self.task.tau, 0, 1)
        start, target = self.get_endpoints(seed)
        return Goal(
            pack_bits(start),
            pack_bits(target),
            rewards=1 - earliness**self.task.gamma,
            first_scored_step=max(z - self.task.tau, 1),
            earliest_hit=self.task.earliest_hit,
            z=z,
            requires_fixed_point=requires_fixed_point,
            alpha=self.task.alpha if requires_fixed_point else 1.0,
            distances=np.zeros(self.task.steps + 2, np.int32),
        )

    def create_initial_network(self, seed: int) -> Network:
        """`auto` biases each table towards its node's target, and makes that a fixed point."""
        network = self.sample_network(seed)
        if not self.task.uses_auto:
            return network
        node_count, k, target = len(network), self.task.network.k, self.get_endpoints(seed)[1]
        inputs = network.arrays.inputs
        samples = RandomStream.NETWORK.create_generator(seed, 2).random((node_count, 2**k))
        tables = (samples < _INITIAL_SENSITIVITY / k) ^ target[:, None]
        rows = target[inputs.reshape(node_count, k)] @ 2 ** np.arange(k)[::-1]
        tables[np.arange(node_count), rows] = target
        return network.replace_arrays(inputs, tables.ravel())

    def get_auto_rewiring(self) -> float:
        return 0.0

    def create_fitness(self, seed: int, options: ExecutionOptions) -> FitnessFunction:
        network = self.sample_network(seed)
        batch = allocate_neighbours(len(network), len(network.arrays.table))
        packed = allocate_packed_network(network, self.task.steps + 2)
        goal = self.build_goal(seed)
        if self.task.uses_auto and self.task.goal == "window" and (goal.start != goal.target).any():
            # A fixed point attracts the trajectories that a flip diverts; a transient does not.
            goal = goal._replace(requires_fixed_point=True)
        repair_steps = {"best_step": BEST_STEP, "last_step": self.task.steps, "all": NO_STEP}
        modes = self.task.uses_auto, repair_steps[self.task.repair_nodes]
        return functools.partial(run_trajectory_search, goal, packed, batch, *modes)

    def create_measure_function(self, seed: int) -> MeasureFunction:
        goal = self.build_goal(seed)
        packed = allocate_packed_network(self.sample_network(seed), self.task.steps + 2)

        def measure_network(network: Network) -> dict[str, float]:
            error, first_hit = score_network(goal, packed, network.arrays)
            return {"error": float(error), "first_hit": int(first_hit)}

        return measure_network

    def evaluate_controller(
        self, controller: Controller, trial_count: int | None, seed: int, options: ExecutionOptions
    ) -> EvaluationResult:
        """There is only one trial: the start and target of the seed that trained the network."""
        if trial_count not in (None, 1):
            raise InputError(f"trials: a trajectory task has 1 trial, not {trial_count:,}; omit it")
        run_seed = get_training_seed(controller, seed)
        if seed and (seed != run_seed or (self.task.start and self.task.target)):
            raise InputError("seed: has no effect, because the start and target are fixed; omit it")
        return self._compute_result(controller, run_seed)

    def compute_verdict(
        self, controller: Controller, seed: int, options: ExecutionOptions
    ) -> Verdict:
        result = self._compute_result(controller, seed)
        solved = result.error == 0 and (result.measures["on_time"] or not self.task.uses_auto)
        requires_on_time = self.task.uses_auto and self.task.goal != "reach"
        condition = ", and no hit before step z" if requires_on_time else ""
        basis = f"Solved means an error of 0{condition}."
        return Verdict(solved, {"trajectory": result}, basis=basis)

    def _compute_result(self, controller: Controller, seed: int) -> EvaluationResult:
        network, goal = self.require_network(controller), self.build_goal(seed)
        packed = allocate_packed_network(network, self.task.steps + 2)
        error, first_hit = score_network(goal, packed, network.arrays)
        error, first_hit = float(error), int(first_hit)
        cause = "missed" if not first_hit else "early" if first_hit < goal.z else "moved on"
        start, target = ("".join(map(str, state)) for state in self.get_endpoints(seed))
        return EvaluationResult(
            trials=1,
            successes=int(error == 0),
            error=error,
            ticks=first_hit or self.task.steps,
            failures={cause: 1} if error else {},
            measures={
                "first_hit": first_hit or None,
                "on_time": first_hit >= goal.z,
                "start": start,
                "target": target,
            },
        )
