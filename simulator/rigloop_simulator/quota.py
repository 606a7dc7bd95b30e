"""How much of the plant a run may use, in a node or in one process."""

import math
from typing import NamedTuple


class Quota(NamedTuple):
    """When a run has had its share of the plant. Only driven ticks count, and no waiting does.

    Attributes:
        most: not one more is driven.
        wanted: after so many, the episode in hand is the last.
        enough: after so many, a failure ends the run.
    """

    most: float = math.inf
    wanted: float = math.inf
    enough: float = math.inf

    def is_met(self, ticks: int, failed: bool) -> bool:
        """Return whether no episode follows the one that has just ended."""
        return ticks >= min(self.most, self.wanted, self.enough if failed else math.inf)
