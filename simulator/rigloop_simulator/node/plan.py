"""When a run begins and ends."""

import math
from dataclasses import dataclass, field

from rigloop_protocol.wire.sockets import PATIENCE
from rigloop_protocol.wire.stops import process_start
from rigloop_simulator.quota import Quota


@dataclass(frozen=True)
class Plan:
    """A run needs a controller, and a logger if `logged`. It waits a while for `listeners`.

    Attributes:
        began: when the user asked for the run, by `time.time`. Any later stop applies to it.
        launcher: the id of the parent process, if the run must not outlive it.
        reference: values that are set from the start.
        draws_references: whether the others are drawn for each episode, as for training.
        held: a rig drives nothing until the user releases it, even if it is at its start.
        reopened: the run follows another with no word from the user, as a tuning's rounds do.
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
    reopened: bool = False
