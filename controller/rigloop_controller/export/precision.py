"""Whether 32-bit floats are enough for a policy."""

import math
from collections.abc import Sequence

import numpy as np

from rigloop_controller.decision import decide
from rigloop_controller.export.rearranged import nearest_floats, rearranged
from rigloop_controller.laws.greedy import Greedy
from rigloop_controller.policy import Policy
from rigloop_protocol.common.arrays import Vector
from rigloop_protocol.program.compiler import compile_program, needed_by, rewritten
from rigloop_protocol.program.graph import FALSE, Memory, Op, Value, as_value, inputs
from rigloop_protocol.program.machine import execute
from rigloop_protocol.program.runner import run_on_columns
from rigloop_protocol.task.references import signal_of
from rigloop_protocol.task.schema import Reference
from rigloop_protocol.task.units import conversion

SAMPLES = 20_000
ENOUGH = 0.9995  # Half of the promised 0.1% is left for what samples miss.
_SETTLING = 100  # ticks
_SAME_COMMAND = 1e-3  # Of the command's range, which matters only to continuous commands.
_TIE = 1e-11  # Of Q: as close as solving for the weights leaves two equal values.


def agreement_in_floats(policy: Policy) -> float:
    """Return the share of readings, from where it was trained, at which floats act alike.

    Where the best two actions tie, rounding decides in doubles too, so either one will do.
    """
    samples, exported = _Samples(policy), rearranged(policy)
    task, law = policy.task, policy.law
    first = Memory(1)
    first.next = FALSE
    wanted, _, signals = decide(task, law.control, samples, first, reference=samples.reference())
    q = law.q_values(task, signals, law.parameters()) if isinstance(law, Greedy) else []
    samples.zeros = exported.zeros
    shifted = decide(
        exported.task, exported.law.control, samples, first, reference=samples.reference()
    )
    given = _in_floats(shifted.command)
    program = compile_program(list(samples.columns), [*q, *map(Value.__sub__, wanted, given)])
    columns = np.array(list(samples.columns.values()))
    if first in needed_by(wanted):  # An observer's errors build up, so it is left to settle.
        registers = program.registers(SAMPLES // _SETTLING)
        registers[: len(columns)] = columns[:, : registers.shape[1]]
        for _ in range(_SETTLING):
            execute(program.code, program.numbers, registers, registers.shape[1])
        results = program.outputs(registers)
    else:
        results = run_on_columns(program, columns)
    values, errors = np.split(results, [len(q)])
    tied = np.zeros(results.shape[1], np.bool_)
    if q:
        second, best = np.sort(values, axis=0)[-2:]
        tied = np.isclose(best, second, rtol=_TIE, atol=_TIE * np.nan_to_num(np.abs(best).mean()))
    tolerance = _SAME_COMMAND * np.diff(policy.task.action.ranges)
    return float(np.mean((np.abs(errors) <= tolerance).all(axis=0) | tied))


class _Samples:
    """Random histories, in which each signal moves steadily through its span."""

    def __init__(self, policy: Policy) -> None:
        self._task, self._spans = policy.task, dict(policy.report.spans)
        for name, signal in self._task.tracked.items():  # Its log may have spun far beyond these.
            scale, offset = conversion(signal_of(self._task, name))
            self._spans[signal] = sorted(
                x * scale + offset for x in self._task.reference[name].range
            )
        self._random = np.random.default_rng(0)
        names = list(self._task.measured)[: self._task.reading_size]
        self._motions = {name: (self._drawn(name), self._step(name)) for name in names}
        self._rows: dict[int, list[Value]] = {}
        self._commands: dict[int, list[Value]] = {}
        self.columns: dict[Value, Vector] = {}
        self.zeros = [0.0] * (len(names) + len(self._task.reference))
        self._reference = [self._input(self._asked(each)) for each in self._task.reference.values()]

    def row(self, lag: int) -> Sequence[Value]:
        if lag not in self._rows:
            self._rows[lag] = []
            for name, (now, step) in self._motions.items():
                scale, offset = conversion(self._task.state[name])
                self._rows[lag].append(self._input((now - lag * step - offset) / scale))
        reading = [x - zero for x, zero in zip(self._rows[lag], self.zeros, strict=False)]
        return reading + [as_value(math.nan)] * (len(self._task.measured) - len(reading))

    def command(self, lag: int) -> Sequence[Value]:
        if lag not in self._commands:
            parts = [self._random.uniform(*span, SAMPLES) for span in self._task.action.ranges]
            self._commands[lag] = [self._input(part) for part in parts]
        return self._commands[lag]

    def reference(self) -> list[Value]:
        zeros = self.zeros[len(self._motions) :]
        return [x - zero for x, zero in zip(self._reference, zeros, strict=True)]

    def _asked(self, reference: Reference) -> Vector:
        """Return half from all its range, and half near its signal, where a law is unsaturated."""
        values = self._random.uniform(reference.range[0], reference.range[1], SAMPLES)
        if reference.tracks in self._motions:
            scale, offset = conversion(self._task.state[reference.tracks])
            near = (self._motions[reference.tracks][0][::2] - offset) / scale
            values[::2] = near + reference.band * self._random.standard_normal(len(near))
        return values

    def _drawn(self, name: str) -> Vector:
        low, high = self._spans.get(name) or self._task.state[name].limits or (-1, 1)
        return self._random.uniform(low, high, SAMPLES)

    def _step(self, name: str) -> Vector:
        """Return how far a signal moves in a tick: as its rate says, or else a little."""
        for other, signal in self._task.state.items():
            if signal.rate_of == name:
                return self._drawn(other) * self._task.period
        return (self._drawn(name) - self._drawn(name)) / 100

    def _input(self, column: Vector) -> Value:
        (value,) = inputs(1)
        self.columns[value] = nearest_floats(column)
        return value


def _in_floats(results: list[Value]) -> list[Value]:
    """Return the same computation, with every number in it rounded to a float."""
    tables: dict[int, list[float]] = {}

    def change(value: Value, copy: Value) -> Value:
        number = float(nearest_floats([value.number])[0]) if value.number else 0.0
        if value.op is Op.CONSTANT:
            return as_value(number)
        if value.op is Op.SCALE_ADD:
            return _rounded(_rounded(copy.arguments[0] * number) + copy.arguments[1])
        if value.table:
            if id(value.table) not in tables:
                tables[id(value.table)] = nearest_floats(value.table).tolist()
            copy.table = tables[id(value.table)]
        return _rounded(copy) if value.arguments else copy

    copy = rewritten(results, change)
    return [copy[result] for result in results]


def _rounded(x: Value) -> Value:
    return Value(Op.SINGLE, x)
