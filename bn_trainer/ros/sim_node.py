"""A node that simulates a task's arena and scores each episode as it runs."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from std_msgs.msg import Float64, String

from bn_controller.common.schema import InputError
from bn_controller.controller import Controller
from bn_controller.epuck import Command
from bn_controller.ros.topics import LATCHED, RELIABLE
from bn_trainer.api.arguments import load_function, validate_arguments
from bn_trainer.api.evaluation import count_robots, load_controller_and_task
from bn_trainer.core.random_streams import RandomStream
from bn_trainer.episodes.episode import EpisodeConfig
from bn_trainer.episodes.python_rollout import create_scorers
from bn_trainer.schema.loader import load_task
from bn_trainer.schema.robot import RobotTaskSchema, require_robot_task
from bn_trainer.schema.task import Task
from epuck_sim.geometry import compute_distance
from epuck_sim.placement import sample_separated_trials
from epuck_sim.robot.error_model import RobotParameters
from epuck_sim.robot.faults import sample_faults
from epuck_sim.ros.world_node import WorldNode
from epuck_sim.trials import Trial


class SimNode(WorldNode):
    """Uses the `task` parameter, or else the task of the `controller` parameter or topic."""

    def __init__(self, namespace: str | None = None, **parameters: Any) -> None:
        super().__init__("sim_node", namespace, **parameters)
        self._seed = self.declare_constant("seed", 0, "The random seed of the trials.")
        self._trial_limit = self.declare_constant(
            "trials", 0, "The number of trials; 0 is unlimited."
        )
        objective = self.declare_constant("objective", "", "FILE.py:NAME, the task's Python term.")
        self.validate_parameters()
        self._objective_function = load_function(objective) if objective else None
        for name, value in ("seed", self._seed), ("trials", self._trial_limit):
            if value < 0:
                raise InputError(f"parameter {name}: must be 0 or more, not {value}")
        self._score_publishers = self.create_robot_publishers(Float64, "score", RELIABLE)
        self._result_publishers = self.create_robot_publishers(String, "result", 100)
        self.create_subscription(String, "controller", self._handle_controller, LATCHED)
        self._task: RobotTaskSchema | None = None
        self._completed_trial_count = self.success_count = self.episode_count = 0
        if self._controller_path:
            self._set_task(self._load_controller_task(self._controller_path))
        elif self._task_name:
            self._set_task(self._validate_task(load_task(self._task_name)))
        else:
            self.get_logger().info("no `task` or `controller` is set; waiting for a controller")

    def declare_world_parameters(self) -> int:
        self._task_name = (
            self.declare_constant("task", "", "A shipped task or a YAML file.") or None
        )
        self._controller_path = self.declare_constant(
            "controller", "", "Supplies the tick and the task."
        )
        return count_robots(self._controller_path, self._task_name)

    def begin_trial(self) -> None:
        assert self._task
        rng = RandomStream.EVALUATION.create_generator(self._seed, self.trial_number)
        variants = self._task.variant_tasks
        index = int(rng.integers(len(variants))) if self._task.variants else 0
        trials = self._sample_trials(variant := variants[index], rng)
        self.simulator.reset(*(trial._replace(variant=index) for trial in trials))
        self.zone_names = variant.arena.zone_names
        self.may_start_stopped = variant.has_score or all(
            _starts_in_stop_zone(variant, trial) for trial in trials
        )
        config = EpisodeConfig.from_task(self._resize_swarm(self._task))
        self._scorers = create_scorers(config, self.simulator)

    def run_tick(self, commands: Sequence[Command]) -> None:
        running = [not scorer.done for scorer in self._scorers]
        self.simulator.step(
            *(command if running[index] else Command() for index, command in enumerate(commands))
        )
        for index in np.flatnonzero(running).tolist():
            scorer = self._scorers[index]
            scorer.record_tick()
            self._score_publishers[index].publish(Float64(data=scorer.outcome.error))
            if scorer.done:
                self._publish_result(index)
        if all(scorer.done for scorer in self._scorers):
            self._completed_trial_count += 1
            self.is_finished = self._completed_trial_count == self._trial_limit
            self.request_restart()

    def format_caption(self) -> str:
        error = self._scorers[0].outcome.error
        summary = f"{self.success_count} of {self.episode_count} passed"
        return f"trial {self.trial_number}: error {error:.3f}\n{summary}"

    def close(self) -> None:
        super().close()
        self.flush_publishers(*self._result_publishers)

    def _publish_result(self, robot_index: int) -> None:
        episode = self._scorers[robot_index].build_episode(self._objective_function)
        outcome = episode.outcome
        self.episode_count += 1
        self.success_count += not outcome.failure
        result: dict[str, Any] = {"trial": self.trial_number, "success": not outcome.failure}
        result |= {"error": outcome.error, "ticks": outcome.ticks, "failure": outcome.failure}
        if self._task and self._task.has_score:
            result["score"], result["strict_score"] = episode.scores
        if self._task and self._task.variants:
            result["variant"] = self.simulator.robots[robot_index].trial.variant
        self._result_publishers[robot_index].publish(String(data=json.dumps(result)))
        self.get_logger().info(
            f"{self.robot_names[robot_index]} trial {self.trial_number} {outcome.caption}: "
            f"error {outcome.error:.3f} after {outcome.ticks} ticks".lstrip()
        )

    def _handle_controller(self, message: String) -> None:
        try:
            task = self._load_controller_task(
                Controller.from_json(message.data, "the new controller")
            )
        except InputError as error:
            self.get_logger().error(f"refused {error}")
        else:
            self._set_task(task)

    def _load_controller_task(self, source: Controller | str) -> RobotTaskSchema:
        controller, task = load_controller_and_task(source, self._task_name)
        return self._validate_task(task).replace_tick(controller.tick)

    def _validate_task(self, task: Task) -> RobotTaskSchema:
        task = require_robot_task(
            validate_arguments(task, self._seed, "kinematic", None, self._objective_function)[0]
        )
        for index, variant in enumerate(task.variant_tasks):
            with task.locate_errors(index):  # raises if the robots do not fit
                self._sample_trials(variant, np.random.default_rng(0))
        return task

    def _sample_trials(self, task: RobotTaskSchema, rng: np.random.Generator) -> list[Trial]:
        if 1 < len(self.robot_names) <= task.robot_count:  # so they fit in `start`
            return self._resize_swarm(task).sample_trials(1, rng).list_trials()
        setting = task.arena, task.start, task.errors
        trials = sample_separated_trials(*setting, len(self.robot_names), rng)
        robots = RobotParameters.build_array([trial.robot_parameters for trial in trials])
        sample_faults(robots, task.faults or (), rng)
        return [t._replace(robot_parameters=r) for t, r in zip(trials, robots, strict=True)]

    def _resize_swarm(self, task: RobotTaskSchema) -> RobotTaskSchema:
        return task.model_copy(update={"robots": len(self.robot_names)})

    def _set_task(self, task: RobotTaskSchema) -> None:
        if task == self._task:
            self.request_restart()
        else:
            self._task = task
            self.start_simulator(task.tick)


def _starts_in_stop_zone(task: RobotTaskSchema, trial: Trial) -> bool:
    if not (stop := task.objective.stop):
        return False
    zone, robot = trial.world.zones[task.arena.zone_names.index(stop.zone)], trial.robot_parameters
    return compute_distance(zone, robot.x, robot.y) <= 0
