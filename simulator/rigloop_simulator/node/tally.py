"""Count what happens in a run, in memory that does not grow with its length."""

import math
from collections import Counter

from rigloop_protocol.task.outcome import Ending
from rigloop_protocol.wire.messages import Spread, Summary
from rigloop_protocol.wire.reasons import Reason

_BINS_PER_E = 200  # so percentiles are right to half a percent


class Durations:
    """A histogram with bins of equal ratio."""

    def __init__(self) -> None:
        self._bins: Counter[int] = Counter()
        self._longest = 0.0

    def add(self, seconds: float) -> None:
        self._bins[round(math.log(max(seconds, 1e-7)) * _BINS_PER_E)] += 1
        self._longest = max(self._longest, seconds)

    def in_microseconds(self) -> Spread:
        figures = (self._percentile(0.5), self._percentile(0.99), self._longest)
        return Spread(*(round(seconds * 1e6, 1) for seconds in figures))

    def _percentile(self, share: float) -> float:
        remaining = share * self._bins.total()
        for index, count in sorted(self._bins.items()):
            remaining -= count
            if remaining <= 0:
                return min(math.exp(index / _BINS_PER_E), self._longest)
        return 0.0


class Tally:
    def __init__(self) -> None:
        self.ticks = self.missed_deadlines = 0
        self.round_trips, self.lateness = Durations(), Durations()
        self.reasons: Counter[int] = Counter()
        self.endings: Counter[int] = Counter()
        self.events: Counter[str] = Counter()

    def add_tick(self, reason: int, round_trip: float, lateness: float) -> None:
        """`round_trip` is NaN if no command came, and `lateness` is in lockstep."""
        self.ticks += 1
        self.reasons[reason] += 1
        if not math.isnan(lateness):
            self.lateness.add(lateness)
        if math.isnan(round_trip):
            self.missed_deadlines += 1
        else:
            self.round_trips.add(round_trip)

    def summary(self, seconds: float, real_time: bool) -> Summary:
        return Summary(
            ticks=self.ticks,
            episodes=self.endings.total(),
            failures=self.endings[Ending.FAILED],
            successes=self.endings[Ending.SUCCEEDED],
            missed_deadlines=self.missed_deadlines,
            seconds=seconds,
            real_time=real_time,
            latency_us=self.round_trips.in_microseconds(),
            jitter_us=self.lateness.in_microseconds(),
            reasons={Reason(r).name.lower(): n for r, n in sorted(self.reasons.items()) if r},
            events=dict(self.events),
        )
