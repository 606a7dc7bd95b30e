"""A rotary (Furuta) pendulum on a DC motor, of the size of Quanser's QUBE-Servo 2."""

import math
from collections.abc import Mapping, Sequence
from typing import ClassVar

from rigloop_protocol.common.validation import NotNegative, Positive
from rigloop_protocol.program.clock import Clock
from rigloop_protocol.program.graph import Value
from rigloop_protocol.program.maths import cos, sin, tanh
from rigloop_simulator.plant import Model

GRAVITY = 9.81
SUBSTEPS = 10
SLIP = 0.1  # rad/s, over which Coulomb friction builds up


class Furuta(Model, frozen=True):
    """State (θ, α, θ̇, α̇): the arm's angle, and the pendulum's, with α = 0 upright. Volts drive it.

    (J + Jₚ sin²α) θ̈ + m l r cos α α̈ = τ − 2 Jₚ sin α cos α θ̇ α̇ + m l r sin α α̇²
    m l r cos α θ̈ + Jₚ α̈ = Jₚ sin α cos α θ̇² + m g l sin α

    Both links are uniform rods, and l is half of the pendulum. The torque τ is the motor's, less
    friction and the pull of the encoder's cable.
    """

    divisible: ClassVar[bool] = True

    arm_mass: Positive = 0.095
    arm_length: Positive = 0.085
    pendulum_mass: Positive = 0.024
    pendulum_length: Positive = 0.129
    resistance: Positive = 8.4
    motor_constant: Positive = 0.042
    arm_friction: NotNegative = 3e-4
    """Both the Coulomb torque in N m, and the viscous one at 1 rad/s."""
    pendulum_friction: NotNegative = 2e-5
    cable: NotNegative = 1e-3
    """Its stiffness, in N m/rad."""
    noise: NotNegative = 0.02
    """The deviation of the volts that are added, once a tick."""

    def start_variables(self) -> Mapping[str, float]:
        return {"arm": 0.0, "pendulum": math.pi, "arm_rate": 0.0, "pendulum_rate": 0.0}

    def step(
        self, state: Sequence[Value], command: Sequence[Value], seconds: float, clock: Clock
    ) -> list[Value]:
        volts, h = command[0] + clock.normal("furuta.volts") * self.noise, seconds / SUBSTEPS
        arm, pendulum, arm_rate, rate = state
        for _ in range(SUBSTEPS):  # by the semi-implicit Euler method
            of_arm, of_pendulum = self._accelerations(arm, pendulum, arm_rate, rate, volts)
            arm_rate, rate = arm_rate + of_arm * h, rate + of_pendulum * h
            arm, pendulum = arm + arm_rate * h, pendulum + rate * h
        return [arm, pendulum, arm_rate, rate]

    def _accelerations(
        self, arm: Value, pendulum: Value, arm_rate: Value, rate: Value, volts: Value
    ) -> tuple[Value, Value]:
        r, k, mass = self.arm_length, self.motor_constant, self.pendulum_mass
        moment, inertia = mass * self.pendulum_length / 2, mass * self.pendulum_length**2 / 3
        sine, cosine = sin(pendulum), cos(pendulum)
        torque = (volts - arm_rate * k) * (k / self.resistance) - arm * self.cable
        on_arm = torque - _drag(arm_rate) * self.arm_friction
        on_arm += sine * rate * (rate * (moment * r) - cosine * arm_rate * (2 * inertia))
        on_pendulum = sine * (cosine * arm_rate**2 * inertia + moment * GRAVITY)
        on_pendulum -= _drag(rate) * self.pendulum_friction
        about_shaft = sine**2 * inertia + (self.arm_mass / 12 + mass) * r**2
        coupling = cosine * (moment * r)
        determinant = about_shaft * inertia - coupling**2
        return (
            (on_arm * inertia - coupling * on_pendulum) / determinant,
            (on_pendulum * about_shaft - coupling * on_arm) / determinant,
        )


def _drag(rate: Value) -> Value:
    return rate + tanh(rate * (1 / SLIP))


KIND = Furuta
