"""Offset-free LQG with a reference model, as a function of a few knobs.

Each knob is the logarithm of a weight or of a noise's variance. At 0, that weight or noise matters
from about the plant's `bandwidth` down, so one first guess suits any plant in any units.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rigloop_controller.compensation import DeadZone, Friction
from rigloop_controller.coordinates import Coordinate
from rigloop_controller.law import Law
from rigloop_controller.laws.scheduled import Scheduled
from rigloop_controller.laws.tracking import ReferenceModel, Tracking
from rigloop_protocol.common.arrays import Matrix
from rigloop_protocol.task.references import signal_of
from rigloop_trainer.synthesis.riccati import lqr_gains
from rigloop_trainer.synthesis.tracking.estimator import Estimator
from rigloop_trainer.synthesis.tracking.guards import Guards
from rigloop_trainer.synthesis.tracking.knobs import Knob, Turned
from rigloop_trainer.synthesis.tracking.plant import LocalPlant

SMOOTHING = 0.05  # of the time that the plant takes to answer


@dataclass(frozen=True, eq=False)
class Local:
    """The design at one trim. It follows polynomials of some `order` with no error."""

    plant: LocalPlant
    bandwidth: float
    order: int = 1

    @cached_property
    def estimator(self) -> Estimator:
        return Estimator(self.plant, self.bandwidth)

    @cached_property
    def guards(self) -> Guards:
        return Guards(self.plant)

    @cached_property
    def penalised(self) -> dict[str, Matrix]:
        """What the regulator's cost may weigh, as rows on [s, u]. Each is 1 at the bandwidth."""
        plant, tracked, (f, g, h) = self.plant, self.plant.tracked, self.plant.undelayed
        parts, size, z = g.shape[1], len(f), np.exp(1j * self.bandwidth)
        unit, moved = np.eye(size + parts), np.hstack([f - np.eye(size), g])
        signals = plant.steered < len(tracked.model.sensors)
        rows = {
            "error": h @ unit[:size],
            "speed": h @ moved if len(h) else moved[: signals.sum()],
            "others": unit[np.flatnonzero(signals & ~h[:, : len(signals)].any(axis=0))],
            "change": unit[size:] - unit[len(signals) :][:parts],
        }
        if tracked.task.action.max_rate is None:
            rows["change"] = unit[:0]
        answer = np.vstack([np.linalg.solve(z * np.eye(size) - f, g), np.eye(parts)])
        sizes = {k: np.linalg.norm(v @ answer * tracked.widths, axis=1) for k, v in rows.items()}
        return {
            k: (v / (sizes[k][:, None] + 1e-300))[(sizes[k] > 0) | (k == "error")]
            for k, v in rows.items()
        }

    @cached_property
    def rubbing(self) -> list[tuple[int, int, float]]:
        """For each part that meets dry friction: the part, the speed's place in x, and the size."""
        places, steered = self.plant.tracked.places.tolist(), self.plant.steered
        actuators = enumerate(self.plant.tracked.model.actuators())
        found = [
            (p, places.index(a.speed), a.friction) for p, a in actuators if a.speed is not None
        ]
        return [each for each in found if each[1] in steered]

    @cached_property
    def dead_zones(self) -> dict[int, float]:
        actuators = enumerate(self.plant.tracked.model.actuators())
        return {part: each.dead_zone for part, each in actuators if each.dead_zone > 0}

    def weights(self, plans: bool) -> dict[str, Knob]:
        """Return the knobs of one regulator's cost."""
        middles = {name: plans / 2 - (name != "error") for name in self.penalised}
        return {
            "model " * plans + n: Knob(len(rows), middles[n], 1.0, plans)
            for n, rows in self.penalised.items()
        }

    def knobs(self) -> dict[str, Knob]:
        return {
            **self.estimator.knobs(),
            **self.guards.knobs(),
            **self.weights(plans=False),
            **self.weights(plans=True),
            "reach": Knob(len(self.plant.tracked.spans), -0.3, 0.4, plans=True),
            "friction": Knob(len(self.rubbing), -0.1, 0.1),
            "creep": Knob(len(self.rubbing), -0.5, 0.6),
            "pull": Knob(len(self.rubbing), -1.0, 0.6),
            "dead zone": Knob(len(self.dead_zones), -0.5, 0.5),
        }

    def regulators(self, turned: Turned, prefix: str) -> Matrix:
        (f, g, _), widths = self.plant.undelayed, self.plant.tracked.widths
        rows = np.vstack(list(self.penalised.values()))
        weights = np.hstack([turned[prefix + name] for name in self.penalised])
        effort = np.diag(np.append(np.zeros(len(f)), widths**-2.0))
        return lqr_gains(f, g, rows.T * weights[:, None] @ rows + effort)

    @cached_property
    def smoothing(self) -> float:
        """Ticks over which a reference's differences are smoothed, on a plant slow enough."""
        ticks = SMOOTHING * (1 / self.bandwidth + self.plant.delay)
        return ticks if ticks >= 1 else 0.0

    @cached_property
    def targets(self) -> tuple[Matrix, Matrix]:
        """X and U that follow references exactly, from them and their smoothed differences.

        The differences ρ of a polynomial move on as ρ′ = S ρ, where S has ones on and above its
        diagonal. So (F − I) Xⱼ + G Uⱼ = X₀ + … + Xⱼ₋₁, and the dead time looks ahead by S^delay.
        """
        plant, (f, _, h) = self.plant, self.plant.undelayed
        each = [plant.target(np.zeros((len(f), len(h))), np.eye(len(h)))]
        for _ in range(self.order):
            each.append(plant.target(np.sum([x for x, _ in each], axis=0), 0 * np.eye(len(h))))
        ahead = np.linalg.matrix_power(np.triu(np.ones((len(each), len(each)))), plant.delay)
        unsmoothed = np.linalg.inv(
            np.eye(len(each)) - self.smoothing * np.diag(np.arange(self.order) > 0, 1)
        )
        x, u = (
            np.hstack(m) @ np.kron(ahead @ unsmoothed, np.eye(len(h)))
            for m in zip(*each, strict=True)
        )
        return x, u

    def gains(self, turned: Turned) -> list[Matrix]:
        """Return the numbers of a law, each with the generation as its first axis."""
        tracked, (x, u) = self.plant.tracked, self.targets
        feedback, steering = self.regulators(turned, ""), self.regulators(turned, "model ")
        # Friction takes this much from a speed in one tick. A sharper switch would chatter.
        least = [
            abs(size * self.plant.B[:, place, part].sum()) for part, place, size in self.rubbing
        ]
        slopes = 1 / ((1 + turned["creep"]) * least + 1e-300)
        sizes = turned["friction"].clip(max=1.2) * [size for _, _, size in self.rubbing]
        return [
            self.estimator.gains(turned),
            self.estimator.on_estimate(feedback),
            steering,
            feedback,
            u + steering @ x,
            turned["reach"] * tracked.spans,
            np.stack([sizes, slopes, turned["pull"].clip(max=2)], axis=-1),
            turned["dead zone"] * list(self.dead_zones.values()),
            *self.guards.gains(turned),
        ]

    def law(self, gains: Sequence[Any]) -> Tracking:
        plant, tracked, (f, g, h) = self.plant, self.plant.tracked, self.plant.undelayed
        kalman, gain, steering, feedback, feedforward, reach, pushes, widths, *guards = gains
        state, task = plant.state[tracked.places], tracked.task
        centres = zip(task.tracked, (tracked.outputs @ state).tolist(), strict=True)
        references = {name: Coordinate(at, 1.0, signal_of(task, name).wrap) for name, at in centres}
        start = self.targets[0][:, : len(h)] @ tracked.outputs[:, : task.reading_size]
        matrices = (each.tolist() for each in (f, g, h, start))
        a, b, c, s = matrices
        model = ReferenceModel(
            references, a, b, c, s, steering, feedback, feedforward, reach, self.smoothing
        )
        friction = []
        for (part, place, _), (size, slope, pull) in zip(self.rubbing, pushes, strict=True):
            own = plant.steered.tolist().index(place)
            # The reference that this speed serves is the one whose ramp needs it most.
            needs = self.targets[0][own, len(h) : 2 * len(h)] * tracked.spans
            most = int(np.abs(needs).argmax())
            name = list(task.tracked)[most] if needs[most] else None
            band = float(tracked.tolerances[most]) / 2
            pull *= math.copysign(1 / band, needs[most])
            friction.append(Friction(part, own, size, slope, float(state[place]), name, pull, band))
        zones = [
            DeadZone(*zone, w) for zone, w in zip(self.dead_zones.items(), widths, strict=True)
        ]
        linear = self.estimator.law(kalman, gain)
        return Tracking(
            linear.signals,
            linear.command,
            gain,
            linear.observer,
            model=model,
            guards=self.guards.law(guards),
            friction=friction,
            dead_zones=zones,
        )


@dataclass(frozen=True, eq=False)
class Lqg:
    """One design, or several that share their knobs and are scheduled on a `signal`."""

    designs: list[Local]
    signal: str = ""
    knots: Sequence[float] = ()

    def knobs(self) -> dict[str, Knob]:
        return self.designs[0].knobs()

    def gains(self, turned: Turned) -> list[Matrix]:
        return [each for design in self.designs for each in design.gains(turned)]

    def law(self, gains: Sequence[Any]) -> Law:
        count = len(gains) // len(self.designs)
        laws = [each.law(gains[i * count :][:count]) for i, each in enumerate(self.designs)]
        return Scheduled(self.signal, list(self.knots), laws) if self.signal else laws[0]
