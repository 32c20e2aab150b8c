"""`bn-epuck run`: the ROS nodes in one process, for users who have no `ros2 launch`."""

import functools
import os
import re
import sys
from typing import Annotated, Any

import typer

from bn_trainer.cli.output import print_json, stdout
from bn_trainer.cli.parameters import CalibrationPath, ControllerPath, Json, ObjectiveFunction

_NAMESPACE_PATTERN = re.compile(r"/?[A-Za-z]\w{0,49}(/[A-Za-z]\w{0,49}){0,2}", re.ASCII)
_PHYSICAL_OPTIONS = "calibration", "force"
_SIMULATION_OPTIONS = "task", "objective", "backend", "speed", "trials", "seed", "window"


def run(
    context: typer.Context,
    controller: ControllerPath,
    robot: Annotated[str, typer.Option(help="sim, a serial port, or tcp://HOST:PORT.")],
    task: Annotated[str, typer.Option(help="sim: a task other than the controller's own.")] = "",
    objective: ObjectiveFunction = None,
    backend: Annotated[str, typer.Option(help="sim: pybullet or kinematic.")] = "pybullet",
    speed: Annotated[float, typer.Option(help="sim: real-time factor; 0 is unlimited.")] = 1.0,
    trials: Annotated[int, typer.Option(help="sim: number of trials; 0 is unlimited.")] = 0,
    seed: Annotated[int, typer.Option(max=2**63 - 1, help="sim: the trials' random seed.")] = 0,
    window: Annotated[bool, typer.Option("--window", help="sim: open PyBullet's window.")] = False,
    calibration: CalibrationPath = None,
    force: Annotated[
        bool, typer.Option("--force", help="Run a controller that the safety gate refuses.")
    ] = False,
    adapt: Annotated[
        bool, typer.Option("--adapt", help="Change the network while it runs.")
    ] = False,
    namespace: Annotated[
        str,
        typer.Option(help="Of the topics; each robot needs its own.", show_default="sim or epuck"),
    ] = "",
    json: Json = False,
) -> None:
    """Run a controller on a robot through ROS 2 topics, until Ctrl-C."""
    from bn_controller.common.schema import InputError
    from bn_controller.ros.executable import require_rclpy

    require_rclpy()
    if namespace and not _NAMESPACE_PATTERN.fullmatch(namespace):
        raise InputError(f"--namespace {namespace}: expected a name such as epuck_2")
    is_simulated = robot == "sim"
    for name in _PHYSICAL_OPTIONS if is_simulated else _SIMULATION_OPTIONS:
        if (source := context.get_parameter_source(name)) and source.name != "DEFAULT":
            required_robot = "a real robot" if is_simulated else "--robot sim"
            raise InputError(f"--{name} is only for {required_robot}; remove it")
    if window and json:  # PyBullet's window writes to stdout from C, up to the process's end
        sys.stdout = os.fdopen(os.dup(1), "w")
        os.dup2(2, 1)
    if is_simulated:
        parameters = {name: context.params[name] for name in _SIMULATION_OPTIONS}
        parameters["objective"] = objective or ""
        counts = _run_simulation(str(controller), namespace or "sim", adapt, **parameters)
        summary = "{successes} of {trials} trials passed"
    else:
        parameters = {"robot": robot, "calibration": str(calibration or ""), "force": force}
        counts = _run_physical_robot(str(controller), namespace or "epuck", adapt, **parameters)
        summary = "Stopped after {samples:,} readings and {faults:,} faults of the link"
    if json:
        print_json(counts)
    else:
        stdout.print(summary.format_map(counts))


def _run_physical_robot(
    controller: str, namespace: str, adapt: bool, **parameters: Any
) -> dict[str, int]:
    from bn_controller.ros.bridge_node import BridgeNode
    from bn_controller.ros.controller_node import ControllerNode
    from bn_controller.ros.node import spin_nodes

    bridge_node, _ = spin_nodes(
        lambda: BridgeNode(namespace, controller=controller, **parameters),
        lambda: ControllerNode(
            namespace, controller=controller, force=parameters["force"], adapt=adapt
        ),
    )
    return {"samples": bridge_node.bridge.sample_count, "faults": bridge_node.bridge.fault_count}


def _run_simulation(
    controller: str, namespace: str, adapt: bool, **parameters: Any
) -> dict[str, int]:
    from bn_controller.common.schema import InputError
    from bn_controller.ros.controller_node import ControllerNode
    from bn_controller.ros.node import spin_nodes
    from bn_trainer.api.evaluation import count_robots
    from bn_trainer.ros.sim_node import SimNode
    from epuck_sim.ros.names import list_robot_names

    try:
        robot_names = list_robot_names(count_robots(controller, parameters["task"]))
    except ValueError as error:
        raise InputError(str(error)) from None
    create_controller = functools.partial(
        ControllerNode, controller=controller, use_sim_time=True, adapt=adapt
    )
    sim_node, *_ = spin_nodes(
        lambda: SimNode(namespace, controller=controller, lock_step=True, **parameters),
        *(
            functools.partial(create_controller, f"{namespace}/{name}".rstrip("/"))
            for name in robot_names
        ),
    )
    return {"trials": sim_node.episode_count, "successes": sim_node.success_count}
