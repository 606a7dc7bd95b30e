"""Find what the readings leave out: unmeasured rates, and commands still on their way.

A delay is sought as one lag and its neighbours. Left free, scattered lags would stand in for
whatever else is missing, and under feedback they would pass the controller off as the plant.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from rigloop_protocol.common.arrays import Indices, Matrix
from rigloop_trainer.identification.equations import Design
from rigloop_trainer.identification.noise import squared_error, whitened
from rigloop_trainer.identification.series import MIN_ROWS, Series
from rigloop_trainer.identification.terms import Structure, lags_in
from rigloop_trainer.parallel.threads import in_threads

MAX_DELAY = 24  # ticks
MAX_SPREAD = 4  # lags that one command's effect may be spread over
SAME = 0.97  # a correlation


def plausible_structures(series: Series) -> list[Structure]:
    """Return the structures that are worth fitting in full, simplest first."""
    plain = Structure((False,) * len(series.sensors))
    reach = min(MAX_DELAY, series.typical_length // 3, len(series) // 20)
    found = [plain]
    probe = plain._replace(lags=tuple(range(reach + 1)))
    if reach and series.usable(True, reach).sum() >= 3 * MIN_ROWS:
        orders = tuple(in_threads(partial(_has_inertia, series, probe), range(len(series.sensors))))
        # Where one signal has inertia, a short log may hide that the others have it too.
        every = tuple(any(orders) and _may_have_inertia(series, i) for i in range(len(orders)))
        for second_order in dict.fromkeys([plain.second_order, orders, every]):
            design = Design.for_each_signal(series, probe._replace(second_order=second_order))[0]
            scans = [_Scan.of(design, signal) for signal in range(series.task.reading_size)]
            found += [Structure(second_order, lags) for lags in _likely_lags(scans, reach)]
    return [s._replace(linear=linear) for s in dict.fromkeys(found) for linear in (True, False)]


class _Scan(NamedTuple):
    """One signal's linear equation, ready to be solved with any choice of lags."""

    design: Design
    ticks: Indices
    gram: Matrix
    lags: list[set[int]]  # of each term

    @classmethod
    def of(cls, design: Design, signal: int) -> "_Scan":
        ticks, everything = design.ticks, np.arange(len(design.names))
        noise = design.regress(signal, ticks, everything).noise
        white = whitened(noise.factor(ticks), design.table(signal, ticks, everything))
        return cls(design, ticks, white.T @ white, [lags_in([name]) for name in design.names])

    def terms(self, lags: tuple[int, ...]) -> Indices:
        return np.flatnonzero(list(map(set(lags).issuperset, self.lags)))

    def deviance(self, lags: tuple[int, ...]) -> float:
        """Less is likelier. Each lag has a price, and a long one a higher price."""
        kept = np.append(self.terms(lags), -1)
        price = np.log(len(self.ticks)) * len(kept) + 3 * np.log1p(max(lags))
        return float(len(self.ticks) * np.log(squared_error(self.gram[kept][:, kept])[0]) + price)


def _has_inertia(series: Series, probe: Structure, signal: int) -> bool:
    """Return whether a signal's last change tells of its next, beyond all else that is measured."""
    if not _may_have_inertia(series, signal):
        return False
    alone = tuple(index == signal for index in range(len(series.sensors)))
    scans = [
        _Scan.of(Design.for_each_signal(series, probe._replace(second_order=orders))[0], signal)
        for orders in (probe.second_order, alone)
    ]
    ticks, deviances = scans[1].ticks, []
    for scan in scans:
        terms = scan.terms(_likely_lags([scan], max(probe.lags))[1])
        deviances.append(scan.design.regress(signal, ticks, terms).deviance)
    return bool(deviances[0] - deviances[1] > 4 + np.log(len(ticks)))


def _may_have_inertia(series: Series, signal: int) -> bool:
    """Return whether a signal is in the state, and no other one there is its rate."""
    if signal >= series.task.reading_size:
        return False
    ticks = np.flatnonzero(series.usable(False, 0))
    others = np.delete(series.values[: series.task.reading_size], signal, axis=0)
    rows = np.vstack([series.changes[signal, ticks + 1], others[:, ticks] + others[:, ticks + 1]])
    with np.errstate(invalid="ignore", divide="ignore"):
        return len(rows) == 1 or not (np.abs(np.corrcoef(rows)[0, 1:]) > SAME).any()


def _likely_lags(scans: list[_Scan], reach: int) -> list[tuple[int, ...]]:
    """Return the best lag, the best two in a row, more in a row, and each signal's own best too."""

    def deviance(lags: tuple[int, ...]) -> float:
        return sum(scan.deviance(lags) for scan in scans)

    singles = [(lag,) for lag in range(reach + 1)]
    found: list[tuple[int, ...]] = [min(singles, key=deviance)]
    for _ in range(MAX_SPREAD - 1):
        lags = found[-1]
        wider = [(*lags, lag) for lag in (min(lags) - 1, max(lags) + 1) if 0 <= lag <= reach]
        found.append(min([lags, *wider], key=deviance))
    own = [min([found[1], *singles], key=scan.deviance)[0] for scan in scans]
    return [found[0], found[1], found[-1], tuple(dict.fromkeys([*found[1], *own]))]
