"""A heater with a long dead time: power in %, and a temperature in °C, once a second.

0.6 °C a %, lags of 120 s and 15 s, and a noisy sensor with steps of 1/16 °C. The room is not
measured: it is at `ambient`, swings by ±`drift` over an hour, and is colder by the load.
"""

import math

from rig import Rig


class Heater(Rig):
    columns = ("temp",)
    period, limits = 1.0, ((0.0, 100.0),)

    def __init__(self, dead=35, ambient=22.0, drift=3.0):
        self.delay, self.options = dead, (ambient, drift)

    def start(self, random):
        phase = random.uniform(0, 2 * math.pi)
        room = self.options[0] + self.options[1] * math.sin(phase)
        return room, room, phase

    @staticmethod
    def advance(x, u, load, noise, options):
        room = options[0] + options[1] * math.sin(x[2]) - load
        x[0] += (0.6 * u[0] + room - x[0]) / 120
        x[1] += (x[0] - x[1]) / 15
        x[2] += 2 * math.pi / 3600

    @staticmethod
    def sense(x, noise, options):
        return (round(16 * (x[1] + 0.05 * noise[0])) / 16,)
