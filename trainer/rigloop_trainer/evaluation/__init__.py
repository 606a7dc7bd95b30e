"""Closed loops in one process, for collecting and for evaluating."""
