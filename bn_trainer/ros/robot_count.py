"""Prints the robot count of CONTROLLER and TASK, for a launch file, which cannot import them."""

import sys

from bn_trainer.api.evaluation import count_robots

if __name__ == "__main__":
    print(count_robots(*sys.argv[1:]))
