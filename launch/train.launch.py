"""Train a controller, and optionally run the best so far on a simulated e-puck."""

from bn_trainer.ros.arguments import TRAINING_ARGUMENTS, Argument
from bn_trainer.ros.launching import (
    ROBOT_ARGUMENTS,
    RVIZ_ARGUMENTS,
    SIMULATION_ARGUMENTS,
    build_description,
    create_node,
    create_robot_nodes,
    create_rviz_nodes,
    create_simulation_nodes,
    select_values,
)

OUTPUT_ARGUMENTS = {
    "watch": Argument(False, "Whether a simulated robot runs the best network so far."),
    "robot_namespace": Argument("epuck", "The physical robot's namespace, used by `deploy`."),
}
PREREQUISITES = {
    "speed": ["watch"],
    "window": ["watch"],
    "namespace": ["watch", "rviz"],
    "calibration": ["robot"],
    "robot_namespace": ["robot"],
}


def create_nodes(values):
    parameters = select_values(values, *TRAINING_ARGUMENTS, "watch")
    parameters["linger"] = values["watch"] or values["rviz"]
    if not values["resume"]:
        parameters["task"] = values["task"] or "sequence"
    nodes = create_rviz_nodes(values)
    if values["robot"]:
        namespace = values["robot_namespace"].strip("/")
        if namespace in ("", values["namespace"].strip("/")):
            raise ValueError("robot_namespace: expected a name that differs from `namespace`")
        parameters |= {"linger": True, "deploy_to": namespace}
        nodes += create_robot_nodes(values, namespace, {}, retry=True)
    if values["watch"]:
        remappings = [("controller", "/best_controller")]
        sim_parameters = select_values(values, "objective")
        nodes += create_simulation_nodes(values, sim_parameters, remappings=remappings)
    # After SIGINT the trainer may have to finish compiling before it can save.
    return [create_node("trainer_node", parameters, sigterm_timeout="60"), *nodes]


def generate_launch_description():
    arguments = TRAINING_ARGUMENTS | OUTPUT_ARGUMENTS | ROBOT_ARGUMENTS
    arguments |= SIMULATION_ARGUMENTS | RVIZ_ARGUMENTS
    return build_description(arguments, create_nodes, PREREQUISITES)
