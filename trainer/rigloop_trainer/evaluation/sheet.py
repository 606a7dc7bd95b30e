"""What an engineer signs off: a law's margins and responses, across its range and the ensemble."""

import math
from typing import Any

import msgspec
import numpy as np

from rigloop_controller.law import Law
from rigloop_protocol.common.arrays import Matrix
from rigloop_protocol.common.validation import kind_table
from rigloop_protocol.task.schema import Requirements
from rigloop_trainer.evaluation import margins
from rigloop_trainer.evaluation.bench import PHASES, Bench, Setup, at_rest, runs_of
from rigloop_trainer.evaluation.responses import HALF_STEPS, NOMINAL, Trials, standard_setup
from rigloop_trainer.evaluation.trim import Tracked

NO_GAINS = np.empty((1, 0))
DECAYED = 1e-3  # the most of an impulse response that may be left in its last quarter
MAX_MEMBERS = 8


class Margin(msgspec.Struct, frozen=True):
    """The margins at some references, which are in their declared units."""

    at: dict[str, float]
    gain_up: float
    gain_down: float
    phase_deg: float
    delay_s: float
    peak_sensitivity: float


class Response(msgspec.Struct, frozen=True):
    """Figures of the standard trials. A time is infinite if it outlasts a phase.

    Attributes:
        overshoot: the worst of steps of all sizes.
        settling_time_s: the worst of four steps over half of the range.
        error, resting_error: mean absolute, in tolerances: over all trials, and the worst at rest.
        load_error, load_recovery_s: the peak in tolerances, and the time to come back within one.
        peak_command, activity: over the command's range: its largest move, and its root mean square
            change in a tick at rest.
    """

    overshoot: float
    settling_time_s: float
    error: float
    resting_error: float
    load_error: float
    load_recovery_s: float
    peak_command: float
    activity: float


class Curves(msgspec.Struct, frozen=True):
    """What a picture shows. Its first run is in the best fit, and the rest are in other members.

    Attributes:
        runs: every measured signal in SI units, the tracked signals, their references and the
            command, shape (runs, ticks, columns).
        loops: L for each part with the other loops closed, shape (runs, frequencies, parts).
    """

    runs: Matrix
    hertz: Matrix
    loops: Any


class Sheet(msgspec.Struct, frozen=True):
    """One law in a model. `margins` are in the best fit, and none means no linearisation.

    Attributes:
        worst_margin, worst_response: the worst figures in any member of the ensemble.
    """

    law: dict[str, Any]
    margins: list[Margin]
    worst_margin: Margin | None
    response: Response | None
    worst_response: Response | None
    curves: Curves | None = None

    def reached(self) -> dict[str, float]:
        """Return the best fit's figure for each key of `[require]`. An unknown one is NaN."""
        steps, least = self.response, worst(self.margins) if self.margins else None
        return {
            "overshoot": steps.overshoot if steps else math.nan,
            "settling_time": steps.settling_time_s if steps else math.nan,
            "gain_margin": min(least.gain_up, least.gain_down) if least else math.nan,
            "delay_margin": least.delay_s if least else math.nan,
        }


def unmet(require: Requirements, reached: dict[str, float]) -> list[str]:
    each = ((key, getattr(require, key), x) for key, x in reached.items())
    return [
        key
        for key, asked, x in each
        if asked is not None and not (x >= asked if "margin" in key else x <= asked + 1e-9)
    ]


def worst(each: list[Margin]) -> Margin:
    least = (
        min(column) for column in list(zip(*map(msgspec.structs.astuple, each), strict=True))[1:5]
    )
    up, down, phase, delay = least
    return Margin({}, up, down, phase, delay, max(margin.peak_sensitivity for margin in each))


def sheet_of(tracked: Tracked, law: Law, length: int, members: int = MAX_MEMBERS) -> Sheet:
    """Return a law's figures in the first `members`, with phases of `length` ticks."""
    members = min(members, tracked.model.members)
    setup = standard_setup(tracked) if len(tracked.spans) else _from_a_start(tracked)
    runs = _runs(tracked, law, _in_members(tracked, setup, slice(1), members), length)
    responses = []
    if len(tracked.spans):
        trials = Trials(tracked, law.control)
        responses = [_response(tracked, trials, setup, length, count) for count in (1, members)]
    found, hertz, loops = _margins(tracked, law, setup, length, members)
    doubt = worst([margin for member in found for margin in member]) if found else None
    nominal, in_doubt = responses or (None, None)
    curves = Curves(runs, hertz, loops)
    return Sheet(kind_table(law), found[0] if found else [], doubt, nominal, in_doubt, curves)


