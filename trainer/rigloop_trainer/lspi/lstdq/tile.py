"""A small matrix for use in kernels, in vector registers if this release of Numba allows it."""

from types import ModuleType

from rigloop_trainer.lspi.lstdq import tile_plain

try:
    from rigloop_trainer.lspi.lstdq import tile_vectors

    tile_vectors.check()
    chosen: ModuleType = tile_vectors
except Exception:  # It is written in Numba's internals, which may break in any way.
    chosen = tile_plain

ROWS, COLUMNS = tile_plain.ROWS, tile_plain.COLUMNS
STRIP: int = chosen.STRIP
ALLOCATES = chosen is tile_plain
zeros, load, plus_outer = chosen.zeros, chosen.load, chosen.plus_outer
add_to, store_turned, prefetch = chosen.add_to, chosen.store_turned, chosen.prefetch


def padded(count: int, multiple: int) -> int:
    """Return the length that whole tiles cover, to cover `count`."""
    return -(-count // multiple) * multiple
