"""Where a round is run. The tuning loop knows no more of the plant than this."""

from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import TypeAlias

import numpy as np

from rigloop_controller.assembly import assembled
from rigloop_controller.exploration import Exploration
from rigloop_controller.policy import load_policy
from rigloop_controller.theirs import Theirs
from rigloop_protocol.log.writer import write_log
from rigloop_protocol.task.file import for_collecting, merged, task_from_tables, task_tables
from rigloop_protocol.task.outcome import Ending
from rigloop_protocol.task.schema import Task
from rigloop_trainer.evaluation.closed_loop import answer_of, stepped_loop
from rigloop_trainer.tuning.journal import Round

Bench: TypeAlias = Callable[[Round, Path | None, Path], None]
"""Runs a round's episodes, with the policy in a file if it has one, and writes their log."""


def task_for(task: Task, round_: Round) -> Task:
    changed = task_from_tables(merged(task_tables(task), round_.changes), trusted=True)
    return for_collecting(changed) if round_.collecting else changed


def in_process(
    task: Task, theirs: Theirs | None, round_: Round, policy_file: Path | None, log: Path
) -> None:
    """Run a round on a simulated plant, at full speed. It logs just what the nodes would."""
    task, quota = task_for(task, round_), round_.quota
    policy = None if policy_file is None else load_policy(policy_file)
    exploration = Exploration(0.0, None, round_.dithered)
    controller = assembled(task, policy, exploration, theirs, round_.guard)
    records: list[Sequence[float]] = []
    ticks, no_command = 0, [np.nan] * len(task.action.names)
    answer, complete = answer_of(controller, round_.seed), False
    try:
        with closing(stepped_loop(task, answer, round_.seed)) as steps:
            for plant, step in steps:
                ending = step.ending or (Ending.TRUNCATED if ticks == quota.most else Ending.NONE)
                command = no_command if ending else plant.command
                head = (plant.episode, plant.tick, ticks * task.period, step.reward, ending)
                records.append((*head, 0, 0, 0, *step.row, *command, *command, *step.reference))
                if ending and quota.is_met(ticks, ending == Ending.FAILED):
                    break
                ticks += not ending
        complete = True
    finally:  # The steps of a round that is interrupted are spent too.
        if records and not records[-1][4]:  # The plant was sent a command, and gave no reading.
            episode, tick, *_ = last = records[-1]
            lost = (episode, tick + 1, ticks * task.period, np.nan, Ending.TRUNCATED, 0, 0, 0)
            records.append((*lost, *[np.nan] * (len(last) - len(lost))))
        if records:
            write_log(log, task, f"round {round_.number}", round_.seed, np.array(records), complete)
