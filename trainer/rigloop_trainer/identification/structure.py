"""Find what the readings leave out: unmeasured rates, and commands still on their way.

A delay is sought as one lag and its neighbours. Left free, scattered lags would stand in for
whatever else is missing, and under feedback they would pass the controller off as the plant.
"""

from functools import partial
from itertools import product
from typing import NamedTuple, TypeAlias

import numpy as np

from rigloop_protocol.common.arrays import Indices, Matrix
from rigloop_simulator.identified.model import Model
from rigloop_simulator.identified.terms import Source
from rigloop_trainer.identification.design_matrix import Design, integrator_taps
from rigloop_trainer.identification.library import Structure, measured_rate
from rigloop_trainer.identification.noise import Noise, squared_error, whitened
from rigloop_trainer.identification.series import MIN_ROWS, Series
from rigloop_trainer.parallel.threads import in_threads

Sent: TypeAlias = tuple[Source, ...]
MAX_DELAY = 600  # ticks
NEAR = 4  # Lags up to this, and this close to a path's best, are searched closely.
MAX_SPREAD = 4  # lags that one command's effect may be spread over
MAX_SCANNED = 3e7  # numbers, in the search for long delays


def reach_of(series: Series) -> int:
    """Return the longest delay that these logs could show."""
    episode = max(series.typical_length, 2 * int(np.median(series.since)))
    return min(MAX_DELAY, episode // 3, len(series) // 6)


def plausible_structures(series: Series, blank: Model) -> list[Structure]:
    """Return the structures that are worth fitting in full, simplest first."""
    now = tuple(Source("command", part) for part in range(len(series.sent)))
    plain = Structure((1,) * len(series.sensors), now)
    found, probe = [plain], plain._replace(sent=_pool(series, blank))
    if probe != plain and series.usable(2, list(probe.sent)).sum() >= 3 * MIN_ROWS:
        places = range(len(series.sensors))
        orders = tuple(in_threads(partial(_order, series, blank, probe), places))
        # Where one signal has inertia, a short log may hide that the others have it too.
        every = tuple(1 + (max(orders) > 1 and may_have_inertia(series, i)) for i in places)
        for each in dict.fromkeys([plain.orders, orders, every]):
            design = Design.of(series, blank, probe._replace(orders=each))
            scans = [_Scan.of(design, signal) for signal in _of_state(series)]
            found += [Structure(each, sent) for sent in _likely_lags(scans, probe.sent)]
    return [s._replace(linear=linear) for s in dict.fromkeys(found) for linear in (True, False)]


def _of_state(series: Series) -> list[int]:
    return [place for place in series.moving if place < series.task.reading_size]


def _pool(series: Series, blank: Model) -> Sent:
    """Return the short lags, and those near the best single lag of each path."""
    signals, parts = _of_state(series), range(len(series.sent))
    paths = max(1, len(signals)) * len(parts)
    reach = min(reach_of(series), max(24, int(MAX_SCANNED / len(series) / paths)))
    near = min(NEAR, reach, len(series) // 20)
    pool = {Source("command", part, lag) for part in parts for lag in range(near + 1)}
    found: dict[int, dict[int, Source]] = {signal: {} for signal in signals}
    # A strong path hides when a weak one acts, so several are sought again, each given the others.
    for again, part in product(range(min(2, len(parts))), parts) if reach > NEAR else ():
        lags = [Source("command", part, lag) for lag in range(reach + 1)]
        lagged = np.nan_to_num(series.columns(lags).T)
        for signal in signals:
            others = tuple(s for s in found[signal].values() if again and s.place != part)
            orders = (1, 2) if may_have_inertia(series, signal) else (1,)
            best = min(_best_lag(series, blank, signal, n, lagged, others) for n in orders)[1]
            found[signal][part] = lags[best]
            pool.update(lags[max(0, best - NEAR) : best + NEAR + 1] if best >= NEAR else ())
    return tuple(sorted(pool))


def _best_lag(
    series: Series, blank: Model, signal: int, order: int, lagged: Matrix, others: Sent
) -> tuple[float, int]:
    """Return the least deviance of a signal's equation with one of these lags, and that lag.

    Args:
        lagged: one part of the command at each lag, shape (ticks, lags).
        others: the other parts that the equation has, each at its lag.
    """
    orders = tuple(order if place == signal else 1 for place in range(len(series.sensors)))
    design = Design.of(series, blank, Structure(orders, others))
    ticks = np.flatnonzero(series.usable(2, list(others)))
    known = design.table(signal, ticks, np.arange(len(design.products)))
    lagged, lags, found = lagged[ticks], np.arange(lagged.shape[1]), []
    for ratio in (0, 10**1.5, 10**3, 10**4.5)[: 2 + order]:
        lower = Noise(ratio, integrator_taps(order)).factor(ticks)
        white, commands = whitened(lower, known), whitened(lower, lagged)
        basis = np.linalg.qr(white[:, :-1])[0]
        left = white[:, -1] - basis @ (basis.T @ white[:, -1])
        whole = np.einsum("ij,ij->j", commands, commands)
        new = whole - np.sum((basis.T @ commands) ** 2, axis=0) + 1e-9 * whole + 1e-300
        squares = np.maximum(left @ left - (left @ commands) ** 2 / new, 0)
        squares += 1e-9 * white[:, -1] @ white[:, -1] + 1e-300
        deviances = len(ticks) * np.log(squares) + 2 * np.log(lower[0]).sum()
        # One of many lags may seem to act by chance.
        deviances += 3 * np.log1p(lags) + (np.log(len(ticks)) + 0.01 * len(ticks)) * (lags > NEAR)
        found.append((deviances.min() + order * np.log(len(ticks)), int(deviances.argmin())))
    return min(found)


class _Scan(NamedTuple):
    """One signal's linear equation, ready to be solved with any choice of lags."""

    design: Design
    gram: Matrix
    place_of: dict[Source, int]

    @classmethod
    def of(cls, design: Design, signal: int) -> "_Scan":
        ticks, everything = design.ticks, np.arange(len(design.products))
        noise = design.regress(signal, ticks, everything).noise
        white = whitened(noise.factor(ticks), design.table(signal, ticks, everything))
        sent = design.structure.sent
        places = dict(zip(sent, everything[-len(sent) :].tolist(), strict=True))
        return cls(design, white.T @ white, places)

    def terms(self, sent: Sent) -> Indices:
        others = range(len(self.design.products) - len(self.place_of))
        return np.array([*others, *(self.place_of[source] for source in sent)])

    def deviance(self, sent: Sent) -> float:
        """Less is likelier. Each lag has a penalty, and a long one a higher penalty."""
        kept, rows = np.append(self.terms(sent), -1), len(self.design.ticks)
        penalty = np.log(rows) * len(kept) + 3 * np.log1p([source.lag for source in sent]).mean()
        return float(rows * np.log(squared_error(self.gram[kept][:, kept])[0]) + penalty)


def _order(series: Series, blank: Model, probe: Structure, signal: int) -> int:
    """Return 2 if a signal's last change tells of its next, beyond all else that is measured."""
    if not may_have_inertia(series, signal):
        return 1
    alone = tuple(1 + (place == signal) for place in range(len(series.sensors)))
    designs = [Design.of(series, blank, probe._replace(orders=o)) for o in (probe.orders, alone)]
    ticks, deviances = designs[1].ticks, []
    for design in designs:
        scan = _Scan.of(design, signal)
        terms = scan.terms(_likely_lags([scan], probe.sent, widest=2)[1])
        deviances.append(design.regress(signal, ticks, terms).deviance)
    return 1 + bool(deviances[0] - deviances[1] > 4 + np.log(len(ticks)))


def may_have_inertia(series: Series, signal: int) -> bool:
    """Return whether a signal of the state moves, and no other one there is its rate."""
    return signal in _of_state(series) and not measured_rate(series, signal)


def _likely_lags(scans: list[_Scan], pool: Sent, widest: int = MAX_SPREAD) -> list[Sent]:
    """Return each part's best lag, its best two in a row, more in a row, and each path's own."""

    def improved(sent: Sent, judges: list[_Scan], widen: bool) -> Sent:
        """Move each part's one lag, or add a neighbour to its lags, whichever is asked."""
        for part in sorted({source.place for source in pool}):
            own = [source.lag for source in sent if source.place == part]
            kept = sent if widen else tuple(source for source in sent if source.place != part)
            wanted = [s for s in pool if s.place == part]
            wanted = [s for s in wanted if not widen or s.lag in (min(own) - 1, max(own) + 1)]
            options = [sent, *((*kept, source) for source in wanted)]
            sent = min(options, key=lambda option: sum(scan.deviance(option) for scan in judges))
        return sent

    now = tuple(source for source in pool if not source.lag)
    found = [improved(now, scans, widen=False)]
    if len(now) > 1:  # The first parts were placed while the others were still wrong.
        found = [improved(found[0], scans, widen=False)]
    for _ in range(widest - 1):
        found.append(improved(found[-1], scans, widen=True))
    own = list(found[1])
    for scan in scans if len(scans) > 1 else ():
        single = improved(found[0], [scan], widen=False)
        own += single if scan.deviance(single) < scan.deviance(found[1]) else ()
    return [found[0], found[1], found[-1], tuple(dict.fromkeys(own))]
