"""An episode: its configuration, its outcome and its trajectory."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bn_controller.common.jit import kernel
from bn_controller.common.records import Record, RecordArray
from bn_controller.controller import Controller
from bn_controller.coupling import CouplingArrays, compute_command
from bn_controller.network import Bits, NetworkArrays
from bn_trainer.objective.registry import FAILURE_CAUSES, TERMS
from bn_trainer.objective.scoring import ObjectiveContext, ObjectiveParameters, compute_outcome
from bn_trainer.schema.robot import RobotTaskSchema
from epuck_sim.robot.error_model import DEFAULT_PACKET_RANGE
from epuck_sim.trials import Trial
from epuck_sim.world.figures import NO_INDEX

STALL_TICKS = 128


class EpisodeConfig(NamedTuple):
    """All that an episode depends on, other than its trial, policy and backend."""

    objectives: RecordArray[ObjectiveParameters]  # for each variant; they share `tick_limit`
    tick: float
    robot_count: int
    packet_range: float
    has_faults: bool

    @classmethod
    def from_task(cls, task: RobotTaskSchema, stage_index: int | None = None) -> "EpisodeConfig":
        rows = [variant.build_objective_parameters(stage_index) for variant in task.variant_tasks]
        objectives = ObjectiveParameters.build_array(rows)
        objectives["tick_limit"] = task.tick_limit
        packet_range = task.errors.packet_range or DEFAULT_PACKET_RANGE
        return cls(objectives, task.tick, task.robot_count, packet_range, bool(task.faults))

    @property
    def objective(self) -> ObjectiveParameters:
        """A view of the first variant's."""
        return self.objectives[0]

    @property
    def has_python_term(self) -> bool:
        return bool(self.objectives["python"]["is_active"].any())

    def for_search(self) -> "EpisodeConfig":
        """A copy that ends stalled episodes, and in which progress outweighs a contact.

        A stall must be a failure, so it is detected only where success requires every goal.
        """
        objectives = ObjectiveParameters.build_array(self.objectives)
        if np.isinf(objectives["error_below"]).all():  # else the weights decide success
            for name, term in TERMS.items():
                weights = objectives[name]["weight"]
                weights[:] = weights.clip(max=term.schema.MAX_SEARCH_WEIGHT)
        for objective in objectives:
            goals = [objective[name] for name, term in TERMS.items() if term.schema.IS_GOAL]
            requirements = [goal.is_required for goal in goals if goal.is_active]
            objective.stall_ticks = STALL_TICKS if requirements and all(requirements) else 0
        return self._replace(objectives=objectives)


class TrajectoryRow(Record):
    """One tick: the inputs read at its start, the command in effect, and where it ended.

    A user's objective function reads these field names.
    """

    x: float
    y: float
    heading: float
    left: float
    right: float
    symbol: int
    leds: int
    contact: int
    colour: int
    stripe: int
    broadcast: int


type Trajectory = RecordArray[TrajectoryRow]


class OutcomeRow(Record):
    """An `EpisodeOutcome` for kernels. `failure` is an index into `FAILURE_CAUSES`."""

    error: float
    ticks: int
    failure: int
    variant: int
    zone: int  # as in `Episode`
    score: float
    strict_score: float


type Outcomes = RecordArray[OutcomeRow]


@kernel
def add_outcome(
    outcome: OutcomeRow,
    objective: ObjectiveContext,
    variant: int,
    python_error: float,
    index: int,
    robot_count: int,
) -> None:
    """Add robot `index`, from 0 up. A swarm has its robots' mean error and their first failure."""
    error, tick_count, failure = compute_outcome(objective, python_error)
    progress = objective.states[0].progress
    if not index:
        outcome.error = outcome.ticks = outcome.score = outcome.strict_score = 0
    if not index or (failure and not outcome.failure):
        outcome.failure, outcome.variant, outcome.zone = failure, variant, progress.zone
    outcome.error += error / robot_count
    outcome.ticks += tick_count
    outcome.score += progress.score
    outcome.strict_score += progress.strict_score


class EpisodeOutcome(NamedTuple):
    error: float
    ticks: int
    failure: str
    """One of `FAILURE_CAUSES`; empty for a success."""

    @classmethod
    def from_row(cls, error: float, ticks: int, failure: int) -> "EpisodeOutcome":
        return cls(error, ticks, FAILURE_CAUSES[failure])

    def to_row(self) -> tuple[float, int, int]:
        return self.error, self.ticks, FAILURE_CAUSES.index(self.failure)

    @property
    def caption(self) -> str:
        return f"failed ({self.failure})" if self.failure else "passed"


@dataclass(frozen=True)
class Episode:
    trial: Trial
    outcome: EpisodeOutcome
    trajectory: Trajectory
    zone: int = NO_INDEX
    """An index into `zone_names`: the forbidden zone entered, else the zone to visit or stop in."""
    scores: tuple[float, float] = (0.0, 0.0)
    """As published, and strict."""
    other_trajectories: tuple[Trajectory, ...] = ()
    """Of a swarm's robots after the first. `outcome.ticks` counts the ticks of all."""

    @property
    def trajectories(self) -> tuple[Trajectory, ...]:
        return self.trajectory, *self.other_trajectories

    def to_row(self) -> tuple[float, int, int, int, int, float, float]:
        """The values of an `OutcomeRow`."""
        return *self.outcome.to_row(), self.trial.variant, self.zone, *self.scores

    def limit_trajectory(self, max_tick_count: int) -> "Episode":
        """The same outcome, with the first `max_tick_count` rows of each trajectory."""
        if max(map(len, self.trajectories)) <= max_tick_count:
            return self
        # Copies: a view would keep the whole buffer.
        first, *others = (TrajectoryRow.build_array(t[:max_tick_count]) for t in self.trajectories)
        return replace(self, trajectory=first, other_trajectories=tuple(others))

    def compute_states(
        self, controller: Controller, ticks: NDArray[np.int64] | None = None
    ) -> Bits:
        """Return the network's state after each of the ascending `ticks` (default: all), by row."""
        ticks = np.arange(len(self.trajectory)) if ticks is None else ticks
        network, coupling = controller.network.arrays, controller.coupling_arrays
        states = np.zeros((len(ticks), len(controller.network)), np.uint8)
        buffers = np.zeros((2, len(controller.network)), np.uint8)
        _compute_states(network, coupling, self.trajectory, ticks, buffers, states)
        return states


@kernel
def _compute_states(
    network: NetworkArrays,
    coupling: CouplingArrays,
    trajectory: Trajectory,
    ticks: NDArray[np.int64],
    buffers: Bits,
    states: Bits,
) -> None:
    state, next_state, tick = buffers[0], buffers[1], 0
    for row in range(len(ticks)):
        while tick <= ticks[row]:
            compute_command(network, coupling, trajectory[tick].symbol, state, next_state, None)
            state, next_state, tick = next_state, state, tick + 1
        for node in range(len(state)):
            states[row, node] = state[node]
