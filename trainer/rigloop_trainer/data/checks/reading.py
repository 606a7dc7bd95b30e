"""Whether the rows mean what the task takes them to mean."""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate

import numpy as np

from rigloop_protocol.common.arrays import Flags, Vector
from rigloop_protocol.task.dimensions import ambiguities, conditions_of
from rigloop_protocol.task.schema import Task
from rigloop_trainer.data.checks.findings import UNITS, Finding, Refusal, Remark
from rigloop_trainer.data.conversion import (
    ENDED,
    FAR_COMMAND,
    LAST,
    NO_COMMAND,
    NO_HISTORY,
    NOT_FINITE,
)
from rigloop_trainer.data.discontinuities import is_fine
from rigloop_trainer.data.transitions import Transitions

SUBSET = 256  # Sound data shows itself in this many transitions.
SAMPLE = 20_000  # Nothing is refused on fewer than this, if there are more.

_REMEDIES = {
    LAST: "Check that `period` is in seconds, that episode.column changes only between episodes, "
    "that a flag such as `done` is set only on their last rows, and that time is even.",
    NO_COMMAND: "Give the command on every row.",
    ENDED: f"Check episode.fails_when and succeeds_when, which see SI units and radians. {UNITS}",
    FAR_COMMAND: "Give action.values in the unit and the range of the logged commands.",
    NO_HISTORY: "Log longer episodes, or shorten window and ticks.",
    NOT_FINITE: "Give every signal on every row, and check that the reward is defined for them.",
}


def check_accounts(data: Transitions) -> Iterator[Finding]:
    """Find a source of which next to nothing could be used, and say why."""
    for source in data.sources:
        unused = Counter({why: n for why, n in source.unused.items() if why in _REMEDIES})
        ticks = source.transitions + unused.total()
        if unused[NOT_FINITE]:
            yield Finding(
                Remark.LEFT_OUT, source=source.name, count=unused[NOT_FINITE], why=NOT_FINITE
            )
        # A real rig may lie fallen for most of a log, but not fall again on most ticks.
        first = data.terminated[:SAMPLE]
        fallen = 2 * unused[ENDED] > ticks and 2 * np.count_nonzero(first) > len(first)
        stray = not source.transitions and ticks < 10 and len(data)
        if unused and not stray and (fallen or source.transitions < 0.05 * ticks):
            why, count = (ENDED, unused[ENDED]) if fallen else unused.most_common(1)[0]
            facts = {"source": source.name, "used": source.transitions, "rows": ticks}
            yield Finding(Refusal.FEW_USED, count=count, why=why, remedy=_REMEDIES[why], **facts)


def check_sizes(task: Task, data: Transitions) -> Iterator[Finding]:
    """Find readings that cannot be in the units that the task declares."""
    for (name, signal), now, then in zip(
        task.state.items(), data.states.T, data.next_states.T, strict=True
    ):
        if signal.limits and 2 * np.count_nonzero(outside(now, *signal.limits)) > len(now):
            yield Finding(Refusal.OUTSIDE_LIMITS, name=name, limits=signal.limits, span=span(now))
        if signal.wrap and len(now) >= 50 and np.mean(np.cos(then - now)) < 0.3:
            jump = math.degrees(np.median(np.arccos(np.cos(then - now))))
            yield Finding(Refusal.ANGLE_JUMPS, name=name, degrees=jump)


def check_bare_numbers(task: Task) -> Iterator[Finding]:
    """Find numbers that will be read in SI units, though their signal is declared in another."""
    for place, text in conditions_of(task, "reward", "fails_when", "succeeds_when", "holds_when"):
        if ambiguities(task, text):
            yield Finding(Remark.BARE_NUMBER, place=place)


def check_frozen(task: Task, data: Transitions, subset: Transitions) -> Iterator[Finding]:
    """Find a source whose readings mostly stand still, whichever way it is driven.

    An end stop holds against one way only, and friction against small commands only.
    """
    measured = [signal.measured for signal in task.state.values()]
    for source, first, count in by_source(data):
        log = subset if count == len(data) else subsample(data, first, count)
        steps = (log.next_states - log.states)[:, measured]
        still = np.count_nonzero(steps, axis=1) == 0
        if len(log) < 50 or still.mean() <= 0.5 or not (still.all() or any(map(is_fine, steps.T))):
            continue
        ends = [(u >= np.quantile(u, 0.9), u <= np.quantile(u, 0.1)) for u in log.commands(task).T]
        if all(np.mean(still[end]) > 0.5 and not end.all() for pair in ends for end in pair):
            yield Finding(Refusal.FROZEN, source=source, share=still.mean())


def subsample(data: Transitions, first: int = 0, count: int | None = None) -> Transitions:
    """Return a few transitions, evenly spaced among `count` from `first`."""
    count = len(data) if count is None else count
    return data[first + np.arange(min(count, SUBSET)) * count // max(1, min(count, SUBSET))]


def by_source(data: Transitions) -> list[tuple[str, int, int]]:
    """Return the name of each source, its first transition, and how many it has."""
    counts = [source.transitions for source in data.sources]
    if sum(counts) != len(data):
        return [("these transitions", 0, len(data))]
    firsts = accumulate(counts, initial=0)
    return [(s.name, first, s.transitions) for s, first in zip(data.sources, firsts, strict=False)]


def outside(values: Vector, low: float, high: float) -> Flags:
    return (values < low) | (values > high)


def span(values: Vector) -> str:
    low, high = np.quantile(values, [0.05, 0.95])
    return f"nine in ten lie from {low:.3g} to {high:.3g}"
