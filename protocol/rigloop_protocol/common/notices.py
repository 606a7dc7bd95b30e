"""What rigloop says without being asked."""

import logging
from functools import cache

COMPILING = "Compiling for this computer. That takes a few seconds, and is kept for next time."


@cache
def announce_compiling() -> None:
    """Say so once in a process: on standard error, unless the user has set up logging."""
    logging.getLogger("rigloop").warning(COMPILING)
