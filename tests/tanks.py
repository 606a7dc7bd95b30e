"""A tank whose level is to follow a reference, and a policy for it whose law is known."""

import rigloop
from helpers import task_of
from rigloop_controller.law import law_from

SOURCE = """
import random
import rigloop

class Tank(rigloop.Plant):
    columns = ("level", "knob", "spill")

    def reset(self, seed):
        self.dice, self.ticks = random.Random(seed), 0
        self.level = self.dice.uniform(-100, 100)
        return self.read()

    def step(self, command):
        self.level, self.ticks = self.level + 4 * command[0], self.ticks + 1
        return self.read()

    def read(self):
        knob = [float("nan"), 20, 500, float("nan"), -80][min(self.ticks, 4)]
        return [self.level, knob, 2 * self.level]
"""


def tank(folder, **changes):
    """Return the task. Its plant is written into `folder`, if there is one."""
    task = task_of(
        {"level": {"unit": "mm"}},
        period=0.02,
        action={"values": None, "range": [-1, 1]},
        episode={"reward": None, "max_steps": 120},
        reference={"target": {"tracks": "level", "range": [-80, 80], "tolerance": 4}},
    )
    if folder is not None:
        (folder / "tank.py").write_text(SOURCE)
    return rigloop.load_task(task, changes, plant=folder and folder / "tank.py")


def follower(task, gain=100.0, signal="level", **law):
    """Return u = gain · (target − signal), in SI units."""
    table = {"signals": {signal: {}, "target": {}}, "command": [0], "gain": [[gain, -gain]]}
    return rigloop.Policy(task, law_from({"kind": "linear", **table, **law}))
