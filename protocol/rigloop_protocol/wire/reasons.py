"""Why a tick was not driven by the command that the policy chose."""

from enum import IntEnum


class Reason(IntEnum):
    """The numbers are stored in logs and sent in messages."""

    NONE = 0
    LATE = 1  # No command came in time, so the last one held.
    DROPPED = 2  # The `drop` defect lost it, so the last one held.
    TIMED_OUT = 3
    NOT_FINITE = 4
    OUT_OF_RANGE = 5
    STOPPED = 6
    BAD_READING = 7  # The controller's own reasons are these three.
    FAILURE_CONDITION = 8
    NO_ALLOWED_ACTION = 9
    RATE_LIMITED = 10  # The plant went towards the command as far as `max_rate` let it.


MADE_SAFE = frozenset(Reason) - {Reason.NONE, Reason.LATE, Reason.DROPPED, Reason.RATE_LIMITED}
"""The reasons for which the safe command applies."""

# A plant node says these, and its launcher listens for them.
ON_HARDWARE = "This is hardware. Ctrl-C or `rigloop stop` applies the safe command."
MAY_BE_LIVE = "The safe command was not confirmed, so the actuator may be live. Cut its power."
