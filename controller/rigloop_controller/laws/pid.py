"""PID control: a loop for each reference, on a part of the command of its own."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from rigloop_controller.law import Law, Proposal, Situation, check_shape, rows_of, saturated
from rigloop_controller.laws.linear import Place
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.common.validation import NotNegative, Number, Positive, Settings
from rigloop_protocol.program.graph import Memory, Operand, Value, as_value
from rigloop_protocol.program.maths import previous, where, wrap
from rigloop_protocol.task.references import signal_of, tracking_errors
from rigloop_protocol.task.schema import Task


class Loop(Settings, frozen=True):
    """u = kp (b r − y) + ki/s (r − y) − kd s / (filter s + 1) y, in SI units and seconds.

    It is the parallel form, by backward differences. Against wind-up, the integral is pulled by
    (accepted − asked for) / tracking, which is back-calculation. It starts at the accepted command.
    """

    reference: str
    part: Place
    kp: Number
    ki: Number
    kd: Number
    filter: NotNegative
    tracking: Positive
    b: Number = 1.0

    def command(self, now: Situation, kp: Operand, ki: Operand, kd: Operand) -> Value:
        task, accepted = now.task, now.accepted[self.part]
        error = -tracking_errors(task, now.signals)[self.reference]

        def change(name: str) -> Value:
            step = now.signals[name] - previous(now.signals[name], now.first, now.signals[name])
            return wrap(step) if signal_of(task, self.reference).wrap else step

        rate, integral, asked = Memory(), Memory(), Memory()
        moved = rate * self.filter + change(task.tracked[self.reference])
        rate.next = where(now.first, 0, moved * (1 / (self.filter + task.period)))
        # The integral also holds kp (b − 1) r, so that it needs no zero of r.
        added = error * (ki * task.period) + change(self.reference) * (kp * (self.b - 1))
        added += (accepted - asked) * (task.period / self.tracking)
        integral.next = where(now.first, accepted + error * (kp * (self.b - 1)), integral + added)
        asked.next = error * kp + integral.next - rate.next * kd
        return asked.next


class Pid(Law, frozen=True):
    """Decentralised loops. A part that no loop drives stays at its `command`."""

    loops: Annotated[list[Loop], Meta(min_length=1)]
    command: list[Number]

    def parameters(self) -> list[float]:
        return [gain for loop in self.loops for gain in (loop.kp, loop.ki, loop.kd)]

    def with_parameters(self, parameters: Sequence[float]) -> "Pid":
        pairs = zip(self.loops, rows_of(parameters, 3), strict=True)
        return replace(self, loops=[replace(loop, kp=p, ki=i, kd=d) for loop, (p, i, d) in pairs])

    def check(self, task: Task) -> None:
        check_shape("command", [self.command], 1, len(task.action.names))
        for loop in self.loops:
            known = loop.reference in task.tracked and loop.part < len(self.command)
            if not known or loop.tracking < task.period:
                raise InputError(
                    "each loop of a PID needs a reference that tracks a signal, a part of the "
                    "command, and a tracking time of a period or more."
                )

    def propose(self, now: Situation, parameters: Sequence[Operand]) -> Proposal:
        command = list(map(as_value, self.command))
        for loop, gains in zip(self.loops, rows_of(parameters, 3), strict=True):
            command[loop.part] = loop.command(now, *gains)
        return saturated(now, command)


KIND = Pid
