"""An emulated robot in a task's arena, with its episodes scored."""

from bn_controller.common.schema import InputError
from bn_controller.hardware.calibration import Calibration
from bn_controller.hardware.link import Sample
from bn_trainer.core.random_streams import RandomStream
from bn_trainer.episodes.episode import EpisodeConfig, EpisodeOutcome
from bn_trainer.episodes.python_rollout import EpisodeScorer
from bn_trainer.schema.robot import RobotTaskSchema
from epuck_sim.backends.registry import create_simulator
from epuck_sim.emulator.firmware import Board
from epuck_sim.emulator.robot import EmulatedRobot
from epuck_sim.trials import Trial


def sample_numbered_trial(task: RobotTaskSchema, seed: int, number: int = 1) -> Trial:
    """A trial that no training uses. The first is also the one whose floor is printed."""
    rng = RandomStream.EVALUATION.create_generator(seed, number)
    return task.sample_trials(1, rng).list_trials()[0]._replace(swarm=None)


class EmulationRunner:
    """Call `step` every `period`, which is `substeps` times in each of the task's ticks."""

    def __init__(
        self,
        task: RobotTaskSchema,
        board: Board,
        backend: str = "kinematic",
        seed: int = 0,
        substeps: int = 1,
    ) -> None:
        if task.robot_count > 1:
            raise InputError(f"{task.name}: robots: the emulator has one robot; set robots to 1")
        self.task, self.period = task, task.tick / substeps
        self.robot = EmulatedRobot(board, create_simulator(backend, self.period), seed)
        self._seed, self._substeps, self.trial_number = seed, substeps, 0
        self.start_next_trial()

    def start_next_trial(self) -> None:
        """Reset the robot to the next trial. The episode's clock starts when it moves."""
        self.trial_number += 1
        self.robot.start_trial(sample_numbered_trial(self.task, self._seed, self.trial_number))
        config = EpisodeConfig.from_task(self.task)
        self.scorer = EpisodeScorer(config, self.robot.simulator.robots[0])
        self._step_count, self._had_contact = 0, False

    def step(self) -> EpisodeOutcome | None:
        """Returns the episode's outcome at the step that ends it."""
        self.robot.step()
        if (
            self.robot.scene
            or self.scorer.done
            or not (self._step_count or any(self.robot.board.rates))
        ):
            return None
        self._step_count += 1
        self._had_contact |= self.scorer.robot.contact
        if self._step_count % self._substeps == 0:
            self.scorer.robot.contact, self._had_contact = self._had_contact, False
            self.scorer.record_tick()
        return self.scorer.outcome if self.scorer.done else None

    def measure_calibration(self) -> Calibration:
        """What `bn-epuck calibrate` would measure. Call it before a bridge connects."""
        robot, board = self.robot, self.robot.board

        def read_sample(scene: str) -> Sample:
            robot.set_scene(scene)
            return Sample((0,) * 8, board.counts.light, board.counts.ground, (0, 0), None)

        calibration = Calibration()
        for sense in "light", "ground":  # the firmware zeroes proximity by itself
            calibration = calibration.measure_sense(
                sense, lambda s: [read_sample(s) for _ in range(30)]
            )
        robot.set_scene(None)
        return calibration
