"""The plant node: keeps the clock, guards the actuator, and feeds the logger and the topics."""
