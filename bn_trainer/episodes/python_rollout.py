"""An episode in any `Simulator`, scored one tick at a time."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from bn_controller.common.jit import kernel, specialise_kernel
from bn_controller.common.schema import InputError
from bn_controller.controller import Controller
from bn_controller.coupling import encode_observation
from bn_controller.epuck import Command
from bn_trainer.core.objective_function import ObjectiveFunction
from bn_trainer.episodes.episode import (
    Episode,
    EpisodeConfig,
    EpisodeOutcome,
    OutcomeRow,
    Trajectory,
    TrajectoryRow,
    add_outcome,
)
from bn_trainer.objective.scoring import (
    ObjectiveContext,
    build_tick_result,
    reset_objective,
    select_variant,
    update_objective,
)
from epuck_sim.backends.simulator import Robot, Simulator
from epuck_sim.geometry import Pose
from epuck_sim.sensors.ground import get_floor_colour
from epuck_sim.trials import Trial, TrialArrays, get_trial

_MAX_CACHED_TRANSITIONS = 1024


type RobotStep = Callable[[int], tuple[Command, int]]
"""Reads the sensors of the robot with this index. Returns its command and its symbol."""


def finish_episode(
    objectives: Sequence[ObjectiveContext],
    trial: Trial,
    trajectories: Sequence[Trajectory],
    function: ObjectiveFunction | None,
) -> Episode:
    """Combine each robot's outcome, with the value of `function` as its error of `python`."""
    row = OutcomeRow.allocate()
    for index, (objective, trajectory) in enumerate(zip(objectives, trajectories, strict=True)):
        value = function(trajectory) if function else 0.0
        if not isinstance(value, int | float | np.number | np.bool_) or not 0 <= value < math.inf:
            raise InputError(
                f"the objective function must return a number from 0 up, not {value!r:.60}"
            )
        add_outcome(row, objective, trial.variant, float(value), index, len(objectives))
    error, tick_count, failure, _, zone, *scores = cast(Any, row).item()
    outcome, (first, *others) = EpisodeOutcome.from_row(error, tick_count, failure), trajectories
    return Episode(trial, outcome, first, zone, (scores[0], scores[1]), tuple(others))


@kernel
def _reset_objective(objective: ObjectiveContext, trials: TrialArrays, pose: Pose) -> None:
    reset_objective(objective, get_trial(trials, 0), pose)


@kernel
def _score_tick(
    objective: ObjectiveContext,
    trials: TrialArrays,
    pose: Pose,
    command: tuple[float, float, int],
    contact: bool,
) -> tuple[bool, tuple[int, int]]:
    trial = get_trial(trials, 0)
    floor = get_floor_colour(trial, pose)
    tick = build_tick_result(objective, trial, pose, command, contact, floor)
    return update_objective(objective, tick), floor


class EpisodeScorer:
    """Scores one robot from its reset. Call `record_tick` after each step, until `done`."""

    def __init__(
        self, config: EpisodeConfig, robot: Robot, first: "EpisodeScorer | None" = None
    ) -> None:
        """`first` is the scorer of a swarm's first robot."""
        self.robot, self.done = robot, False
        objective = ObjectiveContext.allocate(config.objectives)
        if first:
            objective = objective._replace(swarm_states=first.objective.states)
        self.objective: ObjectiveContext = select_variant(objective, robot.trial.variant)
        self._rows = TrajectoryRow.allocate_array(config.objective.tick_limit)  # mapped on demand
        self._row_count = 0
        arguments = self.objective, robot.trials, robot.pose
        _reset_objective(*arguments)
        self._score_tick = specialise_kernel(_score_tick, *arguments, (0.0, 0.0, 0), False)

    def record_tick(self, symbol: int = 0) -> None:
        if self.done:
            return
        robot, pose, command = self.robot, self.robot.pose, self.robot.command
        left, right = float(command.left), float(command.right)
        leds = sum(on << led for led, on in enumerate(command.leds)) if any(command.leds) else 0
        self.done, floor = self._score_tick(
            self.objective, robot.trials, pose, (left, right, leds), robot.contact
        )
        row = pose.x, pose.y, pose.heading, left, right, symbol, leds, robot.contact, *floor
        self._rows[self._row_count] = *row, command.broadcast
        self._row_count += 1

    @property
    def trajectory(self) -> Trajectory:
        return self._rows[: self._row_count]

    def build_episode(self, function: ObjectiveFunction | None = None) -> Episode:
        """The episode if it ended now. Without `function`, the term `python` has the error 0."""
        return finish_episode([self.objective], self.robot.trial, [self.trajectory], function)

    @property
    def outcome(self) -> EpisodeOutcome:
        return self.build_episode().outcome


def create_scorers(config: EpisodeConfig, simulator: Simulator) -> list[EpisodeScorer]:
    first = EpisodeScorer(config, simulator.robots[0])
    return [first, *(EpisodeScorer(config, robot, first) for robot in simulator.robots[1:])]


def run_steps(
    simulator: Simulator,
    step_robot: RobotStep,
    trial: Trial,
    config: EpisodeConfig,
    function: ObjectiveFunction | None,
) -> Episode:
    """A robot whose episode has ended stands still until those of all others have."""
    simulator.reset(trial)
    scorers = create_scorers(config, simulator)
    running = dict(enumerate(scorers))
    commands, symbols = [Command()] * len(scorers), [0] * len(scorers)
    while running:
        for index in running:
            commands[index], symbols[index] = step_robot(index)
        simulator.step(*commands)
        for index, scorer in list(running.items()):
            scorer.record_tick(symbols[index])
            if scorer.done:
                commands[index] = Command()
                del running[index]
    objectives = [scorer.objective for scorer in scorers]
    trajectories = [scorer.trajectory for scorer in scorers]
    return finish_episode(objectives, trial, trajectories, function)


def run_episode(
    simulator: Simulator,
    controller: Controller,
    trial: Trial,
    config: EpisodeConfig,
    function: ObjectiveFunction | None = None,
) -> Episode:
    @functools.lru_cache(maxsize=_MAX_CACHED_TRANSITIONS)
    def compute_transition(state: bytes, symbol: int) -> tuple[bytes, Command]:
        controller.state = np.frombuffer(state, np.uint8)
        command = controller.step_symbol(symbol)
        return controller.state.tobytes(), command

    def step_robot(index: int) -> tuple[Command, int]:
        symbol = encode_values(coupling, simulator.read_values(index))
        states[index], command = compute_transition(states[index], symbol)
        return command, symbol

    states = [bytes(len(controller.network))] * len(trial.list_robots())
    coupling = controller.coupling_arrays
    encode_values = specialise_kernel(encode_observation, coupling, np.empty(0))
    return run_steps(simulator, step_robot, trial, config, function)
