"""The extended Kalman filter of a model, traced so that many sets of weights run side by side.

predict   x ← f(x, u),   P ← A P Aᵀ + G Gᵀ,   with A = ∂f/∂x and G = ∂f/∂w of the smooth model
update    e = y − x,   S = P + R,   x ← x + P e / S,   P ← P − P Pᵀ / S,   a reading at a time
"""

from collections.abc import Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np
from msgspec.structs import replace

from rigloop_protocol.common.arrays import Matrix
from rigloop_protocol.program.compiler import Program, compile_program
from rigloop_protocol.program.derivatives import jacobian
from rigloop_protocol.program.graph import FALSE, Op, Operand, Value, as_value, inputs
from rigloop_protocol.program.kernels import kernel
from rigloop_protocol.program.maths import choose, dot, where, wrap
from rigloop_simulator.identified.model import Model
from rigloop_simulator.identified.terms import OF_COMMANDS, Sensor, Source
from rigloop_trainer.identification.scan import scan
from rigloop_trainer.identification.series import Series, ages

Grid: TypeAlias = list[list[Value]]
FINEST = 1e-5  # of a typical change: no reading is taken to be more exact.


class KalmanFilter:
    """A model's filter along one series. It begins anew with each stretch.

    Attributes:
        updated: the ticks on which a reading was set against a prediction.
        signals: those that are filtered. Any other has no equation, and is as it is read.
    """

    def __init__(self, model: Model, series: Series) -> None:
        self._model, self._series = model, series
        driven = {term.target for term in model.terms}
        self.signals = [s.place for s in model.moving if s.role == "signal" and s in driven]
        given = [s for s in model.moving if s.role == "signal" and s not in driven]
        self._uncertain = [s for s in model.moving if s.role != "play" and s not in given]
        commands = np.roll(series.columns(model.sent), 1, axis=1)
        broken = series.starts | ~np.isfinite(commands).all(axis=0)
        read = np.append(0, np.cumsum(series.sound))[:-1]
        self._begins = read == read[np.arange(len(series)) - ages(broken)]
        self.updated = series.sound & ~self._begins
        first = series.columns([s for s in model.moving if s.role in OF_COMMANDS])
        channels = [self._begins, self.updated, series.values, commands, first]
        self._table = np.ascontiguousarray(np.nan_to_num(np.vstack(channels)).T)

    @cached_property
    def program(self) -> Program:
        """With the weights as parameters, and each innovation and then its variance as results."""
        weights = inputs(len(self._model.terms))
        given, carried, results = self._trace(weights)
        return compile_program(given, [*carried, *results["innovations"]], weights)

    def innovations(self, weights: Matrix) -> list[Matrix]:
        """Return the innovations and their variances, each of shape (ticks, signals, lanes)."""
        return np.split(scan(self.program, self._table, weights), 2, axis=1)

    def estimates(self, hindsight: bool) -> Matrix:
        """Return `model.moving` on each tick; with hindsight, by Rauch, Tung and Striebel."""
        given, carried, results = self._trace(self._model.weights())
        size, count = len(self._model.moving), len(self._uncertain)
        outputs = [*carried, *carried[:size], *(results["smoother"] if hindsight else ())]
        found = scan(compile_program(given, outputs), self._table, np.empty((0, 1)))[:, :, 0]
        states = found[:, :size].T.copy()
        if hindsight:
            steps, prior, cross = np.split(found[:, size:], [count, count + count**2], axis=1)
            prior, cross = prior.reshape(-1, count, count), cross.reshape(-1, count, count)
            prior += (1e-9 * prior + 1e-300) * np.eye(count)
            lost = self._begins | ~np.isfinite(found).all(axis=1)
            prior[lost], cross[lost], steps[lost] = np.eye(count), 0, 0
            gains = np.asarray(np.linalg.solve(prior, cross), np.float64)
            places = [self._model.moving.index(source) for source in self._uncertain]
            corrections = np.zeros(steps.shape)
            _smooth(gains, np.ascontiguousarray(steps), corrections)
            states[places] += corrections.T
        return states

    def _trace(
        self, weights: Sequence[Operand]
    ) -> tuple[list[Value], list[Value], dict[str, list[Value]]]:
        model, uncertain, count = self._model, self._uncertain, len(self._uncertain)
        channels, before = inputs(self._table.shape[1]), inputs(len(model.moving))
        (begins, updated), rest = channels[:2], iter(channels[2:])
        readings = [next(rest) for _ in model.sensors]
        values = dict(zip(model.moving, before, strict=True)) | {s: next(rest) for s in model.sent}
        first = {s: next(rest) if s.role in OF_COMMANDS else FALSE for s in model.moving}
        first |= dict(zip(model.moving, readings, strict=False))
        pairs = [(i, j) for i in range(count) for j in range(i + 1)]
        stored = dict(zip(pairs, inputs(len(pairs)), strict=True))

        dynamics = model.dynamics(values, weights)
        x = dict(zip(model.moving, dynamics.following(model.moving), strict=True))
        a, g = self._jacobians(values, weights)
        old = [[stored[max(i, j), min(i, j)] for j in range(count)] for i in range(count)]
        cross = [[_dot(row, column) for column in old] for row in a]
        p = {(i, j): _dot(cross[i] + g[i], a[j] + g[j]) for i, j in pairs}
        prior = [p[max(i, j), min(i, j)] for i in range(count) for j in range(count)]

        noise, errors, variances, steps = {}, [], [], [FALSE] * count
        for k, signal in enumerate(uncertain[: len(self.signals)]):
            sensor = model.sensors[signal.place]
            finest = FINEST * model.scale_of[signal._replace(role="rate")].spread
            noise[k] = dynamics.total("sensor_noise", signal) ** 2
            noise[k] += sensor.quantum**2 / 12 + finest**2
            gap = signal._replace(role="gap")
            read = [k, uncertain.index(gap)] if gap in uncertain else [k]
            error = readings[signal.place] - sum((x[uncertain[i]] + steps[i] for i in read), FALSE)
            errors.append(where(updated, wrap(error) if sensor.wraps else error, 0))
            column = [sum((p[max(i, j), min(i, j)] for j in read), FALSE) for i in range(count)]
            variances.append(sum((column[i] for i in read), noise[k]))
            precision = updated / variances[-1]
            gains = [entry * precision for entry in column]
            steps = [dot([gain], errors[-1:], s) for gain, s in zip(gains, steps, strict=True)]
            p = {(i, j): dot([-gains[i]], [column[j]], p[i, j]) for i, j in pairs}
        for source, step in zip(uncertain, steps, strict=True):
            x[source] += where(updated, step, 0)
        for place in set(range(len(readings))) - set(self.signals):
            signal = Source("signal", place)
            x[signal] = where(updated, readings[place], x[signal])

        def initial(i: int, j: int) -> Operand:
            """A rate or a lag may be any that was logged. A load has its stationary variance."""
            if i != j or (source := uncertain[i]).role == "signal":
                return noise[i] if i == j else 0.0
            if source.role == "gap":
                return dynamics.total("backlash", source._replace(role="signal")) ** 2
            if source.role != "load":
                _, _, spread, low, high = model.scale_of[source.scaled_as]
                return (spread * (2 if source.role == "rate" else (high - low) / 2)) ** 2
            variance = _dot(g[i], g[i]) / (1 - a[i][i] ** 2)
            if not source.lag and (drift := source._replace(lag=1)) in uncertain:
                k = uncertain.index(drift)
                variance += initial(k, k) / ((1 - a[i][i]) * (2 - a[i][i] - a[k][k]))
            return variance

        fresh = [*first.values(), *(initial(i, j) for i, j in pairs)]
        carried = choose(begins, fresh, [*x.values(), *p.values()])
        smoother = [*steps, *prior, *(entry for row in cross for entry in row)]
        results = {"innovations": errors + variances, "smoother": smoother}
        return [*channels, *before, *stored.values()], carried, results

    def _jacobians(
        self, values: dict[Source, Value], weights: Sequence[Operand]
    ) -> tuple[Grid, Grid]:
        """Return A and G with no sticking or stops, at which the filter would stop listening."""
        model = replace(self._model, sensors=[Sensor(s.name) for s in self._model.sensors])
        smooth = [
            w
            if term.is_smooth or term[:2] == ("backlash", Source("signal", term.target.place))
            else 0.0
            for term, w in zip(model.terms, weights, strict=True)
        ]
        draws = [Value(Op.COPY, FALSE) for _ in range(model.noises)]
        after = model.dynamics(values, smooth, draws.__getitem__).following(self._uncertain)
        rows = jacobian(after, [*(values[source] for source in self._uncertain), *draws])
        return [row[: len(after)] for row in rows], [row[len(after) :] for row in rows]


def _dot(left: Sequence[Value], right: Sequence[Value]) -> Value:
    """Most entries of a Jacobian are 0, and cost nothing."""
    pairs = [p for p in zip(left, right, strict=True) if not any(v.is_constant(0) for v in p)]
    return as_value(dot((a for a, _ in pairs), (b for _, b in pairs)))


@kernel()
def _smooth(gains: Matrix, steps: Matrix, corrections: Matrix) -> None:
    """Sum what hindsight adds to each estimate: c[t − 1] = gains[t]ᵀ (c[t] + steps[t])."""
    for tick in range(len(steps) - 1, 0, -1):
        for i in range(steps.shape[1]):
            later = corrections[tick, i] + steps[tick, i]
            for j in range(steps.shape[1]):
                corrections[tick - 1, j] += gains[tick, i, j] * later
