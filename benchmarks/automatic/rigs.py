"""Sixteen rigs as differential equations. Training sees only their logs."""

from math import cos, exp, pi, sin, sqrt, tanh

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


class Rig(rigloop.Plant):
    """One of the above, from a box of starts, with each column as state times `gain`."""

    def __init__(self, name, period, starts, gains):
        self.columns = [f"x{index}" for index in range(len(starts))]
        self._slope, self._step = globals()[name], period / 2
        self._starts, self._gains = np.transpose(starts), np.array(gains)

    def reset(self, seed):
        self._state = np.random.default_rng(seed).uniform(*self._starts).tolist()
        return self._gains * self._state

    def step(self, command):
        h, x = self._step, self._state
        for _ in range(2):
            slopes = [self._slope(x, command)]
            for ahead in (h / 2, h / 2, h):
                trial = [a + ahead * b for a, b in zip(x, slopes[-1], strict=True)]
                slopes.append(self._slope(trial, command))
            x = [
                y + h / 6 * (a + 2 * b + 2 * c + d)
                for y, a, b, c, d in zip(x, *slopes, strict=True)
            ]
        self._state = x
        return self._gains * x
