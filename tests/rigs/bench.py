"""The paper's pendulum on a bench, with a hand that stands it up again after a fall."""

import math
import random

TICK = 0.1


class BenchPendulum:
    def __init__(self, seed=0):
        self._random = random.Random(seed)
        self.angle, self.rate, self.force = math.pi / 2, 0.0, 0.0
        self.helped = True  # whether anybody is there to stand it up
        self._ticks_down = 0

    def advance(self):
        """Let a tick pass."""
        if abs(self.angle) >= math.pi / 2:
            self._ticks_down += 1
            if self.helped and self._ticks_down > 1 and self.force == 0:
                self.angle, self.rate = (self._random.uniform(-0.2, 0.2) for _ in range(2))
                self._ticks_down = 0
            return
        force = self.force + self._random.uniform(-10, 10)
        for _ in range(20):
            sine, cosine = math.sin(self.angle), math.cos(self.angle)
            push = 0.1 * (self.rate**2 * sine + force) * cosine
            acceleration = (9.8 * sine - push) / (2 / 3 - 0.1 * cosine**2)
            self.angle += (self.rate + acceleration * TICK / 40) * TICK / 20
            self.rate += acceleration * TICK / 20
