"""What processes agree on: tasks, programs, messages and the log format."""
