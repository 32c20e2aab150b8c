"""The arguments that train.launch.py shares with trainer_node. It has no third-party imports."""

from typing import NamedTuple


class Argument(NamedTuple):
    """A launch argument or a node parameter, whose value has the type of `default`."""

    default: bool | int | float | str
    description: str


TRAINING_ARGUMENTS = {
    "task": Argument(
        "", "A shipped task or YAML file. In a launch, a new run defaults to sequence."
    ),
    "algorithm": Argument("", "As for `bn-epuck train`; by default, the task's."),
    "backend": Argument("", "The search's simulator: kinematic (the default) or pybullet."),
    "evaluations": Argument(0, "The evaluation budget; 0 is the task's."),
    "seed": Argument(-1, "-1 selects 0, or the seed of the resumed run."),
    "out": Argument("", "The run directory; by default, a new one in ./runs."),
    "set": Argument("", "Task overrides, as 'KEY=VALUE KEY=VALUE'."),
    "objective": Argument("", "FILE.py:NAME, a Python function that adds to each episode's error."),
    "initial": Argument("", "A controller, .bnet or SBML file to start the search from."),
    "resume": Argument(False, "Whether to continue the run in `out`."),
    "jobs": Argument(0, "The number of cores to use; 0 is all."),
}
