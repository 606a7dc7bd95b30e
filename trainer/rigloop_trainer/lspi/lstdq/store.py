"""How many features are kept between iterations. The rest are computed again in each."""

import math
import threading
from weakref import WeakSet

import numpy as np

from rigloop_protocol.common.arrays import Matrix

LEAST_BYTES = 512_000_000
TIMES_THE_DATA = 4  # Someone who holds the samples in memory can afford their features too.

_job = threading.local()  # A job's stores share one allowance, and jobs run on their own threads.


class Store:
    """Room for tables. It is one array, because the system gives a large one far more quickly.

    Args:
        numbers: the most that could be asked for. Room that is never used takes no memory.
        data_bytes: what the samples themselves take in memory.
    """

    def __init__(self, numbers: int, data_bytes: int) -> None:
        others: WeakSet[Store] = vars(_job).setdefault("stores", WeakSet())
        allowance = max(LEAST_BYTES, TIMES_THE_DATA * data_bytes) // 8
        left = max(0, allowance - sum(other._used for other in others))
        self._room, self._lock = np.empty(min(numbers, left)), threading.Lock()
        self._used: int = 0
        self._spare = threading.local()
        others.add(self)

    def take(self, shape: tuple[int, int]) -> Matrix:
        """Return an array from the store or, once that is full, a borrowed one."""
        with self._lock:
            start, stop = self._used, self._used + math.prod(shape)
            if stop > len(self._room):
                return self.borrow(shape)
            self._used = stop
        return self._room[start:stop].reshape(shape)

    def borrow(self, shape: tuple[int, int]) -> Matrix:
        """Return an array that is good until this thread borrows the next.

        Fresh memory each time would cost as much as the features that go in it.
        """
        size = math.prod(shape)
        if len(getattr(self._spare, "room", ())) < size:
            self._spare.room = np.empty(2 * size)  # The next may be a little larger.
        room: Matrix = self._spare.room
        return room[:size].reshape(shape)

    def holds(self, array: Matrix) -> bool:
        return array.base is self._room
