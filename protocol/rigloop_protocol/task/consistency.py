"""Checks that span several keys of a task."""

import keyword
import unicodedata
from collections.abc import Collection, Iterable, Sized

from rigloop_protocol.common.errors import InputError, choices
from rigloop_protocol.common.validation import located
from rigloop_protocol.program.graph import inputs
from rigloop_protocol.task.bounds import check_bounds
from rigloop_protocol.task.dimensions import check_dimensions
from rigloop_protocol.task.expressions import evaluate, names_in
from rigloop_protocol.task.outcome import allowed_actions, judge
from rigloop_protocol.task.schema import (
    MAX_HISTORY,
    MAX_PARTS,
    Action,
    Reference,
    Signal,
    Task,
    parts,
)
from rigloop_protocol.task.spaces import Box
from rigloop_protocol.task.units import TIME_UNITS, conversion

RESERVED = ("action", "failed", "succeeded", "pi")


def check_task(task: Task) -> None:
    """Refuse a task whose keys contradict one another, or whose expressions cannot be read."""
    _check_action(task.action)
    for table, signals in (("state", task.state), ("extra", task.extra)):
        for name, signal in signals.items():
            with located(f"{table}.{name}"):
                _check_name(task, name)
                _check_signal(task, signal, task.state if table == "state" else task.signals)
    for name in task.signals:
        origin_of(task, name)
    for name, reference in task.reference.items():
        with located(f"reference.{name}"):
            _check_name(task, name)
            _check_reference(task, reference)
    if not task.reading_size:
        raise InputError("state has no measured signal. Add one, with a column.")
    _check_defects(task)
    _check_collecting(task)
    if task.table.time_unit is not None:
        _check_known("table.time_unit", [task.table.time_unit], TIME_UNITS)
    for key in ("starts_when", "terminated_when", "truncated_when"):
        with located(f"table.{key}"):
            _check_formula(getattr(task.table, key))
    names = [*task.signals, *task.reference]
    if task.symmetry is not None:
        _check_known("symmetry.negate", task.symmetry.negate, [*names, *task.action.names])
    check_bounds(task)
    for table, start in (("start", task.start), ("collect.start", task.collect.start or {})):
        for name, span in start.items():
            _check_order(f"{table}.{name}", span)
    scope = dict(zip(names, inputs(len(names)), strict=True))
    judge(task, scope, inputs(len(task.action.names)), scope)
    allowed_actions(task, inputs(len(task.observed)))
    check_dimensions(task)


def origin_of(task: Task, name: str) -> tuple[str, int]:
    """Return the measured signal or command part behind a signal, and how far back it looks."""
    ticks, source = 0, name
    while (signal := task.signals.get(source)) is not None and not signal.measured:
        ticks += signal.window if signal.rate_of else signal.ticks
        source = str(signal.rate_of or signal.past)
        if ticks > MAX_HISTORY:
            raise InputError(
                f'"{name}" is derived from itself, or looks back more than {MAX_HISTORY} ticks. '
                "Derive it from a measured signal, over fewer ticks."
            )
    return source, ticks


def _check_collecting(task: Task) -> None:
    _check_order("collect.amplitude", task.collect.amplitude)
    if task.collect.trim is None:
        return
    trim, bounds = parts(task.collect.trim), task.action.space.bounds
    within = (low <= x <= high for x, (low, high) in zip(trim, bounds, strict=False))
    if task.action.values is not None or len(trim) != len(bounds) or not all(within):
        raise InputError(
            "collect.trim must be a command within action.range, with a number for each part."
        )


def _check_name(task: Task, name: str) -> None:
    plain = name.isidentifier() and name == unicodedata.normalize("NFKC", name)
    if not plain or keyword.iskeyword(name) or name in RESERVED:
        raise InputError(
            "expressions could not use this name. Choose one of letters, digits and _, other than "
            f"{', '.join(RESERVED)} or a Python keyword, and put the table's own name in `column`."
        )
    if sum(name in t for t in (task.state, task.extra, task.reference, task.action.names)) > 1:
        raise InputError("another signal, a reference or the command has this name. Rename one.")


def _check_reference(task: Task, reference: Reference) -> None:
    (low, high), tracks = reference.range, reference.tracks
    if not high - low > 1e-100:
        raise InputError("range is empty, or runs backwards. Write it as [low, high].")
    if reference.initial is not None and not low <= reference.initial <= high:
        raise InputError(f"initial is outside the range. Give a number from {low:g} to {high:g}.")
    if tracks is None:
        conversion(Signal(unit=reference.unit))
        if reference.tolerance is not None:
            raise InputError("tolerance applies only to a tracked signal. Add tracks, or drop it.")
        return
    if tracks in task.extra:
        raise InputError(f'it tracks "{tracks}", which the policy cannot see. Move it to [state].')
    _check_known("tracks", [tracks], task.state)
    if list(task.tracked.values()).count(tracks) > 1:
        raise InputError(f'another reference tracks "{tracks}" too. Keep one.')
    if reference.unit not in ("", task.state[tracks].unit):
        raise InputError(
            f'it is in the unit of "{tracks}", which it tracks. Remove its own unit, and give its '
            "numbers in that one."
        )


