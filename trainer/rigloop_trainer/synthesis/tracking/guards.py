"""Guards: what keeps a signal that is not tracked, such as a current, short of `fails_when`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rigloop_controller.compensation import Guard
from rigloop_protocol.common.arrays import Matrix
from rigloop_trainer.synthesis.tracking.knobs import Knob, Turned
from rigloop_trainer.synthesis.tracking.plant import LocalPlant

HORIZONS = 200  # ticks
MOVES = np.geomspace(1e-3, 1e3, 700)  # of a signal's spread


@dataclass(frozen=True, eq=False)
class Guards:
    """Each looks some ticks ahead, and keeps its signal within a share of the way to its limit."""

    plant: LocalPlant

    @cached_property
    def limits(self) -> dict[int, list[float]]:
        """For each such signal's place, how far down and up it can go from the trim."""
        plant, tracked, found = self.plant, self.plant.tracked, {}
        for place in np.intersect1d(plant.steered, range(len(plant.variances))).tolist():
            moves = np.outer([-1, 1], MOVES * tracked.spread[place])
            points = np.tile(np.append(plant.state[tracked.places], plant.command), (moves.size, 1))
            points[:, place] += moves.ravel()
            failing = tracked.evaluated(points)[2].reshape(moves.shape) != 0
            if failing.any() and not tracked.outputs[:, place].any():
                failing[:, -1] = True
                found[place] = moves[[0, 1], failing.argmax(axis=1)].tolist()
        return found

    @cached_property
    def outlook(self) -> Matrix:
        """The signals 1, 2, … ticks on under a steady command, as rows on [the estimate, u]."""
        plant, (f, g, _) = self.plant, self.plant.undelayed
        ahead = np.pad(plant.predictor, ((0, 0), (0, g.shape[1])))
        added, rows = np.zeros_like(ahead), []
        added[:, len(plant.A) : len(plant.augmented)] = plant.on_undelayed(plant.E)
        added[:, -g.shape[1] :] = g
        for _ in range(HORIZONS if self.limits else 1):
            ahead = f @ ahead + added
            rows.append(ahead[np.searchsorted(plant.steered, list(self.limits))])
        return np.array(rows)

    def knobs(self) -> dict[str, Knob]:
        count = len(self.limits)
        return {"horizon": Knob(count, 0.8, 0.3, True), "share": Knob(count, -0.15, 0.1, True)}

    def gains(self, turned: Turned) -> list[Matrix]:
        ticks, widths = (
            turned["horizon"].clip(0, HORIZONS - 1).astype(int),
            self.plant.tracked.widths,
        )
        rows = self.outlook[ticks, np.arange(len(self.limits))]
        effect = rows[..., -len(widths) :] * widths
        relief = effect * widths / (np.sum(effect**2, axis=-1, keepdims=True) + 1e-300)
        bounds = turned["share"][..., None] * np.reshape(list(self.limits.values()), (-1, 2))
        return [rows, relief, bounds]

    def law(self, gains: Sequence[Any]) -> list[Guard]:
        return [Guard(row, relief, *bounds) for row, relief, bounds in zip(*gains, strict=True)]
