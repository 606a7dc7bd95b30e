"""A small rig to tune: a first-order lag, which notes each step that it takes."""

TASK = """
period = 0.02
state.x = {}
action = { column = "u", range = [-4, 4], safe = 0 }
reference.target = { tracks = "x", range = [-1, 1], tolerance = 0.1 }
episode = { fails_when = "abs(x) > 5", max_steps = 60 }
start.x = [-5, 5]
"""
RIG = """
import random

import rigloop


class Lag(rigloop.Plant):
    columns = ["x"]

    def reset(self, seed):
        self.dice, self.x, self.u = random.Random(seed), 0.0, 0.0
        return [self.x]

    def apply(self, command):
        self.u = command[0]

    def step(self, command):
        with open("steps", "a") as steps:
            print(command[0], file=steps)
        self.x += 0.2 * (command[0] - self.x) + self.dice.gauss(0, 0.002)
        return [self.x]
"""


def write_rig(folder):
    (folder / "lag.toml").write_text(TASK)
    (folder / "lag.py").write_text(RIG)
    return folder
