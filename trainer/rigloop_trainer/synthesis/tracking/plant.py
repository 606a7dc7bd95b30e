"""A model about one trim, in the forms that an observer and a predictor need."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from rigloop_protocol.common.arrays import Indices, Matrix, Vector
from rigloop_trainer.evaluation.margins import Complex
from rigloop_trainer.evaluation.trim import Tracked

QUIETEST = 1e-5  # of a signal's spread: no sensor is believed beyond this


@dataclass(frozen=True, eq=False)
class LocalPlant:
    """x′ = A x + Σⱼ B[j] u(k − delay − j) + E w, in deviations, where the loads w are constant.

    Attributes:
        state, command: the trim. The state is the model's whole one.
        B: shape (lags, states, parts).
        Q: the covariance of the process noise.
        variances: of each reading that a law sees. Those are the first states.
    """

    tracked: Tracked
    state: Vector
    command: Vector
    A: Matrix
    B: Matrix
    delay: int
    Q: Matrix
    variances: Vector

    @cached_property
    def pushes(self) -> Matrix:
        """A push on each measured signal, one a column. It shows in that signal's rate too."""
        moves = [
            (s.role in ("signal", "rate") and not s.lag, s.place) for s in self.tracked.sources
        ]
        signals = range(len(self.tracked.model.sensors))
        return np.array([[own and place == p for p in signals] for own, place in moves], float)

    @cached_property
    def E(self) -> Matrix:
        """A load for each reading, as offset-free control needs (Pannocchia & Rawlings 2003).

        They act through the command if they can, and a load of 1 is then its range. The others push
        on whichever states let the readings tell them best from the rest.
        """
        tracked, size, seen = self.tracked, len(self.A), len(self.variances)
        by_command = self.B.sum(axis=0) * tracked.widths
        scale = tracked.spread[:, None]
        known = ((np.eye(size) - self.A) * scale.T / scale)[:, seen:]
        chosen: list[Vector] = []
        for group in (by_command, self.pushes):
            units = group / scale / (np.linalg.norm(group / scale, axis=0) + 1e-300)
            while len(chosen) < seen:
                news = np.linalg.norm(units - known @ np.linalg.pinv(known) @ units, axis=0)
                if news.max() < 1e-7:
                    break
                known = np.column_stack([known, units[:, news.argmax()]])
                chosen.append(group[:, news.argmax()])
        return np.reshape(chosen, (-1, size)).T

    @cached_property
    def augmented(self) -> Matrix:
        """The matrix that moves [x, w] on."""
        matrix: Matrix = block_diag(self.A, np.eye(self.E.shape[1]))
        matrix[: len(self.A), len(self.A) :] = self.E
        return matrix

    @cached_property
    def steered(self) -> Indices:
        """The states that the regulator minds."""
        return np.flatnonzero(~self.tracked.free)

    @cached_property
    def kept(self) -> int:
        """How many past commands the regulator's state holds. To mind their change it needs one."""
        return max(len(self.B) - 1, self.tracked.task.action.max_rate is not None)

    @cached_property
    def undelayed(self) -> tuple[Matrix, Matrix, Matrix]:
        """F, G and H of s′ = F s + G u, y = H s: the plant as it will be after its dead time."""
        own, parts = self.steered, len(self.command)
        size = len(own) + self.kept * parts
        both = np.zeros((size, size + parts))  # on the state, u(k), u(k − 1) and so on
        acting = np.hstack([self.A[np.ix_(own, own)], *self.B[:, own]])
        both[: len(own), : acting.shape[1]] = acting
        both[len(own) :, len(own) : size] = np.eye(size - len(own))
        now = np.arange(len(own), len(own) + parts)
        outputs = np.pad(self.tracked.outputs[:, own], ((0, 0), (0, size - len(own))))
        return np.delete(both, now, axis=1), both[:, now], outputs

    def on_undelayed(self, pushes: Matrix) -> Matrix:
        """Return pushes on x, one a column, as pushes on s."""
        return np.pad(pushes[self.steered], ((0, self.kept * len(self.command)), (0, 0)))

    def cancelling(self, pushes: Matrix) -> tuple[Matrix, Matrix]:
        """Return the s and u at which the tracked signals rest at 0 under each push."""
        still = np.zeros((len(self.tracked.spans), pushes.shape[1]))
        return self.target(-self.on_undelayed(pushes), still)

    @cached_property
    def predictor(self) -> Matrix:
        """P, for which s = P [x, w, u(k − 1), u(k − 2), …]. It costs `delay` small products."""
        (f, g, _), parts, size = self.undelayed, len(self.command), len(self.A)
        loading = self.on_undelayed(self.E)
        power, on_loads, on_line = np.eye(len(f)), np.zeros_like(loading), []
        for _ in range(self.delay):
            on_line.append(power @ g)
            on_loads += power @ loading
            power = f @ power
        own, older = np.hsplit(power, [len(self.steered)])
        unused = np.zeros((len(f), (len(self.B) - self.kept) * parts))
        return np.hstack([own @ np.eye(size)[self.steered], on_loads, *on_line, older, unused])

    def target(self, drift: Matrix, outputs: Matrix) -> tuple[Matrix, Matrix]:
        """Solve the regulator equations (F − I) X + G U = drift, H X = outputs, for X and U."""
        (f, g, h), tracked = self.undelayed, self.tracked
        # Where there is a choice, the command moves and the state does not.
        commands = np.tile(100 * tracked.widths, self.kept + 1)
        scale = np.append(tracked.spread[self.steered], commands)
        system = np.block([[f - np.eye(len(f)), g], [h, np.zeros((len(h), g.shape[1]))]])
        solution = solved(system, np.vstack([drift, outputs]), scale)
        return solution[: len(f)], solution[len(f) :]

    def response(self, frequencies: Vector) -> Complex:
        """Return the states' answer to each part, less dead time: (frequencies, states, parts)."""
        z = np.exp(1j * frequencies)[:, None, None]
        driven = sum(b * z**-lag for lag, b in enumerate(self.B))
        return np.linalg.solve(z * np.eye(len(self.A)) - self.A, driven).astype(np.complex128)

    @cached_property
    def bandwidth(self) -> float:
        """Radians a tick up to which the command can swing each signal over half of its range."""
        tracked, frequencies = self.tracked, np.geomspace(1e-4, 0.5, 60)
        outputs, spans = tracked.outputs, tracked.spans
        if not len(spans):
            outputs, spans = (
                np.eye(len(self.variances), len(self.A)),
                tracked.spread[: len(self.variances)],
            )
        swings = np.abs(outputs @ self.response(frequencies)) @ tracked.widths
        able = swings >= np.minimum(spans, swings.max(axis=0)) / 2
        return float((able * frequencies[:, None]).max(axis=0).min())


