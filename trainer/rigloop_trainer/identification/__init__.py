"""Fit a plant to a log: its equations, its noise, its delay, and how sure each is."""
