"""Which policy is the newest, so that no controller takes charge with an older one."""

from msgspec.structs import replace

from rigloop_protocol.wire.messages import Swap, encode


class Swaps:
    """The plant's record of `rigloop swap`.

    Attributes:
        pending: the operator and the swap that the controller has yet to answer.
        newest: the last swap that a controller took.
    """

    def __init__(self) -> None:
        self.pending: tuple[bytes, Swap] | None = None
        self.newest: Swap | None = None
        self._count = 0

    def begin(self, operator: bytes, swap: Swap) -> bytes:
        """Return the frame to pass to the controller."""
        self._count += 1
        self.pending = operator, replace(swap, number=self._count)
        return encode(self.pending[1])

    def end(self, taken: bool) -> bytes | None:
        """Return the operator who is waiting to hear, if one is."""
        if self.pending is None:
            return None
        (operator, swap), self.pending = self.pending, None
        if taken:
            self.newest = swap
        return operator

    def is_newest(self, number: int | None) -> bool:
        return number in (None, self.newest.number if self.newest else 0)
