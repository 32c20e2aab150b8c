"""Episodes of a policy that is a Python object, on either backend."""

from bn_controller import Command
from bn_trainer.core.options import ExecutionOptions
from bn_trainer.core.policy import CheckedPolicy
from bn_trainer.episodes.episode import Episode, EpisodeConfig, OutcomeRow, Outcomes
from bn_trainer.episodes.python_rollout import run_steps
from bn_trainer.schema.robot import MAX_TICKS
from epuck_sim.backends.registry import create_simulator
from epuck_sim.trials import Trial, TrialBatch


class PolicyRunner:
    """The counterpart of `EpisodeRunner`. There is no coupling, so every `symbol` is 0."""

    def __init__(
        self, config: EpisodeConfig, policy: CheckedPolicy, options: ExecutionOptions
    ) -> None:
        self._config, self._options = config, options
        self._policies = [policy, *(policy.copy_policy() for _ in range(config.robot_count - 1))]
        self._function = options.objective_function if config.has_python_term else None
        self._simulator = create_simulator(options.backend, config.tick)

    def close(self) -> None:
        self._simulator.close()

    def record_episode(self, trial: Trial, max_tick_count: int = MAX_TICKS) -> Episode:
        self._options.raise_if_cancelled()
        simulator, policies = self._simulator, self._policies
        for policy in policies:
            policy.reset()

        def step_robot(index: int) -> tuple[Command, int]:
            return policies[index].step(simulator.read_sensors(index)), 0

        episode = run_steps(simulator, step_robot, trial, self._config, self._function)
        return episode.limit_trajectory(max_tick_count)

    def run_episodes(self, trials: TrialBatch) -> Outcomes:
        episodes = map(self.record_episode, trials.list_trials())
        return OutcomeRow.build_array([episode.to_row() for episode in episodes])
