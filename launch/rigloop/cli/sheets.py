"""What `rigloop inspect` found, as text and as JSON."""

import math
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from rigloop_controller.law import Law, law_from
from rigloop_controller.laws.linear import Linear
from rigloop_controller.laws.pid import Pid
from rigloop_controller.laws.scheduled import Scheduled
from rigloop_controller.laws.tracking import Tracking
from rigloop_protocol.task.schema import Task
from rigloop_trainer.evaluation.margins import MOST_GAIN
from rigloop_trainer.evaluation.sheet import Margin, Sheet, worst
from rigloop_trainer.inspection import Inspection
from rigloop_trainer.verdict import pid_gains

SHOWN = 12  # gains in a row
_MARGINS = {
    "gain_up": ("gain may be multiplied by", "{:.2f}"),
    "gain_down": ("gain may be divided by", "{:.2f}"),
    "phase_deg": ("phase margin", "{:.0f}°"),
    "delay_s": ("delay margin", "{:.3g} s"),
    "peak_sensitivity": ("peak sensitivity", "{:.2f}"),
}
_RESPONSES = {
    "overshoot": ("step: overshoot", "{:.1%}"),
    "settling_time_s": ("step: settling time", "{:g} s"),
    "load_error": ("load: peak error", "{:.3g} tol."),
    "load_recovery_s": ("load: recovery time", "{:g} s"),
    "error": ("mean absolute error", "{:.3g} tol."),
    "resting_error": ("error at rest", "{:.2g} tol."),
    "peak_command": ("largest move of the command", "{:.0%}"),
    "activity": ("its change a tick, at rest", "{:.2%}"),
}
_KEY = (
    "Overshoot is the worst of steps of all sizes. Settling is to the tolerance (tol.), over half "
    "of the range. The load is a tenth of the command's range."
)


def inspection_fields(inspection: Inspection) -> dict[str, Any]:
    fields = {name: x for name, x in vars(inspection).items() if name != "task"}
    return {k: replace(x, curves=None) if isinstance(x, Sheet) else x for k, x in fields.items()}


def describe_inspection(inspection: Inspection) -> str:
    sheet, task = inspection.sheet, inspection.task
    lines = [*describe_law(law_from(sheet.law), task), "", *figure_lines(inspection)]
    if len(sheet.margins) > 1:
        heads = [", ".join(f"{x:.4g}" for x in each.at.values()) for each in sheet.margins]
        order = sorted(range(len(heads)), key=lambda i: list(sheet.margins[i].at.values()))
        rows = [[f"at {', '.join(task.tracked)} =", *(heads[i] for i in order)]]
        lines += ["", *_aligned(rows + _rows(_MARGINS, [sheet.margins[i] for i in order]))]
    if inspection.pid is not None:
        lines += ["", *describe_pid(inspection.pid, task)]
    return "\n".join([*lines, "", "All of it is in the fitted plant, and not on the rig."])


def figure_lines(inspection: Inspection) -> list[str]:
    """Return the table of a law's figures, with the PID's beside them."""
    sheet, pid, breaking = inspection.sheet, inspection.pid, inspection.breaking
    beside = [pid] if pid is not None and pid.margins else []
    rows = [["", "best fit", "worst member", *["best PID"] * len(beside)]]
    if sheet.margins:
        least: list[Margin | None] = [worst(each.margins) for each in (sheet, *beside)]
        rows += _rows(_MARGINS, [least[0], sheet.worst_margin, *least[1:]])
    if sheet.response is not None:
        responses = [sheet.response, sheet.worst_response, *(p.response for p in beside)]
        rows += _rows(_RESPONSES, responses)
    lines = _aligned(rows) * (len(rows) > 1) + [_KEY] * (sheet.response is not None)
    if breaking is not None:
        lines.append(
            f"It cannot be linearised. In the model, {breaking.success_rate:.0%} of its episodes "
            "succeed." + " A fifth of those are lost if:" * bool(breaking.success_rate)
        )
        changes = [
            ["  the gain is multiplied by", _cell("{:.2f}", breaking.gain_up, "over 16")],
            ["  the gain is divided by", _cell("{:.2f}", breaking.gain_down, "over 16")],
            ["  commands are later by", _cell("{:.3g} s", breaking.delay_s, "over 100 ticks")],
        ]
        lines += _aligned(changes) * bool(breaking.success_rate)
    return lines


