"""Which parts of a task decide what a log's rows, and its transitions, are."""

from typing import Any

from rigloop_protocol.task.schema import Task


def differences(one: Task, other: Task) -> list[str]:
    """Return the keys for which two tasks would make other transitions of the same log."""
    return [*row_differences(one, other), *_unequal(_of_transitions(one), _of_transitions(other))]


def row_differences(one: Task, other: Task) -> list[str]:
    """Return the keys for which two tasks would read other rows from the same log."""
    return _unequal(_of_rows(one), _of_rows(other))


def _unequal(one: dict[str, Any], other: dict[str, Any]) -> list[str]:
    return [key for key in one if one[key] != other[key]]


def _of_rows(task: Task) -> dict[str, Any]:
    return {
        "period": task.period,
        "set of readings": [
            (s.expression or s.column or name, s.unit, s.scale, s.offset)
            for name, s in task.measured.items()
        ],
        "action.column": (task.action.columns, task.action.units),
        "episode.column": task.episode.column,
        "episode.time_column": task.episode.time_column,
        "[table]": task.table,
    }


def _of_transitions(task: Task) -> dict[str, Any]:
    signals = [(n, s.wrap, s.rate_of, s.window, s.past, s.ticks) for n, s in task.signals.items()]
    judged = ("reward", "potential", "fails_when", "succeeds_when")
    return {
        "state": (signals, len(task.state)),
        "action.values": task.action.values and task.action.commands,
        "[reference]": bool(task.reference),
        "action.safe": task.action.safe_command,
    } | {f"episode.{key}": getattr(task.episode, key) for key in judged}
