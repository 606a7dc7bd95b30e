"""What the simulated rigs share. Their equations are plain functions, so Numba can run them too."""

import collections

import numpy as np

import rigloop

DRAWS = 8  # standard normal numbers for each call of `advance` or `sense`


class Rig(rigloop.Plant):
    """A plant with dead time, saturation and a `load` that may be changed between steps.

    A subclass gives `start(random)`, the first state; `advance(x, u, load, noise, options)`, which
    moves x on by a tick in place; and `sense(x, noise, options)`, a tuple of readings.
    """

    period = 0.01
    delay = 1  # ticks
    limits = ((-1.0, 1.0),)
    idle = (0.0,)  # the commands that are on their way at a reset
    options = ()
    load = 0.0

    def reset(self, seed):
        self.random = np.random.default_rng(seed)
        self.x = [float(value) for value in self.start(self.random)]
        self.line = collections.deque([self.idle] * self.delay)
        return self.read()

    def step(self, command):
        pairs = zip(command, self.limits, strict=True)
        self.line.append([max(low, min(high, part)) for part, (low, high) in pairs])
        self.advance(self.x, self.line.popleft(), self.load, self.noise(), self.options)
        return self.read()

    def read(self):
        return list(self.sense(self.x, self.noise(), self.options))

    def noise(self):
        return self.random.standard_normal(DRAWS).tolist()
