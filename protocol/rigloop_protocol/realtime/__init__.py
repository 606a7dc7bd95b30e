"""What a node asks of the operating system: signals, cores and real-time priority."""
