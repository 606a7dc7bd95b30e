"""Judge a fitted model: whether it can be believed, and what its log leaves open."""

import dataclasses
from collections.abc import Iterator
from itertools import product

import numpy as np
from msgspec.structs import replace

from rigloop_protocol.common.arrays import Flags, Matrix
from rigloop_simulator.identified.actuators import gain_terms
from rigloop_simulator.identified.model import Model
from rigloop_simulator.identified.terms import Source, Term
from rigloop_trainer.identification.candidates import structure_of
from rigloop_trainer.identification.ensemble import MAX_RIVALS, Uncertainty
from rigloop_trainer.identification.feedback import CLOSED_LOOP, feedback_share
from rigloop_trainer.identification.findings import EXCITE, Cause, Finding
from rigloop_trainer.identification.prediction import Errors, FreeRuns, apart, origins_in
from rigloop_trainer.identification.series import Series
from rigloop_trainer.identification.structure import reach_of

USELESS = 0.97  # of the error of guessing no change
CERTAIN = 12.0  # χ², beyond what the best of so many lags gets by chance
OPEN_LOOP = 0.01  # of a command's news, which the readings foretell
DROWNED = 0.9  # of it too
AT_REST = 0.1  # of a signal's spread
LASTING = 0.1  # of a command's effects, what must be left once all have acted
UNSURE = 0.1  # a standard error, as a share of the command's effect
RUNAWAY = 100.0  # times the logged range
STRAY = 10.0  # the same, for one member
MAX_RUNS = 50
MAX_RUN = 1000  # ticks
_REFUSAL = "the log cannot support a controller: "


def diagnose(
    series: Series, model: Model, uncertainty: Uncertainty, states: Matrix, errors: Errors
) -> Iterator[Finding]:
    """Yield the findings on the best fit, the fatal ones first."""
    names, feedback = model.commands, feedback_share(series)
    closed = feedback > CLOSED_LOOP
    chance = CERTAIN + 2 * np.log((1 + reach_of(series)) * len(series.moving))
    effects = [_effect(series, model, uncertainty.cholesky, part) for part in range(len(names))]
    if max(effects) < chance or (closed and not _lasts(model, uncertainty.cholesky)):
        words = f"no signal answers the command ({', '.join(names)}) by more than chance. "
        more = "A controller seems to have chosen the commands: add more dither to them."
        yield Finding(Cause.NO_EFFECT, _REFUSAL + words + (more if closed else EXCITE))
        return
    of_state = [place for place in series.moving if place < series.task.reading_size]
    # The end of a step test is at rest, and then no guess is better than no change.
    shares = [
        errors.shares[i] for i in of_state if errors.unchanged[i] > AT_REST * series.spreads[i]
    ]
    # Any feedback at all may be what kept an unstable plant within bounds.
    wild = feedback < OPEN_LOOP and _runs_away(series, model, states, RUNAWAY)[0]
    if wild or max(shares, default=0) > RUNAWAY:
        words = (
            "under the logged commands, the fitted plant runs away where the real one did not. "
            "Log for longer, and any signal that the state lacks."
        )
        yield Finding(Cause.DIVERGES, _REFUSAL + words)
    elif not closed and len(shares) == len(of_state) and min(shares) > USELESS:
        words = (
            "on the part held out, the fitted plant predicts no better than guessing that nothing "
            f"changes. {EXCITE} Log for longer, and any signal that the state lacks."
        )
        yield Finding(Cause.NO_BETTER_THAN_PERSISTENCE, _REFUSAL + words)
    for name, effect in zip(names, effects, strict=True):
        if effect < chance:
            words = (
                f'No signal answers the command "{name}" in this log. Vary it more, or remove it.'
            )
            yield Finding(Cause.IDLE_PART, words)
        elif closed and (effect**-0.5 > UNSURE or feedback > DROWNED):
            # With hardly any dither, a wrong delay fits as well, and looks just as certain.
            times = max(2 * effect**-0.5 / UNSURE, (feedback / max(1 - feedback, 1e-4)) ** 0.5)
            words = (
                f'A controller chose "{name}", and the dither is too small to tell its effect from '
                f"the controller's. Log again with about {np.ceil(times):.0f} times as much dither."
            )
            yield Finding(Cause.SMALL_DITHER, words)
    for name, sent in zip(names, series.sent, strict=True):
        if np.count_nonzero(np.nan_to_num(np.diff(sent))) == 1:
            words = (
                f'One step of "{name}" cannot show whether the plant answers other sizes, or the '
                "other way, alike. Steps up and down, of several sizes, would."
            )
            yield Finding(Cause.UNSETTLED, words)
    told = (_unsettled(series, model, rival) for rival in uncertainty.rivals[:MAX_RIVALS])
    yield from (Finding(Cause.UNSETTLED, words) for words in dict.fromkeys(told) if words)


