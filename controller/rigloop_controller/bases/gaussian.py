"""A constant, and Gaussians on a grid."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated

from msgspec import Meta

from rigloop_controller.basis import Basis, Reach, signal_named
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.common.validation import Number, Positive
from rigloop_protocol.program.graph import TRUE, Value
from rigloop_protocol.program.maths import exp


class GaussianGrid(Basis, frozen=True):
    """1, then exp(−Σ (s − μ)² / 2σ²) for each grid point μ; the first signal varies slowest."""

    centres: Annotated[dict[str, Annotated[list[Number], Meta(min_length=1)]], Meta(min_length=1)]
    width: Positive | dict[str, Positive] = 1.0

    def size(self, names: Sequence[str]) -> int:
        return 1 + math.prod(map(len, self.centres.values()))

    def reach(self) -> dict[str, Reach]:
        """Three widths from its centre, a Gaussian has fallen to a hundredth."""
        return {
            name: Reach(min(centres) - 3 * width, max(centres) + 3 * width, width)
            for (name, centres), width in zip(self.centres.items(), self._widths(), strict=True)
        }

    def features(self, state: Mapping[str, Value]) -> list[Value]:
        # A Gaussian is a product of one factor per signal, so a grid needs few exponentials.
        grid = [TRUE]
        for (name, centres), width in zip(self.centres.items(), self._widths(), strict=True):
            signal = signal_named(state, name, "centres")
            factors = [exp((signal - centre) ** 2 * (-0.5 / width / width)) for centre in centres]
            grid = [product * factor for product in grid for factor in factors]
        return [TRUE, *grid]

    def _widths(self) -> list[float]:
        if not isinstance(self.width, dict):
            return [self.width] * len(self.centres)
        if set(self.width) != set(self.centres):
            raise InputError(
                "basis.width must be one number, or name the signals of basis.centres."
            )
        return [self.width[name] for name in self.centres]


KIND = GaussianGrid
