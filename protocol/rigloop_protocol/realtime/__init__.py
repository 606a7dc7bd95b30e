"""What a node asks of the operating system: signals, cores, timers and real-time priority."""
