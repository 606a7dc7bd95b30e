"""A leaking tank, as a plant of your own. Its level is read in millimetres."""

import math
import random

import rigloop

PERIOD = 0.2


class Tank(rigloop.Plant):
    columns = ("level",)

    def __init__(self, leak=0.2):
        self.leak = leak

    def reset(self, seed):
        self.metres = random.Random(seed).uniform(0.05, 0.5)
        return [1000 * self.metres]

    def step(self, command):
        (pump,) = command
        flow = 0.002 * pump - self.leak * math.sqrt(self.metres)
        self.metres = max(0.0, self.metres + flow * PERIOD)
        return [1000 * self.metres]
