"""`navigate`. Score: the mean reward for driving straight and away from walls.

It takes true distances, whatever the sensors read, and a tick with a contact earns nothing.
"""

import math
from typing import Any

from bn_controller.adaptation.reward import SENSING_DISTANCE, compute_reward
from bn_controller.common.jit import kernel, make_jitable
from bn_controller.epuck import BODY_RADIUS
from bn_trainer.objective import scores, term
from bn_trainer.objective.scores import ScoreState
from bn_trainer.objective.term import EpisodeProgress, Score, TickResult
from epuck_sim.geometry import (
    Grid,
    Pose,
    compute_clearance,
    get_cell_index,
    get_entry_range,
    get_entry_shape,
)
from epuck_sim.robot.error_model import RobotParameters
from epuck_sim.sensors.ray_cast import compute_sensor_distance


class Navigate(term.Term):
    HAS_SCORE = True

    def build_parameters(self, task: term.TaskContext) -> dict[str, Any]:
        return {"top_speed": task.top_speed, "robot_count": task.robot_count}

    def validate_task(self, task: term.TaskContext) -> None:
        if task.top_speed <= 0:
            raise ValueError("objective.navigate: coupling.outputs must drive both wheels forward")


class Parameters(term.TermParameters):
    top_speed: float
    robot_count: int


@kernel
def measure_distance(walls: Grid, robot: RobotParameters, pose: Pose) -> float:
    """The shortest proximity ray, or `inf` if none can be within `SENSING_DISTANCE`."""
    distance = math.inf
    if compute_clearance(walls, pose.x, pose.y) <= BODY_RADIUS + SENSING_DISTANCE:
        for entry in get_entry_range(walls, get_cell_index(walls, pose.x, pose.y)):
            shape = get_entry_shape(walls, entry)
            for sensor in range(8):
                distance = min(distance, compute_sensor_distance(shape, robot, pose, sensor))
    return distance


@make_jitable
def _update_state(parameters: Parameters, state: ScoreState, tick: TickResult) -> bool:
    if not tick.contact:
        distance = measure_distance(tick.trial.world.walls, tick.trial.robot_parameters, tick.pose)
        reward = compute_reward(distance, tick.left, tick.right, parameters.top_speed)
        share = reward / (tick.progress.tick_limit * parameters.robot_count)
        scores.add_score(state, tick, share, share)
    return False


@make_jitable
def _compute_score(parameters: Parameters, state: ScoreState, progress: EpisodeProgress) -> Score:
    error, status = scores.compute_shortfall(state, 1 / parameters.robot_count)
    return max(error, 0.0), status  # rounding can pass 1


TERM = term.TermDefinition("navigate", Navigate, _compute_score, update_state=_update_state)
