"""Tuning: collect, identify, train, try, and go round."""
