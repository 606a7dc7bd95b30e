"""Whether the log holds the commands, rewards and states that learning from it alone needs."""

import sys
from collections.abc import Iterator

import numpy as np

from rigloop_controller.basis import basis_of
from rigloop_protocol.common.arrays import Flags, Vector
from rigloop_protocol.task.schema import Task
from rigloop_trainer.data.checks.findings import Finding, Refusal, Remark
from rigloop_trainer.data.checks.reading import SAMPLE, SUBSET, outside, span
from rigloop_trainer.data.snapping import spacings
from rigloop_trainer.data.transitions import Transitions


def check_commands_tried(task: Task, data: Transitions, subset: Transitions) -> Iterator[Finding]:
    """Find a log that never tried some command, whose value would then be a guess."""
    values = task.action.values or []
    counts = np.bincount(subset.actions, minlength=len(values))
    if not counts.all():
        for piece in data.pieces():
            counts += np.bincount(piece.actions, minlength=len(values))
    if not counts.all():
        untried = ", ".join(_shown(values[action]) for action in np.flatnonzero(counts == 0)[:10])
        yield Finding(Refusal.UNTRIED, commands=untried, ranges=_ranges(task, data))
    yield from _check_snapping(task, data)


def check_reward(task: Task, data: Transitions, subset: Transitions) -> Iterator[Finding]:
    """Find a log in which every way of acting earns the same, or one in which failing pays."""
    first = subset.rewards[0]

    def informative(piece: Transitions) -> bool:
        return bool((piece.rewards != first).any() or (first and piece.terminated.any()))

    if not informative(subset) and not any(map(informative, data.pieces())):
        ending = "" if any(p.terminated.any() for p in data.pieces()) else " and no episode ends"
        facts = {"count": len(data), "ending": ending, "name": next(iter(task.state))}
        yield Finding(Refusal.FLAT_REWARD, reward=first + 0, **facts)
    if subset.rewards.max() < 0 and task.episode.succeeds_when is None:
        last, rest = subset.rewards[subset.terminated], subset.rewards[~subset.terminated]
        if len(last) and len(rest) and last.mean() * (1 - task.discount) > rest.mean():
            yield Finding(Remark.FAILING_PAYS)


def check_reach(task: Task, data: Transitions, subset: Transitions) -> Iterator[Finding]:
    """Find a basis that cannot see most readings, or one that cannot tell them apart."""
    reach = {} if task.basis is None else basis_of(task).reach()
    columns = {name: list(task.state).index(name) for name in reach if name in task.state}

    def beyond(sample: Transitions) -> dict[str, Flags]:
        return {n: outside(sample.states[:, i], *reach[n][:2]) for n, i in columns.items()}

    def mostly(flags: dict[str, Flags]) -> bool:
        return bool(2 * np.count_nonzero(sum(flags.values())) > len(next(iter(flags.values()))))

    if not columns:
        return
    if mostly(beyond(subset)) and mostly(flags := beyond(sample := data.sample(SAMPLE))):
        name = max(flags, key=lambda name: flags[name].sum())
        (low, high), logged = reach[name][:2], span(sample.states[:, columns[name]])
        yield Finding(Refusal.BEYOND_BASIS, name=name, low=low, high=high, span=logged)
    for name, column in columns.items():
        readings = subset.states[:, column]
        if (width := readings.max() - readings.min()) < reach[name].grain / 2 and len(subset) >= 50:
            yield Finding(Remark.COARSE_BASIS, name=name, width=width, grain=reach[name].grain)
    if unseen := [name for name in task.state if name not in reach]:
        yield Finding(Remark.UNSEEN, names=", ".join(unseen))


def _check_snapping(task: Task, data: Transitions) -> Iterator[Finding]:
    """Say how far commands were moved to reach the task's values."""
    for part, (name, step) in enumerate(zip(task.action.names, spacings(task.action), strict=True)):
        levels = np.array([command[part] for command in task.action.commands])
        some = _logged(data, part, SUBSET)
        moves = np.abs(some - levels[:, None]).min(axis=0)
        moves[some == task.action.safe_command[part]] = 0
        if (moved := moves[(moves > 1e-6 * step) & (moves <= step / 2)]).size:
            logged = _logged(data, part)
            for level in levels:
                if np.abs(logged - level).min() > step / 4:
                    ranges = _ranges(task, data)
                    yield Finding(Refusal.NONE_NEAR, name=name, level=level, ranges=ranges)
            share = len(moved) / len(moves)
            yield Finding(Remark.SNAPPED, name=name, share=share, distance=moved.mean())


def _logged(data: Transitions, part: int, most: int = sys.maxsize) -> Vector:
    """Return one part of the commands as they were logged: about `most` from each source."""
    pieces = [r.commands[part, :: len(r) // most + 1] for r in data.recordings]
    commands: Vector = np.concatenate([np.empty(0), *pieces])
    return commands[np.isfinite(commands)]


def _ranges(task: Task, data: Transitions) -> str:
    ranges = [
        f'"{name}" runs from {logged.min():.4g} to {logged.max():.4g}'
        for part, name in enumerate(task.action.names)
        if (logged := _logged(data, part)).size
    ]
    return f" (in it, {' and '.join(ranges)})" if ranges else ""


def _shown(value: float | list[float]) -> str:
    return f"[{', '.join(map(_shown, value))}]" if isinstance(value, list) else f"{value:g}"
