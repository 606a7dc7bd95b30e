"""A model in its user's hands: simulated and linearised in the units that the task declares."""

from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike

from rigloop_protocol.common.arrays import Matrix, Vector
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.program.compiler import compile_program
from rigloop_protocol.program.graph import inputs
from rigloop_protocol.program.runner import Runner
from rigloop_protocol.task.schema import Task
from rigloop_simulator.identified.model import Model
from rigloop_trainer.identification.kalman import KalmanFilter
from rigloop_trainer.identification.series import Series, conversions


def best_member(model: Model) -> Model:
    """Return the best fit by itself, with no state that only other members need."""
    return without_idle_rates(model.with_weights(model.weight_of()))


def without_idle_rates(model: Model) -> Model:
    used = (source for term in model.terms for source in (term.target, *term.sources("rate")))
    return replace(model, rates=sorted({source.place for source in used if source.role == "rate"}))


def free_run(task: Task, model: Model, commands: ArrayLike, readings: ArrayLike) -> Matrix:
    """Return the readings on every row: the filter's, while they are given, and then predicted."""
    sent = as_rows("commands", commands, model.commands)
    given = as_rows("readings", readings, list(task.measured))
    if not 0 < len(given) <= len(sent):
        raise InputError(
            f"there are {len(given):,} rows of readings for {len(sent):,} of commands. Give the "
            "readings of the first row, or of the first few."
        )
    scales, offsets = conversions(task)
    values = np.pad(given.T * scales + offsets, [(0, 0), (0, len(sent) - len(given))])
    rows, model = np.arange(len(sent)), best_member(model)
    series = Series(task, model.sensors, values, rows == 0, rows < len(given), rows, rows, sent.T)
    states = KalmanFilter(model, series).estimates(hindsight=False)
    for source, slack in zip(model.moving, states, strict=True):
        if source.role == "gap":
            states[source.place] += slack
    path: Matrix = ((states[: len(values)] - offsets) / scales).T
    return path


def operating_point(model: Model, signals: Vector, command: Vector | None) -> tuple[Vector, Vector]:
    """Return the state at rest with these signals, and the command that comes nearest to holding
    it, by Gauss-Newton, unless one is given."""
    count, parts = len(signals), len(model.commands)
    u = inputs(parts)
    state = model.at_rest(signals.tolist(), u)
    after = model.advance(state, u, model.weights(), None)[:count]
    run = Runner(compile_program(u, [*state, *after]))
    scales = [scale for scale in model.scales if scale.source.role == "command"]
    low, high = np.transpose([np.multiply([s.low, s.high], s.spread) + s.centre for s in scales])
    units = [scale.spread for scale in model.scales if scale.source.role == "rate"]
    held, nudges = (low + high) / 2 if command is None else command, 1e-4 * (high - low) + 1e-12

    def drift(at: Vector) -> Vector:
        return np.asarray((run(*at)[-count:] - signals) / (units if len(units) == count else 1))

    for _ in range(3 if command is None else 0):
        slopes = np.transpose([drift(held + row) - drift(held) for row in np.diag(nudges)]) / nudges
        held = np.clip(held - np.linalg.lstsq(slopes, drift(held), rcond=1e-6)[0], low, high)
    return np.array(run(*held)[:-count]), held


def as_row(what: str, row: Any, names: list[str]) -> Vector:
    if len(rows := as_rows(f"{what}s", row, names)) != 1:
        raise InputError(f"there are {len(rows):,} {what}s. Give one, of: {', '.join(names)}.")
    return np.asarray(rows[0])


def as_rows(what: str, table: Any, names: list[str]) -> Matrix:
    """Return finite numbers with a column for each name. A data frame is read by its headings."""
    wanted = f"Give a row for each tick, and a column for each of: {', '.join(names)}."
    try:
        cells = np.transpose([table[n] for n in names]) if hasattr(table, "columns") else table
        rows = np.array(cells, np.float64, ndmin=1)
    except Exception:  # Each library of frames has its own error for a missing column.
        raise InputError(f"the {what} are not a table of those numbers. {wanted}") from None
    if rows.ndim == 1:
        rows = rows[:, None] if len(names) == 1 else rows[None]
    if rows.shape[1:] != (len(names),):
        raise InputError(f"the {what} have the shape {rows.shape}. {wanted}")
    if not np.isfinite(rows).all():
        row = np.argwhere(~np.isfinite(rows))[0, 0]
        raise InputError(f"row {row} of the {what} is not finite. Give a number in each place.")
    return rows
