"""Small swarm tasks and controllers."""

import numpy as np

from bn_controller import Controller, Network
from bn_controller.network import Rule
from bn_trainer import load_task
from bn_trainer.optimisation.initial_networks import build_controller, build_input_rules
from epuck_sim.robot.error_model import ErrorModel
from epuck_sim.trials import Start, sample_trials

# A room in which robots meet often, with something for every sense.
ROOM = {
    "robots": 5,
    "speed": 0.12,
    "arena": {
        "enclosure": [0.8, 0.8],
        "floor": "grey",
        "obstacles": [{"centre": [0.4, 0.4], "size": [0.2, 0.02], "angle": [0, 180]}],
        "zones": {"spot": {"centre": [0.6, 0.6], "radius": 0.15}},
        "patches": [{"centre": "spot", "radius": 0.11, "colour": "white"}],
        "lamps": [{"position": [0.1, 0.7], "power": 0.1}],
    },
    "start": {"x": [0.05, 0.75], "y": [0.05, 0.4], "heading": [20, 100]},
    "time_limit": 15,
    "objective": {"occupy": {"zone": "spot"}},
    "check": {"trials": 30, "pybullet_trials": 0},
}


def build_recruiter(task=ROOM):
    """It stops and broadcasts on white, and elsewhere steers to messages and around obstacles."""
    task = load_task(task)
    rules = {
        "broadcast": Rule(("white",), "01"),
        "left_forward": Rule(("white", "wall_front", "message_left"), "10110000"),
        "right_forward": Rule(("white", "wall_front", "message_right"), "10000000"),
    }
    network = Network(build_input_rules(task.coupling) | rules)
    controller = build_controller(task, network.rules)
    return Controller(controller.network, controller.coupling, origin={"task": task.as_dict()})


def place_robots(arena, poses, errors=None, seed=0):
    """One trial for each (x, y, degrees), without errors by default."""
    rng, errors = np.random.default_rng(seed), errors or ErrorModel(scale=0)
    starts = (Start(x=x, y=y, heading=degrees) for x, y, degrees in poses)
    return [sample_trials(arena, start, errors, 1, rng).list_trials()[0] for start in starts]
