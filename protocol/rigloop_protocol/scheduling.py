"""Keep pauses out of the control loop."""

import gc


def prompt_wakeups() -> None:
    """Call this once a node is ready, just before its first tick."""
    gc.freeze()  # A full collection of all that was imported would take tens of milliseconds.
