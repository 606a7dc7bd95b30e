"""Pictures of a loop, live or recorded."""