def _check_signal(task: Task, signal: Signal, visible: Collection[str]) -> None:
    keys = ("column", "expression", "rate_of", "past")
    sources = [key for key in keys if getattr(signal, key) is not None]
    if len(sources) > 1:
        raise InputError(f"it has both {sources[0]} and {sources[1]}. Keep one.")
    _check_formula(signal.expression)
    _check_order("limits", signal.limits)
    if signal.rate_of is not None:
        _check_known("rate_of", [signal.rate_of], visible)
    elif signal.window != 1:
        raise InputError("window applies only to a rate. Add rate_of, or remove window.")
    if signal.past is not None:
        _check_known("past", [signal.past], [*visible, *task.action.names])
    elif signal.ticks != 1:
        raise InputError("ticks applies only to a past value. Add past, or remove ticks.")
    if not signal.measured and (signal.scale is not None or signal.offset or signal.wrap):
        raise InputError("a derived signal is in SI units already. Remove scale, offset and wrap.")
    if conversion(signal)[0] == 0:
        raise InputError("scale is 0, which would erase the signal. Give one count's size in SI.")


def _check_order(place: str, span: list[float] | float | None) -> None:
    if isinstance(span, list) and span[0] > span[1]:
        raise InputError(f"{place} runs backwards. Write it as [low, high].")


def _check_formula(text: str | None) -> None:
    """Refuse an expression of columns that no table or plant could satisfy."""
    if text is not None:
        if not (names := names_in(text)):
            raise InputError(f'"{text}" uses no column. Name at least one.')
        evaluate(text, dict(zip(names, inputs(len(names)), strict=True)))


def _check_action(action: Action) -> None:
    if (action.values is None) == (action.range is None):
        raise InputError(
            "action needs either range = [low, high], for any command in between, or values, for "
            "a list of commands. Give one of the two."
        )
    if action.range is not None:
        _check_range(action)
    size, space = len(action.columns), action.space
    given: list[tuple[str, Sized]] = [
        *(("name", action.names), ("unit", action.units), ("safe", action.safe_command)),
        ("max_rate", action.max_rates or action.columns),
    ]
    if isinstance(space, Box):
        given.append(("range", space.bounds))
    else:
        given += [("values", command) for command in space.commands]
    for key, value in given:
        if len(value) != size or not size:
            raise InputError(
                f"action.{key} has {len(value)} part{'s' * (len(value) != 1)} where action.column "
                f"has {size}. Give one part for each column."
            )
    if len(set(action.names)) < size:
        raise InputError("two parts of the action have the same name. Rename one.")
    if action.values is not None:
        _check_values(action)


def _check_range(action: Action) -> None:
    given = action.range or []
    nested = [isinstance(item, list | tuple) for item in given]
    if not all(nested) and (any(nested) or len(given) != 2):
        raise InputError("action.range must be [low, high], or a list of those, one for each part.")
    if any(low >= high for low, high in action.space.bounds):
        raise InputError("action.range is empty, or runs backwards. Write it as [low, high].")
    if len(action.columns) > MAX_PARTS:
        raise InputError(f"a command in a range may have {MAX_PARTS} parts. Give fewer columns.")
    if action.allowed_when is not None or action.smooth:
        key = "smooth" if action.smooth else "allowed_when"
        raise InputError(f"action.{key} applies only to values, not to a range. Remove it.")


def _check_values(action: Action) -> None:
    if len(set(action.commands)) < len(action.commands):
        raise InputError("action.values lists a command twice. Remove one.")
    if action.max_rate is not None:
        raise InputError("action.max_rate needs commands in between. Give range, not values.")
    if action.smooth and all(len(set(part)) < 3 for part in zip(*action.commands, strict=True)):
        raise InputError(
            "action.smooth needs three values or more, to find a peak among. Add one in between."
        )
    if action.allowed_when is not None and len(action.allowed_when) != len(action.commands):
        raise InputError("action.allowed_when needs one condition for each of action.values.")


def _check_defects(task: Task) -> None:
    defects, size = task.defects, len(task.action.names)
    _check_known("defects.noise", defects.noise, task.measured)
    _check_known("defects.quantum", defects.quantum, task.measured)
    by_part = {key: getattr(defects, key) for key in ("dead_zone", "gain", "offset")}
    for key, value in (by_part | {"push.size": defects.push and defects.push.size}).items():
        if isinstance(value, list) and len(value) != size:
            raise InputError(f"defects.{key} needs one number, or one for each of {size} parts.")


def _check_known(place: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise InputError(f'{place} names "{name}", which it cannot. {choices(name, known)}')
