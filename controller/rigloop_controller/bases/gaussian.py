"""A constant, and Gaussians on a grid."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated

from msgspec import Meta

from rigloop_controller.basis import Basis, signal_named
from rigloop_protocol.errors import InputError
from rigloop_protocol.program.graph import TRUE, Value
from rigloop_protocol.program.maths import exp
from rigloop_protocol.validation import Number, Positive


class GaussianGrid(Basis, frozen=True):
    """1, then exp(−Σ (s − μ)² / 2σ²) for each grid point μ; the first signal varies slowest."""

    centres: Annotated[dict[str, Annotated[list[Number], Meta(min_length=1)]], Meta(min_length=1)]
    width: Positive | dict[str, Positive] = 1.0

    def size(self, names: Sequence[str]) -> int:
        return 1 + math.prod(map(len, self.centres.values()))

    def features(self, state: Mapping[str, Value]) -> list[Value]:
        if isinstance(self.width, dict) and set(self.width) != set(self.centres):
            raise InputError(
                "basis.width must be one number, or name the signals of basis.centres."
            )
        # A Gaussian is a product of one factor per signal, so a grid needs few exponentials.
        grid = [TRUE]
        for name, centres in self.centres.items():
            signal = signal_named(state, name, "centres")
            width = self.width[name] if isinstance(self.width, dict) else self.width
            factors = [exp((signal - centre) ** 2 * (-0.5 / width / width)) for centre in centres]
            grid = [product * factor for product in grid for factor in factors]
        return [TRUE, *grid]


KIND = GaussianGrid
