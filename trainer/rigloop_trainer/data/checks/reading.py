"""Whether the rows mean what the task takes them to mean."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from rigloop_protocol.common.arrays import Flags, Vector
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.task.schema import Task
from rigloop_trainer.data.conversion import (
    ENDED,
    FAR_COMMAND,
    LAST,
    NO_COMMAND,
    NO_HISTORY,
    NOT_FINITE,
)
from rigloop_trainer.data.transitions import Transitions

GLANCE = 256  # Sound data shows itself in this many transitions.
SAMPLE = 20_000  # Nothing is refused on fewer than this, if there are more.
UNITS = 'If the log is in degrees, millimetres or counts, give `unit` or `scale`: unit = "deg".'

_REMEDIES = {
    LAST: "Check that `period` is in seconds, that episode.column changes only between episodes, "
    "and that time is even.",
    NO_COMMAND: "Give the command on every row.",
    ENDED: f"Check episode.fails_when and succeeds_when, which see SI units and radians. {UNITS}",
    FAR_COMMAND: "Give action.values in the unit and the range of the logged commands.",
    NO_HISTORY: "Log longer episodes, or shorten window and ticks.",
    NOT_FINITE: "Give every signal on every row, and check that the reward is defined for them.",
}


def check_accounts(task: Task, data: Transitions) -> Iterator[str]:
    """Refuse a source of which next to nothing could be used, and say why."""
    for source in data.sources:
        unused = Counter({why: n for why, n in source.unused.items() if why in _REMEDIES})
        ticks = source.transitions + unused.total()
        if unused[NOT_FINITE]:
            yield f"{source.name}: {unused[NOT_FINITE]:,} rows were left out for {NOT_FINITE}."
        # A real rig may lie fallen for most of a log, but not fall again on most ticks.
        first = data.terminated[:SAMPLE]
        fallen = 2 * unused[ENDED] > ticks and 2 * np.count_nonzero(first) > len(first)
        stray = not source.transitions and ticks < 10 and len(data)
        if unused and not stray and (fallen or source.transitions < 0.05 * ticks):
            why, count = (ENDED, unused[ENDED]) if fallen else unused.most_common(1)[0]
            raise InputError(
                f"{source.name} gives only {source.transitions:,} transitions from {ticks:,} rows. "
                f"{count:,} are not used for this reason: {why}. {_REMEDIES[why]}"
            )


def check_sizes(task: Task, data: Transitions, glance: Transitions) -> None:
    """Refuse readings that cannot be in the units that the task declares."""
    if _wrong_size(task, glance) and (cause := _wrong_size(task, data.sample(SAMPLE))):
        raise InputError(f"{cause} {UNITS}")


def _wrong_size(task: Task, data: Transitions) -> str | None:
    for (name, signal), now, then in zip(
        task.state.items(), data.states.T, data.next_states.T, strict=True
    ):
        if signal.limits and 2 * np.count_nonzero(outside(now, *signal.limits)) > len(now):
            return f'"{name}" is mostly outside its limits, {signal.limits}: {span(now)}.'
        if signal.wrap and len(now) >= 50 and np.mean(np.cos(then - now)) < 0.3:
            jump = math.degrees(np.median(np.arccos(np.cos(then - now))))
            return (
                f'the angle "{name}" jumps by {jump:.0f}° on a typical tick, so either the period '
                "is far too long or its unit is wrong."
            )
    return None


def outside(values: Vector, low: float, high: float) -> Flags:
    return (values < low) | (values > high)


def span(values: Vector) -> str:
    low, high = np.quantile(values, [0.05, 0.95])
    return f"nine in ten lie from {low:.3g} to {high:.3g}"
