"""From logs to weights: transitions, learning methods and evaluation."""
