"""Automatic training on three real logs: python benchmarks/automatic/real.py FOLDER

The last fifth of each log is kept from training altogether. It is predicted by the fitted plant,
by "no change", and by least-squares linear fits.
"""

import sys
from pathlib import Path

import cases
import numpy as np

import rigloop
from rigloop_protocol.common.validation import read_toml
from rigloop_trainer.data.conversion import transitions_from
from rigloop_trainer.identification import identify
from rigloop_trainer.identification.series import conversions, series_of

ORDERS = (1, 2, 3)


def linear_paths(series, known, order, origins, horizon):
    """Predict from the last `order` readings and commands: shape (signals, horizon, origins)."""

    def causes(readings, ticks):
        commands = [series.sent[:, ticks - lag] for lag in range(order)]
        return np.vstack([*readings, *commands, np.ones(len(ticks))])

    ticks = np.arange(order, known - 1)
    past = causes([series.values[:, ticks - lag] for lag in range(order)], ticks)
    slopes = np.linalg.lstsq(past.T, series.values[:, ticks + 1].T, rcond=None)[0].T
    path = [series.values[:, origins - lag] for lag in range(order)]
    for ahead in range(horizon):
        path.insert(0, slopes @ causes(path[:order], origins + ahead))
    return np.stack(path[horizon - 1 :: -1], axis=1)


def model_paths(fitted, recording, origins):
    """Predict from all the readings up to each origin: shape (signals, horizon, origins)."""
    commands, readings, ahead = (
        np.nan_to_num(recording.commands.T),
        recording.rows.T,
        fitted.horizon,
    )
    paths = [
        fitted.simulate(commands[: o + ahead + 1], readings[: o + 1])[-ahead:] for o in origins
    ]
    return np.transpose(paths)


def errors(task, data):
    """Return the horizon, and each guess's error in each signal."""
    series = series_of(task, data.recordings)
    known = len(series) * 4 // 5
    fitted = identify(task, transitions_from(task, data.recordings[0][:known]))
    origins = np.arange(known, len(series) - fitted.horizon)[::10]
    logged = series.values[:, origins + np.arange(1, fitted.horizon + 1)[:, None]]
    guesses = [model_paths(fitted, data.recordings[0], origins), series.values[:, None, origins]]
    guesses += [linear_paths(series, known, order, origins, fitted.horizon) for order in ORDERS]
    scales, offsets = conversions(task)[..., None]
    guesses[0] = guesses[0] * scales + offsets
    return fitted.horizon, [np.sqrt(np.mean((g - logged) ** 2, axis=(1, 2))) for g in guesses]


cases.heading(
    "Log", "Holds", "Ticks ahead", "Fitted", "No change", "Linear, order 1", "Order 2", "Order 3"
)
for name, tables in read_toml(cases.HERE / "real.toml", "file").items():
    log = tables.pop("log")
    task = cases.task_of(name, tables)
    data = rigloop.read_logs(task, Path(sys.argv[1], log["file"]))
    try:
        policy = rigloop.train(task, data)
    except (rigloop.InputError, rigloop.RunError) as error:
        print(f"\n{log['label']} is refused: {error}")
        continue
    horizon, by_guess = errors(task, data)
    cells = [", ".join(f"{e / log.get('unit', 1):.3g}" for e in each) for each in by_guess]
    cases.row(log["label"], f"{rigloop.evaluate(policy).success_rate:.0%}", horizon, *cells)
