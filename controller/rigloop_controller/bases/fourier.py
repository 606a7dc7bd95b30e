"""Random Fourier features (Rahimi & Recht 2007): a smooth basis that needs no grid."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from statistics import NormalDist
from typing import Annotated

from msgspec import Meta

from rigloop_controller.basis import Basis, signal_named
from rigloop_protocol.common.validation import Count, Number, Positive
from rigloop_protocol.program.graph import TRUE, Value
from rigloop_protocol.program.maths import cos, dot, sin


class Fourier(Basis, frozen=True):
    """1, then `count` features cos(ω·z + b), with ω normal over `width` and b uniform.

    z has (signal − centre) / scale for each signal. One of `angles` gives its sine and cosine,
    each over its scale, so that the features do not jump where it wraps.
    """

    count: Count = 100
    width: Positive = 1.0
    seed: Annotated[int, Meta(ge=0)] = 0
    centre: dict[str, Number] = {}  # noqa: RUF012
    scale: dict[str, Positive] = {}  # noqa: RUF012
    angles: list[str] = []  # noqa: RUF012

    def size(self, names: Sequence[str]) -> int:
        return 1 + self.count

    def features(self, state: Mapping[str, Value]) -> list[Value]:
        for key in ("centre", "scale", "angles"):
            for name in getattr(self, key):
                signal_named(state, name, key)
        z = []
        for name, signal in state.items():
            offset = signal - self.centre.get(name, 0.0)
            parts = [sin(offset), cos(offset)] if name in self.angles else [offset]
            z += [part * (1 / self.scale.get(name, 1.0) / self.width) for part in parts]
        features, normal = [TRUE], NormalDist().inv_cdf
        for feature in range(self.count):
            phase, *draws = (_uniform(self.seed, feature, index) for index in range(1 + len(z)))
            features.append(cos(dot(map(normal, draws), z, math.tau * phase)))
        return features


def _uniform(*key: int) -> float:
    """Return a number in (0, 1). A saved policy needs the same one for ever, so it is a hash."""
    digest = hashlib.sha256(",".join(map(str, key)).encode()).digest()
    return (int.from_bytes(digest[:6], "big") + 0.5) / 2**48


KIND = Fourier
