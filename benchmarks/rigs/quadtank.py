"""Johansson's quadruple tank (IEEE TCST 2000): two pump voltages in, two levels in cm out.

The upper levels are hidden. `nmp=True` is the paper's non-minimum-phase setting of the valves.
Ticks of 5 s, 0.5 mm of noise, one tick of delay, and overflow at 20 cm. The load is a leak from
the first tank, in cm³/s.
"""

import math

from rig import Rig


class QuadTank(Rig):
    columns = ("h1", "h2")
    period, limits, idle = 5.0, ((0.0, 10.0),) * 2, (3.0, 3.0)

    def __init__(self, nmp=False):
        self.options = (3.14, 3.29, 0.43, 0.34) if nmp else (3.33, 3.35, 0.7, 0.6)
        self.rest = (12.4, 13.2, 4.7, 5.0) if nmp else (12.3, 12.8, 1.6, 1.4)

    def start(self, random):
        return self.rest * random.uniform(0.85, 1.15, 4)

    @staticmethod
    def advance(x, u, load, noise, options):
        q1, q2, g1, g2 = options[0] * u[0], options[1] * u[1], options[2], options[3]
        for _ in range(10):
            o1, o2 = 0.071 * math.sqrt(1962 * x[0]), 0.057 * math.sqrt(1962 * x[1])
            o3, o4 = 0.071 * math.sqrt(1962 * x[2]), 0.057 * math.sqrt(1962 * x[3])
            rises = (
                (g1 * q1 + o3 - o1 - load) / 28,
                (g2 * q2 + o4 - o2) / 32,
                ((1 - g2) * q2 - o3) / 28,
                ((1 - g1) * q1 - o4) / 32,
            )
            for tank in range(4):
                x[tank] = min(20.0, max(0.0, x[tank] + 0.5 * rises[tank]))

    @staticmethod
    def sense(x, noise, options):
        return round(100 * x[0] + 5 * noise[0]) / 100, round(100 * x[1] + 5 * noise[1]) / 100
