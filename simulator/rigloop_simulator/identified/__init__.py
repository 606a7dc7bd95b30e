"""A model identified from logs: its typed terms, its dynamics, and its linearisation."""