def _effect(series: Series, model: Model, cholesky: Matrix, part: int) -> float:
    """Return Wald's χ² for all that one part of the command does to the state, less its mean."""
    rows = [
        row
        for row, term in enumerate(model.terms)
        if Source("command", part) in [factor.source.scaled_as for factor in term.factors]
        and term.target.role != "lagged"
        and (term.effect == "activation" or term.target.place < series.task.reading_size)
    ]
    sizes = np.linalg.norm(cholesky[rows], axis=1) + 1e-300
    weights = np.array(model.weights())[rows] / sizes
    factor = cholesky[rows] / sizes[:, None]
    covariance = factor @ factor.T + 1e-9 * np.eye(len(rows))
    return float(
        weights.clip(-1e9, 1e9) @ np.linalg.solve(covariance, weights.clip(-1e9, 1e9))
    ) - len(rows)


def _lasts(model: Model, cholesky: Matrix) -> bool:
    """Return whether a command leaves any effect. Under feedback, vibration mimics a brief one."""
    weight, paths = model.weight_of(), product(model.moving[: len(model.sensors)], model.sent)
    for terms in filter(None, (gain_terms(weight, signal, sent.place) for signal, sent in paths)):
        gains = np.array([weight[term] for term in terms])
        error = np.linalg.norm(cholesky[[model.terms.index(term) for term in terms]].sum(axis=0))
        if abs(gains.sum()) > min(LASTING * np.abs(gains).sum(), 10 * error):
            return True
    return not any(len(term.factors) == 1 and term.sources("command") for term in weight)


def without_runaways(series: Series, model: Model, states: Matrix) -> Model:
    """Return the ensemble with each member that the log rules out moved back to the best fit.

    A standard error can take a slow pole past 1. If no controller ran, the plant's was not.
    """
    ensemble = np.array(model.ensemble)
    drawn = np.array([not term.is_noise for term in model.terms])
    if not len(ensemble) or feedback_share(series) > OPEN_LOOP:
        return model
    if series.task.episode.fails_when is None:  # No episode was cut short for running away.
        joined = np.arange(len(series)) == 0
        series = dataclasses.replace(series, starts=joined, sent=np.nan_to_num(series.sent))
    for kept in (0.5, 0.0):
        wild = _runs_away(series, model, states, STRAY)
        if wild[0] or not wild.any():
            break
        ensemble = np.where(
            np.outer(drawn, wild), kept * ensemble + (1 - kept) * ensemble[:, :1], ensemble
        )
        model = replace(model, ensemble=ensemble.tolist())
    return model


def _runs_away(series: Series, model: Model, states: Matrix, ranges: float) -> Flags:
    """Return which members often stray by so many logged ranges, in runs as long as episodes."""
    length = max(1, min(MAX_RUN, series.typical_length * 3 // 4))
    origins = origins_in(series, np.isfinite(states.sum(axis=0)), length, model.sent)
    if not len(origins):
        return np.zeros(model.members, np.bool_)
    runs = FreeRuns(model, series, states, apart(origins, length // 2 + 1)[:MAX_RUNS], length)
    errors = runs.errors(np.array(model.ensemble))[series.moving, length - 1 :: length]
    limits = ranges * np.ptp(series.values[series.moving], axis=1)[:, None, None]
    return np.asarray(np.mean(~np.all(np.abs(errors) < limits, axis=0), axis=0) > 0.2)


def _unsettled(series: Series, best: Model, rival: Model) -> str:
    """Say how a rival differs, and which experiment would tell the two apart."""
    if structure_of(rival).orders != structure_of(best).orders:
        return (
            "The log cannot settle whether the plant has one more lag or mode. Commands that are "
            "larger, and held for both short and long times, would."
        )
    for name, one, other in zip(best.commands, best.delays, rival.delays, strict=True):
        if one != other:
            return (
                f'The log cannot settle the delay of "{name}": it may be a tick more or less than '
                f"{one}. Large steps of it, a few ticks apart, would."
            )
    for part, name in enumerate(best.commands):
        scale, action = best.scale_of[Source("command", part)], series.task.action
        width = rival.weight_of().get(Term("dead_zone", scale.source), 0.0)
        continuous = action.values is None or action.smooth
        if (
            continuous
            and width > 0.02 * scale.spread
            and Term("dead_zone", scale.source) not in best.terms
        ):
            return (
                f'The log cannot rule out a dead zone of ±{width:.2g} in "{name}". Small commands, '
                "each held for a while, would."
            )
    return ""
