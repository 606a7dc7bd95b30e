"""A Kalman filter with load states, and the feedback that cancels those loads."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rigloop_controller.coordinates import Coordinate
from rigloop_controller.laws.linear import Linear, Observer
from rigloop_protocol.common.arrays import Matrix
from rigloop_trainer.synthesis.riccati import kalman_gains
from rigloop_trainer.synthesis.tracking.knobs import Knob, Turned
from rigloop_trainer.synthesis.tracking.plant import LocalPlant, solved

MAX_LOAD = 0.15  # of the command's range: what a plant under the safe command may be taken to bear
UNSTABLE = 1.001


@dataclass(frozen=True, eq=False)
class Estimator:
    plant: LocalPlant
    bandwidth: float

    @cached_property
    def noises(self) -> dict[str, Matrix]:
        """Covariances of process noise, each as large as the sensors' own at the bandwidth.

        White noise beside each load recovers the regulator's margins (Doyle & Stein 1979).
        """
        plant, size, seen = self.plant, len(self.plant.A), len(self.plant.variances)
        unit = np.eye(len(plant.augmented))
        beside = unit[:, :size] @ plant.E
        loads = unit[size:]
        if len(plant.command) > 1:  # A load on one signal is one on several commands at once.
            loads = np.vstack([loads, self._as_loads(plant.pushes[:, :seen]).T @ loads])
        kinds = {
            "load": [np.outer(each, each) for each in loads],
            "recovery": [np.outer(each, each) for each in beside.T],
            "process": [unit[:, :size] @ plant.Q @ unit[:size]] * bool(plant.Q.any()),
            "drift": [np.outer(each, each) for each in unit[:seen]],
        }
        answer = np.linalg.inv(np.exp(1j * self.bandwidth) * unit - plant.augmented)[:seen]
        heard = (answer.conj().T / plant.variances @ answer).real
        return {
            name: np.reshape([q / (np.sum(heard * q) or 1) for q in each], (-1, *unit.shape))
            for name, each in kinds.items()
        }

    def knobs(self) -> dict[str, Knob]:
        middles = {"load": 0.5, "recovery": 0.5, "process": -1.0, "drift": -1.5}
        return {name: Knob(len(self.noises[name]), at, 1.2) for name, at in middles.items()}

    def gains(self, turned: Turned) -> Matrix:
        noise = sum(np.tensordot(turned[name], each, 1) for name, each in self.noises.items())
        return kalman_gains(self.plant.augmented, np.asarray(noise), self.plant.variances)

    def on_estimate(self, regulators: Matrix) -> Matrix:
        """Return the gain on [x̂, ŵ, the delay line] that is K (s − X ŵ) − U ŵ."""
        plant, size = self.plant, len(self.plant.A)
        x, u = self._cancelling
        gain = regulators @ plant.predictor
        gain[..., size : size + x.shape[1]] -= regulators @ x + u
        return gain

    def law(self, kalman: Any, gain: Any) -> Linear:
        plant, size, seen = self.plant, len(self.plant.A), len(self.plant.variances)
        loads = list(range(size, len(plant.augmented)))
        acting = np.pad(np.hstack(list(plant.B)), ((0, len(loads)), (0, 0)))
        rests = np.abs(np.linalg.eigvals(plant.A)).max() < UNSTABLE
        observer = Observer(
            plant.augmented.tolist(),
            acting.tolist(),
            kalman,
            np.pad(self._resting(size)[:, :seen], ((0, len(loads)), (0, 0))).tolist(),
            self._resting(size + len(loads)).tolist(),
            plant.delay,
            loads,
            MAX_LOAD * bool(rests),
        )
        sensors = zip(plant.tracked.model.sensors[:seen], plant.state.tolist(), strict=False)
        signals = {sensor.name: Coordinate(centre, 1.0, sensor.wraps) for sensor, centre in sensors}
        return Linear(signals, plant.command.tolist(), gain, observer)

    @cached_property
    def _cancelling(self) -> tuple[Matrix, Matrix]:
        return self.plant.cancelling(self.plant.E)

    def _as_loads(self, pushes: Matrix) -> Matrix:
        """Return the loads that the readings, once at rest, cannot tell from these pushes."""
        plant, size, seen = self.plant, len(self.plant.A), len(self.plant.variances)
        moved = (plant.augmented - np.eye(len(plant.augmented)))[:size, seen:]
        scale = np.append(plant.tracked.spread[seen:], np.ones(plant.E.shape[1]))
        return solved(moved, pushes, scale)[size - seen :]

    def _resting(self, count: int) -> Matrix:
        """Return the first `count` of [x, w] at rest, from the readings and the command."""
        plant, size, seen = self.plant, len(self.plant.A), len(self.plant.variances)
        moved = (plant.augmented - np.eye(len(plant.augmented)))[:size]
        known = np.hstack([moved[:, :seen], plant.B.sum(axis=0)])
        scale = np.append(plant.tracked.spread, np.ones(plant.E.shape[1]))
        hidden = solved(moved[:, seen:count], -known, scale[seen:count])
        if count == size:  # With no load to explain them, the readings say nothing of a rate.
            hidden[[source.role == "rate" for source in plant.tracked.sources[seen:]]] = 0
        return np.vstack([np.eye(seen, known.shape[1]), hidden])
