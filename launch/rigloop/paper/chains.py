"""The paper's four chain walks."""

from functools import cache

from rigloop.paper.exact import Exact
from rigloop.tasks import load_task

QUARTIC = {"basis": {"kind": "polynomial", "degree": 4}}
CHAINS = {
    "4 states": (4, {}),
    "20 states": (20, {}),
    "50 states, polynomial": (50, QUARTIC),
    "50 states, Gaussians": (50, {}),
}


@cache
def chain(name: str) -> Exact:
    length, changes = CHAINS[name]
    return Exact(load_task(f"chain-{length}", changes), range(1, length + 1))
