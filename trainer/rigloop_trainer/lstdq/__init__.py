"""The sums over samples that LSTDQ, and every method built on it, needs.

φ(s, a) is never built. `table` computes φ(s) once for each distinct state, in blocks that fit the
cache. `products` multiplies them, in groups that belong to one k × k block of the matrix. `sums`
shares the samples among threads, and between iterations revisits only those whose next action
changed.
"""

from rigloop_trainer.lstdq.sums import Sums, features_of

__all__ = ["Sums", "features_of"]
