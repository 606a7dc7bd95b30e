"""Doubt about a model's structure: flaws that the plant may have, though the fit did not find them.

A flaw is a direction in the space of the model's weights. Its standard deviation is the size at
which it would move some signal's predictions, over the validation horizon, by

    unseen = √(E² − R) · min(1, CAUTION · max(1, E / N) / √n)

E is the held-out error, R the variance of a reading, and n the number of horizons in the log. N is
the error that the model's own noise accounts for: what E has beyond it does not average out.
"""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from scipy.special import ndtri

from rigloop_protocol.common.arrays import Matrix, Vector, wrapped
from rigloop_protocol.program.clock import Clock
from rigloop_protocol.program.compiler import compile_program
from rigloop_protocol.program.graph import inputs
from rigloop_protocol.program.runner import run_on_columns
from rigloop_simulator.identified.actuators import gain_terms
from rigloop_simulator.identified.model import Model
from rigloop_simulator.identified.terms import MAX_DELAY, Factor, Source, Term
from rigloop_trainer.evaluation.scenarios import Scenarios

PLANTS = 32
CAUTION = 1.5
NOISE = {0.0: 0.0, 0.25: 0.7, 1.0: 1.3}  # quantiles of a plant's process noise, against the fit's
ORIGINS = 96


class Kind(Enum):
    DELAY = "delay"
    """In ticks."""
    GAIN = "gain"
    """As a share. The rest are in the command's units."""
    DEAD_ZONE = "dead zone"
    FRICTION = "static friction"
    LOAD = "load"


LARGEST = {  # standard deviations; the last three are shares of half the command's range
    Kind.DELAY: 0.5,
    Kind.GAIN: 0.15,
    Kind.DEAD_ZONE: 0.03,
    Kind.FRICTION: 0.03,
    Kind.LOAD: 0.1,
}


class Flaw(NamedTuple):
    """One flaw of one part of the command. `change` is what a `size` of it adds to the weights."""

    kind: Kind
    part: int
    size: float
    change: dict[Term, float]

    def times(self, factor: float) -> "Flaw":
        """Less delay than was fitted would be foresight, so that is none."""
        factor = max(factor, 0.0) if self.kind is Kind.DELAY else factor
        change = {term: weight * factor for term, weight in self.change.items()}
        return self._replace(size=self.size * factor, change=change)


def flaws_of(scenarios: Scenarios, errors: Vector, horizon: int) -> list[Flaw]:
    """Return each flaw at one standard deviation, given each signal's held-out error."""
    model = scenarios.model
    flaws = [flaw for part in range(len(model.commands)) for flaw in _largest(model, part)]
    best = model.weight_of()
    quiet = {term: weight for term, weight in best.items() if not term.is_noise}
    plants = [quiet, best, *(flawed(quiet, [flaw]) for flaw in flaws)]
    by_noise, *by_flaws = _deviations(with_members(scenarios, plants), horizon)
    variances, state = np.array(model.reading_variances()), slice(scenarios.task.reading_size)
    with np.errstate(all="ignore"):
        share = CAUTION * np.fmax(1, errors / by_noise) * (horizon / len(scenarios.logged.T)) ** 0.5
        unseen = np.sqrt((errors**2 - variances).clip(0)) * share.clip(max=1)
        shown = [np.nan_to_num(moved / unseen)[state].max().item() for moved in by_flaws]
    return [flaw.times(1 / max(1, times)) for flaw, times in zip(flaws, shown, strict=True)]


def plausible_plants(scenarios: Scenarios, flaws: Sequence[Flaw]) -> Scenarios:
    """Return scenarios whose members are the model's, each with a Latin hypercube draw of flaws."""
    model, random = scenarios.model, scenarios.random(20)
    strata = np.tile((np.arange(PLANTS) + 0.5) / PLANTS, (1 + len(flaws), 1))
    noise = {term: weight for term, weight in model.weight_of().items() if term.sources("noise")}
    plants = []
    for place, (level, *draws) in enumerate(random.permuted(strata, axis=1).T):
        factor = float(np.interp(level, list(NOISE), list(NOISE.values())))
        member = model.weight_of(place % model.members) | {t: w * factor for t, w in noise.items()}
        plants.append(flawed(member, list(map(Flaw.times, flaws, ndtri(draws)))))
    return with_members(scenarios, plants)


def flawed(weights: Mapping[Term, float], flaws: Sequence[Flaw]) -> dict[Term, float]:
    """Return the weights of a member that also has these flaws."""
    total = dict(weights)
    for term, change in (item for flaw in flaws for item in flaw.change.items()):
        total[term] = total.get(term, 0.0) + change
    return {t: max(w, 0.0) if t.effect == "dead_zone" else w for t, w in total.items()}


