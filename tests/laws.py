"""A policy of each kind of law, on two signals and a command of two parts."""

import numpy as np

import rigloop
from helpers import task_of
from rigloop_controller.law import law_from

SIGNALS = {"x": {"centre": 0.2, "scale": 0.5}, "angle": {"centre": 3.0, "angle": True}}
OBSERVER = {
    "A": [[0.9, 0.1, 0], [0, 0.8, 0.1], [0, 0, 0.5]],
    "B": [[0, 0], [0.1, 0], [0, 0.2]],
    "L": [[0.5, 0], [0.1, 0.4], [0, 0.3]],
    "S": [[1, 0], [0, 1], [0, 0]],
    "rest": [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0.1, 0.2]],
    "delay": 1,
    "loads": [2],
}
LOOP = {"reference": "aim", "part": 1, "kp": 2, "ki": 1, "kd": 0.3, "filter": 0.2, "tracking": 1}
FOLLOWERS = ("pid", "scheduled", "tracking")


def example_law(kind):
    def drawn(*shape, spread=0.4):
        return np.random.default_rng(shape).normal(0, spread, shape).tolist()

    tables = {
        "greedy": lambda: {"weights": drawn(3, 3), "basis": {"kind": "polynomial", "degree": 1}},
        "linear": lambda: {
            "command": [0.5, 3],
            "gain": drawn(2, 7, spread=0.1),
            "observer": OBSERVER,
        },
        "tracking": lambda: (
            example_law("linear")
            | {
                "kind": "tracking",
                "model": {
                    "references": {"aim": {}},
                    "A": [[0.8]],
                    "B": [[0.1, 0.05]],
                    "C": [[1]],
                    "S": [[0.5, 0]],
                    "steering": [[0.5], [0.2]],
                    "feedback": [[0.1], [0.3]],
                    "feedforward": [[1, 2, 1], [0.5, 1, 0]],
                    "reach": [0.4],
                    "smoothing": 2,
                },
                "friction": [
                    {"part": 0, "state": 0, "size": 0.1, "slope": 2, "reference": "aim", "pull": 1}
                ],
                "guards": [{"outlook": drawn(9), "relief": [0.5, 1], "low": -2, "high": 1}],
                "dead_zones": [{"part": 0, "size": 0.1, "width": 0.2}],
            }
        ),
        "scheduled": lambda: {
            "signal": "x",
            "knots": [-1, 1],
            "laws": [
                {key: x for key, x in example_law("tracking").items() if key != "kind"} | change
                for change in ({}, {"command": [-0.5, 5]})
            ],
        },
        "pid": lambda: {"command": [0.5, 3], "loops": [LOOP | {"b": 0.7}]},
        "polynomial": lambda: {"monomials": [[], [0], [1], [0, 0, 2]], "gain": drawn(2, 4)},
        "network": lambda: {"layers": [drawn(8, 4), drawn(7, 9), drawn(2, 8)]},
        "switch": lambda: {
            "radius": 3.0,
            "inside": example_law("linear"),
            "outside": example_law("network"),
        },
    }
    signals = {} if kind in ("greedy", "pid", "scheduled") else {"signals": SIGNALS}
    return {"kind": kind, **tables[kind](), **signals}


def example_policy(kind, **action):
    space = {"values": [[-2, 0], [0, 4], [2, 9]]} if kind == "greedy" else {}
    space = space or {"values": None, "range": [[-2, 2], [0, 10]]}
    action = {"column": ["u", "v"], "safe": [0, 0]} | space | action
    aim = {"aim": {"tracks": "x", "range": [-2, 2], "initial": 0.6}} if kind in FOLLOWERS else {}
    task = task_of({"x": {}, "angle": {}}, action=action, reference=aim)
    return rigloop.Policy(task, law_from(example_law(kind)))
