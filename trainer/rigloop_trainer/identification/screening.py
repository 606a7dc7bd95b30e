"""Choose among plausible structures by how well each predicts, over the horizon of control."""

from functools import partial

import numpy as np

from rigloop_protocol.common.arrays import Flags, Indices, Matrix
from rigloop_simulator.identified.model import Model
from rigloop_simulator.identified.terms import Source
from rigloop_trainer.identification.library import Structure, with_midway_angles
from rigloop_trainer.identification.prediction import a_few, errors_of, horizon_of, origins_in
from rigloop_trainer.identification.regression import Regressed, regress
from rigloop_trainer.identification.series import Series
from rigloop_trainer.identification.structure import plausible_structures
from rigloop_trainer.parallel.threads import in_threads

MAX_ROWS = 2500
FORGIVEN = 0.05  # of the predictions: one collision must not decide between structures.
TELLING = 0.5  # of the error of guessing no change
WORTHWHILE = 1.05  # A rate or a lag must cut the error by this factor,
NEGLIGIBLE = 0.05  # beyond this share of the error of guessing no change.


def best_structure(series: Series, blank: Model, held: Flags) -> Structure:
    """Fit each structure to some of what is not held out, and return the simplest good one."""
    known = series.only(~held)
    structures = plausible_structures(known, blank)
    fitted = partial(regress, known.sample(MAX_ROWS, pieces=6), blank)
    fits = in_threads(fitted, structures)
    sent = sorted({source for fit in fits for source in fit.model.sent})
    horizon, unseen = held_out_origins(series, held, sent)
    seen = a_few(origins_in(series, ~held, horizon, sent), horizon)

    def judged(horizon: int, fit: Regressed) -> list[float]:
        states = fit.estimates(series, hindsight=False)
        errors = partial(errors_of, fit.model, series, states, horizon=horizon, forgiven=FORGIVEN)
        return [errors(origins).share(series) for origins in (seen, unseen) if len(origins)]

    # Near an unstable equilibrium even the right model runs away, so none may be told apart.
    errors = np.array(in_threads(partial(judged, horizon), fits))
    if errors.mean(axis=1).min() > TELLING and horizon >= 8:
        sooner = np.array(in_threads(partial(judged, shorter := min(horizon // 4, 8)), fits))
        if sooner.mean(axis=1).min() < TELLING:
            horizon, errors = shorter, sooner
    best = structures[_simplest_good(structures, errors)]
    if best.linear or with_midway_angles(known, blank) == blank:
        return best
    # A real plant wants it, and a simulator that takes one Euler step does not.
    plain = structures[0]._replace(linear=False)
    more = [each._replace(midway=True) for each in dict.fromkeys([plain, best])]
    errors = np.vstack([errors, in_threads(lambda each: judged(horizon, fitted(each)), more)])
    return [*structures, *more][_simplest_good([*structures, *more], errors)]


def held_out_origins(series: Series, held: Flags, sent: list[Source]) -> tuple[int, Indices]:
    """Return the horizon, and held-out ticks to predict from; any ticks, if those are too few."""
    horizon = horizon_of(series, min((source.lag for source in sent), default=0))
    for wanted, settled in [(held, 2), (held, 1), (held | True, 1)]:
        for ahead in dict.fromkeys(max(1, horizon >> halved) for halved in range(11)):
            if len(origins := origins_in(series, wanted, ahead, sent, settled)):
                return ahead, a_few(origins, ahead)
    raise AssertionError("A model was fitted to these ticks.")


def _simplest_good(structures: list[Structure], errors: Matrix) -> int:
    """Return the structure with the least error for its size.

    Args:
        errors: one row a structure, with its error on the held-out part last.
    """
    parts = len(structures[0].sent)
    sizes = [
        (max(s.orders) > 1) + len(s.sent) / parts + 0.5 * any(source.lag for source in s.sent)
        for s in structures
    ]
    # Far outside the rest of a log every fit is useless, and how useless is mere chance.
    costs = errors.clip(max=max(1, errors[:, 0].min())).mean(axis=1) + NEGLIGIBLE
    costs *= WORTHWHILE ** np.array(sizes)
    linear = np.array([structure.linear for structure in structures])
    straight = np.argmin(np.where(linear, costs, np.inf))
    # Curves must prove themselves where they were not fitted, unless the log is plainly curved.
    proven = (errors[:, -1] < errors[straight, -1]) | (errors[:, 0] < errors[straight, 0] / 4)
    return int(np.argmin(np.where(linear | proven, costs, np.inf)))
