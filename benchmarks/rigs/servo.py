"""A geared DC servo: volts in, an encoder's angle out, at 100 Hz.

20 rad/s a volt, a lag of 0.12 s, Coulomb friction worth 0.25 V with sticking, 2,048 counts a turn
and one tick of delay. The load is a torque, in the volts that hold it.
"""

import math

from rig import Rig

GAIN, TAU, FRICTION, COUNT = 20.0, 0.12, 0.25, 2 * math.pi / 2048


class Servo(Rig):
    columns = ("angle",)
    limits = ((-6.0, 6.0),)

    def __init__(self, load=0.0):
        self.load = load

    def start(self, random):
        return random.uniform(-1, 1), 0

    @staticmethod
    def advance(x, u, load, noise, options):
        drive, dt = u[0] - load + 0.02 * noise[0], 0.001
        for _ in range(10):
            free = x[1] + dt * (GAIN * drive - x[1]) / TAU
            x[1] = math.copysign(max(0.0, abs(free) - dt * GAIN * FRICTION / TAU), free)
            x[0] += dt * x[1]

    @staticmethod
    def sense(x, noise, options):
        return (COUNT * round(x[0] / COUNT),)
