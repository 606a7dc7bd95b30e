"""A two-wheeled balancing robot of 1 kg: volts in; tilt, gyro and wheel travel out, at 100 Hz.

Gearmotors with back-EMF and Coulomb friction, encoder steps of 0.15 mm, IMU noise and one tick of
delay. `bias` is the tilt sensor's mounting error, in rad. The load is a force on the base, in N, as
on a slope. `push(dv)` adds to the rate of tilt.
"""

import math

from rig import Rig

BODY, BASE, HEIGHT, INERTIA, WHEEL, G = 0.9, 0.2, 0.08, 0.004, 0.035, 9.81
KT, OHMS, FRICTION, COUNT = 0.25, 5.0, 0.012, 1.5e-4


class Balancer(Rig):
    columns = ("tilt", "gyro", "x")
    limits = ((-12.0, 12.0),)

    def __init__(self, bias=0.01):
        self.options = (bias,)

    def start(self, random):
        return 0, random.uniform(-0.05, 0.05), 0, 0

    def push(self, dv):
        self.x[3] += dv

    @staticmethod
    def advance(x, u, load, noise, options):
        volts, dt = u[0] + 0.05 * noise[0], 0.0005
        for _ in range(20):
            s, c, shaft = math.sin(x[1]), math.cos(x[1]), x[2] / WHEEL - x[3]
            torque = 2 * KT * (volts - KT * shaft) / OHMS - FRICTION * math.tanh(shaft / 0.2)
            f1 = torque / WHEEL + BODY * HEIGHT * s * x[3] ** 2 - load
            f2 = BODY * G * HEIGHT * s - torque
            a, b, d = BODY + BASE, BODY * HEIGHT * c, INERTIA + BODY * HEIGHT**2
            x[2] += dt * (d * f1 - b * f2) / (a * d - b * b)
            x[3] += dt * (a * f2 - b * f1) / (a * d - b * b)
            x[0] += dt * x[2]
            x[1] += dt * x[3]

    @staticmethod
    def sense(x, noise, options):
        travel = COUNT * round((x[0] - WHEEL * x[1]) / COUNT)
        return x[1] + options[0] + 0.002 * noise[0], x[3] + 0.01 * noise[1], travel
