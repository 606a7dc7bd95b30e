"""The usual ways to identify a record. Each takes the orders that run best on the last quarter of
the training record, and is then fitted to all of it."""

from functools import partial
from itertools import product

import numpy as np
from scipy.optimize import least_squares
from scipy.signal import lfilter, lfiltic

MAX_VALIDATED = 5000  # rows


def chosen(fit, settings, u, y, window):
    split = len(u) * 3 // 4

    def error(setting):
        later, true = u[split:][:MAX_VALIDATED], y[split:][:MAX_VALIDATED]
        with np.errstate(all="ignore"):
            path = fit(u[:split], y[:split], setting)(later, true[:window])
            return np.nan_to_num(np.mean((path - true)[window:] ** 2), nan=np.inf)

    return fit(u, y, min(settings, key=error))


def linear_run(weights, u, first):
    """y[k] = Σ a y[k − i] + Σ b u[k − i] + c, from the given first outputs on."""
    order, known = len(weights) // 2, len(first)
    poles = np.append(1, -weights[:order])
    driven = lfilter(np.append(0, weights[order:-1]), 1, u) + weights[-1]
    state = lfiltic([1], poles, first[::-1])
    return np.append(first, lfilter([1], poles, driven[known:], zi=state)[0])


def arx_weights(u, y, order):
    past = [x[order - lag : -lag] for x in (y, u) for lag in range(1, order + 1)]
    return np.linalg.lstsq(np.column_stack([*past, np.ones(len(y) - order)]), y[order:])[0]


def arx(u, y, order):
    return partial(linear_run, arx_weights(u, y, order))


def output_error(u, y, order):
    def errors(weights):
        return np.nan_to_num(linear_run(weights, u, y[:20]) - y).clip(-1e6, 1e6)

    with np.errstate(all="ignore"):
        found = least_squares(errors, arx_weights(u, y, order), x_scale="jac", max_nfev=60)
    return partial(linear_run, found.x)


def narx(u, y, setting):
    from sysidentpy.basis_function import Polynomial
    from sysidentpy.model_structure_selection import FROLS
    from sysidentpy.parameter_estimation import LeastSquares

    degree, lags, terms = setting
    options = {"order_selection": False, "n_terms": terms, "estimator": LeastSquares()}
    model = FROLS(ylag=lags, xlag=lags, basis_function=Polynomial(degree), **options)
    model.fit(X=u[:, None], y=y[:, None])

    def run(u, first):
        skipped = len(first) - model.max_lag
        path = model.predict(X=u[skipped:, None], y=first[skipped:, None])
        return np.append(first[:skipped], path)

    return run


METHODS = {
    "ARX": partial(chosen, arx, range(1, 21)),
    "output error": partial(chosen, output_error, range(1, 9)),
    "SysIdentPy": partial(
        chosen, narx, [*product([2], [2, 5, 8], [8, 15]), *product([3], [2, 4], [8, 15, 25])]
    ),
}
