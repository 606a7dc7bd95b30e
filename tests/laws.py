"""A policy of each kind of law, on two signals and a command of two parts."""

import numpy as np

import rigloop
from helpers import task_of
from rigloop_controller.law import law_from

SIGNALS = {"x": {"centre": 0.2, "scale": 0.5}, "angle": {"centre": 3.0, "angle": True}}
OBSERVER = {
    "A": [[0.9, 0.1, 0], [0, 0.8, 0.1], [0, 0, 0.5]],
    "B": [[0, 0], [0.1, 0], [0, 0.2]],
    "C": [[1, 0, 0], [0, 1, 0]],
    "L": [[0.5, 0], [0.1, 0.4], [0, 0.3]],
    "S": [[1, 0], [0, 1], [0, 0]],
}


def example_law(kind):
    def drawn(*shape):
        return np.random.default_rng(shape).normal(0, 0.4, shape).tolist()

    tables = {
        "greedy": lambda: {"weights": drawn(3, 3), "basis": {"kind": "polynomial", "degree": 1}},
        "linear": lambda: {"command": [0.5, 3], "gain": drawn(2, 3), "observer": OBSERVER},
        "polynomial": lambda: {"monomials": [[], [0], [1], [0, 0, 2]], "gain": drawn(2, 4)},
        "network": lambda: {"layers": [drawn(8, 4), drawn(7, 9), drawn(2, 8)]},
        "switch": lambda: {
            "radius": 3.0,
            "inside": example_law("linear"),
            "outside": example_law("network"),
        },
    }
    return {"kind": kind, **tables[kind](), **({} if kind == "greedy" else {"signals": SIGNALS})}


def example_policy(kind, **action):
    space = {"values": [[-2, 0], [0, 4], [2, 9]]} if kind == "greedy" else {}
    space = space or {"values": None, "range": [[-2, 2], [0, 10]]}
    action = {"column": ["u", "v"], "safe": [0, 0]} | space | action
    return rigloop.Policy(
        task_of({"x": {}, "angle": {}}, action=action), law_from(example_law(kind))
    )
