"""Process rigs. Name one as in `--plant processes.py:Cone`."""

import math

from rig import Rig


class Cone(Rig):
    """A conical tank, in cm, with a pump in %. Its gain varies ninefold. The load is a leak."""

    columns = ("level",)
    period, delay, limits, idle = 1.0, 2, ((0.0, 100.0),), (40.0,)

    def start(self, random):
        return random.uniform(18, 22), 40

    @staticmethod
    def advance(x, u, load, noise, options):
        for _ in range(4):
            x[1] += 0.25 * (u[0] - x[1]) / 3
            flow = 2 * x[1] - 18 * math.sqrt(x[0]) - load + 0.3 * noise[0]
            x[0] = max(0.0, x[0] + 0.25 * flow / (0.25 * (x[0] + 10) ** 2))

    @staticmethod
    def sense(x, noise, options):
        return (x[0] + 0.03 * noise[0],)


class Boiler(Rig):
    """A drum's level in mm, which first falls when feedwater is added. The load draws steam."""

    columns = ("level",)
    period, limits = 2.0, ((-50.0, 50.0),)

    def start(self, random):
        return random.uniform(-10, 10), 0

    @staticmethod
    def advance(x, u, load, noise, options):
        x[0] += 2 * 0.05 * (u[0] - load + 0.2 * noise[0])
        x[1] += (1 - math.exp(-2 / 15)) * (1.4 * u[0] - x[1])

    @staticmethod
    def sense(x, noise, options):
        return (x[0] - x[1] + 0.2 * noise[0],)


class Conveyor(Rig):
    """A belt feeder, weighed in kg/s 150 ticks downstream. The load is a change of density."""

    columns = ("flow",)
    period, delay, limits = 0.2, 150, ((0.0, 10.0),)

    def start(self, random):
        return (0,)

    @staticmethod
    def advance(x, u, load, noise, options):
        x[0] += 0.04 * (2 * (1 - load) * u[0] - x[0]) + 0.002 * noise[0]

    @staticmethod
    def sense(x, noise, options):
        return (x[0] + 0.04 * noise[0],)


class Column(Rig):
    """Wood and Berry's distillation column (1973), in minutes: two flows in, two purities out.

    Each of four paths has a lag and a dead time of its own. The load is a change of feed.
    """

    columns = ("top", "bottom")
    period, limits, idle = 60.0, ((-0.5, 0.5),) * 2, (0.0, 0.0)

    def start(self, random):
        return [0] * 20

    @staticmethod
    def advance(x, u, load, noise, options):
        for place in range(19, 7, -1):  # Both commands, of 0 to 6 ticks ago.
            x[place] = x[place - 2]
        x[6], x[7] = u[0], u[1]
        drives = (12.8 * x[6], -18.9 * x[11], 6.6 * x[18], -19.4 * x[11], 3.8 * load, 4.9 * load)
        lags = (16.7, 21.0, 10.9, 14.4, 14.9, 13.2)
        for path in range(6):
            x[path] += (1 - math.exp(-1 / lags[path])) * (drives[path] - x[path])

    @staticmethod
    def sense(x, noise, options):
        return x[0] + x[1] + x[4] + 0.01 * noise[0], x[2] + x[3] + x[5] + 0.01 * noise[1]


class Kiln(Rig):
    """Four equal lags of 20 s, in °C, behind a burner in %. The load is a draught, in % too."""

    columns = ("temp",)
    period, limits = 2.0, ((0.0, 100.0),)

    def start(self, random):
        return [20] * 4

    @staticmethod
    def advance(x, u, load, noise, options):
        for _ in range(4):
            for stage in range(3, 0, -1):
                x[stage] += 0.5 * (x[stage - 1] - x[stage]) / 20
            x[0] += 0.5 * (20 + 4 * (u[0] - load) + noise[0] - x[0]) / 20

    @staticmethod
    def sense(x, noise, options):
        return (x[3] + 0.15 * noise[0],)
