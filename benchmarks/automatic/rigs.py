"""Rigs as differential equations. Training sees only their logs."""

from math import copysign, cos, exp, pi, sin, sqrt, tan, tanh

import numpy as np

import rigloop


def motor(x, u):
    return x[1], 40 * u[0] - 6 * x[1] - 8 * tanh(5 * x[1])


def tank(x, u):
    return (0.00012 * u[0] - 0.009 * sqrt(max(x[0], 0)),)


def ball_and_beam(x, u):
    return x[1], 5 / 7 * (x[0] * u[0] ** 2 - 9.81 * sin(x[2])), u[0]


def oven(x, u):
    radiated = 2e-12 * ((x[1] + 273) ** 4 - 293**4)
    return (4 * u[0] + 20 - x[0]) / 40, (x[0] - x[1]) / 200 - radiated


def levitator(x, u):
    return x[1], 9.81 - 9.81 * (u[0] * 0.015 / max(x[0], 0.003)) ** 2


def two_masses(x, u):
    spring = 30 * (x[2] - x[0]) + 0.2 * (x[3] - x[1])
    return x[1], u[0] + spring - x[1], x[3], -2 * spring


def double_well(x, u):
    return x[1], x[0] - x[0] ** 3 - 0.1 * x[1] + u[0]


def hanging_arm(x, u):
    return x[1], -20 * sin(x[0]) - 0.3 * x[1] + 8 * u[0]


def drone(x, u):
    return x[1], x[2] - 9.81 - 0.3 * x[1] * abs(x[1]), (20 * u[0] ** 2 * 1.6 - x[2]) / 0.08


def reactor(x, u):
    rate = 1.2e9 * exp(-8750 / x[1]) * x[0]
    return (1 - x[0]) / 60 - rate, (350 - x[1]) / 60 + 209 * rate + 0.0349 * (u[0] - x[1])


def crane(x, u):
    push = 2 * (u[0] - x[1])
    return x[1], push, x[3], -(9.81 * sin(x[2]) + push * cos(x[2])) / 2


def ship(x, u):
    return x[1], (0.1 * u[0] * pi / 180 + 0.3 * x[1] - 900 * x[1] ** 3) / 30


def converter(x, u):
    return (24 * u[0] - x[1] - 0.1 * x[0]) / 2e-3, (x[0] - x[1] / 10) / 1e-3


def wheel_pendulum(x, u):
    return x[1], 60 * sin(x[0]) - 25 * u[0] + 0.02 * x[2], 400 * u[0] - 0.5 * x[2]


def two_tanks(x, u):
    across = 0.02 * tanh(20 * (x[0] - x[1])) * sqrt(abs(x[0] - x[1]))
    drains = [0.01 * sqrt(max(level, 0)) for level in x]
    return 0.015 * u[0] - across - drains[0], 0.01 * u[1] + across - drains[1]


def oscillator(x, u):
    return x[1], 2 * (1 - x[0] ** 2) * x[1] - x[0] + u[0]


def valve(x, u):
    return (u[0] - x[0]) / 1.5, (12 * 30 ** (x[0] / 100 - 1) - x[1]) / 4


def car(x, u):
    return (u[0] - x[0]) / 0.6, (4200 * x[0] - 0.45 * x[1] ** 2 - 180) / 1400


def exchanger(x, u):
    return (15 + 75 * (1 - exp(-u[0] / 45)) - x[0]) / 25, (x[0] - x[1]) / 9


def funnel(x, u):
    level = max(x[0], 0)
    return ((6e-5 * u[0] - 0.0045 * sqrt(level)) / (0.06 + 0.6 * level**2),)


def belt(x, u):
    pull = 400 * (x[0] - x[2]) + 1.5 * (x[1] - x[3])
    return x[1], 6 * u[0] - 12 * x[1] - pull, x[3], 1.5 * pull - 0.5 * x[3]


def stage(x, u):
    return x[1], 4 * u[0] - 8 * x[1] + 0.25 * sin(2 * pi * x[0] / 0.03)


def propeller_arm(x, u):
    return x[1], 38 * x[2] ** 2 - 19 * sin(x[0]) - 0.6 * x[1], (u[0] - x[2]) / 0.12


def twin_rotor(x, u):
    pitch = 3 * u[0] + 0.4 * u[1] - 1.6 * sin(x[0]) - 0.5 * x[1] - 0.3 * x[3] ** 2 * sin(2 * x[0])
    return x[1], pitch, x[3], (2.5 * u[1] - 0.8 * u[0]) * cos(x[0]) - 0.9 * x[3]


