"""One weight for each state: no approximation at all."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Annotated, ClassVar

from msgspec import Meta

from rigloop_controller.basis import Basis, signal_named
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.common.validation import Number
from rigloop_protocol.program.graph import FALSE, Value


class Tabular(Basis, frozen=True):
    """A cell for each combination of `values`, the first signal slowest; the nearest one is 1."""

    sparse: ClassVar[bool] = True

    values: Annotated[dict[str, Annotated[list[Number], Meta(min_length=1)]], Meta(min_length=1)]

    def size(self, names: Sequence[str]) -> int:
        return math.prod(map(len, self.values.values()))

    def features(self, state: Mapping[str, Value]) -> list[Value]:
        index = FALSE
        for name, values in self.values.items():
            if any(low >= high for low, high in pairwise(values)):
                raise InputError(f"basis.values.{name} must rise. List each once, lowest first.")
            signal = signal_named(state, name, "values")
            passed = (signal > (low + high) / 2 for low, high in pairwise(values))
            index = sum(passed, index * len(values))
        return [index]


KIND = Tabular
