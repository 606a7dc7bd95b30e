"""The chain walk of Koller & Parr (2000), as in Lagoudakis & Parr (2003), section 9.1."""

from collections.abc import Mapping, Sequence

from rigloop_protocol.common.validation import Count, Probability
from rigloop_protocol.program.clock import Clock
from rigloop_protocol.program.graph import Value
from rigloop_protocol.program.maths import clip, floor, sign
from rigloop_simulator.simulation.finite import Chance, FiniteModel


class Chain(FiniteModel, frozen=True):
    """Positions 1 to `length`. The command's sign says which way to go; a wall stops a move."""

    length: Count
    slip: Probability = 0.1
    """How often the move goes the other way."""

    def start_variables(self) -> Mapping[str, float]:
        return {"position": 1.0}

    def start(self, chosen: Mapping[str, Value], clock: Clock) -> list[Value]:
        return [clip(floor(chosen["position"] + 0.5), 1, self.length)]

    def chances(self, state: Sequence[Value], command: Sequence[Value]) -> list[list[Chance]]:
        meant, slipped = (
            clip(state[0] + way * sign(command[0]), 1, self.length) for way in (1, -1)
        )
        return [[Chance(1 - self.slip, meant), Chance(self.slip, slipped)]]


KIND = Chain
