"""A script: `python matlab_to_npz.py IN.mat OUT.npz BYTES` saves a file's arrays of numbers.

It has a process of its own, with at most BYTES of memory, because a damaged file can crash SciPy's
reader or make it allocate without bound.
"""

import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from scipy.io import loadmat


def _are_records(items: list[Any]) -> bool:
    """Return whether these are structures of one number a field, as `log(k).speed` makes."""
    return all(
        isinstance(item, dict)
        and item.keys() == items[0].keys()
        and all(map(np.isscalar, item.values()))
        for item in items
    )


def arrays_in(value: Any, name: str) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            if not key.startswith("__"):
                yield from arrays_in(inner, f"{name}.{key}".lstrip("."))
    elif isinstance(value, list) and value and _are_records(value):
        yield from arrays_in({key: np.array([v[key] for v in value]) for key in value[0]}, name)
    elif isinstance(value, list) or (np.ndim(value) and value.dtype == object):
        # Cells, or an array of structures as Simulink's `signals` is.
        for place, inner in enumerate(value, start=1):
            yield from arrays_in(inner, f"{name}_{place}")
    elif isinstance(value, np.ndarray) and value.dtype.kind in "fiub" and value.ndim in (1, 2):
        # Simulink's To File block writes a row for each signal.
        yield name, value.T if value.shape[-1] > len(value) > 0 else value


def confine(memory: int) -> None:
    if sys.platform == "win32":  # It has no such limit, and may hold a crash open in a dialogue.
        import msvcrt

        msvcrt.SetErrorMode(msvcrt.SEM_NOGPFAULTERRORBOX)
    else:
        import resource

        with suppress(ValueError, OSError):  # A lower limit is in force.
            resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))


if __name__ == "__main__":
    source, target, limit = sys.argv[1:]
    confine(int(limit))
    warnings.simplefilter("error", UserWarning)
    found = dict(arrays_in(loadmat(source, appendmat=False, simplify_cells=True), ""))
    np.savez(target, np.array(list(found), str), *found.values())
