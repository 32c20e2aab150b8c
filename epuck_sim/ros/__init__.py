"""The simulator as a ROS 2 node, and its drawing in rviz."""
