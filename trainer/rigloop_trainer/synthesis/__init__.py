"""Controller synthesis: from an identified model to the control law that does best in it."""