def with_members(scenarios: Scenarios, members: Sequence[Mapping[Term, float]]) -> Scenarios:
    """Return the scenarios in a model of these members, whose delay line may be a tick longer."""
    old = scenarios.model
    terms = list(dict.fromkeys([*old.terms, *(term for member in members for term in member)]))
    ensemble = [[float(member.get(term, 0)) for member in members] for term in terms]
    model = replace(old, terms=terms, ensemble=ensemble)

    def widened(states: Matrix) -> Matrix:
        known = {variable.source: row for variable, row in zip(old.variables, states, strict=True)}
        safe = np.outer(scenarios.task.action.safe_command, np.ones(states.shape[1]))
        return np.array(
            [known[v.source] if v.source in known else safe[v.part] for v in model.variables]
        )

    return dataclasses.replace(
        scenarios,
        model=replace(model, starts=widened(np.transpose(old.starts)).T.tolist()),
        logged=widened(scenarios.logged),
        plausible=widened(scenarios.plausible),
        goal=None if scenarios.goal is None else widened(scenarios.goal),
    )


def _largest(model: Model, part: int) -> Iterator[Flaw]:
    """Yield the flaws of one part of the command, as large as they are ever likely to be."""
    weight, command = model.weight_of(), Source("command", part)
    driven = {t: w for t, w in weight.items() if part in [s.place for s in t.sources("command")]}
    if not driven:
        return
    spread = model.scale_of[command].spread
    signals = [Source("signal", place) for place in range(len(model.sensors))]
    gains = {s: sum(weight[t] for t in gain_terms(weight, s, part)) / spread for s in signals}
    later = {_later(term, part): w for term, w in driven.items()}
    # Static friction, which a log in motion hardly shows, holds the speed that is driven most.
    speeds = [s._replace(role="rate") if s.place in model.rates else s for s in signals]
    speed, gain = max(
        zip(speeds, gains.values(), strict=True),
        key=lambda pair: abs(pair[1]) / model.scale_of[pair[0]].spread,
    )
    directions = {
        Kind.DELAY: {t: later.get(t, 0.0) - driven.get(t, 0.0) for t in driven | later},
        Kind.GAIN: driven,
        Kind.DEAD_ZONE: {Term("dead_zone", command): 1.0},
        Kind.FRICTION: {Term("friction", speed, (Factor("still", speed),)): abs(gain)},
        Kind.LOAD: {Term("change", signal): gain for signal, gain in gains.items() if gain},
    }
    for kind, change in directions.items():
        unit = 1.0 if kind in (Kind.DELAY, Kind.GAIN) else spread
        yield Flaw(kind, part, 1.0, change).times(LARGEST[kind] * unit)


def _later(term: Term, part: int) -> Term:
    factors = (
        f._replace(source=f.source._replace(lag=min(f.source.lag + 1, MAX_DELAY)))
        if f.source[:2] == ("command", part)
        else f
        for f in term.factors
    )
    return term._replace(factors=tuple(factors))


def _deviations(scenarios: Scenarios, horizon: int) -> Matrix:
    """Return how far each later member's readings get from the first's, under random commands.

    They are root mean squares over the horizon, of shape (members − 1, signals).
    """
    model, random, clock = scenarios.model, scenarios.random(21), Clock.from_inputs()
    state, command = inputs(len(model.variables)), inputs(len(model.commands))
    weights = inputs(len(model.terms))
    after = model.advance(state, command, weights, clock)
    given = [*clock.values, *state, *command, *weights]
    program = compile_program(given, [*after, *model.measure(after, weights, clock)])

    origins = random.integers(scenarios.logged.shape[1], size=ORIGINS)
    states, lanes = np.tile(scenarios.logged[:, origins], model.members), ORIGINS * model.members
    ensemble = np.repeat(np.reshape(model.ensemble, (-1, model.members)), ORIGINS, axis=1)
    low, high = np.transpose([_logged_range(model, part) for part in range(len(command))])
    squares = np.zeros((len(model.sensors), model.members - 1))
    for tick in range(horizon):
        if tick % (horizon // 3 + 1) == 0:
            commands = np.tile(random.uniform(low, high, (ORIGINS, len(low))).T, model.members)
        clocks = [np.zeros(lanes), np.arange(lanes), np.full(lanes, tick)]
        results = run_on_columns(program, [*clocks, *states, *commands, *ensemble])
        states, readings = np.split(results, [len(states)])
        with np.errstate(all="ignore"):
            paths = readings.reshape(len(readings), model.members, ORIGINS)
            apart = paths[:, 1:] - paths[:, :1]
            apart[scenarios.angles] = wrapped(apart[scenarios.angles])
            squares += np.mean(apart**2, axis=2)
    return np.sqrt(squares / horizon).T


def _logged_range(model: Model, part: int) -> tuple[float, float]:
    _, centre, spread, low, high = model.scale_of[Source("command", part)]
    return centre + low * spread, centre + high * spread
