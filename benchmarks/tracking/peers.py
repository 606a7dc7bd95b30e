"""The usual ways: a PID tuned by SIMC from the log, and the best one that a search can find.

Neither uses any of rigloop. A PID here has a row for each loop: kp, ki, kd, a filter for kd,
the set point's weight b, and the tracking time of its anti-wind-up, where 0 means clamping.
"""

from functools import cache, partial
from itertools import product

import numba
import numpy as np
from course import CALM, loads_of, references_of, score_of
from scipy.optimize import differential_evolution, least_squares
from scipy.signal import lfilter


@numba.njit
def _closed_loop(advance, sense, options, x, line, limits, period, wiring, pid, course, gain, out):
    (signals, mixes, trim), (references, loads, noise), (errors, commands) = wiring, course, out
    loops, count, quiet = len(pid), references.shape[1], np.zeros(8)
    integral, rate, last, aim = np.zeros(loops), np.zeros(loops), np.zeros(loops), np.zeros(loops)
    asked, u, error = np.zeros(len(trim)), np.zeros(len(trim)), np.zeros(loops)
    for tick in range(len(references)):
        reading, true = sense(x, noise[tick, 0], options), sense(x, quiet, options)
        asked[:] = trim
        for i in range(loops):
            y, r = reading[signals[i]], references[tick, i] if i < count else 0.0
            if tick == 0:
                last[i], aim[i] = y, y if i < count else 0.0
            rate[i] = (pid[i, 3] * rate[i] + y - last[i]) / (pid[i, 3] + period)
            integral[i] += pid[i, 0] * (pid[i, 4] - 1) * (r - aim[i])
            last[i], aim[i], error[i] = y, r, r - y
            own = (pid[i, 0] + pid[i, 1] * period) * error[i] + integral[i] - pid[i, 2] * rate[i]
            for part in range(len(u)):
                asked[part] += mixes[i, part] * own
        for part in range(len(u)):
            commands[tick, part] = min(max(asked[part], limits[part, 0]), limits[part, 1])
            driven = trim[part] + gain * (commands[tick, part] - trim[part])
            line[tick % len(line), part] = min(max(driven, limits[part, 0]), limits[part, 1])
            u[part] = line[(tick + 1) % len(line), part]
        for i in range(count):
            cut = 0.0
            for part in range(len(u)):
                cut += mixes[i, part] * (commands[tick, part] - asked[part])
            if pid[i, 5] > 0 or cut * pid[i, 1] * error[i] >= 0:
                integral[i] += pid[i, 1] * period * error[i]
            if pid[i, 5] > 0:
                integral[i] += cut * period / pid[i, 5]
            errors[tick, i] = true[signals[i]] - references[tick, i]
            if not abs(errors[tick, i]) < 1e4:
                return
        advance(x, u, loads[tick], noise[tick, 1], options)


@cache
def _compiled(kind):
    return numba.njit(kind.advance), numba.njit(kind.sense)


def pid_runner(case):
    """Return `run(pid, seed, gain, late)`, which meets the same noise as `run_policy`."""
    rig, references, loads = case.rig(), references_of(case), loads_of(case)
    signals, mixes, _ = zip(*case.loops, strict=True)
    wiring = np.array(signals), np.array(mixes, float), np.array(case.trim, float)

    @cache
    def drawn(seed):
        random = np.random.default_rng(seed)
        return np.array(rig.start(random), float), random.standard_normal((len(loads), 2, 8))

    def run(pid, seed, gain, late):
        (x, noise), line = drawn(seed), np.tile(np.array(rig.idle), (rig.delay + late + 1, 1))
        out = references * np.nan, np.full((len(loads), len(case.trim)), np.nan)
        plant = np.array(rig.options, float), x.copy(), line, np.array(rig.limits), rig.period
        _closed_loop(
            *_compiled(type(rig)), *plant, wiring, pid, (references, loads, noise), gain, out
        )
        return out

    return run


