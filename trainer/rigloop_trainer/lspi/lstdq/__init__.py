"""The sums over samples that LSTDQ, and every method built on it, needs.

φ(s, a) is never built. `table` computes φ(s) once for each distinct state. In each iteration,
`greedy` finds the samples whose next action changed, and `dense` or `sparse` moves their products
from one k × k block of the matrix to another. `sums` shares the work among threads.
"""

from rigloop_trainer.lspi.lstdq.sums import Sums

__all__ = ["Sums"]
