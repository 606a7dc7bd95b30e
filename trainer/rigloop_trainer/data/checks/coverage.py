"""Whether the log holds the commands, rewards and states that learning from it alone needs."""

import sys
from collections.abc import Iterator

import numpy as np

from rigloop_controller.basis import basis_of
from rigloop_protocol.common.arrays import Flags, Vector
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.task.schema import Task
from rigloop_trainer.data.checks.reading import GLANCE, SAMPLE, UNITS, outside, span
from rigloop_trainer.data.snapping import spacings
from rigloop_trainer.data.transitions import Transitions


def check_commands_tried(task: Task, data: Transitions, glance: Transitions) -> Iterator[str]:
    """Refuse a log that never tried some command, whose value would then be a guess."""
    values = task.action.values or []
    counts = np.bincount(glance.actions, minlength=len(values))
    if not counts.all():
        for piece in data.pieces():
            counts += np.bincount(piece.actions, minlength=len(values))
    if not counts.all():
        untried = ", ".join(_shown(values[action]) for action in np.flatnonzero(counts == 0)[:10])
        raise InputError(
            f"the log never tries the command {untried}, so nothing says what it would do"
            f"{_ranges(task, data)}. Log some ticks with it, or change action.values."
        )
    yield from _check_snapping(task, data)


def check_reward(task: Task, data: Transitions, glance: Transitions) -> Iterator[str]:
    """Refuse a log in which every way of acting earns the same. Note one in which failing pays."""
    first = glance.rewards[0]

    def informative(piece: Transitions) -> bool:
        return bool((piece.rewards != first).any() or (first and piece.terminated.any()))

    if not informative(glance) and not any(map(informative, data.pieces())):
        ending = "" if any(p.terminated.any() for p in data.pieces()) else " and no episode ends"
        raise InputError(
            f"the reward is {first + 0:g} on all {len(data):,} transitions{ending}, so no command "
            "is better than another. Log some failures or successes, or write a reward that "
            f'changes with the state, such as "-{next(iter(task.state))} ** 2".'
        )
    if glance.rewards.max() < 0 and task.episode.succeeds_when is None:
        failing, going_on = glance.rewards[glance.terminated], glance.rewards[~glance.terminated]
        if (
            len(failing)
            and len(going_on)
            and failing.mean() * (1 - task.discount) > going_on.mean()
        ):
            yield (
                "Every reward is below 0 and a failure ends them, so the policy may learn to fail. "
                'Add a constant to the reward, or a cost such as "- 100 * failed".'
            )


def check_reach(task: Task, data: Transitions, glance: Transitions) -> Iterator[str]:
    """Refuse a basis that cannot see most readings. Note one that cannot tell them apart."""
    reach = {} if task.basis is None else basis_of(task).reach()
    columns = {name: list(task.state).index(name) for name in reach if name in task.state}

    def beyond(sample: Transitions) -> dict[str, Flags]:
        return {n: outside(sample.states[:, i], *reach[n][:2]) for n, i in columns.items()}

    def mostly(flags: dict[str, Flags]) -> bool:
        return bool(2 * np.count_nonzero(sum(flags.values())) > len(next(iter(flags.values()))))

    if not columns:
        return
    if mostly(beyond(glance)) and mostly(flags := beyond(sample := data.sample(SAMPLE))):
        name = max(flags, key=lambda name: flags[name].sum())
        raise InputError(
            f'most readings are beyond the reach of the basis. For "{name}" it reaches from '
            f"{reach[name].low:.3g} to {reach[name].high:.3g} in SI units, and of the readings "
            f"{span(sample.states[:, columns[name]])}. {UNITS} If not, widen the basis, or remove "
            "[basis] to have one chosen."
        )
    for name, column in columns.items():
        readings = glance.states[:, column]
        if (width := readings.max() - readings.min()) < reach[name].grain / 2 and len(glance) >= 50:
            yield (
                f'The basis can hardly tell the readings of "{name}" apart: they span {width:.3g}, '
                f"and it resolves {reach[name].grain:.3g}. Make it finer there, or remove [basis] "
                "to have one chosen."
            )
    if unseen := [name for name in task.state if name not in reach]:
        yield f"The basis does not use {', '.join(unseen)}, so the policy cannot act on it."


def _check_snapping(task: Task, data: Transitions) -> Iterator[str]:
    """Say how far commands were moved to reach the task's values."""
    for part, (name, step) in enumerate(zip(task.action.names, spacings(task.action), strict=True)):
        levels = np.array([command[part] for command in task.action.commands])
        some = _logged(data, part, GLANCE)
        moves = np.abs(some - levels[:, None]).min(axis=0) * (
            some != task.action.safe_command[part]
        )
        if (moved := moves[(moves > 1e-6 * step) & (moves <= step / 2)]).size:
            logged = _logged(data, part)
            for level in levels:
                if np.abs(logged - level).min() > step / 4:
                    raise InputError(
                        f'the log never tries a "{name}" near {level:g}{_ranges(task, data)}. '
                        "Give action.values in the unit and the range of the logged commands."
                    )
            yield (
                f'About {len(moved) / len(moves):.0%} of the logged "{name}" lie between the '
                f"task's values and stand for the nearest, {moved.mean():.2g} away on average."
            )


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
