"""One module for each kind of node, holding its `command`. A launch file's keys are its options."""
