"""Every product of the state's signals up to a degree."""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations_with_replacement
from typing import Annotated

from msgspec import Meta

from rigloop_controller.basis import Basis
from rigloop_protocol.program.graph import TRUE, Value


class Polynomial(Basis, frozen=True):
    """For (x, y) and degree 2: 1, x, y, x², xy, y²."""

    degree: Annotated[int, Meta(ge=0, le=20)]

    def size(self, names: Sequence[str]) -> int:
        return math.comb(len(names) + self.degree, self.degree)

    def features(self, state: Mapping[str, Value]) -> list[Value]:
        products: dict[tuple[str, ...], Value] = {(): TRUE}
        for degree in range(1, self.degree + 1):
            for names in combinations_with_replacement(state, degree):
                products[names] = products[names[:-1]] * state[names[-1]]
        return list(products.values())


KIND = Polynomial
