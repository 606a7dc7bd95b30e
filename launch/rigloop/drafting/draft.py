"""Write a survey as a task file, with comments that say what is left to decide."""

import math
from collections.abc import Iterator
from textwrap import wrap
from typing import Any

import msgspec
import numpy as np

from rigloop.drafting.columns import Column
from rigloop.drafting.spelling import inline, inward, noted, rounded, toml
from rigloop.drafting.survey import Survey
from rigloop_protocol.task.schema import MAX_SIGNALS, TableOptions
from rigloop_protocol.task.units import TIME_UNITS, is_unit, spelled, terms_of, unit_factor
from rigloop_trainer.data.readers.bags import BagTable
from rigloop_trainer.data.tables.timing import CLOCK_UNITS, cadence_of, stated_unit, unit_of_dates

_MOST_VALUES = 32
_FASTEST = 1e-4  # A shorter period is more likely a wrong unit, such as a spreadsheet's days.
_CONDITIONS = {
    "starts_when": "the readings jump on these rows",
    "truncated_when": "the readings jump after these rows, which come evenly",
    "terminated_when": "DECIDE: the readings jump after these rows; truncated_when if no failure",
}


def draft(survey: Survey, name: str, options: TableOptions) -> str:
    """Return the text of a task file."""
    period, period_note, time_unit = _period(survey, options)
    reading = msgspec.to_builtins(options) | ({"time_unit": time_unit} if time_unit else {})
    sections = {
        "": [
            f"# Drafted from {survey.rows:,} rows of {toml(survey.table.name)}.",
            "# Settle each line marked DECIDE.",
            *(f"# DECIDE: {doubt}" for doubt in doubts(survey)),
            f"name = {toml(name)}",
            noted(f"period = {toml(period)}", period_note),
        ],
        noted("[state]", "DECIDE: keep what the controller will be able to read"): _state(survey),
        "[action]": _action(survey),
        "[reference]": () if survey.fails else _references(survey),
        "[episode]": _episode(survey),
        "[table]": _table(survey, reading),
        "[plant]": _topics(survey) if isinstance(survey.table, BagTable) else (),
    }
    texts = {title: "\n".join(lines) for title, lines in sections.items()}
    return "\n".join(f"{title}\n{text}\n" for title, text in texts.items() if text).lstrip()


def doubts(survey: Survey) -> Iterator[str]:
    """Yield what the table leaves in doubt, as sentences."""
    drive, command = survey.drive, survey.commands[0]
    if survey.table.why_no_header:
        yield f"The table has no header{survey.table.why_no_header}."
    if drive.rivals:
        rivals = " or ".join(c.name for c in drive.rivals)
        yield f"The command may be {rivals}, and not {command.name}. Check action.column."
    elif not drive.shown:
        yield (
            f"The numbers do not show that {command.name} drives the readings: the log may be "
            "short, or a controller's own. Check action.column."
        )
    if survey.time is not None and not cadence_of(survey.time.values).wait:
        lasting = np.unique(command.series[:-1][np.diff(survey.time.values) != 0])
        if len(lasting) == 1:
            yield (
                f"{command.name} is {lasting[0]:g} throughout, but for rows that last no time, "
                "because the next has the same timestamp. Log a while at rest before the step."
            )


def _period(survey: Survey, options: TableOptions) -> tuple[float | str, str, str | None]:
    """Return the period, a comment on it, and the time's unit if that had to be guessed."""
    time = survey.time
    step = math.nan if time is None else cadence_of(time.values).step
    if time is None or not step > 0:
        return "", "DECIDE: the seconds from one row to the next; no column shows it", None
    note = "seconds a tick: the table's own, or a whole multiple of it"
    slack = 0.004
    if np.mean(np.abs(np.diff(time.values) - step) < step / 4) < 0.75:
        slack = 0.01
        note = "DECIDE: the mean of uneven steps; give the rig's own period if it differs"
    stated = stated_unit(survey.table, time.index, options.time_unit, time.values)
    known = stated or unit_of_dates(time.values)
    unit = known or next((u for u in CLOCK_UNITS if step * TIME_UNITS[u] < 1.5), "ns")
    # Files joined by time are taken to be in seconds, for want of a period to judge by.
    guessed = step > 0.5 and (not known or survey.table.clock is not None)
    if guessed or step * TIME_UNITS[unit] < _FASTEST:
        note = f"DECIDE: seconds a tick, if the time is in {unit}; if not, set table.time_unit"
    return _plainest(step * TIME_UNITS[unit], slack), note, None if stated or unit == "s" else unit


def _plainest(period: float, slack: float) -> float:
    """Return three digits, or two if jitter could have moved the mean step that far."""
    return rounded(period, 2 if abs(rounded(period, 2) / period - 1) < slack else 3)


def _state(survey: Survey) -> Iterator[str]:
    names = {column.name for column in [*survey.readings, *survey.commands]}
    for count, column in enumerate(survey.readings):
        mark = "# " if 2 * count >= MAX_SIGNALS else ""
        yield mark + _signal(column, isinstance(survey.table, BagTable))
        if survey.needs_rate(column) and (rate := f"{column.name}_rate") not in names:
            line = mark + inline(rate, rate_of=_name(column))
            yield noted(line, "add window = 4 to smooth it over 4 ticks")
    others = sorted(survey.others, key=lambda column: column.index)
    for column in others:
        if len(column.levels) > 1:
            yield noted("# " + inline(column.name, column=column.key), survey.others[column])
    if still := [c.name for c in others if len(c.levels) <= 1]:
        yield from (f"# {line}" for line in wrap(f"Constant or empty: {', '.join(still)}.", 98))


