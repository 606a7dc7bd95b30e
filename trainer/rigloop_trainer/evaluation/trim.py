"""Trim: the state and command in which a model rests at given references."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rigloop_protocol.common.arrays import Flags, Indices, Matrix, Vector
from rigloop_protocol.program.compiler import Program, compile_program
from rigloop_protocol.program.derivatives import jacobian
from rigloop_protocol.program.graph import inputs
from rigloop_protocol.program.maths import wrap
from rigloop_protocol.program.runner import run_on_columns
from rigloop_protocol.task.conditions import slacks
from rigloop_protocol.task.expressions import names_in
from rigloop_protocol.task.outcome import fails
from rigloop_protocol.task.references import middle_references, signal_of, size_in_si
from rigloop_protocol.task.schema import Task
from rigloop_protocol.task.units import conversion
from rigloop_simulator.identified.model import Model
from rigloop_simulator.identified.terms import Source
from rigloop_trainer.evaluation.scenarios import steady_signals

NEWTON_STEPS = 25
HEADROOM = 0.02  # of a command's range, kept at each end for feedback to work in
SHRINKS = np.linspace(1, 0, 21)


class Trims(NamedTuple):
    """One in each row. `shares` say where each reference is in its range, from 0 to 1."""

    shares: Matrix
    states: Matrix
    commands: Matrix
    reachable: Flags


@dataclass(frozen=True, eq=False)
class Tracked:
    """A task's tracked signals, in its model.

    Attributes:
        task: as `on_fitted_plant` gives it.
    """

    task: Task
    model: Model

    @cached_property
    def places(self) -> Indices:
        """The states that a linear design needs: not the delay line, a load, or slack."""
        left_out = ("command", "load", "gap", "play")
        return np.flatnonzero([v.source.role not in left_out for v in self.model.variables])

    @cached_property
    def sources(self) -> list[Source]:
        return [self.model.variables[place].source for place in self.places]

    @cached_property
    def centre(self) -> Vector:
        """Of those states in the log."""
        centres = {s.source: s.centre for s in self.model.scales if s.source.role == "signal"}
        return np.array([centres.get(source, 0.0) for source in self.sources])

    @cached_property
    def spread(self) -> Vector:
        spreads = {scale.source: scale.spread for scale in self.model.scales}
        of_signals = (spreads.get(Source("signal", s.place), 1.0) for s in self.sources)
        return np.array(list(map(spreads.get, [s.scaled_as for s in self.sources], of_signals)))

    @cached_property
    def outputs(self) -> Matrix:
        """H, for which the tracked signals are H x. A row is 0 if its signal is not a state."""
        measured, rows = list(self.task.measured), []
        for name in self.task.tracked.values():
            rate_of = self.task.state[name].rate_of
            place = measured.index(rate_of or name) if (rate_of or name) in measured else -1
            source = Source("rate" if rate_of else "signal", place)
            rows.append(
                [(s == source) / (self.task.period if rate_of else 1) for s in self.sources]
            )
        return np.reshape(rows, (-1, len(self.places)))

    @cached_property
    def ends(self) -> Matrix:
        """Each tracking reference's range in SI units, shape (2, references)."""
        task = self.task
        scales = ((name, *conversion(signal_of(task, name))) for name in task.tracked)
        ends = [np.multiply(task.reference[name].range, a) + b for name, a, b in scales]
        return np.reshape(ends, (-1, 2)).T

    @cached_property
    def spans(self) -> Vector:
        return np.asarray(np.ptp(self.ends, axis=0))

    @cached_property
    def tolerances(self) -> Vector:
        task = self.task
        return np.array([task.reference[n].band * size_in_si(task, n) for n in task.tracked])

    @cached_property
    def bounds(self) -> Matrix:
        """Of the command, shape (2, parts)."""
        return np.transpose(self.task.action.space.bounds)

    @cached_property
    def widths(self) -> Vector:
        return np.where(self.bounds[1] > self.bounds[0], self.bounds[1] - self.bounds[0], 1.0)

    @cached_property
    def free(self) -> Flags:
        """The states that need not rest, as an angle need not when its speed is tracked."""
        task, size = self.task, len(self.places)
        slopes = self.evaluated(self._guess[None])[1][0, :size, :size]
        ignored = np.abs(slopes * self.spread / self.spread[:, None]).max(axis=0) < 1e-9
        limited = names_in(task.episode.fails_when or "0")
        turning = [task.state[name].rate_of for name in task.tracked.values()]
        free = np.zeros(size, np.bool_)
        for place, name in enumerate(task.measured):
            wanted = name in limited or name in task.tracked.values()
            free[place] = name in turning or (ignored[place] and not wanted and bool(task.tracked))
        return free

    def references(self, shares: Matrix) -> Matrix:
        """Return references in SI units."""
        return np.asarray(self.ends[0] + shares * (self.ends[1] - self.ends[0]))

    def trims(self, shares: Matrix) -> Trims:
        """Solve x = f(x, u) and H x = r by Newton's method, with the least move from the log."""
        size, points = len(self.places), np.tile(self._guess, (len(shares), 1))
        scale, held = np.append(self.spread, self.widths / 2), np.flatnonzero(~self.free)
        outputs = np.pad(self.outputs, ((0, 0), (0, len(self.widths))))
        for _ in range(NEWTON_STEPS):
            residuals, slopes, _, _ = self.evaluated(points)
            errors = np.hstack([residuals[:, held], points @ outputs.T - self.references(shares)])
            slopes = np.hstack([slopes[:, held], np.tile(outputs, (len(points), 1, 1))]) * scale
            slopes[:, :, :size] *= ~self.free
            sizes = np.linalg.norm(slopes, axis=2, keepdims=True) + 1e-300
            step = np.linalg.pinv(slopes / sizes, 1e-10) @ (errors[:, :, None] / sizes)
            points -= scale * step[:, :, 0] / np.abs(step).max(axis=1).clip(min=2) * 2
            if np.abs(step).max() < 1e-12:
                break
        _, _, failing, states = self.evaluated(points)
        commands, room = points[:, size:], HEADROOM * self.widths
        inside = (commands >= self.bounds[0] + room) & (commands <= self.bounds[1] - room)
        solved = np.abs(errors / sizes[:, :, 0]).max(axis=1) < 1e-3
        return Trims(shares, states, commands, solved & inside.all(axis=1) & (failing == 0))

    @cached_property
    def middle(self) -> Trims:
        """The trim that can be held nearest to the middle of the ranges, if any can."""
        along = 0.5 + np.outer(np.sort(np.abs(SHRINKS - 0.5)), np.ones(len(self.spans)))
        along[::2] = 1 - along[::2]
        trims = self.trims(along)
        can = np.flatnonzero(trims.reachable)
        return self.trims(
            along[:1] if trims.reachable[0] or not len(can) else np.median(along[can], axis=0)[None]
        )

    def within_reach(self, shares: Matrix) -> Trims:
        """Return the trims at these shares, each moved towards the middle until it can be held."""
        middle = self.middle.shares
        tried = middle + (shares - middle)[:, None] * SHRINKS[:, None]
        trims = self.trims(tried.reshape(len(shares) * len(SHRINKS), -1))
        can = trims.reachable.reshape(len(shares), -1) | (SHRINKS == 0)
        chosen = can.argmax(axis=1) + len(SHRINKS) * np.arange(len(shares))
        return Trims(*(column[chosen] for column in trims))

    @cached_property
    def room(self) -> Vector:
        """For each comparison in `fails_when`, how far from true it stays at rest in the ranges."""
        ends = self.within_reach(np.outer([0, 0.5, 1], np.ones(len(self.spans))))
        x, u = inputs(ends.states.shape[1]), inputs(len(self.widths))
        signals = steady_signals(self.task, x, u) | middle_references(self.task)
        program = compile_program([*x, *u], slacks(self.task, "fails_when", signals))
        return np.asarray(-run_on_columns(program, [*ends.states.T, *ends.commands.T]).max(axis=1))

    @cached_property
    def _guess(self) -> Vector:
        commands = [s.centre for s in self.model.scales if s.source.role == "command"]
        return np.append(self.centre, commands).astype(np.float64)

    def evaluated(self, points: Matrix) -> tuple[Matrix, Matrix, Vector, Matrix]:
        """Return f(x, u) − x, its Jacobian, whether the task has failed, and the whole state."""
        size, results = len(self.places), np.nan_to_num(run_on_columns(self._program, points.T).T)
        residuals, slopes, failing, states = np.hsplit(
            results, np.cumsum([size, size * len(points.T), 1])
        )
        return residuals, slopes.reshape(len(points), size, -1), failing[:, 0], states

    @cached_property
    def _program(self) -> Program:
        model, x, u = self.model.smooth(), inputs(len(self.places)), inputs(len(self.widths))
        state = model.at_rest(x[: len(model.sensors)], u)
        for place, value in zip(self.places, x, strict=True):
            state[place] = value
        after = model.advance(state, u, model.weights(), None)
        changes = ((after[i] - state[i], model.variables[i].wraps) for i in self.places)
        residuals = [wrap(change) if wraps else change for change, wraps in changes]
        slopes = [slope for row in jacobian(residuals, [*x, *u]) for slope in row]
        failing = fails(
            self.task, steady_signals(self.task, state, u) | middle_references(self.task)
        )
        return compile_program([*x, *u], [*residuals, *slopes, failing, *state])
