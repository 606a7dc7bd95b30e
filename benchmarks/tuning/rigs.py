"""MC-PILCO's cart-pole, and a quadrotor in three dimensions."""

import math

import numpy as np

import rigloop

GRAVITY = 9.81


def runge_kutta(slope, state, seconds, steps):
    h = seconds / steps
    for _ in range(steps):
        k1 = slope(state)
        k2 = slope(state + h / 2 * k1)
        k3 = slope(state + h / 2 * k2)
        state = state + h / 6 * (k1 + 2 * k2 + 2 * k3 + slope(state + h * k3))
    return state


class CartPole(rigloop.Plant):
    """A 0.5 kg cart with friction 0.1, and a uniform rod of 0.5 kg and 0.5 m, at 20 Hz.

    The angle is 0 upright. Readings have noise of 0.01; the columns true_NAME have none.
    """

    columns = ("x", "angle", "x_rate", "angle_rate", "true_x", "true_angle")
    CART, ROD, LENGTH, FRICTION, PERIOD, NOISE = 0.5, 0.5, 0.5, 0.1, 0.05, 0.01

    def reset(self, seed):
        self.random = np.random.default_rng(seed)
        self.state = self.random.normal([0, math.pi, 0, 0], 0.01)
        return self.read()

    def step(self, command):
        def slope(state):
            _, angle, speed, rate = state
            s, c, mass, half = (
                math.sin(angle),
                math.cos(angle),
                self.CART + self.ROD,
                self.LENGTH / 2,
            )
            push = (command[0] - self.FRICTION * speed + self.ROD * half * rate**2 * s) / mass
            turning = (GRAVITY * s - c * push) / (half * (4 / 3 - self.ROD * c * c / mass))
            return np.array([speed, rate, push - self.ROD * half * turning * c / mass, turning])

        self.state = runge_kutta(slope, self.state, self.PERIOD, 5)
        return self.read()

    def read(self):
        return [*self.random.normal(self.state, self.NOISE), *self.state[:2]]


class Quadrotor(rigloop.Plant):
    """0.5 kg, with four thrusts in newtons, set as a plus, at 50 Hz. It hovers at 1.23 each.

    Motion capture gives position and velocity; the attitude is in Euler angles, and p, q and r are
    the body's rates. It has drag, gusts, sensor noise, and motors that differ by a few percent.
    """

    columns = ("x", "y", "z", "roll", "pitch", "yaw", "vx", "vy", "vz", "p", "q", "r")
    MASS, ARM, TWIST, DRAG, PERIOD = 0.5, 0.17, 0.016, 0.1, 0.02
    INERTIA, MOTORS = np.array([0.0036, 0.0036, 0.007]), np.array([1.0, 0.98, 1.02, 0.99])
    NOISE = np.repeat([0.0005, 0.001, 0.002, 0.005], 3)

    def reset(self, seed):
        self.random = np.random.default_rng(seed)
        self.state = self.random.uniform(-1, 1, 12) * np.repeat([0.5, 0.05, 0, 0], 3)
        return self.random.normal(self.state, self.NOISE)

    def step(self, command):
        front, left, back, right = thrusts = self.MOTORS * command
        torque = self.ARM * (left - right), self.ARM * (back - front)
        torque = np.array([*torque, self.TWIST * (front - left + back - right)])
        gust = self.random.normal(0, 0.01, 3)

        def slope(state):
            (sr, sp, sy), (cr, cp, cy) = np.sin(state[3:6]), np.cos(state[3:6])
            velocity, rates = state[6:9], state[9:]
            (p, q, r), (i, j, k) = rates, self.INERTIA
            turning = (q * sr + r * cr) / cp
            up = np.array([cr * sp * cy + sr * sy, cr * sp * sy - sr * cy, cr * cp])
            force = thrusts.sum() * up - self.DRAG * velocity + gust
            gyroscopic = [(k - j) * q * r, (i - k) * p * r, (j - i) * p * q]
            return np.hstack(
                [
                    velocity,
                    [p + turning * sp, q * cr - r * sr, turning],
                    force / self.MASS - [0, 0, GRAVITY],
                    (torque - gyroscopic) / self.INERTIA,
                ]
            )

        self.state = runge_kutta(slope, self.state, self.PERIOD, 1)
        return self.random.normal(self.state, self.NOISE)


class Circling(Quadrotor):
    """The quadrotor, with a target that goes round a circle of 1 m at 1 rad/s.

    It reads its position and its velocity less the target's, and the target's own position.
    """

    columns = (*Quadrotor.columns, "target_x", "target_y")

    def reset(self, seed):
        readings = super().reset(seed)
        self.phase = self.random.uniform(0, math.tau)
        return self.relative(readings)

    def step(self, command):
        self.phase += self.PERIOD
        return self.relative(super().step(command))

    def relative(self, readings):
        c, s = math.cos(self.phase), math.sin(self.phase)
        return [*(readings - np.array([c, s, 0, 0, 0, 0, -s, c, 0, 0, 0, 0])), c, s]