def simc(case, log, commands):
    """Return Skogestad's (2003) rules for each loop, or None for a rig that is unstable.

    Each is for k e^(−θs) / ((τ₁s + 1)(τ₂s + 1)), fitted by output error. The closed loop's time
    constant is θ, as he advises, or doubled until the command is calm and the loop robust.
    """
    if case.loops[0].guess:
        return None
    rig, models = case.rig(), []
    for signal, mix, _ in case.loops:
        driven = commands @ mix
        others = [commands @ each.mix for each in case.loops if each.mix != mix]
        models.append(_fitted(log[rig.columns[signal]], driven, others, rig.delay))
    run, tried = pid_runner(case), []
    for slower in 2.0 ** np.arange(7):
        rows = []
        for k, slow, fast, dead in models:
            dead += 0.5  # for sampling
            kc, ti = slow / (k * (1 + slower) * dead), min(slow, 4 * (1 + slower) * dead)
            kp, kd = kc * (1 + fast / ti), kc * fast * rig.period  # from the series form
            rows.append([kp, kc / ti / rig.period, kd, abs(kd / kp) / 10, 1, 0])
        tried.append(np.array(rows))
        if score_of(case, partial(run, tried[-1]), [0]).admissible:
            return tried[-1]
    return min(tried, key=lambda pid: _cost(case, run, pid))


def _fitted(y, u, others, delay):
    """Return k, τ₁, τ₂ and θ, in ticks. Other commands and the start get lags of their own."""

    def lagged(x, ticks):
        pole = np.exp(-1 / ticks)
        return lfilter([1 - pole], [1, -pole], x)

    def fit(logs):
        slow, fast, dead, cross = np.exp(logs)
        ticks = np.arange(len(u))
        moved = lagged(lagged(np.interp(ticks - dead - 0.5, ticks, u, left=0), slow), fast)
        columns = [moved, np.ones(len(u)), lagged(np.ones(len(u)), slow)]
        columns += [lagged(lagged(each, cross), fast) for each in others]
        # Slow drift is taken out of both sides, as it would be by eye from a step test.
        both = np.array([*columns, y])
        *columns, target = both - lagged(both, 300 + 10 * delay)
        weights = np.linalg.lstsq(np.transpose(columns), target, rcond=None)[0]
        return target - weights @ np.array(columns), weights[0]

    starts = product((20, 2000), (1, 10), (delay + 0.5, 2 * delay + 8), (20,))
    fits = [
        least_squares(lambda p: fit(p)[0], np.log(s), bounds=(-3, 12), max_nfev=40) for s in starts
    ]
    best = min(fits, key=lambda each: each.cost).x
    *lags, dead, _ = np.exp(best)
    return fit(best)[1], max(lags), min(lags), dead


def best_pid(case, near):
    """Return the PID with the least error on the course itself, by differential evolution.

    It must be calm and robust by the same tests as any other controller. The search covers a
    hundredfold either side of `near`, in each gain.
    """
    run, period, count = pid_runner(case), case.rig().period, len(case.references)
    near = np.array(near, float)[:, :3]
    near[:count, 2] = np.copysign(
        np.maximum(abs(near[:count, 2]), 3 * period * abs(near[:count, 0])), near[:count, 0]
    )
    used = np.zeros((len(near), 6), bool)
    used[:count], used[:, :3], used[:, 3] = True, near != 0, near[:, 2] != 0
    ranges = np.array([(-2, 2)] * 3 + [(-1, 2.5), (0, 1.2), (-1.5, 3.5)])
    bounds = np.broadcast_to(ranges, (len(near), 6, 2))[used]

    def pid_at(point):
        knobs = np.zeros(used.shape)
        knobs[used] = point
        times = period * 10 ** knobs[:, 3:]
        tracking = np.where(knobs[:, 5] < 0, 0, times[:, 2])
        return np.column_stack([near * 10 ** knobs[:, :3], times[:, 0], knobs[:, 4], tracking])

    start = np.broadcast_to([0, 0, 0, 0, 1, -1], used.shape)[used]
    random = np.random.default_rng(0)
    first = start + random.standard_normal((60, len(start))) * np.ptp(bounds, axis=1) / 6
    first[0] = start
    found = differential_evolution(
        lambda point: _cost(case, run, pid_at(point)),
        bounds,
        maxiter=25 + 8 * len(start),
        init=first.clip(*bounds.T),
        recombination=0.9,
        tol=1e-3,
        polish=False,
        seed=0,
    )
    return pid_at(found.x)


def _cost(case, run, pid):
    score = score_of(case, partial(run, pid), [0])
    excess = np.log(max(score.activity / (0.96 * CALM), 1) * max(score.stressed / 3, 1))
    return np.log(score.error) + 10 * excess
