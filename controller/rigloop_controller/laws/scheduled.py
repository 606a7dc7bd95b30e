"""Gain scheduling, for a plant whose answer changes across its range."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from rigloop_controller.law import Law, Proposal, Situation, flattened, rows_of, saturated
from rigloop_controller.laws.tracking import Tracking
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.common.validation import Number
from rigloop_protocol.program.graph import Operand
from rigloop_protocol.program.maths import clip, wrap
from rigloop_protocol.task.observation import wraps
from rigloop_protocol.task.schema import Task


class Scheduled(Law, frozen=True):
    """A law for each knot, with their commands interpolated linearly in one signal, in SI units.

    All run on every tick, on the commands that the plant accepted. So each has its own estimate of
    the load, at rest they agree, and none jolts as it takes over.
    """

    signal: str
    knots: Annotated[list[Number], Meta(min_length=2, max_length=16)]
    laws: list[Tracking]

    def parameters(self) -> list[float]:
        return flattened([law.parameters() for law in self.laws])

    def with_parameters(self, parameters: Sequence[float]) -> "Scheduled":
        shares = rows_of(parameters, len(parameters) // len(self.laws))
        return replace(self, laws=list(map(Tracking.with_parameters, self.laws, shares)))

    def check(self, task: Task) -> None:
        for law in self.laws:
            law.check(task)
        rising = all(low < high for low, high in pairwise(self.knots))
        alike = len({len(law.parameters()) for law in self.laws}) == 1
        if not (
            rising and alike and len(self.laws) == len(self.knots) and self.signal in task.state
        ):
            raise InputError(
                "a schedule needs a signal of the state, rising knots, and a law of one shape for "
                "each knot. Train the policy again."
            )

    def propose(self, now: Situation, parameters: Sequence[Operand]) -> Proposal:
        shares = zip(self.laws, rows_of(parameters, len(parameters) // len(self.laws)), strict=True)
        command, *others = (law.propose(now, own).computed for law, own in shares)
        at, middle = now.signals[self.signal], (self.knots[0] + self.knots[-1]) / 2
        if wraps(now.task, self.signal):  # The knots may lie beyond ±π.
            at = wrap(at - middle) + middle
        for (low, high), other in zip(pairwise(self.knots), others, strict=True):
            share = clip((at - low) * (1 / (high - low)), 0, 1)
            command = [a + share * (b - a) for a, b in zip(command, other, strict=True)]
        return saturated(now, command)


KIND = Scheduled
