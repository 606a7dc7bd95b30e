"""Start a set of nodes from a launch file, watch them, and end them in order."""