def air_tube(x, u):
    wind = x[2] - x[1]
    return x[1], 9.81 * (wind * abs(wind) / 9 - 1), (6 * u[0] - x[2]) / 0.3


def air_receiver(x, u):
    return (0.012 * u[0] * sqrt(max(7 - x[0], 0)) - 0.35 * sqrt(max(x[0], 0)),)


def cylinder(x, u):
    speed = 0.02 * u[0] * (1 if u[0] > 0 else 0.7)
    return x[1], x[2], 1600 * (speed - x[1]) - 16 * x[2]


def submersible(x, u):
    return -1.5 * sin(x[1]) + 0.02, x[2], 0.5 * u[0] - 0.8 * x[2] - 0.12 * sin(x[1])


def aeroplane(x, u):
    moment = -9 * x[0] + 25 * x[0] ** 3 - 1.8 * x[1] + 11 * u[0]
    return x[1] - 1.4 * x[0], moment, x[1]


def fermenter(x, u):
    growth = 0.5 * max(x[1], 0) / (1.2 + max(x[1], 0) + x[1] ** 2 / 22) / 3600
    flow = u[0] / 3600
    return (growth - flow) * x[0], flow * (20 - x[1]) - growth * x[0] / 0.4


def room(x, u):
    air = (x[1] - x[0]) / 500 + (x[2] - x[0]) / 900 + (5 - x[0]) / 2500
    return air, (x[0] + 14 * u[0] - x[1]) / 400, (x[0] - x[2]) / 9000


def boost(x, u):
    return (12 - 0.15 * x[0] - (1 - u[0]) * x[1]) / 1e-3, ((1 - u[0]) * x[0] - x[1] / 20) / 4.7e-4


def cart(x, u):
    s, c = sin(x[2]), cos(x[2])
    push = (u[0] - 4 * x[1] + 0.06 * x[3] ** 2 * s - 1.47 * s * c) / (1.2 - 0.15 * c * c)
    return x[1], push, x[3], 2.5 * (9.81 * s - push * c) - 0.05 * x[3]


def trailer(x, u):
    return -0.5 * sin(x[1]), -0.5 * sin(x[2]) / 1.2, 0.5 * (sin(x[2]) / 1.2 - tan(u[0]) / 0.6)


def lane(x, u):
    return 20 * sin(x[1]), x[2], (20 / 2.7 * 0.09 * tanh(u[0] / 0.09) - x[2]) / 0.25


def satellite(x, u):
    flex = 1.2 * (x[2] - x[0]) + 0.01 * (x[3] - x[1])
    return x[1], 0.02 * u[0] + 0.3 * flex, x[3], -flex


class Rig(rigloop.Plant):
    """One of the above, from a box of starts, with each column as state times `gain`.

    Args:
        friction: for each speed that sticks, its place and the deceleration by dry friction.
        backlash: half the command's travel that is lost at each reversal.
        drift: the size, in the command's units, and the period of a load that nothing measures.
    """

    def __init__(self, name, period, starts, gains=1, friction=(), backlash=0, drift=(0, 1)):
        self.columns = [f"x{index}" for index in range(len(starts))]
        self._slope, self._step = globals()[name], period / 2
        self._starts, self._gains = np.transpose(starts), np.array(gains)
        self._friction, self._backlash, self._drift = friction, backlash, drift

    def reset(self, seed):
        random = np.random.default_rng(seed)
        self._state = random.uniform(*self._starts).tolist()
        self._phase, self._travel = random.uniform(0, 2 * pi), None
        return self._gains * self._state

    def step(self, command):
        h, x, (size, period), gap = self._step, self._state, self._drift, self._backlash
        pairs = zip(self._travel or command, command, strict=True)
        self._travel = [min(max(last, u - gap), u + gap) for last, u in pairs]
        self._phase += 4 * pi * h / period
        felt = [u + size * sin(self._phase) for u in self._travel]
        for _ in range(2):
            slopes = [self._slope(x, felt)]
            for ahead in (h / 2, h / 2, h):
                trial = [a + ahead * b for a, b in zip(x, slopes[-1], strict=True)]
                slopes.append(self._slope(trial, felt))
            before, pairs = x, zip(x, *slopes, strict=True)
            x = [y + h / 6 * (a + 2 * b + 2 * c + d) for y, a, b, c, d in pairs]
            for speed, force in self._friction:  # Its position is the state before it.
                x[speed] = copysign(max(0, abs(x[speed]) - h * force), x[speed])
                x[speed - 1] = before[speed - 1] + h * (before[speed] + x[speed]) / 2
        self._state = x
        return self._gains * x
