"""A planar quadrotor of 0.5 kg: two thrusts in N; y, z, roll and a gyro out, at 50 Hz.

The motors lag by 30 ms and differ by 3%. Drag, gusts, sensor noise and one tick of delay. It hovers
at about 2.45 N each. The load is a payload, in kg.
"""

import math

from rig import Rig

MASS, INERTIA, ARM, LAG, G = 0.5, 0.0025, 0.12, 0.03, 9.81


class Quadrotor(Rig):
    columns = ("y", "z", "roll", "gyro")
    period, limits, idle = 0.02, ((0.0, 5.0),) * 2, (2.45, 2.45)

    def __init__(self, payload=0.0):
        self.load = payload

    def start(self, random):
        return *random.uniform(-0.5, 0.5, 2), random.uniform(-0.1, 0.1), 0, 0, 0, 2.45, 2.45

    @staticmethod
    def advance(x, u, load, noise, options):
        mass, dt = MASS + load, 0.002
        for _ in range(10):
            x[6] += dt * (u[0] - x[6]) / LAG
            x[7] += dt * (u[1] - x[7]) / LAG
            left, right = 0.97 * x[6], x[7]
            x[3] += dt * (-(left + right) * math.sin(x[2]) - 0.1 * x[3] + 0.05 * noise[0]) / mass
            lift = (left + right) * math.cos(x[2]) - 0.1 * x[4] + 0.05 * noise[1]
            x[4] += dt * (lift / mass - G)
            x[5] += dt * (ARM * (right - left) + 0.001 * noise[2]) / INERTIA
            for axis in range(3):
                x[axis] += dt * x[axis + 3]

    @staticmethod
    def sense(x, noise, options):
        y, z = x[0] + 0.001 * noise[0], x[1] + 0.001 * noise[1]
        return y, z, x[2] + 0.003 * noise[2], x[5] + 0.01 * noise[3]
