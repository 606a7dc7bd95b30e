"""Motion rigs. Name one as in `--plant machines.py:Arm`."""

import math

from rig import Rig


class Arm(Rig):
    """A link under gravity: amperes in, rad from hanging out. The load is a mass, as a share."""

    columns = ("angle",)
    limits = ((-4.0, 4.0),)

    def start(self, random):
        return random.uniform(-0.2, 0.2), 0

    @staticmethod
    def advance(x, u, load, noise, options):
        for _ in range(10):
            torque = 18 * u[0] - 30 * (1 + load) * math.sin(x[0]) - 2.5 * x[1] + 0.2 * noise[0]
            x[1] += 0.001 * (torque - 1.2 * math.tanh(x[1] / 0.05)) / (1 + load / 2)
            x[0] += 0.001 * x[1]

    @staticmethod
    def sense(x, noise, options):
        return (round(x[0] * 652) / 652,)


class Belt(Rig):
    """A motor and an inertia, with a belt that rings at 5 Hz. Only the far end is seen."""

    columns = ("angle",)
    limits = ((-2.0, 2.0),)

    def start(self, random):
        return 0, 0, 0, 0

    @staticmethod
    def advance(x, u, load, noise, options):
        for _ in range(20):
            belt = 500 * (x[0] - x[2]) + 1.5 * (x[1] - x[3])
            x[1] += 0.0005 * (120 * (u[0] + 0.004 * noise[0]) - 8 * x[1] - belt)
            x[3] += 0.0005 * (belt - 1.0 * x[3] - 120 * load)
            x[0] += 0.0005 * x[1]
            x[2] += 0.0005 * x[3]

    @staticmethod
    def sense(x, noise, options):
        return (round(x[2] * 1304) / 1304,)


class Fan(Rig):
    """A fan's speed in rad/s, from a duty cycle, with square-law drag. The load adds drag."""

    columns = ("speed",)
    period, delay, limits = 0.02, 2, ((0.0, 1.0),)

    def start(self, random):
        return 0, 0

    @staticmethod
    def advance(x, u, load, noise, options):
        for _ in range(4):
            x[0] += 0.005 * (600 * u[0] - 0.6 * x[0] - 0.004 * (1 + load) * x[0] ** 2 + noise[0])
            x[1] += 0.005 * (x[0] - x[1]) / 0.06

    @staticmethod
    def sense(x, noise, options):
        return (x[1] + 0.4 * noise[0],)


class Cylinder(Rig):
    """A hydraulic cylinder, in mm, whose valve has a lag and 8% of overlap. The load is a creep."""

    columns = ("position",)
    delay = 2

    def start(self, random):
        return random.uniform(-20, 20), 0

    @staticmethod
    def advance(x, u, load, noise, options):
        opening = math.copysign(max(0.0, abs(u[0]) - 0.08), u[0])
        for _ in range(5):
            x[1] += 0.002 * (250 * opening - x[1]) / 0.04
            x[0] += 0.002 * (x[1] - load + 0.3 * noise[0])

    @staticmethod
    def sense(x, noise, options):
        return (x[0] + 0.02 * noise[0],)


class Levitator(Rig):
    """A ball under an electromagnet: amperes in, the gap in mm out. The load adds weight."""

    columns = ("gap",)
    period, delay, limits, idle = 0.002, 0, ((0.0, 2.5),), (1.0,)

    def start(self, random):
        return 12 + random.uniform(-0.3, 0.3), 0, 1

    @staticmethod
    def advance(x, u, load, noise, options):
        for _ in range(4):
            x[2] += 0.0005 * (u[0] - x[2]) / 0.003
            x[1] += 0.0005 * (9810 * (1 + load - (12 * x[2] / max(x[0], 2.0)) ** 2) + 10 * noise[0])
            x[0] += 0.0005 * x[1]

    @staticmethod
    def sense(x, noise, options):
        return (x[0] + 0.004 * noise[0],)
