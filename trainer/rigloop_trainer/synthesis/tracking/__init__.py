"""Laws that follow references: offset-free LQG with a reference model, and the best PID."""
