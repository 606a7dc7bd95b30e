"""Feed a recorded run to a policy, and find where its commands differ."""

from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np

from rigloop_controller.assembly import assembled
from rigloop_controller.exploration import GREEDY
from rigloop_controller.policy import Policy
from rigloop_protocol.common.validation import located
from rigloop_protocol.log.format import column_names
from rigloop_protocol.log.reader import Log
from rigloop_protocol.wire.reasons import Reason

MAX_LISTED = 10


@dataclass
class Replay:
    """`ticks` counts those on which a controller answered; `first` lists the first differences.

    `mean_difference` is the mean of |policy's − logged| over ticks and parts of the command.
    """

    ticks: int = 0
    differing: int = 0
    mean_difference: float = 0.0
    first: list[dict[str, Any]] = field(default_factory=list)

    def describe(self) -> str:
        lines = [f"The policy's command differs on {self.differing:,} of {self.ticks:,} ticks."]
        lines[0] += f" The mean difference is {self.mean_difference:.3g}." * bool(self.differing)
        for entry in self.first:
            logged, policy = ([float(f"{x:.6g}") for x in entry[k]] for k in ("logged", "policy"))
            lines.append(
                f"  episode {entry['episode']}, tick {entry['tick']}: "
                f"logged {logged}, policy {policy}"
            )
        return "\n".join(lines)


def replay(log: Log, policy: Policy) -> Replay:
    """Show the controller node's own program the states that the run's controller saw."""
    task, result, total = log.task, Replay(), 0.0
    with located(log.path):
        controller = assembled(task, policy, GREEDY)
    last = dict.fromkeys(column_names(task), np.array([-1.0]))
    safe = dict(zip(task.action.names, task.action.safe_command, strict=True))
    last |= {f"command.{name}": np.array([value]) for name, value in safe.items()}
    for now in log.batches():
        before = {name: np.append(last[name][-1], now[name][:-1]) for name in now}
        last, episode, tick = now, now["episode"], now["tick"]
        forget = (episode != before["episode"]) | (tick != before["tick"] + 1)
        given = [np.zeros(len(tick)), episode, tick, forget]
        given += [np.where(tick, before[f"command.{name}"], safe[name]) for name in safe]
        given += [now[f"reading.{name}"] for name in task.measured]
        given += [now[f"reference.{name}"] for name in task.reference]
        given += [before["reason"] == Reason.STOPPED]
        answers = chain.from_iterable(map(controller, *np.array(given).tolist()))
        commands = np.fromiter(answers, float).reshape(len(tick), -1)[:, 1:]
        requested = np.transpose([now[f"requested.{name}"] for name in task.action.names])
        answered = ~np.isnan(requested[:, 0])
        differing = np.flatnonzero(answered & (commands != requested).any(axis=1))
        total += np.abs(commands - requested)[differing].mean(axis=1).sum()
        result.ticks += int(answered.sum())
        result.differing += len(differing)
        for row in differing[: MAX_LISTED - len(result.first)]:
            where = {"episode": int(episode[row]), "tick": int(tick[row])}
            both = {"logged": requested[row].tolist(), "policy": commands[row].tolist()}
            result.first.append(where | both)
    result.mean_difference = float(total / max(1, result.ticks))
    return result
