"""A Furuta pendulum with the QUBE-Servo 2's datasheet values: volts in, two encoders out.

`pend` is 0 upright, and is not wrapped. 2,048 counts a turn, one tick of delay, Coulomb friction, a
cable's spring and hard stops at ±2.3 rad. The load is a torque on the arm, in volts.
"""

import math

from rig import Rig

R, KM, MR, LR, MP, LP, G = 8.4, 0.042, 0.095, 0.085, 0.024, 0.129, 9.81
JR, JP, ML = MR * LR**2 / 12 + MP * LR**2, MP * LP**2 / 3, MP * LP / 2
COUNT, STOP = 2 * math.pi / 2048, 2.3


class Furuta(Rig):
    columns = ("arm", "pend")
    limits = ((-10.0, 10.0),)

    def __init__(self, period=0.01, start=math.pi):
        self.period, self.options, self.angle = period, (period,), start

    def start(self, random):
        return random.uniform(-0.1, 0.1), self.angle + random.uniform(-0.03, 0.03), 0, 0

    @staticmethod
    def advance(x, u, load, noise, options):
        volts, dt = u[0] - load + 0.02 * noise[0], 0.0005
        arm, pend, w, v = x[0], x[1], x[2], x[3]
        for _ in range(round(options[0] / dt)):
            s, c = math.sin(pend), math.cos(pend)
            torque = KM * (volts - KM * w) / R - 3e-4 * w - 3e-4 * math.tanh(w / 0.1) - 1e-3 * arm
            f1 = torque - 2 * JP * s * c * w * v + ML * LR * s * v * v
            f2 = -2e-5 * v - 2e-5 * math.tanh(v / 0.1) + JP * s * c * w * w + ML * G * s
            a, b = JR + JP * s * s, ML * LR * c
            det = a * JP - b * b
            w, v = w + dt * (JP * f1 - b * f2) / det, v + dt * (a * f2 - b * f1) / det
            arm, pend = arm + dt * w, pend + dt * v
            if abs(arm) > STOP:
                arm, v, w = math.copysign(STOP, arm), v + b * w / JP, 0.0
        x[0], x[1], x[2], x[3] = arm, pend, w, v

    @staticmethod
    def sense(x, noise, options):
        return COUNT * round(x[0] / COUNT), COUNT * round(x[1] / COUNT)
