"""Evaluation that can leave a log of its episodes."""

from pathlib import Path
from typing import Any

import numpy as np

from rigloop.api import public
from rigloop_controller.policy import Policy
from rigloop_protocol.common.arrays import Vector
from rigloop_protocol.common.files import PathLike, check_output
from rigloop_protocol.program.compiler import compile_program
from rigloop_protocol.program.graph import inputs
from rigloop_protocol.program.runner import Runner
from rigloop_protocol.task.observation import LiveHistory, observe
from rigloop_protocol.task.outcome import judge_live
from rigloop_protocol.task.references import references_in_si
from rigloop_protocol.task.schema import Task
from rigloop_trainer.data.recording import Recording
from rigloop_trainer.evaluation import evaluation


def evaluate(
    policy: Policy,
    episodes: int = 100,
    seed: int = 0,
    *,
    task: Task | None = None,
    record: bool | PathLike = False,
    overwrite: bool = False,
    **options: Any,
) -> evaluation.Evaluation:
    """Run a policy in closed loop, as fast as possible.

    Args:
        task: take the plant, its defects, the starts and the endings from this task.
        record: keep every tick, in `each.recording`. Given a path, write them there as a log too.
        overwrite: let that log replace another.
        options: `fitted=True` uses the policy's fitted plant, as happens anyway if the task has
            none to simulate. `progress` is called with the number of episodes done.
            `reference={"target": 30}` holds references, which are otherwise drawn.
    """
    path = None if isinstance(record, int | None) else Path(record)
    if path is not None:
        check_output(path, "log", replace=overwrite)
    run = public(evaluation.evaluate)
    result = run(policy, episodes, seed, task=task, record=bool(record), **options)
    if path is not None:
        _write(path, policy.task if task is None else policy.task_on(task), result, seed)
    return result


def _write(path: Path, task: Task, result: evaluation.Evaluation, seed: int) -> None:
    from rigloop_protocol.log.writer import write_log

    recording = result.each.recording
    assert recording is not None
    index, episode = np.arange(len(recording)), np.cumsum(recording.starts) - 1
    tick = index - np.flatnonzero(recording.starts)[episode]
    ending = np.where(np.roll(recording.starts, -1), result.each.endings[episode], 0)
    outcome = [_rewards(task, recording), ending, *np.zeros((3, len(index)))]
    commands = [recording.commands] * 2  # accepted, and requested
    given = [recording.rows, *commands, recording.references]
    records = np.vstack([episode, tick, index * task.period, *outcome, *given]).T
    run = "evaluation in a fitted plant" if result.fitted_plant else "evaluation"
    write_log(path, task, run, seed, records)


def _rewards(task: Task, recording: Recording) -> Vector:
    """Return what was earned on reaching each row."""
    (first,), command, row = map(inputs, (1, len(task.action.names), len(recording.rows)))
    reference = inputs(len(task.reference))
    signals = observe(task, LiveHistory(task, first, row, command))
    signals |= references_in_si(task, reference)
    reward = judge_live(task, first, command, signals).reward
    judge = Runner(compile_program([first, *command, *row, *reference], [reward]))
    safe = np.array(task.action.safe_command)[:, None]
    last = np.where(recording.starts, safe, np.roll(recording.commands, 1, axis=1))
    ticks = np.vstack([recording.starts, last, recording.rows, recording.references]).T
    return np.array([judge(*tick)[0] for tick in ticks])