def local_plant(tracked: Tracked, state: Vector, command: Vector) -> LocalPlant:
    model, own, task = tracked.model.smooth(), tracked.places, tracked.task
    a, b, _, q, r = model.linearize(state, command)
    line = [place for place, each in enumerate(model.variables) if each.role == "command"]
    acting = np.hstack([b, a[:, line]])[own].reshape(len(own), -1, len(command)).swapaxes(0, 1)
    # The lags come from the terms, so that the plants of all trims have one shape.
    used = (f.source for term in model.weight_of() for f in term.factors)
    lags = [source.lag for source in used if source.role == "command"] or [0]
    acting = acting[min(lags) : max(lags) + 1] * task.defects.gain
    seen = task.reading_size
    variances = np.maximum(r.diagonal()[:seen], (QUIETEST * tracked.spread[:seen]) ** 2)
    square, delay = np.ix_(own, own), min(lags) + math.ceil(task.defects.delay)
    return LocalPlant(tracked, state, command, a[square], acting, delay, q[square], variances)


def solved(system: Matrix, sides: Matrix, scale: Vector) -> Matrix:
    """Return the least-squares solution of least size, with `scale` as each unknown's unit."""
    sizes = np.linalg.norm(system * scale, axis=1, keepdims=True)
    sizes[sizes == 0] = np.inf  # No unknown can answer that row.
    solution = np.linalg.pinv(system * scale / sizes, 1e-11) @ (sides / sizes)
    # Rounding leaves dust where a 0 belongs, and each speck would cost the board a product.
    solution[np.abs(solution) < 1e-11 * np.abs(solution).max(axis=0, initial=0)] = 0
    return np.asarray(scale[:, None] * solution)
