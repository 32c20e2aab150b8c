"""The ROS 2 side of a deployment: topics, the controller node and the hardware bridge."""
