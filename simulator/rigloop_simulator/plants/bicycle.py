"""Randløv and Alstrøm's bicycle (1998), with two tyres, as Lagoudakis & Parr used it."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from rigloop_protocol.common.validation import NotNegative, Number, Positive
from rigloop_protocol.program.clock import Clock
from rigloop_protocol.program.graph import FALSE, Value
from rigloop_protocol.program.maths import asin, atan, atan2, clip, cos, maximum, sign, sin, sqrt
from rigloop_simulator.plant import Model

SPEED = 10 / 3.6
GRAVITY = 9.82
HEIGHT = 0.94  # of the centre of mass
FRONT_TO_MASS = 0.66
RIDER_ABOVE_MASS = 0.30
WHEELBASE = 1.11
WHEELBASE_SLACK = 0.001
TYRE_RADIUS = 0.34
FRAME_MASS, TYRE_MASS, RIDER_MASS = 15.0, 1.7, 60.0
MASS = FRAME_MASS + RIDER_MASS
TYRE_SPIN = SPEED / TYRE_RADIUS
INERTIA = 13 / 3 * FRAME_MASS * HEIGHT**2 + RIDER_MASS * (HEIGHT + RIDER_ABOVE_MASS) ** 2
TYRE_INERTIA = TYRE_MASS * TYRE_RADIUS**2
STEER_STOP = 1.3963


class Bicycle(Model, frozen=True):
    """State: steer θ, θ̇, lean ω, ω̇, ω̈, then the back and the front tyre's (x, y).

    The command is the handlebar's torque and the rider's sideways displacement.
    """

    command_parts: ClassVar[int | None] = 2
    divisible: ClassVar[bool] = True

    goal: tuple[Number, Number] = (1000.0, 0.0)
    goal_radius: Positive = 10.0
    noise: NotNegative = 0.02
    """A displacement drawn from ±noise metres is added, once a tick."""

    def start_variables(self) -> Mapping[str, float]:
        """The heading is anticlockwise from the +y axis."""
        return dict.fromkeys(["steer", "steer_rate", "lean", "lean_rate", "heading"], 0.0)

    def start(self, chosen: Mapping[str, Value], clock: Clock) -> list[Value]:
        *angles, heading = chosen.values()
        return [*angles, FALSE, FALSE, FALSE, -WHEELBASE * sin(heading), WHEELBASE * cos(heading)]

    def step(
        self, state: Sequence[Value], command: Sequence[Value], seconds: float, clock: Clock
    ) -> list[Value]:
        steer, steer_rate, lean, lean_rate, _, back_x, back_y, front_x, front_y = state
        displacement = command[1] + clock.uniform("bicycle.displacement", -self.noise, self.noise)

        front_curve = abs(sin(steer)) / WHEELBASE
        back_curve = front_curve / abs(cos(steer))
        mass_curve = back_curve / sqrt(1 + ((WHEELBASE - FRONT_TO_MASS) * back_curve) ** 2)
        turning = TYRE_MASS * TYRE_RADIUS * (front_curve + back_curve) + MASS * HEIGHT * mass_curve
        righting = TYRE_INERTIA * TYRE_SPIN * steer_rate + sign(steer) * SPEED**2 * turning
        tilt = lean + atan(displacement / HEIGHT)
        lean_accel = (MASS * HEIGHT * GRAVITY * sin(tilt) - cos(tilt) * righting) / INERTIA
        steer_accel = (command[0] - 1.5 * TYRE_INERTIA * TYRE_SPIN * lean_rate) / (TYRE_INERTIA / 2)

        # Rates first, then angles from the new rates.
        lean_rate += seconds * lean_accel
        lean += seconds * lean_rate
        steer_rate += seconds * steer_accel
        steer = clip(steer + seconds * steer_rate, -STEER_STOP, STEER_STOP)

        heading = atan2(back_x - front_x, front_y - back_y)
        front = _rolled(front_x, front_y, heading + steer, front_curve, SPEED * seconds)
        back = _rolled(back_x, back_y, heading, back_curve, SPEED * seconds)
        return [steer, steer_rate, lean, lean_rate, lean_accel, *_held_apart(back, front), *front]

    def columns(self, state: Sequence[Value]) -> dict[str, Value]:
        *angles, back_x, back_y, x, y = state
        along_x, along_y = x - back_x, y - back_y
        to_x, to_y = self.goal[0] - x, self.goal[1] - y
        names = ["steer", "steer_rate", "lean", "lean_rate", "lean_accel"]
        return dict(zip(names, angles, strict=True)) | {
            "bearing": atan2(to_x * along_y - to_y * along_x, to_x * along_x + to_y * along_y),
            "distance": sqrt(maximum(0, to_x**2 + to_y**2 - self.goal_radius**2)),
            "x": x,
            "y": y,
        }


def _rolled(x: Value, y: Value, heading: Value, curvature: Value, length: float) -> list[Value]:
    """Return where a tyre is after `length` metres along a circle's chord."""
    chord = heading + sign(heading) * asin(length / 2 * curvature)
    return [x - length * sin(chord), y + length * cos(chord)]


def _held_apart(back: list[Value], front: list[Value]) -> list[Value]:
    """Return the back tyre, slid to one wheelbase from the front if the two have drifted."""
    gaps = [b - f for b, f in zip(back, front, strict=True)]
    length = sqrt(gaps[0] ** 2 + gaps[1] ** 2)
    stretch = (abs(length - WHEELBASE) > WHEELBASE_SLACK) * (WHEELBASE - length) / length
    return [b + gap * stretch for b, gap in zip(back, gaps, strict=True)]


KIND = Bicycle
