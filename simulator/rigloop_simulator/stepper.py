"""Any plant, one tick at a time, behind its safety gate and its defects."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec

from rigloop_protocol.common.errors import RunError
from rigloop_protocol.program.clock import Clock
from rigloop_protocol.program.compiler import compile_program
from rigloop_protocol.program.graph import Memory, Value, inputs
from rigloop_protocol.program.runner import Runner
from rigloop_protocol.task.observation import LiveHistory, observe
from rigloop_protocol.task.outcome import Ending, fails, judge_live
from rigloop_protocol.task.references import (
    drawn_references,
    references_in_si,
    resting_references,
    unless_set,
)
from rigloop_protocol.task.schema import Command, Defects, Task
from rigloop_protocol.wire.messages import Expectation, Tracking
from rigloop_protocol.wire.reasons import MAY_BE_LIVE, Reason
from rigloop_protocol.wire.tracking import tracking_from, tracking_terms
from rigloop_simulator.asked import AskedReferences
from rigloop_simulator.bridges.limits import check_limits
from rigloop_simulator.bridges.rig import Rig
from rigloop_simulator.gate import admit
from rigloop_simulator.plant import Model, Plant, plant_of
from rigloop_simulator.simulation.defects import actuate, mean_drive, sense
from rigloop_simulator.simulation.tick import pick_row, simulate


class Step(NamedTuple):
    """Where a tick led."""

    row: tuple[float, ...]
    reward: float
    ending: int
    holding: bool
    reference: tuple[float, ...] = ()

    @property
    def earned(self) -> float:
        """The reward, or nothing where a missing reading leaves it unknown."""
        return self.reward if math.isfinite(self.reward) else 0.0


class Stepper:
    """Call `reset`, then `accept` and `step` in turn until an episode ends; `close` at last.

    Args:
        live: references that have not been set come from the plant's columns or topics, and
            until then they ask for no move. Otherwise they are drawn for each episode.
    """

    def __init__(
        self, task: Task, seed: int, max_steps: float | None = None, live: bool = False
    ) -> None:
        kind = plant_of(task)
        self.hardware = kind.hardware
        if self.hardware:
            check_limits(task)
            # A rig has defects of its own, and a simulated push or gain must never drive it.
            task = msgspec.structs.replace(task, defects=Defects())
        self.task, self._seed = task, seed
        self._max_steps = max_steps or task.episode.max_steps
        self.episode, self.tick = -1, 0
        self.command: Command = task.action.safe_command
        self._may_hold = self._past_limit = False
        self._no_command = (math.nan,) * len(self.command)
        self._row_end = 4 + len(task.measured)
        self._step_end = self._row_end + len(task.reference)
        self._asked = AskedReferences(task)
        self._results: tuple[float, ...] = ()

        clock, command = Clock.from_inputs(), inputs(len(self.command))
        flags = inputs(3)
        verdict = admit(task, clock, command, *flags)
        gate_outputs = [verdict.reason, verdict.may_hold, *verdict.command]
        self._gate = Runner(compile_program([*clock.values, *flags, *command], gate_outputs))

        self.plant: Plant | None = None
        if isinstance(kind, Model):
            self._advance = _judge(
                task, clock, command, [], simulate(task, kind, clock, command), live
            )
            return
        drive = mean_drive(actuate(task, clock, command)).command
        self._actuator = Runner(compile_program([*clock.values, *command], drive))
        self.plant = kind.open(task)
        try:
            columns = inputs(len(self.plant.columns))
            named = dict(zip(self.plant.columns, columns, strict=True))
            row = self.plant.row(named) if isinstance(self.plant, Rig) else pick_row(task, named)
            self._advance = _judge(task, clock, command, columns, sense(task, clock, row), live)
            if live:
                self._asked.listen_to(self.plant)
        except BaseException:
            self.close()
            raise

    def reset(self) -> Step | None:
        """Start the next episode, or return None if the plant is not ready for it."""
        self.make_safe()
        columns: Sequence[float] | None = ()
        if self.plant is not None:
            self.plant.finished = False
            columns = self.plant.reset(_episode_seed(self._seed, self.episode + 1))
            self._actuator(self._seed, self.episode + 1, 0, *self.command)
        if columns is None:
            return None
        self.episode, self.tick = self.episode + 1, 0
        return self._measure(columns)

    def accept(
        self, requested: Sequence[float] | None, stopped: bool = False, reason: int = Reason.NONE
    ) -> int:
        """Pass this tick's command, or its absence, through the gate. Return the `Reason`.

        Args:
            reason: the controller's own, with which it asks for the safe command.
        """
        arrived = requested is not None
        # An episode can start past a limit that is new to the policy.
        if arrived and self._past_limit:
            reason = Reason.FAILURE_CONDITION
        requested = self.task.action.safe_command if reason else requested or self._no_command
        verdict = self._gate(
            self._seed, self.episode, self.tick, arrived, stopped, reason != 0, *requested
        )
        self._may_hold, self.command = bool(verdict[1]), verdict[2:]
        if self.plant is not None:
            self._drive = self._actuator(self._seed, self.episode, self.tick + 1, *self.command)
            # An absent command is known only as its tick ends: too late to apply anything.
            if arrived or stopped:
                self.plant.apply(self._drive)
        return int(verdict[0] or reason)

    def step(self) -> Step:
        """End the tick that the accepted command drove."""
        self.tick += 1
        if self.plant is None:
            return self._measure(())
        step = self._measure(self.plant.step(self._drive))
        if not self._may_hold:
            self.plant.apply(self.task.action.safe_command)
        if self.plant.finished and not step.ending:
            return step._replace(ending=Ending.TRUNCATED)
        return step

    def set_references(self, values: Mapping[str, float]) -> None:
        """Put these in force from the next reading on, or refuse them all."""
        self._asked.change(values)

    def tracking(self) -> dict[str, Tracking]:
        """Return how closely the references have been followed, over all episodes so far."""
        return tracking_from(self.task, self._results[self._step_end :]) if self._results else {}

    def expect(self, expectation: Expectation) -> None:
        """Hear from the controller how soon a rig's readings must answer to its commands."""
        if isinstance(self.plant, Rig):
            self.plant.stuck.expectation = expectation

    def make_safe(self) -> None:
        """Apply the safe command now, past any defect. It is then the one that the gate holds."""
        self._gate(self._seed, self.episode, self.tick, False, True, True, *self._no_command)
        self.command = self._drive = self.task.action.safe_command
        if self.plant is not None:
            self.plant.apply(self.command)

    def close(self) -> None:
        """Make the plant safe, and let go of it: a stop that comes later does not reach it."""
        try:
            self.make_safe()
        except Exception as error:
            if not self.hardware:
                raise
            with suppress(Exception):  # Its error would hide the one that matters.
                self._let_go()
            raise RunError(f"{str(error).rstrip('.')}. {MAY_BE_LIVE}") from error
        finally:
            self._let_go()

    def _let_go(self) -> None:
        plant, self.plant = self.plant, None
        if plant is not None:
            plant.close()

    def _measure(self, columns: Sequence[float]) -> Step:
        if self.task.reference:
            self._asked.hear(columns)
        given = (*self.command, *columns, *self._asked.values.values())
        results = self._results = self._advance(self._seed, self.episode, self.tick, *given)
        ending = int(results[1]) or (Ending.TRUNCATED if self.tick >= self._max_steps else 0)
        self._past_limit = bool(results[3])
        row, reference = results[4 : self._row_end], results[self._row_end : self._step_end]
        return Step(row, results[0], ending, bool(results[2]), reference)


def _judge(
    task: Task,
    clock: Clock,
    command: list[Value],
    columns: list[Value],
    row: list[Value],
    live: bool,
) -> Runner:
    """Return the program from (clock, command, columns, references asked for) to a step.

    Its outputs are the outcome, whether a limit is passed, the row, the references in force, and
    the sums that the tracking figures are made of.
    """
    asked = inputs(len(task.reference))
    unset = resting_references(task, clock.first, row) if live else drawn_references(task, clock)
    reference = unless_set(asked, unset)
    signals = observe(task, LiveHistory(task, clock.first, row, command))
    signals |= references_in_si(task, reference)
    outcome = judge_live(task, clock.first, command, signals)
    outputs = [*outcome, fails(task, signals), *row, *reference]
    for term in tracking_terms(task, signals):
        total = Memory()
        total.next = total + term
        outputs.append(total.next)
    return Runner(compile_program([*clock.values, *command, *columns, *asked], outputs))


def _episode_seed(seed: int, episode: int) -> int:
    """Return 32 bits, as `numpy.random.seed` needs. The golden ratio keeps runs far apart."""
    return (seed * 0x9E3779B9 + episode) % 2**32
