"""From a task and its logs to a model."""

import numpy as np
from msgspec.structs import replace

from rigloop_controller.report import Prediction
from rigloop_protocol.common.arrays import Flags, Indices, Matrix
from rigloop_protocol.program.clock import check_seed
from rigloop_protocol.program.compiler import compile_program
from rigloop_protocol.program.graph import as_value, inputs
from rigloop_protocol.program.runner import run_on_columns
from rigloop_protocol.task.outcome import fails
from rigloop_protocol.task.schema import Task
from rigloop_simulator.identified.model import FORMAT, Model
from rigloop_simulator.identified.terms import Scale, Sensor, Source
from rigloop_trainer.data.recording import Recording
from rigloop_trainer.data.rereading import for_task
from rigloop_trainer.data.transitions import Transitions
from rigloop_trainer.identification import fitting
from rigloop_trainer.identification.bumpers import with_hard_stops
from rigloop_trainer.identification.diagnosis import diagnose, without_runaways
from rigloop_trainer.identification.ensemble import ensemble_of
from rigloop_trainer.identification.findings import EXCITE, Cause, Finding
from rigloop_trainer.identification.library import with_longer_reach
from rigloop_trainer.identification.objectives import states_for
from rigloop_trainer.identification.prediction import Errors, FreeRuns, apart, errors_of
from rigloop_trainer.identification.result import Identification
from rigloop_trainer.identification.screening import held_out_origins
from rigloop_trainer.identification.series import MIN_ROWS, Series, recordings_of, series_of
from rigloop_trainer.parallel.blas import one_blas_thread

MAX_ROWS = 100_000
EXACT = 0.01  # of the error of guessing no change
MAX_STARTS = 256
MAX_LABELS = 64
PICTURED = 400  # ticks


def identify(task: Task, data: Transitions, seed: int = 0) -> Identification:
    """Fit a model. Whatever stands against it is among the findings, and is not raised."""
    check_seed(seed)
    data = for_task(task, data)
    if reason := _why_unfittable(task, data):
        return _unfitted(task, Cause.UNFITTABLE, f"no plant can be fitted: {reason}")
    recordings = recordings_of(task, data) if len(data) else []
    if reason := _why_too_few(task, recordings):
        return _unfitted(task, Cause.TOO_FEW_ROWS, reason)
    logged = series_of(task, recordings)
    whole = with_hard_stops(logged.sample(MAX_ROWS, pieces=50))
    now = [Source("command", part) for part in range(len(whole.sent))]
    if (usable := whole.usable(1, now)).sum() < 1.5 * MIN_ROWS:
        words = f"{usable.sum()} transitions are too few to fit a plant to. Log a few hundred."
        return _unfitted(task, Cause.TOO_FEW_ROWS, words)
    if min(whole.moving, default=task.reading_size) >= task.reading_size:
        words = f"the log cannot support a controller: no signal of the state moves. {EXCITE}"
        return _unfitted(task, Cause.NO_EFFECT, words)
    with one_blas_thread():
        return _identified(whole, _beginnings(logged), np.random.default_rng(seed))


def _identified(whole: Series, early: Series, random: np.random.Generator) -> Identification:
    validated, final, uncertainty = fitting.fit(whole, random)
    series = whole.sample(fitting.MAX_ROWS, pieces=10)
    unseen = whole.only(fitting.held_out(whole)) if len(whole) > len(series) else whole
    unseen = unseen.sample(fitting.MAX_ROWS, pieces=4)
    held = fitting.held_out(unseen) | (len(whole) > len(series))
    horizon, origins = held_out_origins(unseen, held, validated.model.sent)
    filtered = validated.estimates(unseen, False)
    errors = errors_of(validated.model, unseen, filtered, origins, horizon)
    predictions = _predictions(validated.model, unseen, filtered, origins, horizon, errors)

    estimates = final.estimates(series, True)
    findings = list(diagnose(series, final.model, uncertainty, estimates, errors))
    model = ensemble_of(series, final.model, uncertainty, random)
    if errors.share(unseen) < EXACT:
        model = with_longer_reach(model)
    states = _whole_states(model, series, final.model, estimates)
    model = without_runaways(series, model, states[: len(model.moving)])
    model = replace(model, starts=_starts(model, early, final).T.tolist())
    sound = series.usable(1, []) | (series.sound & np.roll(series.sound, 1) & ~series.starts)
    states = states[:, sound & np.isfinite(states).all(axis=0)]
    return Identification(whole.task, model, states, horizon, predictions, findings)


