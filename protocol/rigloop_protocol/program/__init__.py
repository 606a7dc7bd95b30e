"""Arithmetic written once in Python, then run as opcodes by one compiled kernel.

Plants, bases, observation, rewards and users' expressions are ordinary functions of `Value`s.
Calling one records a graph (`graph`, `maths`), `compiler` turns the graph into a `Program`, and
`machine` runs that on one sample or on many at a time. `runner` calls it from Python.
"""
