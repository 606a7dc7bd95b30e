"""The parts of the plants that are real rigs: on a serial port, or behind ROS 2 topics."""
