"""Run a controller on a simulated e-puck, through topics."""

from bn_trainer.ros.arguments import Argument
from bn_trainer.ros.launching import (
    ADAPT_ARGUMENTS,
    RVIZ_ARGUMENTS,
    SIMULATION_ARGUMENTS,
    build_description,
    count_task_robots,
    create_rviz_nodes,
    create_simulation_nodes,
    select_values,
)

WORLD_ARGUMENTS = {
    "controller": Argument("sequence", "A controller file, run directory or shipped name."),
    "task": Argument("", "A shipped task or a YAML file; by default, the controller's own."),
    "objective": Argument("", "FILE.py:NAME, for a task that has a Python term."),
    "backend": Argument("pybullet", "pybullet or kinematic."),
    "robots": Argument(0, "How many, each with its own controller node; 0 is the task's number."),
    "seed": Argument(0, "The random seed of the trials."),
    "trials": Argument(0, "Exit after this many trials; 0 is unlimited."),
}


def create_nodes(values):
    values["robots"] = values["robots"] or count_task_robots(values["controller"], values["task"])
    sim_parameters = select_values(values, *WORLD_ARGUMENTS)
    return create_rviz_nodes(values) + create_simulation_nodes(values, sim_parameters)


def generate_launch_description():
    return build_description(
        WORLD_ARGUMENTS | ADAPT_ARGUMENTS | SIMULATION_ARGUMENTS | RVIZ_ARGUMENTS, create_nodes
    )
