"""Decentralised PID, as a function of a few knobs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rigloop_controller.laws.pid import Loop, Pid
from rigloop_protocol.common.arrays import Indices, Matrix, Vector
from rigloop_trainer.synthesis.tracking.knobs import Knob, Turned
from rigloop_trainer.synthesis.tracking.plant import LocalPlant


@dataclass(frozen=True, eq=False)
class Pids:
    """At the first guess, each loop crosses over at the bandwidth, or where dead time allows."""

    plant: LocalPlant
    bandwidth: float
    at_rest: bool = True
    """Whether the loops are paired by the answer at rest, or else by that at the crossover."""

    @cached_property
    def crossover(self) -> float:
        return min(self.bandwidth, 0.5 / (self.plant.delay + 1))

    @cached_property
    def pairing(self) -> tuple[Indices, Indices, Vector, Vector]:
        """The references, their parts by the relative gain array, and a first kp and kp / ki."""
        from scipy.optimize import linear_sum_assignment  # slow to import

        plant, outputs = self.plant, self.plant.tracked.outputs
        slow, fast = outputs @ plant.response(np.array([1e-3, 1]) * self.crossover)
        scaled = (
            (slow if self.at_rest else fast) * plant.tracked.widths / plant.tracked.spans[:, None]
        )
        relative = (scaled * np.linalg.pinv(scaled).T).real
        rows, parts = linear_sum_assignment(np.abs(np.log(relative.clip(1e-9))))
        # At a small real z − 1, an integrator or a lag has the sign of its push. Each unstable pole
        # beyond that turns the sign over.
        z, unit = 1 + (1e-2 if self.at_rest else 1) * self.crossover, np.eye(len(plant.A))
        pushes = outputs @ np.linalg.solve(z * unit - plant.A, plant.B.sum(axis=0))
        signs = np.sign(pushes[rows, parts]) * np.linalg.slogdet(z * unit - plant.A)[0]
        gains = np.abs(fast[rows, parts]) + 1e-300
        # The integral time is the plant's own lag, as in IMC, unless that is long. Here in radians.
        lags = np.sqrt((np.abs(slow[rows, parts] / gains) ** 2 - 1).clip(0.2**2, 4**2))
        return rows, parts, signs / gains / np.hypot(1, 1 / lags), lags

    def knobs(self) -> dict[str, Knob]:
        guesses = {
            "kp": (-0.2, 0.4),
            "integral time": (0.0, 0.4),
            "derivative time": (-0.6, 0.4),
            "filter": (-0.8, 0.5),
            "tracking": (-0.5, 0.5),
            "b": (-0.1, 0.15),
        }
        return {name: Knob(len(self.pairing[0]), *guess) for name, guess in guesses.items()}

    def gains(self, turned: Turned) -> list[Matrix]:
        period = self.plant.tracked.task.period
        time, kp = period / self.crossover, turned["kp"] * self.pairing[2]
        integral = time * turned["integral time"] * self.pairing[3]
        derivative = time * turned["derivative time"]
        tracking, b = period + integral * turned["tracking"], turned["b"].clip(max=1)
        gains = kp, kp / integral, kp * derivative, derivative * turned["filter"], tracking, b
        return [np.stack(gains, axis=-1)]

    def law(self, gains: Sequence[Any]) -> Pid:
        (rows, parts, _, _), names = self.pairing, list(self.plant.tracked.task.tracked)
        each = zip(rows, parts.tolist(), gains[0], strict=True)
        loops = [Loop(names[row], part, *numbers) for row, part, numbers in each]
        return Pid(loops, self.plant.command.tolist())
