"""Find what the readings leave out: unmeasured rates, and commands still on their way."""

from collections import Counter

import numpy as np

from rigloop_trainer.fitting.equations import Design, fit_signal
from rigloop_trainer.fitting.series import Series
from rigloop_trainer.fitting.terms import Structure, lags_in

MAX_DELAY = 24  # ticks
MIN_ROWS = 12


def plausible_structures(series: Series) -> list[Structure]:
    """Return the structures that are worth fitting in full, simplest first."""
    plain = Structure((False,) * len(series.sensors))
    reach = min(MAX_DELAY, series.typical_length // 3, len(series) // 20)
    found = [plain]
    if reach and series.usable(True, reach).sum() >= 3 * MIN_ROWS:
        probe = plain._replace(lags=tuple(range(reach + 1)))
        orders = tuple(_has_inertia(series, probe, signal) for signal in range(len(series.sensors)))
        for second_order in dict.fromkeys([plain.second_order, orders]):
            lags = _acting_lags(series, probe._replace(second_order=second_order))
            found += [Structure(second_order, lags[:1]), Structure(second_order, lags)]
    return [s._replace(linear=linear) for s in dict.fromkeys(found) for linear in (True, False)]


def _has_inertia(series: Series, probe: Structure, signal: int) -> bool:
    """Return whether a signal's last change tells much of its next, beyond all else measured."""
    if signal >= series.task.reading_size:
        return False
    alone = tuple(index == signal for index in range(len(series.sensors)))
    designs = [
        Design.for_each_signal(series, probe._replace(second_order=orders))[signal]
        for orders in (probe.second_order, alone)
    ]
    ticks = designs[1].ticks(signal)
    if len(ticks) < MIN_ROWS:
        return False
    without, within = (d.regress(signal, ticks, np.arange(len(d.names))).deviance for d in designs)
    return bool(without - within > 10 + 3 * np.log(len(ticks)))


def _acting_lags(series: Series, probe: Structure) -> tuple[int, ...]:
    """Return the ages of the commands that move the plant, strongest first."""
    design = Design.for_each_signal(series, probe)[0]
    strength: Counter[int] = Counter()
    for signal in range(series.task.reading_size):
        fit = fit_signal(design, signal)
        sureness = np.abs(fit.weights) / np.maximum(np.linalg.norm(fit.root, axis=1), 1e-300)
        for name, sure in zip(fit.names, sureness, strict=True):
            strength.update(dict.fromkeys(lags_in([name]), sure))
    ranked = strength.most_common()
    return tuple(lag for lag, sure in ranked if sure > 0.05 * ranked[0][1]) or (0,)
