"""A family of laws, as a search sees it: a few knobs, each the logarithm of a positive number."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from rigloop_controller.law import Law
from rigloop_protocol.common.arrays import Matrix
from rigloop_protocol.program.graph import Value, inputs

FARTHEST = 6.0  # spreads from the first guess

Turned: TypeAlias = Mapping[str, Matrix]
"""Each knob's numbers for a generation of laws, shape (laws, count)."""


class Knob(NamedTuple):
    """Some numbers, with a first guess at their logarithm to base 10, and its spread."""

    size: int
    middle: float
    spread: float
    plans: bool = False
    """Whether it shapes only the answer to references, and not the feedback."""


class Design(Protocol):
    def knobs(self) -> dict[str, Knob]: ...

    def gains(self, turned: Turned) -> list[Matrix]:
        """Return the numbers that depend on the knobs, with the generation as the first axis."""

    def law(self, gains: Sequence[Any]) -> Law:
        """Return a law, from one entry of each of those as nested lists."""


class Laws:
    """A design's laws at points of the search, where 0 is the first guess and 1 is one spread.

    Attributes:
        plans: that of each coordinate's knob.
        traced: a law whose numbers are the `parameters`, but for those that never change.
    """

    def __init__(self, design: Design) -> None:
        self._design, self._knobs = design, design.knobs()
        self.plans = np.array([k.plans for k in self._knobs.values() for _ in range(k.size)])
        self.size = len(self.plans)
        gains = self._gains(np.random.default_rng(0).standard_normal((3, self.size)))
        self._shapes, numbers = [each.shape[1:] for each in gains], _flat(gains)
        self._varies = np.ptp(numbers, axis=0) != 0
        self.parameters: list[Value] = inputs(int(self._varies.sum()))
        entries = numbers[0].astype(object)
        entries[self._varies] = self.parameters
        self.traced = self._law(entries)

    def numbers(self, points: Matrix) -> Matrix:
        """Return the parameters at each point, one a row."""
        return _flat(self._gains(points))[:, self._varies]

    def at(self, point: Matrix) -> Law:
        return self._law(_flat(self._gains(point[None]))[0])

    def _gains(self, points: Matrix) -> list[Matrix]:
        ends = np.cumsum([knob.size for knob in self._knobs.values()])
        each = zip(
            self._knobs.items(), np.hsplit(points.clip(-FARTHEST, FARTHEST), ends), strict=False
        )
        with np.errstate(all="ignore"):
            return self._design.gains({n: 10 ** (k.middle + k.spread * x) for (n, k), x in each})

    def _law(self, entries: Any) -> Law:
        pieces = np.split(entries, np.cumsum([int(np.prod(shape)) for shape in self._shapes]))
        each = zip(pieces, self._shapes, strict=False)
        return self._design.law([piece.reshape(shape).tolist() for piece, shape in each])


def _flat(gains: list[Matrix]) -> Matrix:
    return np.hstack([each.reshape(len(each), -1) for each in gains])
