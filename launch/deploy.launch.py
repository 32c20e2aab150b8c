"""Run a controller on a physical e-puck."""

from bn_trainer.ros.arguments import Argument
from bn_trainer.ros.launching import (
    ADAPT_ARGUMENTS,
    ROBOT_ARGUMENTS,
    build_description,
    create_robot_nodes,
    select_values,
)

CONTROLLER_ARGUMENTS = {
    "controller": Argument("", "A controller file, run directory or shipped name. Required."),
    "force": Argument(False, "Whether to run a controller that the safety gate refuses."),
    "namespace": Argument("epuck", "Each robot in a ROS domain needs its own."),
}


def create_nodes(values):
    for name in "controller", "robot":
        if not values[name]:
            raise ValueError(f"{name}: required, as in controller:=phototaxis robot:=/dev/rfcomm0")
    parameters = select_values(values, "controller", "force")
    return create_robot_nodes(values, values["namespace"], parameters)


def generate_launch_description():
    return build_description(CONTROLLER_ARGUMENTS | ROBOT_ARGUMENTS | ADAPT_ARGUMENTS, create_nodes)
