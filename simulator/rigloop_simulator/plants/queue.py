"""The access-control queue of Sutton & Barto (2018), example 10.2."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated

from msgspec import Meta

from rigloop_protocol.common.validation import Number, Probability
from rigloop_protocol.program.clock import Clock
from rigloop_protocol.program.graph import Value
from rigloop_protocol.program.maths import clip, floor, lookup, maximum
from rigloop_simulator.simulation.finite import Chance, FiniteModel


class Queue(FiniteModel, frozen=True):
    """State: the free servers, and what the next customer would pay. A command over ½ accepts."""

    servers: Annotated[int, Meta(ge=1, le=200)] = 10
    release: Probability = 0.06
    """The chance, each tick, that a busy server is freed, even one that was just taken."""
    payments: Annotated[tuple[Number, ...], Meta(min_length=1, max_length=100)] = (1, 2, 4, 8)

    def start_variables(self) -> Mapping[str, float]:
        return {"free": self.servers, "payment": self.payments[0]}

    def start(self, chosen: Mapping[str, Value], clock: Clock) -> list[Value]:
        return [clip(floor(chosen["free"] + 0.5), 0, self.servers), chosen["payment"]]

    def chances(self, state: Sequence[Value], command: Sequence[Value]) -> list[list[Chance]]:
        left = maximum(state[0] - (command[0] > 0.5), 0)
        counts = range(self.servers + 1)
        return [
            [Chance(lookup([self._chance(a, b) for a in counts], left), b) for b in counts],
            [Chance(1 / len(self.payments), payment) for payment in self.payments],
        ]

    def _chance(self, free: int, then_free: int) -> float:
        freed, still_busy = then_free - free, self.servers - then_free
        if freed < 0:
            return 0.0
        ways = math.comb(freed + still_busy, freed)
        return ways * self.release**freed * (1 - self.release) ** still_busy


KIND = Queue