def _from_a_start(tracked: Tracked) -> Setup:
    """With no references, a run begins as a logged episode did, and then meets a small load."""
    task, setup = tracked.task, at_rest(tracked.model, tracked.middle)
    state = np.array(tracked.model.starts[:1])
    for place, name in enumerate(task.measured):
        state[0, place] = np.mean(task.start.get(name, state[0, place]))
    command, load = np.array([task.action.safe_command]), 0.02 * tracked.widths[None]
    return setup._replace(state=state, command=command, load=load)


def _in_members(tracked: Tracked, setup: Setup, rows: slice, members: int) -> Setup:
    """Return some rows of a setup in each member, the best fit first."""
    tiled = Setup(*(np.tile(field[rows], (members, 1)) for field in setup))
    weights = np.reshape(tracked.model.ensemble, (-1, tracked.model.members)).T[:members]
    return tiled._replace(weights=np.repeat(weights, len(tiled.gain) // members, axis=0))


def _runs(tracked: Tracked, law: Law, setup: Setup, length: int) -> Matrix:
    bench, steps = Bench(tracked, law.control), len(PHASES) * length - 1
    tick, count = bench.tick, len(tracked.task.measured)
    references = [tick.signals[name] for name in tracked.task.tracked]
    loop = bench.compiled(
        [*tick.state[count : 2 * count], *bench.outputs, *references, *tick.command]
    )
    episodes, parameters = runs_of(setup, length, NO_GAINS)
    return loop.traces(0, episodes, steps, parameters)


def _response(
    tracked: Tracked, trials: Trials, setup: Setup, length: int, members: int
) -> Response:
    figures = trials.figures(_in_members(tracked, setup, NOMINAL, members), length, NO_GAINS)
    each = type(figures)(*(np.reshape(field, (members, NOMINAL.stop, -1)) for field in figures))
    failed = (each.lasted < 1).any()

    def seconds(ticks: Matrix) -> float:
        return math.inf if failed or ticks.max() >= length else ticks.max() * tracked.task.period

    numbers = (
        each.overshoot.max(),
        seconds(each.settling[:, HALF_STEPS]),
        math.inf if failed else each.errors.mean(axis=(1, 2)).max(),
        each.remaining.max(),
        each.upset.max(),
        seconds(each.recovery),
        each.peak.max(),
        each.activity.max(),
    )
    return Response(*map(float, numbers))


def _margins(
    tracked: Tracked, law: Law, setup: Setup, length: int, members: int
) -> tuple[list[list[Margin]], Matrix, Any]:
    """Return each member's margins across the range, and the loops at its middle."""
    task, count = tracked.task, len(tracked.spans)
    if count:
        shares = np.array([tracked.middle.shares[0], [0.05] * count, [0.95] * count])
        trims = tracked.within_reach(shares)
        setup = at_rest(tracked.model, trims)
    impulses, places = margins.Impulses(tracked, law), len(setup.gain)
    runs = _in_members(tracked, setup, slice(None), members)
    for ticks in (4 * length, 16 * length):
        (responses,) = impulses.responses(runs, 2 * length, ticks, NO_GAINS)
        if (left := margins.persistence(responses)).max() < DECAYED / 100:
            break
    if left[:places].max() > DECAYED or not responses[:places].any():
        return [], np.empty(0), None
    found = []
    for row, response in enumerate(responses):
        stable = left[row] < 10 * DECAYED
        up, down, phase, delay, modulus = (
            margins.margins_of(response) if stable else (1, 1, 0, 0, 0)
        )
        ranges = (task.reference[name].range for name in task.tracked)
        each = zip(task.tracked, ranges, setup.first[row % places].tolist(), strict=True)
        at = {name: low + share * (high - low) for name, (low, high), share in each}
        found.append(
            Margin(at, up, down, phase, delay * task.period, 1 / modulus if stable else math.inf)
        )
    frequencies, curves = margins.loci(responses[::places], 400)
    own = curves[:, 1:, : responses.shape[-1]]
    by_member = [found[first : first + places] for first in range(0, len(found), places)]
    return by_member, frequencies[1:] / math.tau / task.period, -own / (1 + own)
