"""Plants whose every outcome can be listed, so that expectations over them are exact."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from rigloop_protocol.program.clock import Clock
from rigloop_protocol.program.graph import Operand, Value, as_value
from rigloop_protocol.program.maths import where
from rigloop_simulator.plant import Model


class Chance(NamedTuple):
    probability: Operand
    value: Operand


class FiniteModel(Model, frozen=True):
    """A model that gives the distribution of its next state; a step is one draw from that."""

    def chances(self, state: Sequence[Value], command: Sequence[Value]) -> list[list[Chance]]:
        """Return what each state variable may become. They are independent of one another."""
        raise NotImplementedError

    def step(
        self, state: Sequence[Value], command: Sequence[Value], seconds: float, clock: Clock
    ) -> list[Value]:
        pairs = zip(self.start_variables(), self.chances(state, command), strict=True)
        return [drawn(chances, clock.uniform(f"chance.{name}")) for name, chances in pairs]


def drawn(chances: Sequence[Chance], uniform: Value) -> Value:
    """Return the value that a number from [0, 1) picks."""
    value = as_value(chances[0].value)
    thresholds = accumulate(chance.probability for chance in chances)
    for threshold, chance in zip(thresholds, chances[1:], strict=False):
        value = where(uniform >= threshold, chance.value, value)
    return value