def describe_pid(sheet: Sheet, task: Task) -> list[str]:
    law = law_from(sheet.law)
    if not sheet.margins:
        return ["No PID on the tracked signals alone was found that is stable."]
    return ["The best PID, which `rigloop train --law pid` gives:", *describe_law(law, task)[1:]]


def describe_law(law: Law, task: Task) -> list[str]:
    """Return what kind of law it is, and its gains where a person could read them."""
    if isinstance(law, Pid):
        form = "  u = kp (b r − y) + ki/s (r − y) − kd s/(filter s + 1) y, in SI units"
        return ["PID:", form, *(f"  {pid_gains(loop, task)}" for loop in law.loops)]
    if isinstance(law, Scheduled):
        knots = ", ".join(f"{knot:.4g}" for knot in law.knots)
        middle = describe_law(law.laws[len(law.laws) // 2], task)
        return [
            f"Scheduled on {law.signal}, with a law at each of {knots}. The middle one:",
            *middle,
        ]
    if not isinstance(law, Linear):
        return [f"A {type(law).__name__.lower()} law, with {len(law.parameters()):,} parameters."]
    names, lines = list(law.signals), ["Linear feedback, u = u₀ − K (x − x₀), in SI units:"]
    parts, observer = task.action.names, law.observer
    if observer is not None:
        hidden = len(observer.A) - len(names) - len(observer.loads)
        names += [f"hidden {i + 1}" for i in range(hidden)]
        names += [f"load {i + 1}" for i in range(len(observer.loads))]
        names += [f"{part}[k−{lag + 1}]" for lag in range(SHOWN) for part in parts]
        lines = ["Offset-free LQG: feedback K on a Kalman filter's estimate, in SI units."]
    rows = [["", *names[: min(SHOWN, len(law.gain[0]))]]]
    rows += [[f"  K, for {p}", *_numbers(row)] for p, row in zip(parts, law.gain, strict=True)]
    if observer is not None:
        columns = zip(law.signals, zip(*observer.L, strict=True), strict=True)
        rows += [[f"  L, from {name}", *_numbers(column)] for name, column in columns]
    else:
        rows.append(["  x₀", *_numbers([each.centre for each in law.signals.values()])])
    lines += [*_aligned(rows), f"  u₀ = {', '.join(_numbers(law.command))}"]
    if observer is not None and observer.delay:
        lines.append(f"  Ticks of dead time that it predicts over: {observer.delay}.")
    if isinstance(law, Tracking):
        lines.append(f"  A reference model of {len(law.model.A)} states plans each move.")
        lines += [
            f"  It adds {abs(f.size):.3g} to {parts[f.part]} for friction." for f in law.friction
        ]
        lines += [
            f"  It adds {z.size:.3g} to {parts[z.part]} for a dead zone." for z in law.dead_zones
        ]
    return lines


def _numbers(values: Sequence[float]) -> list[str]:
    return [f"{value + 0:.4g}" for value in values[:SHOWN]]


def _rows(keys: dict[str, tuple[str, str]], columns: Sequence[Any]) -> list[list[str]]:
    def cell(key: str, style: str, value: float) -> str:
        if "gain" in key and value > 0.99 * MOST_GAIN:
            return "any"
        return _cell(style, value, "never" if key.endswith("_s") else "fails")

    return [
        [name, *(cell(k, style, getattr(c, k)) for c in columns)]
        for k, (name, style) in keys.items()
    ]


def _cell(style: str, value: float, otherwise: str) -> str:
    return style.format(value) if math.isfinite(value) else otherwise


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(len(row[i]) for row in rows if i < len(row)) for i in range(max(map(len, rows)))]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    ]
