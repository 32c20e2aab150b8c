"""The ROS 2 nodes that need a task: the trainer, and the simulator with a live score."""
