"""Tile coding: several coarse grids, shifted against one another (Sutton & Barto, 9.5.4)."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, ClassVar

from msgspec import Meta

from rigloop_controller.basis import Basis, Reach, signal_named
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.common.validation import Count
from rigloop_protocol.program.graph import Value, as_value
from rigloop_protocol.program.maths import clip, dot, floor
from rigloop_protocol.task.schema import Range

# Readings are often round numbers, and so are ranges. Moving the edges by this much of a tile
# keeps rounding from choosing their tile, so that C's floats choose the same one.
_OFF_ROUND_NUMBERS = 2.0**-13


class Tiles(Basis, frozen=True):
    """One feature of each tiling is 1. A signal outside its range counts as at the edge.

    Tiling t is shifted by t, 3t, 5t, ... times a tile over `tilings`, along the signals in turn.
    """

    sparse: ClassVar[bool] = True

    ranges: Annotated[dict[str, Range], Meta(min_length=1)]
    tiles: Count | dict[str, Count] = 8
    """How many tiles span a range. A tiling has one more, to allow for its shift."""
    tilings: Count = 8

    def size(self, names: Sequence[str]) -> int:
        return self.tilings * math.prod(count + 1 for count in self._counts())

    def reach(self) -> dict[str, Reach]:
        return {
            name: Reach(low, high, (high - low) / count)
            for (name, (low, high)), count in zip(self.ranges.items(), self._counts(), strict=True)
        }

    def features(self, state: Mapping[str, Value]) -> list[Value]:
        counts, places = self._counts(), []
        for (name, (low, high)), count in zip(self.ranges.items(), counts, strict=True):
            if low >= high:
                raise InputError(f"basis.ranges.{name} is empty. Write it as [low, high].")
            signal = signal_named(state, name, "ranges")
            places.append(clip((signal - low) * (count / (high - low)), 0, count))
        indices = []
        for tiling in range(self.tilings):
            index = as_value(tiling)
            for axis, (place, count) in enumerate(zip(places, counts, strict=True)):
                shift = (2 * axis + 1) * tiling % self.tilings / self.tilings
                index = dot([count + 1], [index], floor(place + (shift + _OFF_ROUND_NUMBERS)))
            indices.append(index)
        return indices

    def _counts(self) -> list[int]:
        if not isinstance(self.tiles, dict):
            return [self.tiles] * len(self.ranges)
        if set(self.tiles) != set(self.ranges):
            raise InputError("basis.tiles must be one number, or name the signals of basis.ranges.")
        return [self.tiles[name] for name in self.ranges]


KIND = Tiles
