"""Draft a task file from what a table shows."""
