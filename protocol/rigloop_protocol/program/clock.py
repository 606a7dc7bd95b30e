"""Where in a run a program is, and the random numbers that follow from that."""

import math
import zlib
from dataclasses import dataclass

from rigloop_protocol.common.errors import InputError
from rigloop_protocol.program.graph import Op, Operand, Value, inputs
from rigloop_protocol.program.maths import cos, equal, log, sqrt

MAX_SEED = 2**53  # Programs hold it as a float.


@dataclass(frozen=True)
class Clock:
    """A seed, an episode and a tick.

    A random number is a hash of these and of its stream's name. So it is the same in any process,
    on any thread and in any order of episodes, and one stream never disturbs another.
    """

    seed: Value
    episode: Value
    tick: Value

    @classmethod
    def from_inputs(cls) -> "Clock":
        return cls(*inputs(3))

    @property
    def values(self) -> list[Value]:
        return [self.seed, self.episode, self.tick]

    @property
    def first(self) -> Value:
        return equal(self.tick, 0)

    def uniform(self, stream: str, low: Operand = 0.0, high: Operand = 1.0) -> Value:
        """Return this tick's draw from [low, high)."""
        episode_key = Value(Op.RANDOM, self.seed, self.episode)
        draw = Value(Op.RANDOM, episode_key, self.tick, number=zlib.crc32(stream.encode()))
        return draw * (high - low) + low

    def normal(self, stream: str) -> Value:
        """Return this tick's standard normal draw, by the Box-Muller transform."""
        radius = sqrt(-2 * log(1 - self.uniform(f"{stream}.radius")))
        return radius * cos(self.uniform(f"{stream}.angle", 0, math.tau))


def check_seed(seed: int) -> None:
    if not 0 <= seed <= MAX_SEED:
        raise InputError(f"the seed is {seed}. Give a whole number from 0 to {MAX_SEED}.")