def _whole_states(model: Model, series: Series, best: Model, estimates: Matrix) -> Matrix:
    """Return the ensemble's `variables`, from the estimates of its best member."""
    moving = states_for(model, series, dict(zip(best.moving, estimates, strict=True)))
    line = [variable.source for variable in model.variables[len(moving) :]]
    return np.vstack([moving, series.columns(line)])


def _beginnings(series: Series) -> Series:
    """Return the first ticks of episodes from all over the logs."""
    if len(series) <= fitting.MAX_ROWS:
        return series
    episodes = np.cumsum(series.starts) - 1
    stride = episodes[-1] // MAX_STARTS + 1
    early = series.since < fitting.MAX_ROWS // (episodes[-1] // stride + 1)
    return series.only(early & (episodes % stride == 0))


def _starts(model: Model, series: Series, best: fitting.Estimated) -> Matrix:
    """Return the states in which the episodes began, unless they began failed."""
    task = series.task
    states = _whole_states(model, series, best.model, best.estimates(series, True))
    row = inputs(len(task.measured))
    signals = dict.fromkeys([*task.signals, *task.reference], as_value(0))
    signals |= dict(zip(task.measured, row, strict=True))
    failing = compile_program(row, [fails(task, signals)])
    failed = run_on_columns(failing, states[: len(row)])[0] != 0
    usable = series.sound & np.isfinite(states).all(axis=0)
    begins = (series.since == 0) & series.usable(1, [])
    for wanted in (begins & usable & ~failed, usable & ~failed, usable, series.starts):
        if len(ticks := np.flatnonzero(wanted)):
            break
    return np.nan_to_num(states[:, ticks[:: len(ticks) // MAX_STARTS + 1]])


def _predictions(
    model: Model, series: Series, states: Matrix, origins: Indices, horizon: int, errors: Errors
) -> dict[str, Prediction]:
    """Return each signal's errors, and a few predictions end to end for a picture."""
    shown = apart(origins, horizon)[: -(-PICTURED // horizon)]
    runs = FreeRuns(model, series, states, shown, horizon)
    logged = series.values[:, runs.ticks]
    predicted = logged - runs.errors(np.array(model.weights()).reshape(-1, 1))[:, :, 0]

    def rounded(path: Matrix) -> list[float]:
        return [float(f"{value:.8g}") for value in np.nan_to_num(path).clip(-1e100, 1e100)]

    return {
        name: Prediction(
            float(np.nan_to_num(errors.predicted[place], nan=1e300, posinf=1e300)),
            float(errors.unchanged[place]),
            rounded(logged[place]),
            rounded(predicted[place]),
        )
        for place, name in enumerate(series.task.measured)
    }


def _why_unfittable(task: Task, data: Transitions) -> str:
    if not data.recordings and (missing := [n for n in task.measured if n not in task.state]):
        return f"these arrays lack the task's extra signals ({', '.join(missing)})."
    sample = data.sample(10_000)[:]
    states, in_units = sample.states, any(s.unit or s.scale for s in task.state.values())
    if in_units or not len(states) or task.action.values is None or (states % 1).any():
        return ""
    few = all(len(np.unique(column)) <= MAX_LABELS for column in states.T)
    # A coarse sensor of a real plant moves smoothly or seldom. A label hops on most ticks.
    hops = np.mean((states != sample.next_states).any(axis=1)) > 0.2
    return "every signal is a label or a small count, as a chain's state is." * bool(few and hops)


def _why_too_few(task: Task, recordings: list[Recording]) -> str:
    if not recordings:
        return "there are no transitions to fit a plant to. Log a few hundred."
    finite = np.hstack([np.isfinite(recording.rows) for recording in recordings])
    complete: Flags = np.all(finite, axis=0)
    if complete.all() or np.sum(complete[1:] & complete[:-1]) >= MIN_ROWS:
        return ""
    worst = int(finite.sum(axis=1).argmin())
    return (
        f'a plant cannot be fitted, since "{list(task.measured)[worst]}" has a reading on only '
        f"{finite[worst].sum():,} of {len(complete):,} ticks. Log it on every tick, or take it "
        "out of the task."
    )


def _unfitted(task: Task, cause: Cause, words: str) -> Identification:
    sensors, state = [Sensor(name) for name in task.measured], [0.0] * len(task.measured)
    scales = [
        Scale(Source("command", part), (low + high) / 2, (high - low) / 2 or 1, -1, 1)
        for part, (low, high) in enumerate(task.action.ranges)
    ]
    model = Model(FORMAT, sensors, list(task.action.names), [], scales, [], [], [state])
    return Identification(task, model, np.array([state]).T, 1, {}, [Finding(cause, words)])
