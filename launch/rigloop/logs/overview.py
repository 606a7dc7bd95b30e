"""What a log holds, in figures."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from rigloop_protocol.log.reader import Log
from rigloop_protocol.task.outcome import Ending
from rigloop_protocol.wire.reasons import Reason


@dataclass(frozen=True)
class Overview:
    task: str
    signals: list[str]
    commands: list[str]
    references: list[str]
    period: float
    real_time: bool
    rows: int
    transitions: int
    episodes: int
    failures: int
    gaps: int
    lost_ticks: int
    complete: bool
    reasons: dict[str, int]
    events: dict[str, int]
    summary: dict[str, Any] | None

    def describe(self) -> str:
        pace = "real time" if self.real_time else "lockstep"
        lines = {
            "task": f"{self.task}, every {self.period} s, in {pace}",
            "signals": ", ".join(self.signals),
            "commands": ", ".join(self.commands),
            "references": ", ".join(self.references),
            "transitions": f"{self.transitions:,}",
            "episodes": f"{self.episodes:,}, with {self.failures:,} failed",
            "gaps": self._describe_gaps(),
            "held or safe": ", ".join(f"{n:,} {why}" for why, n in self.reasons.items()),
            "events": ", ".join(f"{n:,} {kind}" for kind, n in self.events.items()),
            "ended by": (self.summary or {}).get("error") if self.complete else "being cut short",
        }
        return "\n".join(f"{key:<13}{text}" for key, text in lines.items() if text)

    def _describe_gaps(self) -> str:
        """A gap is a place that no transition crosses, whoever caused it."""
        stalls = self.events.get("plant_stalled", 0)
        causes = {
            "the plant stalled": stalls,
            f"the logger lost {self.lost_ticks:,} ticks": self.gaps - stalls,
        }
        return ", ".join(f"{n:,} where {cause}" for cause, n in causes.items() if n) or "0"


def overview_of(log: Log) -> Overview:
    """Read a whole log, in bounded memory."""
    rows = transitions = episodes = failures = 0
    reasons = np.zeros(len(Reason), np.int64)
    episode = tick = np.array([-1.0])
    for batch in log.batches():
        episode = np.concatenate([episode[-1:], batch["episode"]])
        tick = np.concatenate([tick[-1:], batch["tick"]])
        same_episode, next_tick = np.diff(episode) == 0, np.diff(tick) == 1
        rows += len(same_episode)
        transitions += int(np.count_nonzero(same_episode & next_tick))
        episodes += int(np.count_nonzero(~same_episode))
        failures += int(np.count_nonzero(batch["ending"] == Ending.FAILED))
        reasons += [np.count_nonzero(batch["reason"] == reason) for reason in Reason]
    events: Counter[str] = Counter()
    for event in log.events:
        events[event["kind"]] += event["count"]
    return Overview(
        task=log.task.name,
        signals=list(log.task.measured),
        commands=list(log.task.action.names),
        references=list(log.task.reference),
        period=log.task.period,
        real_time=log.header.real_time,
        rows=rows,
        transitions=transitions,
        episodes=episodes,
        failures=failures,
        gaps=log.gaps + events["plant_stalled"],
        lost_ticks=log.lost_ticks,
        complete=log.summary is not None,
        reasons={why.name.lower(): int(reasons[why]) for why in Reason if why and reasons[why]},
        events=dict(events),
        summary=log.summary,
    )
