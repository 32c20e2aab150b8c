"""Success rates or scores with one sense blanked, which show a controller that does without it."""

import math
from dataclasses import replace

from bn_controller import Controller, Readings
from bn_controller.sensors import ONBOARD_TYPES, SENSOR_COUNTS
from bn_trainer.automata.simplification import substitute_constants
from bn_trainer.core.options import ExecutionOptions
from bn_trainer.core.random_streams import RandomStream
from bn_trainer.core.results import EvaluationResult
from bn_trainer.episodes.runner import evaluate_policy
from bn_trainer.schema.robot import RobotTaskSchema
from epuck_sim.robot.faults import Fault
from epuck_sim.world.schema import COLOURS

_MIN_TRIAL_COUNT, _MAX_TRIAL_COUNT = 30, 200


def measure_ablation(
    task: RobotTaskSchema, controller: Controller, seed: int, options: ExecutionOptions
) -> dict[str, float]:
    """A blanked sense reads open space, darkness or plain floor, or hears no robot."""
    levels = {"proximity": math.inf, "ground": COLOURS.index(task.variant_tasks[0].arena.floor) / 2}
    blank = Readings(*([levels.get(sense, 0.0)] * count for sense, count in SENSOR_COUNTS.items()))
    symbol, inputs = controller.encode_readings(blank), controller.coupling.inputs
    trial_count = min(
        task.check.trials, max(_MAX_TRIAL_COUNT // task.robot_count, _MIN_TRIAL_COUNT)
    )
    arguments = trial_count, RandomStream.VERDICT, seed, replace(options, backend="kinematic")
    values = {}
    for sense in filter(task.coupling.list_used_sensors, SENSOR_COUNTS):
        constants = {
            name: symbol >> bit & 1
            for bit, name in enumerate(inputs)
            if inputs[name].sense == sense
        }
        blanked = substitute_constants(controller, constants)
        result = evaluate_policy(task, blanked, *arguments)
        values[sense] = result.measures.get("median_score", result.success_rate)
    return values


def evaluate_dead_sensors(
    task: RobotTaskSchema,
    controller: Controller,
    trial_count: int,
    seed: int,
    options: ExecutionOptions,
) -> dict[str, EvaluationResult]:
    """A result for no fault, and for each sensor that `controller` reads."""
    faults: dict[str, list[Fault]] = {"none": []}
    for row in ONBOARD_TYPES:
        for sensor in controller.coupling.list_used_sensors(row.name):
            faults[f"{row.name} {sensor}"] = [
                Fault.model_validate({"sense": row.name, "sensors": [sensor]})
            ]
    arguments = trial_count, RandomStream.EVALUATION, seed, options
    return {
        name: evaluate_policy(task.model_copy(update={"faults": each}), controller, *arguments)
        for name, each in faults.items()
    }
