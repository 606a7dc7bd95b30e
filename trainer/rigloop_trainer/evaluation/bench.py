"""A test bench: the closed loop in a model, through steps, a ramp and a load."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from msgspec.structs import replace

from rigloop_controller.law import Control, Proposal, Situation
from rigloop_protocol.common.arrays import Indices, Matrix
from rigloop_protocol.program.clock import Clock
from rigloop_protocol.program.graph import Operand, Value, inputs
from rigloop_protocol.program.maths import affine, choose, clip, equal, previous, where, wrap
from rigloop_protocol.task.references import signal_of
from rigloop_protocol.task.schema import Defects
from rigloop_simulator import plant
from rigloop_simulator.identified.model import Model
from rigloop_trainer.evaluation.closed_loop import closed_loop
from rigloop_trainer.evaluation.rollouts import CompiledLoop
from rigloop_trainer.evaluation.trim import Tracked, Trims

PHASES = ("first step", "second step", "ramp", "load")


class Setup(NamedTuple):
    """What differs between runs. Each field has a row for each run, or in a trace, one row.

    A run has four phases of equal length. The references step to `first`, step to `second`, ramp
    to `third` over half a phase, and stay there while `load` and `push` act.

    Attributes:
        state, command: the trim that it starts from.
        weights: those of its member of the ensemble.
        first, second, third: shares of the references' ranges.
        gain: multiplies the command's departure from the trim.
        late: whether commands take one more tick.
        dither: whether an encoder's error changes on each tick, as it does in motion.
        load: added to the command on its way to the plant.
        push: added to the state on each tick.
    """

    state: Any
    command: Any
    weights: Any
    first: Any
    second: Any
    third: Any
    gain: Any
    late: Any
    dither: Any
    load: Any
    push: Any


def at_rest(model: Model, trims: Trims, members: Sequence[int] | None = None) -> Setup:
    """Return runs in which nothing happens: one for each trim."""
    count = len(trims.shares)
    ensemble = np.reshape(model.ensemble, (-1, model.members))
    weights = ensemble[:, np.mod(members or [0] * count, model.members)].T
    unchanged = np.ones((count, 1)), np.zeros((count, 1)), np.zeros((count, 1))
    calm = np.zeros_like(trims.commands), np.zeros((count, _moving(model)))
    shares = trims.shares, trims.shares, trims.shares
    return Setup(trims.states, trims.commands, weights, *shares, *unchanged, *calm)


class Bench:
    """The traced loop, with a `Setup`, the length of a phase and a law's gains as its parameters.

    Args:
        quiet: leave out noise, friction and rate limits, for small signals. Then the load is an
            impulse, at the end of the first phase.

    Attributes:
        outputs, errors: the tracked signals' true values, and those less the references.
    """

    def __init__(
        self, tracked: Tracked, control: Control, gains: Sequence[Value] = (), quiet: bool = False
    ) -> None:
        task, self.model = tracked.task, tracked.model.smooth() if quiet else tracked.model
        self._widths = [len(row[0]) for row in at_rest(self.model, tracked.middle)]
        self.setup, (self.length,) = Setup(*map(inputs, self._widths)), inputs(1)
        self._parameters = [*(value for row in self.setup for value in row), self.length, *gains]
        safe = tracked.middle.commands[0].clip(*tracked.bounds).tolist()
        action = replace(task.action, safe=safe, max_rate=None if quiet else task.action.max_rate)
        episode = replace(task.episode, reward="0", potential=None, succeeds_when=None)
        defects = task.defects
        if quiet:
            defects = Defects(delay=defects.delay, lag=defects.lag, gain=defects.gain)
        task = replace(task, start={}, action=action, episode=episode, defects=defects)

        def from_trim(now: Situation) -> Proposal:
            accepted = choose(now.first, self.setup.command, now.accepted)
            return control(now._replace(accepted=accepted))

        def references(clock: Clock) -> dict[str, Operand]:
            asked: dict[str, Operand] = {n: sum(r.range) / 2 for n, r in task.reference.items()}
            along = clip(clock.tick / self.length * 2 - 4, 0, 1)
            for name, *shares in zip(task.tracked, *self.setup[3:6], strict=True):
                (low, high), (a, b, c) = task.reference[name].range, shares
                share = where(clock.tick < self.length, a, b + (c - b) * along)
                asked[name] = share * (high - low) + low
            return asked

        pairs = zip(self.model.ensemble, self.setup.weights, strict=True)
        weights = [weight if len(set(row)) > 1 else row[0] for row, weight in pairs]
        perturbed = _Perturbed(self.model, self.setup, weights, self.length, quiet)
        self.tick = closed_loop(task, perturbed, from_trim, reference=references)
        state = self.tick.state[len(task.measured) :]
        self.outputs = affine(tracked.outputs.tolist(), [state[i] for i in tracked.places])
        self.errors = []
        for name, output in zip(task.tracked, self.outputs, strict=True):
            error = output - self.tick.signals[name]
            self.errors.append(wrap(error) if signal_of(task, name).wrap else error)

    def compiled(
        self, recorded: Sequence[Value] = (), metrics: Sequence[Value] = ()
    ) -> CompiledLoop:
        return CompiledLoop(self.tick, recorded, metrics, self._parameters)


def runs_of(setup: Setup, length: int, gains: Matrix) -> tuple[Indices, Matrix]:
    """Return the episodes and the parameters that run every setup under each row of `gains`.

    Each law meets the same random numbers.
    """
    runs = np.hstack([*setup, np.full((len(setup.state), 1), length)])
    parameters = np.hstack([np.tile(runs, (len(gains), 1)), np.repeat(gains, len(runs), axis=0)])
    return np.tile(np.arange(len(runs)), len(gains)), parameters


def _moving(model: Model) -> int:
    return sum(variable.role != "command" for variable in model.variables)


class _Perturbed(plant.Model, frozen=True):
    """A member as a plant, changed by a `Setup`. Its state is its readings, then the model's."""

    command_parts: ClassVar[int | None] = None

    model: Model
    setup: Setup
    weights: Sequence[Operand]
    length: Value
    quiet: bool

    def start_variables(self) -> Mapping[str, float]:
        return {}

    def start(self, chosen: Mapping[str, Value], clock: Clock) -> list[Value]:
        return self._measured(self.setup.state, clock)

    def step(
        self, state: Sequence[Value], command: Sequence[Value], seconds: float, clock: Clock
    ) -> list[Value]:
        setup, drive = self.setup, []
        on = equal(clock.tick, self.length + 1) if self.quiet else clock.tick > 3 * self.length
        for part, trim, load in zip(command, setup.command, setup.load, strict=True):
            moved = part - trim
            moved = where(setup.late[0], previous(moved, clock.tick <= 1, 0), moved)
            drive.append(trim + moved * setup.gain[0] + load * on)
        own = state[-len(setup.state) :]
        own = self.model.advance(own, drive, self.weights, None if self.quiet else clock)
        own[: len(setup.push)] = (x + push * on for x, push in zip(own, setup.push, strict=False))
        return self._measured(own, clock)

    def columns(self, state: Sequence[Value]) -> dict[str, Value]:
        return self.model.columns(state)

    def _measured(self, state: list[Value], clock: Clock) -> list[Value]:
        readings = self.model.measure(state, self.weights, None if self.quiet else clock)
        for place, sensor in enumerate(self.model.sensors):
            if sensor.quantum and not self.quiet:
                error = clock.uniform(f"dither.{place}", -0.5, 0.5) * sensor.quantum
                readings[place] += error * self.setup.dither[0]
        return [*readings, *state]
