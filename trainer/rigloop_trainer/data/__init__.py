"""From what was recorded to the transitions that methods learn from."""
