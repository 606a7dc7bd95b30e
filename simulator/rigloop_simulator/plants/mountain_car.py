"""Moore's mountain car, as in Sutton & Barto (2018), example 10.1."""

from collections.abc import Mapping, Sequence

from rigloop_protocol.common.validation import Number
from rigloop_protocol.program.clock import Clock
from rigloop_protocol.program.graph import Value
from rigloop_protocol.program.maths import clip, cos, dot, where
from rigloop_simulator.plant import Model

LEFT_WALL, HILLTOP = -1.2, 0.5
TOP_SPEED = 0.07


class MountainCar(Model, frozen=True):
    """State: position, and velocity as distance per tick. The engine is too weak for the hill."""

    engine: Number = 0.001
    gravity: Number = 0.0025

    def start_variables(self) -> Mapping[str, float]:
        return {"position": -0.5, "velocity": 0.0}

    def step(
        self, state: Sequence[Value], command: Sequence[Value], seconds: float, clock: Clock
    ) -> list[Value]:
        position, velocity = state
        velocity = dot([self.engine, -self.gravity], [command[0], cos(3 * position)], velocity)
        velocity = clip(velocity, -TOP_SPEED, TOP_SPEED)
        position = clip(position + velocity, LEFT_WALL, HILLTOP)
        return [position, where(position <= LEFT_WALL, 0, velocity)]


KIND = MountainCar
