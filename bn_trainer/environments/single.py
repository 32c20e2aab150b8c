"""One robot as a Gymnasium environment, on either backend."""

from typing import Any

import gymnasium
from gymnasium.error import ResetNeeded
from gymnasium.utils import EzPickle

from bn_controller import InputError
from bn_controller.common.arrays import Floats
from bn_controller.common.jit import specialise_kernel
from bn_controller.epuck import build_command
from bn_trainer.core.objective_function import ObjectiveFunction
from bn_trainer.environments import spaces
from bn_trainer.episodes.episode import EpisodeConfig, EpisodeOutcome
from bn_trainer.episodes.python_rollout import EpisodeScorer
from bn_trainer.objective.scoring import compute_outcome, is_truncated
from bn_trainer.schema.robot import RobotTaskSchema
from epuck_sim.backends.registry import create_simulator
from epuck_sim.backends.simulator import Robot, Simulator
from epuck_sim.trials import Trial


class _EnvironmentScorer(EpisodeScorer):
    def __init__(self, config: EpisodeConfig, robot: Robot) -> None:
        super().__init__(config, robot)
        self._compute_outcome = specialise_kernel(compute_outcome, self.objective, 0.0)

    def compute_partial_outcome(self) -> EpisodeOutcome:
        """Equal to `outcome`, but fast enough for every tick."""
        return EpisodeOutcome.from_row(*self._compute_outcome(self.objective, 0.0))

    @property
    def is_truncated(self) -> bool:
        return self.done and bool(is_truncated(self.objective))


class RobotEnv(gymnasium.Env[Floats, Floats], EzPickle):
    """A step is a tick. Its reward is the decrease of the error, which starts at 0."""

    def __init__(
        self, task: RobotTaskSchema, backend: str, function: ObjectiveFunction | None
    ) -> None:
        EzPickle.__init__(self, task, backend, function)  # a copy has no episode in progress
        self.task = task
        self.observation_space = spaces.create_observation_space()
        self.action_space = spaces.create_action_space()
        self._config, self._backend = EpisodeConfig.from_task(task), backend
        self._function = function
        self._simulator: Simulator | None = None
        self._scorer: _EnvironmentScorer | None = None
        self._error = 0.0

    def get_trial(self) -> Trial:
        """The trial of the current episode."""
        if not self._scorer:
            raise ResetNeeded("there is no trial before the first reset()")
        return self._scorer.robot.trial

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        if options:
            raise InputError(f"options: reset takes none, but was given {options!r:.60}")
        super().reset(seed=seed)
        self._simulator = self._simulator or create_simulator(self._backend, self.task.tick)
        self._simulator.reset(*self.task.sample_trials(1, self.np_random).list_trials())
        self._scorer, self._error = _EnvironmentScorer(self._config, self._simulator.robots[0]), 0.0
        observation = spaces.encode_readings(self._simulator.read_sensors())
        return observation, self._build_info(EpisodeOutcome(0.0, 0, ""), is_done=False)

    def step(self, action: Floats) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        simulator, scorer = self._simulator, self._scorer
        if not (simulator and scorer) or scorer.done:
            raise ResetNeeded("no episode is in progress; call reset() before step()")
        action = spaces.parse_array("action", action, (spaces.ACTION_SIZE,))
        simulator.step(build_command(*spaces.decode_action(action)))
        scorer.record_tick()
        if scorer.done:
            outcome = scorer.build_episode(self._function).outcome
        else:
            outcome = scorer.compute_partial_outcome()
        reward, self._error = float(self._error - outcome.error), outcome.error
        truncated = scorer.is_truncated
        terminated = bool(scorer.done) and not truncated
        observation = spaces.encode_readings(simulator.read_sensors())
        return observation, reward, terminated, truncated, self._build_info(outcome, scorer.done)

    def close(self) -> None:
        if self._simulator:
            self._simulator.close()
        self._simulator = None

    def _build_info(self, outcome: EpisodeOutcome, is_done: bool) -> dict[str, Any]:
        return {
            "error": float(outcome.error),
            "ticks": int(outcome.ticks),
            "variant": self.get_trial().variant,
            "failure": outcome.failure if is_done else "",
            "is_success": bool(is_done and not outcome.failure),
        }