def _name(reading: Column) -> str:
    return "action_" if reading.name == "action" else reading.name


def _signal(column: Column, of_topic: bool) -> str:
    keys: dict[str, Any] = {} if of_topic else {"column": column.key}
    note, levels = _range(column), column.levels
    if is_unit(column.unit):
        keys["unit"] = column.unit
    elif column.unit or (levels == np.round(levels)).all():
        note += "; DECIDE: add scale, the size of one step in SI units"
    elif column.angle and np.abs(levels).max() > math.tau:
        note += '; DECIDE: if in degrees, add unit = "deg"'
    if column.turn:
        keys["wrap"] = True
    elif "unit" not in keys and np.ptp(levels) > math.tau and column.called("pos|position"):
        note += "; if it is an angle that turns freely, add wrap = true"
    return noted(inline(_name(column), **keys), note)


def _action(survey: Survey) -> Iterator[str]:
    commands = survey.commands
    keys = [c.name if isinstance(survey.table, BagTable) else c.key for c in commands]

    def one_or_all(parts: Any) -> str:
        return toml(list(parts) if len(commands) > 1 else parts[0])

    yield noted(f"column = {one_or_all(keys)}", "held until the next row")
    if keys != [column.name for column in commands]:
        yield f"name = {one_or_all([c.name for c in commands])}"
    if any(column.unit for column in commands):
        yield f"unit = {one_or_all([c.unit for c in commands])}"
    span = f"range = {one_or_all([inward(c.levels[0], c.levels[-1], 4) for c in commands])}"
    values = np.unique([column.series for column in commands], axis=1).T.tolist()
    if all(column.stepwise for column in commands) and len(values) <= _MOST_VALUES:
        yield noted(f"values = [{', '.join(map(one_or_all, values))}]", "as logged")
        yield noted(f"# {span}", "in place of values, if anything in between may be sent")
    else:
        yield noted(span, "as logged")
    # Where zero was never commanded, the nearest end may be full drive, as it is for a servo.
    safe = [0 if column.levels[0] <= 0 <= column.levels[-1] else "" for column in commands]
    yield noted(f"safe = {one_or_all(safe)}", "DECIDE: sent when anything goes wrong")


def _references(survey: Survey) -> Iterator[str]:
    """Ask only for where the log has been, and no more finely than the sensor can tell."""
    tracked, names = survey.tracked(), {c.name for c in [*survey.readings, *survey.commands]}
    for column in tracked:
        low, high = np.nanquantile(column.values, [0.05, 0.95])
        low, high = (low, high) if low < high else column.levels[[0, -1]]
        # A motor's log may wander for hundreds of turns, where half a turn is a usual move.
        half = math.pi / unit_factor(column.unit) if column.angle and is_unit(column.unit) else 0
        if half and not column.rate and high - low > 2 * half:
            low = np.clip(-half / 2, column.levels[0], column.levels[-1] - half)
            high = low + half
        least = max(2 * np.diff(column.levels).min(), 3 * survey.noise(column))
        tolerance = rounded(np.clip(least, (high - low) / 200, (high - low) / 10), 1)
        name = "target" if len(tracked) == 1 and "target" not in names else f"{column.name}_target"
        line = inline(name, tracks=_name(column), range=inward(low, high, 2), tolerance=tolerance)
        yield noted(line, "DECIDE: what to hold, over what range, and how closely")


def _episode(survey: Survey) -> Iterator[str]:
    column = survey.tracked()[0]
    name, unit = _name(column), f" {spelled(terms_of(column.unit))}" if is_unit(column.unit) else ""
    low, high = (f"{x:g}{unit.rstrip()}" for x in inward(column.levels[0], column.levels[-1], 3))
    if survey.fails:
        yield noted('reward = ""', f'DECIDE: what is good about a state, as in "1 - {name} ** 2"')
    yield noted(
        f"# fails_when = {toml(f'{name} < {low} or {name} > {high}')}",
        "DECIDE: where the controller stops; the log went this far",
    )
    if survey.time is not None and survey.table.clock is None:
        yield noted(f"time_column = {toml(survey.time.key)}", "finds gaps and restarts")
    if label := survey.marks.get("column"):
        yield noted(f"column = {toml(label.column.key)}", "a change starts an episode")


def _table(survey: Survey, options: dict[str, Any]) -> Iterator[str]:
    yield from (f"{key} = {toml(value)}" for key, value in options.items())
    for key, note in _CONDITIONS.items():
        if (mark := survey.marks.get(key)) and key not in options:
            name, index = mark.column.name, mark.column.index
            name = name if survey.table.matches(name) == [index] else f"column_{index + 1}"
            yield noted(f"{key} = {toml(f'{name} == {mark.value:g}')}", note)


def _topics(survey: Survey) -> Iterator[str]:
    yield noted('kind = "ros2"', "the same topics serve the bag and the live rig")
    named = [("signals", _name(c), c) for c in survey.readings[: MAX_SIGNALS // 2]]
    for table, name, column in named + [("commands", c.name, c) for c in survey.commands]:
        topic, _, field = survey.table.headings[column.index].text.partition(".")
        yield f"{table}.{inline(name, topic=topic, field=field)}"


def _range(column: Column) -> str:
    return f"{column.levels[0]:.4g} to {column.levels[-1]:.4g}"
