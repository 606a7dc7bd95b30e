"""A geared DC servo, with dry friction."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from rigloop_protocol.common.validation import NotNegative, Number, Positive
from rigloop_protocol.program.clock import Clock
from rigloop_protocol.program.graph import Value
from rigloop_protocol.program.maths import clip
from rigloop_simulator.plant import Model

SUBSTEPS = 5


class Servo(Model, frozen=True):
    """lag · ω̇ = gain · (volts − load − friction · sign ω) − ω. It sticks under a small drive."""

    divisible: ClassVar[bool] = True

    gain: Positive = 20.0
    """Radians a second, for each volt."""
    lag: Positive = 0.12
    friction: NotNegative = 0.25
    load: Number = 0.0
    """It and the friction are torques, in the volts that balance them."""

    def start_variables(self) -> Mapping[str, float]:
        return {"angle": 0.0, "speed": 0.0}

    def step(
        self, state: Sequence[Value], command: Sequence[Value], seconds: float, clock: Clock
    ) -> list[Value]:
        (angle, speed), h = state, seconds / SUBSTEPS
        share = h / (self.lag + h)  # Backward Euler, which is stable for any lag.
        grip = share * self.gain * self.friction
        for _ in range(SUBSTEPS):
            speed += ((command[0] - self.load) * self.gain - speed) * share
            speed -= clip(speed, -grip, grip)
            angle += speed * h
        return [angle, speed]


KIND = Servo
