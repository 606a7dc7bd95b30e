"""Polynomial feedback: a few gains, for a plant that linear feedback cannot take far enough."""

from collections.abc import Sequence
from functools import reduce
from operator import mul
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from rigloop_controller.coordinates import (
    Coordinate,
    check_coordinates,
    embedding,
    embedding_size,
    from_unit_range,
)
from rigloop_controller.law import (
    Law,
    Proposal,
    Situation,
    check_shape,
    flattened,
    rows_of,
    saturated,
)
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.common.validation import Number
from rigloop_protocol.program.graph import TRUE, Operand
from rigloop_protocol.program.maths import affine
from rigloop_protocol.task.schema import Task


class Polynomial(Law, frozen=True):
    """u = W m(z), over the action space as −1 to 1, where z is the `embedding` of the signals.

    Attributes:
        monomials: for each term of m, the places in z of its factors. The constant has none.
        gain: W, shape (parts, monomials).
    """

    signals: dict[str, Coordinate]
    monomials: Annotated[list[list[Annotated[int, Meta(ge=0)]]], Meta(min_length=1)]
    gain: list[list[Number]]

    def parameters(self) -> list[float]:
        return flattened(self.gain)

    def with_parameters(self, parameters: Sequence[float]) -> "Polynomial":
        return replace(self, gain=rows_of(parameters, len(self.monomials)))

    def check(self, task: Task) -> None:
        check_coordinates(self.signals, task)
        check_shape("gain", self.gain, len(task.action.names), len(self.monomials))
        if any(i >= embedding_size(self.signals) for term in self.monomials for i in term):
            raise InputError("the law's monomials use a signal that it lacks. Train it again.")

    def propose(self, now: Situation, parameters: Sequence[Operand]) -> Proposal:
        z = embedding(self.signals, now.signals)
        terms = [reduce(mul, (z[i] for i in factors), TRUE) for factors in self.monomials]
        command = affine(rows_of(parameters, len(terms)), terms)
        return saturated(now, from_unit_range(now.task, command))


KIND = Polynomial
