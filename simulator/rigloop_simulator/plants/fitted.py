"""A plant whose equations were fitted to a log. `rigloop train --auto` writes its table."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from rigloop_protocol.common.errors import InputError
from rigloop_protocol.common.validation import NotNegative, Number, Settings, located, validate
from rigloop_protocol.program.clock import Clock
from rigloop_protocol.program.graph import FALSE, Op, Operand, Value
from rigloop_protocol.program.maths import equal, floor, lookup, maximum, minimum, sqrt, wrap
from rigloop_protocol.task.expressions import evaluate
from rigloop_protocol.task.schema import MAX_HISTORY, Defects, Signal, Task
from rigloop_simulator.identified import model as identified
from rigloop_simulator.identified.migration import from_format_1
from rigloop_simulator.plant import Model


class Equation(Settings, frozen=True):
    """One signal's change over a tick: Σ weight · term. All is in SI units.

    Attributes:
        terms: each with one weight for every member of the ensemble. The first is the best fit.
            The terms `w0`, `w1`, ... are disturbances of variance 1, drawn anew on each tick.
        noise: the standard deviation of a reading's error.
        quantum: the size of an encoder's step.
        second_order: whether the signal's last change is part of the state.
        lowest, highest: stops that it cannot pass.
        halted_by: the place of a signal whose stops bring this one to 0, as a wall does a speed.
        partner: the place of the signal that, with this one, is an angle's sine and cosine.
    """

    terms: dict[str, list[Number]]
    noise: NotNegative = 0.0
    quantum: NotNegative = 0.0
    second_order: bool = False
    wraps: bool = False
    lowest: Number | None = None
    highest: Number | None = None
    halted_by: Annotated[int, Meta(ge=0)] | None = None
    partner: Annotated[int, Meta(ge=0)] | None = None


class Fitted(Model, frozen=True):
    """An ensemble of plants that all agree with the log. Each episode draws one member.

    Its *hidden state* is the true signals, then the last change of each second-order one, then the
    last `memory` commands, newest first. `starts` lists hidden states.
    """

    command_parts: ClassVar[int | None] = None

    equations: dict[str, Equation]
    let: dict[str, str]
    starts: Annotated[list[list[Number]], Meta(min_length=1)]
    parts: Annotated[int, Meta(ge=1)] = 1
    memory: Annotated[int, Meta(ge=0, le=MAX_HISTORY)] = 0

    def __post_init__(self) -> None:
        size = len(self.equations) + sum(self.second_order) + self.memory * self.parts
        if {len(start) for start in self.starts} != {size}:
            raise ValueError(f"each start must have {size} numbers")
        places = [max(e.partner or 0, e.halted_by or 0) for e in self.equations.values()]
        if max(places, default=0) >= len(places):
            raise ValueError("partner and halted_by must be places among the equations")

    @property
    def second_order(self) -> list[bool]:
        return [equation.second_order for equation in self.equations.values()]

    @property
    def weights(self) -> list[list[float]]:
        """One row for each term of each equation, and one column for each member."""
        return [row for equation in self.equations.values() for row in equation.terms.values()]

    def start_variables(self) -> Mapping[str, float]:
        """A signal that the task leaves out starts as one of the log's episodes did."""
        return dict.fromkeys(self.equations, math.nan)

    def start(self, chosen: Mapping[str, Value], clock: Clock) -> list[Value]:
        pick = floor(clock.uniform("fitted.start", 0, len(self.starts)))
        hidden = [lookup(column, pick) for column in zip(*self.starts, strict=True)]
        for index, value in enumerate(chosen.values()):
            if not (value.op is Op.CONSTANT and math.isnan(value.number)):
                hidden[index] = value
        members = max(map(len, self.weights), default=1)
        member = floor(clock.uniform("fitted.member", 0, members))
        return [*self.read(hidden, clock), member, *hidden]

    def step(
        self, state: Sequence[Value], command: Sequence[Value], seconds: float, clock: Clock
    ) -> list[Value]:
        member, *hidden = state[len(self.equations) :]
        weights = [lookup(row, member) for row in self.weights]
        hidden = self.advance(hidden, command, weights, clock)
        return [*self.read(hidden, clock), member, *hidden]

    def columns(self, state: Sequence[Value]) -> dict[str, Value]:
        return dict(zip(self.equations, state, strict=False))

    def advance(
        self,
        hidden: Sequence[Value],
        command: Sequence[Value],
        weights: Sequence[Operand],
        clock: Clock | None,
    ) -> list[Value]:
        """Return the next hidden state of one member. With no clock, nothing disturbs it."""
        scope = term_scope(self.let, self.second_order, hidden, command)
        for index in range(len(self.equations)):
            scope[f"w{index}"] = FALSE if clock is None else _draw(clock, f"fitted.w{index}")
        next_weight, moved = iter(weights), []
        for (name, equation), signal in zip(self.equations.items(), hidden, strict=False):
            with located(f"plant.equations.{name}"):
                terms = [evaluate(term, scope) * next(next_weight) for term in equation.terms]
            moved.append(sum(terms, FALSE) + signal)
        signals = self.possible(moved)
        changes = [
            wrap(after - before) if equation.wraps else after - before
            for equation, after, before in zip(
                self.equations.values(), signals, hidden, strict=False
            )
            if equation.second_order
        ]
        commands = [*command, *hidden[len(signals) + len(changes) :]]
        return [*signals, *changes, *commands[: self.memory * self.parts]]

    def possible(self, hidden: Sequence[Value]) -> list[Value]:
        """Return the nearest state that is within the stops, and on each angle's circle."""
        result = list(hidden)
        for index, equation in enumerate(self.equations.values()):
            signal = hidden[index]
            if equation.partner is not None:
                signal /= sqrt(signal**2 + hidden[equation.partner] ** 2)
            if equation.lowest is not None:
                signal = maximum(signal, equation.lowest)
            if equation.highest is not None:
                signal = minimum(signal, equation.highest)
            result[index] = wrap(signal) if equation.wraps else signal
        for index, equation in enumerate(self.equations.values()):
            if (other := equation.halted_by) is not None:
                result[index] *= equal(result[other], hidden[other])
        return result

    def read(self, hidden: Sequence[Value], clock: Clock) -> list[Value]:
        """Return the signals as the sensors give them."""
        readings = []
        for (name, equation), signal in zip(self.equations.items(), hidden, strict=False):
            if equation.noise:
                signal += _draw(clock, f"fitted.noise.{name}") * equation.noise
            if equation.quantum:
                signal = floor(signal * (1 / equation.quantum) + 0.5) * equation.quantum
            readings.append(signal)
        return readings


