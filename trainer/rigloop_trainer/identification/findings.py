"""What identification has to say of a log."""

from enum import Enum
from typing import NamedTuple

EXCITE = "Log again with random commands, each held for a while (`rigloop collect --hold N`)."


class Cause(Enum):
    UNFITTABLE = "unfittable"
    """No plant could be fitted in principle, as to a chain's states. The log may be sound."""
    TOO_FEW_ROWS = "too few rows"
    NO_EFFECT = "no effect"
    """No signal answers any part of the command."""
    NO_BETTER_THAN_PERSISTENCE = "no better than persistence"
    DIVERGES = "diverges"
    IDLE_PART = "idle part"
    """No signal answers one part of the command, though another acts."""
    SMALL_DITHER = "small dither"
    """A controller chose the commands, and what was added to them leaves their effect unsure."""
    UNSETTLED = "unsettled"
    """The log leaves something open. The members span it, and the words name an experiment."""


class Finding(NamedTuple):
    """`words` are whole sentences for the user: a fatal one's begin in lower case, as errors do."""

    cause: Cause
    words: str

    @property
    def fatal(self) -> bool:
        """Whether nothing that is rehearsed in the model can be believed."""
        return self.cause not in (Cause.IDLE_PART, Cause.SMALL_DITHER, Cause.UNSETTLED)
