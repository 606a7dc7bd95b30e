"""The inverted pendulum on a cart of Lagoudakis & Parr (2003), section 9.2."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from rigloop_protocol.common.validation import NotNegative, Positive
from rigloop_protocol.program.clock import Clock
from rigloop_protocol.program.graph import Value
from rigloop_protocol.program.maths import cos, dot, sin
from rigloop_simulator.plant import Model

GRAVITY = 9.8
SUBSTEPS = 2


class Pendulum(Model, frozen=True):
    """State (θ, θ̇), with θ = 0 upright. A positive force lowers θ."""

    divisible: ClassVar[bool] = True

    pole_mass: Positive = 2.0
    cart_mass: Positive = 8.0
    length: Positive = 0.5
    noise: NotNegative = 10.0
    """A force drawn from ±noise newtons is added, once a tick."""

    def start_variables(self) -> Mapping[str, float]:
        return {"angle": 0.0, "angle_rate": 0.0}

    def step(
        self, state: Sequence[Value], command: Sequence[Value], seconds: float, clock: Clock
    ) -> list[Value]:
        force = command[0] + clock.uniform("pendulum.force", -self.noise, self.noise)
        angle, rate = state
        for _ in range(SUBSTEPS):
            angle, rate = self._runge_kutta(angle, rate, force, seconds / SUBSTEPS)
        return [angle, rate]

    def _runge_kutta(self, angle: Value, rate: Value, force: Value, h: float) -> list[Value]:
        """Take one classical fourth-order step."""
        rates, accelerations = [rate], [self._acceleration(angle, rate, force)]
        for ahead in (h / 2, h / 2, h):
            trial_angle = dot([ahead], rates[-1:], angle)
            rates.append(dot([ahead], accelerations[-1:], rate))
            accelerations.append(self._acceleration(trial_angle, rates[-1], force))
        weights = [h / 6, h / 3, h / 3, h / 6]
        return [dot(weights, rates, angle), dot(weights, accelerations, rate)]

    def _acceleration(self, angle: Value, rate: Value, force: Value) -> Value:
        """θ̈ = (g sin θ − α (m l θ̇² sin θ + u) cos θ) / (4l/3 − α m l cos² θ), α = 1/(m + M)."""
        alpha = 1 / (self.pole_mass + self.cart_mass)
        moment = self.pole_mass * self.length
        sine, cosine = sin(angle), cos(angle)
        push = dot([moment], [rate * rate * sine], force) * cosine
        inertia = dot([-alpha * moment], [cosine * cosine], 4 * self.length / 3)
        return dot([GRAVITY, -alpha], [sine, push]) / inertia


KIND = Pendulum
