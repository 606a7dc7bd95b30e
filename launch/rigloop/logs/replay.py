"""Feed a recorded run to a policy, and find where its commands differ."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rigloop_controller.exploration import GREEDY
from rigloop_controller.node.agent import PolicyAgent
from rigloop_controller.policy import Policy
from rigloop_protocol.common.validation import located
from rigloop_protocol.log.reader import Log
from rigloop_protocol.wire.messages import State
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
    """Show the controller node's own agent the states that the run's controller saw."""
    task, result = log.task, Replay()
    with located(log.path):
        agent = PolicyAgent(task, policy, GREEDY, seed=0)
    place, last_command, size = (-1, -1), task.action.safe_command, task.reading_size
    stopped = False
    for batch in log.batches():
        groups = [
            np.reshape([batch[f"{group}.{n}"] for n in names], (-1, len(batch["tick"]))).T.tolist()
            for group, names in (
                ("reading", task.measured),
                ("command", task.action.names),
                ("requested", task.action.names),
                ("reference", task.reference),
            )
        ]
        places = np.column_stack([batch["episode"], batch["tick"]]).astype(np.int64).tolist()
        ticks = zip(places, (batch["reason"] == Reason.STOPPED).tolist(), *groups, strict=True)
        for (episode, tick), stops, row, accepted, requested, reference in ticks:
            last_command = last_command if tick else task.action.safe_command
            state = State("", episode, tick, 0, row[:size], row[size:], last_command, 0, 0)
            state.reference, state.stopped = reference, stopped
            _, *command = agent.decide(state, place == (episode, tick - 1))
            place, last_command, stopped = (episode, tick), accepted, stops
            if math.isnan(requested[0]):
                continue
            result.ticks += 1
            result.differing += command != requested
            difference = sum(abs(a - b) for a, b in zip(command, requested, strict=True))
            result.mean_difference += (
                difference / len(command) - result.mean_difference
            ) / result.ticks
            if command != requested and len(result.first) < MAX_LISTED:
                where = {"episode": episode, "tick": tick}
                result.first.append(where | {"logged": requested, "policy": command})
    return result
