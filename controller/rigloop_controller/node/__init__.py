"""The controller node: answers each state with a command."""
