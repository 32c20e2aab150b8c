"""Many robots, each in its own trial, as one Gymnasium vector environment."""

from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.utils import EzPickle
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from bn_controller import InputError
from bn_controller.common.arrays import Floats
from bn_controller.common.jit import specialise_kernel
from bn_controller.common.schema import require_integer
from bn_trainer.environments import spaces
from bn_trainer.environments.batch import EpisodeBatch, advance_batch
from bn_trainer.episodes.episode import EpisodeConfig
from bn_trainer.objective.registry import FAILURE_CAUSES
from bn_trainer.schema.robot import RobotTaskSchema
from epuck_sim.trials import Trial, TrialBatch

type Mask = NDArray[np.bool_]

_MIN_SAMPLE_SIZE = 64  # trials; a call to the sampler has a fixed cost
_MAX_TRIALS_PER_ENV, _MAX_SAMPLED_SHAPES = 4, 100_000  # some tens of megabytes with their grids
_FAILURE_CAUSES = np.array(FAILURE_CAUSES, object)
_NO_ACTIONS = np.empty((0, spaces.ACTION_SIZE))


class RobotVectorEnv(VectorEnv[Floats, Floats, NDArray[Any]], EzPickle):
    """Each environment is like a kinematic `RobotEnv`, and resets on the step after its end."""

    def __init__(self, task: RobotTaskSchema, num_envs: int) -> None:
        EzPickle.__init__(self, task, num_envs)  # a copy has no episode in progress
        self.task, self.num_envs = task, num_envs
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP, "render_modes": []}
        self.single_observation_space = spaces.create_observation_space()
        self.single_action_space = spaces.create_action_space()
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._batch = EpisodeBatch.allocate(EpisodeConfig.from_task(task), num_envs)
        self._trials: TrialBatch | None = None  # those in use, and from `_next_row` the unused
        self._next_row = 0
        self._is_done, self._no_failures = np.zeros(num_envs, bool), np.full(num_envs, "", object)

    def get_trial(self, index: int) -> Trial:
        """The trial of the current episode of environment `index`."""
        require_integer("index", index, 0, self.num_envs - 1)
        row = self._batch.episodes[index].trial_row
        return self._require_trials().select_rows([row]).list_trials()[0]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        """`options["reset_mask"]` selects the environments to reset; by default, all."""
        reset_mask = self._parse_reset_mask(options or {})
        if not reset_mask.all():
            self._require_trials()
        if seed is not None:
            require_integer("seed", seed, 0, 2**128 - 1)
        super().reset(seed=None if seed is None else int(seed))
        if seed is not None or not self._trials:
            self._sample_trials(reset_mask)
        observations = self._advance_episodes(reset_mask, _NO_ACTIONS)
        self._is_done &= ~reset_mask
        return observations, self._build_info()

    def step(self, actions: Floats) -> tuple[Floats, Floats, Mask, Mask, dict[str, Any]]:
        self._require_trials()
        actions = spaces.parse_array("actions", actions, (self.num_envs, spaces.ACTION_SIZE))
        observations, episodes = (
            self._advance_episodes(self._is_done, actions),
            self._batch.episodes,
        )
        terminations, truncations = (
            episodes["is_terminated"].copy(),
            episodes["is_truncated"].copy(),
        )
        self._is_done = terminations | truncations
        return (
            observations,
            episodes["reward"].copy(),
            terminations,
            truncations,
            self._build_info(),
        )

    def _parse_reset_mask(self, options: dict[str, Any]) -> Mask:
        if unknown_keys := [key for key in options if key != "reset_mask"]:
            raise InputError(f"options: unknown key {unknown_keys[0]!r}; expected 'reset_mask'")
        mask = np.array(options.get("reset_mask", np.ones(self.num_envs, bool)))
        if mask.shape != (self.num_envs,) or mask.dtype != bool:
            raise InputError(
                f"options: reset_mask: expected {self.num_envs} booleans, "
                f"not {mask.dtype} of shape {mask.shape}"
            )
        return mask

    def _require_trials(self) -> TrialBatch:
        if not self._trials:
            raise ResetNeeded("no episode is in progress; first call reset() for all environments")
        return self._trials

    def _sample_trials(self, reset_mask: Mask) -> None:
        """Replace all trials with new ones, except for those of environments that continue."""
        rows, is_kept = self._batch.episodes["trial_row"], ~reset_mask
        kept_count, count = int(is_kept.sum()), max(self.num_envs, _MIN_SAMPLE_SIZE)
        if kept_count:  # a larger sample amortises the copy of the kept trials
            max_count = _MAX_SAMPLED_SHAPES // (self.task.sampled_shape_count or 1)
            count = max(count, min(_MAX_TRIALS_PER_ENV * self.num_envs, max_count))
        trials = self.task.sample_trials(count, self.np_random)
        if kept_count:
            kept_trials = self._require_trials().select_rows(rows[is_kept])
            trials = TrialBatch.concatenate_batches(kept_trials, trials)
        arguments = self._batch, trials.arrays, reset_mask, _NO_ACTIONS, _NO_ACTIONS
        self._advance_batch = specialise_kernel(advance_batch, *arguments)
        rows[:] = np.where(is_kept, is_kept.cumsum() - 1, 0)
        self._trials, self._next_row = trials, kept_count

    def _advance_episodes(self, reset_mask: Mask, actions: Floats) -> Floats:
        if reset_count := int(np.count_nonzero(reset_mask)):
            if self._next_row + reset_count > self._require_trials().size:
                self._sample_trials(reset_mask)
            self._batch.episodes["trial_row"][reset_mask] = self._next_row + np.arange(reset_count)
            self._next_row += reset_count
        observations = np.empty((self.num_envs, len(spaces.MAX_READINGS)))
        trials = self._require_trials().arrays
        self._advance_batch(self._batch, trials, reset_mask, actions, observations)
        return observations

    def _build_info(self) -> dict[str, Any]:
        episodes = self._batch.episodes
        info = {key: episodes[key].copy() for key in ("error", "ticks", "variant")}
        info["failure"], info["is_success"] = self._no_failures.copy(), self._is_done.copy()
        if len(rows := np.flatnonzero(self._is_done)):
            failures = episodes["failure"][rows]
            info["failure"][rows], info["is_success"][rows] = (
                _FAILURE_CAUSES[failures],
                failures == 0,
            )
        masks = np.ones((len(info), self.num_envs), bool)
        return info | {f"_{key}": mask for key, mask in zip(info, masks, strict=True)}
