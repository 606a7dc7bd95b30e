"""Write a survey as a task file, with comments that say what is left to decide."""

import math
from collections.abc import Iterator
from itertools import product
from typing import Any

import msgspec
import numpy as np

from rigloop.drafting.survey import Column, Survey
from rigloop_protocol.task.schema import MAX_SIGNALS, TableOptions
from rigloop_protocol.task.units import TIME_UNITS, is_unit, unit_factor
from rigloop_trainer.data.tables.timing import stated_unit, usual_step


def draft(survey: Survey, name: str, options: TableOptions) -> str:
    """Return the text of a task file."""
    period, period_note, time_unit = _period(survey, options)
    reading = msgspec.to_builtins(options) | ({"time_unit": time_unit} if time_unit else {})
    first = survey.readings[0].name
    lines = [
        f"# Drafted from {survey.rows:,} rows of {_toml(survey.table.name)}.",
        "# Settle each line marked DECIDE. Expressions see SI units and radians.",
        f"name = {_toml(name)}",
        _noted(f"period = {_toml(period)}", period_note),
        _noted("discount = 0.99", "looks about 1 / (1 - discount) ticks ahead"),
        "",
        _noted("[state]", "DECIDE: keep what the controller will be able to read"),
        *_state(survey),
        "",
        "[action]",
        *_action(survey.commands),
        "",
        "[episode]",
        _noted(
            'reward = ""', f'DECIDE: what is good about the state reached, as in "1 - {first} ** 2"'
        ),
        _noted(f'# fails_when = "abs({first}) > 1"', "ends an episode, and stops the controller"),
        _noted("max_steps = 1000", "ticks in an episode"),
    ]
    if survey.time is not None:
        lines.append(_noted(f"time_column = {_toml(survey.time.key)}", "finds gaps and restarts"))
    if survey.episode is not None:
        lines.append(_noted(f"column = {_toml(survey.episode.key)}", "a change starts an episode"))
    if reading:
        lines += ["", "[table]", *(f"{key} = {_toml(value)}" for key, value in reading.items())]
    lines += ["", "# Without a basis, training chooses one.", "# [basis]"]
    return "\n".join([*lines, '# kind = "polynomial"', "# degree = 2", ""])


def _period(survey: Survey, options: TableOptions) -> tuple[float | str, str, str | None]:
    """Return the period, a comment on it, and the time's unit if that had to be guessed."""
    time = survey.time
    step = math.nan if time is None else usual_step(survey.table, time.index, time.values)
    if time is None or math.isnan(step):
        return "", "DECIDE: the seconds from one row to the next; no column shows it", None
    note = "seconds a tick: the table's own, or a whole multiple of it"
    if size := stated_unit(survey.table, time.index, options.time_unit):
        return _rounded(step * size, 3), note, None
    # Since 1970, or since the rig was switched on.
    dated = [u for u in ("s", "ms", "us", "ns") if 1e9 < time.levels[0] * TIME_UNITS[u] < 5e9]
    unit = dated[0] if dated else "s" if step < 1.5 else "ms" if step < 1500 else "us"
    if not dated and step > 0.5:
        note = f"DECIDE: seconds a tick, if the time is in {unit}; if not, set table.time_unit"
    return _rounded(step * TIME_UNITS[unit], 3), note, None if unit == "s" else unit


def _state(survey: Survey) -> Iterator[str]:
    names = {column.name for column in [*survey.readings, *survey.commands]}
    for count, column in enumerate(survey.readings):
        mark = "# " if 2 * count >= MAX_SIGNALS else ""
        yield mark + _signal(column)
        if survey.needs_rate(column) and (rate := f"{column.name}_rate") not in names:
            line = f'{mark}{_key(rate)} = {{ rate_of = "{column.name}" }}'
            yield _noted(line, "add window = 4 to smooth it over 4 ticks")
    for column, reason in survey.others.items():
        yield _noted(f"# {_key(column.name)} = {{ column = {_toml(column.key)} }}", reason)
    yield _noted(f'# last = {{ past = "{survey.commands[0].name}" }}', "if the command acts late")


def _signal(column: Column) -> str:
    keys: dict[str, Any] = {"column": column.key}
    note, levels = _range(column), column.levels
    if is_unit(column.unit):
        keys["unit"] = column.unit
        if (size := unit_factor(column.unit)) != 1:
            note += f", or {_range(column, size)} in expressions"
    elif column.unit or (levels == np.round(levels)).all():
        note += "; DECIDE: add scale, the size of one step in SI units"
    elif column.angle and np.abs(levels).max() > math.tau:
        note += '; DECIDE: if in degrees, add unit = "deg"'
    jump = np.nanmax(np.abs(np.diff(column.values)), initial=0)
    if column.angle and any(0.9 < jump / turn < 1.01 for turn in (math.tau, 360)):
        keys["wrap"] = True
    elif "unit" not in keys and np.ptp(levels) > math.tau and column.called("pos|position"):
        note += "; if it is an angle that turns freely, add wrap = true"
    table = ", ".join(f"{key} = {_toml(value)}" for key, value in keys.items())
    name = "action_" if column.name == "action" else column.name
    return _noted(f"{_key(name)} = {{ {table} }}", note)


def _action(commands: list[Column]) -> Iterator[str]:
    def one_or_all(parts: Any) -> str:
        return _toml(list(parts) if len(commands) > 1 else parts[0])

    ranges = ", ".join(map(_range, commands))
    yield _noted(
        f"column = {one_or_all([c.key for c in commands])}",
        f"DECIDE: the command applied from each row to the next ({ranges})",
    )
    if any(column.name != column.key for column in commands):
        yield f"name = {one_or_all([c.name for c in commands])}"
    if any(column.unit for column in commands):
        yield f"unit = {one_or_all([c.unit for c in commands])}"
    logged = np.array([column.values for column in commands]).T
    values = np.unique(logged[np.isfinite(logged).all(axis=1)], axis=0).tolist()
    if not all(column.stepwise for column in commands) or len(values) > 32:
        values = list(product(*map(_three_levels, commands)))
    yield _noted(
        f"values = [{', '.join(map(one_or_all, values))}]",
        "DECIDE: what the controller may choose from",
    )
    # Where zero was never commanded, the nearest end may be full drive, as it is for a servo.
    safe = [0 if column.levels[0] <= 0 <= column.levels[-1] else "" for column in commands]
    yield _noted(f"safe = {one_or_all(safe)}", "DECIDE: sent when anything goes wrong")


def _three_levels(column: Column) -> list[float]:
    """Return levels that the log visits often, and evenly about zero if it crosses zero."""
    low, high = np.quantile(column.values[np.isfinite(column.values)], [0.02, 0.98])
    low, high = (low, high) if low < high else column.levels[[0, -1]]
    if low < 0 < high and max(high / -low, -low / high) < 2:
        high = (high - low) / 2
        low = -high
    digits = 1 - math.floor(math.log10(high - low))
    return [round(float(level), digits) for level in (low, (low + high) / 2, high)]


def _range(column: Column, scale: float = 1) -> str:
    return f"{column.levels[0] * scale:.4g} to {column.levels[-1] * scale:.4g}"


def _rounded(number: float, digits: int) -> float:
    return float(f"{number:.{digits}g}")


def _noted(line: str, note: str) -> str:
    return f"{line:<42}  # {note}"


def _key(name: str) -> str:
    return name if name.isascii() else _toml(name)


def _toml(value: Any) -> str:
    """Spell a value as JSON does, which TOML reads alike. A header's text stays text."""
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e15
    return msgspec.json.encode(int(value) if whole else value).decode().replace("\x7f", r"\u007f")