def term_scope(
    let: Mapping[str, str],
    second_order: Sequence[bool],
    hidden: Sequence[Value],
    command: Sequence[Value],
) -> dict[str, Value]:
    """Return the names that terms may use, and those that `let` defines from them.

    `y0` is the first signal, `d0` its last change, and `u0_2` the command's first part, two ticks
    ago.
    """
    names = [f"y{index}" for index in range(len(second_order))]
    names += [f"d{index}" for index, wanted in enumerate(second_order) if wanted]
    scope = dict(zip(names, hidden, strict=False))
    for place, value in enumerate([*command, *hidden[len(names) :]]):
        scope[f"u{place % len(command)}_{place // len(command)}"] = value
    for name, text in let.items():
        with located(f"plant.let.{name}"):
            scope[name] = evaluate(text, scope)
    return scope


def table_of(plant: Fitted | identified.Model) -> dict[str, Any]:
    return {"kind": "fitted", **msgspec.json.decode(msgspec.json.encode(plant))}


def is_fitted(task: Task) -> bool:
    return task.plant is not None and task.plant.get("kind") == "fitted"


def on_fitted_plant(task: Task, table: dict[str, Any] | None) -> Task:
    """Return the task with a fitted plant as its plant.

    That plant gives each signal under its own name, and has the defects of the one it replaces.
    """
    if table is None:
        raise InputError("the policy holds no fitted plant. Train it with --auto.")

    def by_name(signals: Mapping[str, Signal]) -> dict[str, Signal]:
        return {name: replace(s, column=None, expression=None) for name, s in signals.items()}

    return replace(
        task,
        plant=table,
        state=by_name(task.state),
        extra=by_name(task.extra),
        start={name: span for name, span in task.start.items() if name in task.measured},
        collect=replace(task.collect, start=None),
        defects=task.defects if task.plant is None else Defects(),
    )


def _draw(clock: Clock, stream: str) -> Value:
    """Return a draw of variance 1 from a triangle, which costs far less than a normal one."""
    return (clock.uniform(f"{stream}.up") - clock.uniform(f"{stream}.down")) * 6**0.5


def model_of(table: Mapping[str, Any]) -> identified.Model:
    """Return the model in a `[plant]` table or a policy's `fitted_plant`, of any format."""
    keys = {key: value for key, value in table.items() if key != "kind"}
    return validate(keys, identified.Model, "plant") if "format" in keys else from_format_1(keys)


KIND = identified.Model
