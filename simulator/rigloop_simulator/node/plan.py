"""When a run begins and ends."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from rigloop_protocol.wire.sockets import PATIENCE
from rigloop_protocol.wire.stops import process_start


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


@dataclass(frozen=True)
class Plan:
    """A run needs a controller, and a logger if `logged`. It waits a while for `listeners`.

    Attributes:
        began: when the user asked for the run, by `time.time`. Any later stop applies to it.
        launcher: the id of the parent process, if the run must not outlive it.
        reference: values that are set from the start.
        draws_references: whether the others are drawn for each episode, as for training.
        held: a rig drives nothing until the user releases it, even if it is at its start.
    """

    episodes: float = math.inf
    ticks: float = math.inf
    logged: bool = False
    listeners: int = 0
    patience: float = PATIENCE
    pinned: bool = True
    began: float = field(default_factory=process_start)
    launcher: int | None = None
    reference: dict[str, float] = field(default_factory=dict)
    draws_references: bool = False
    quota: Quota = field(default_factory=Quota)
    held: bool = False
