"""Members that differ as far as the log leaves room for: in weights, structure and reach."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from rigloop_protocol.common.arrays import Matrix
from rigloop_simulator.identified.model import Model
from rigloop_simulator.identified.terms import OF_COMMANDS, Factor, Source, Term
from rigloop_trainer.identification.candidates import candidates_for, structure_of
from rigloop_trainer.identification.library import library_for, values_of
from rigloop_trainer.identification.objectives import Criterion
from rigloop_trainer.identification.optimiser import Fit, precision_of, steps_for, unit_of
from rigloop_trainer.identification.series import Series
from rigloop_trainer.identification.stepwise import Neighbourhood, is_slope

MEMBERS = 17  # The best fit, and eight opposite pairs.
MAX_RIVALS = 5  # Each takes a pair.
DISTURBED = (1.0, 1.4, 0.0, 1.0)  # times the process noise, by member, in turn
BEYOND = 8.0  # times the doubt about a slope, as process noise
CAUTION = 1.5  # Standard errors leave out the doubt about which terms belong.
PLAUSIBLE = 4 * CAUTION**2  # the deviance by which a rival may trail
FLAWS = (0.005, 0.05)  # of their unit: the least that matters, and the most that is likely


class Uncertainty(NamedTuple):
    """`cholesky` is a factor of the covariance of a model's weights, with a row for each term."""

    cholesky: Matrix
    rivals: list[Model]


def uncertainty_of(series: Series, criterion: Criterion, fit: Fit) -> Uncertainty:
    """Return the Laplace approximation, and the delays and flaws that are not ruled out."""
    model, spread = fit.model, fit.quadratic.overdispersion
    unseen = [Term("dead_zone", s._replace(lag=0)) for s in model.sent if _passes_zero(model, s)]
    candidates = {t: unit_of(model, t) * FLAWS[1] for t in unseen if t not in model.terms}
    near = Neighbourhood.of(criterion, fit, candidates | candidates_for(series, model, 0))
    best, rivals = near.tableau(near.active), []
    for part in range(len(model.commands)):
        for chosen in (near.delayed(part, ticks) for ticks in (1, -1)):
            if (
                chosen is not None
                and (rival := near.tableau(chosen)).error - best.error < PLAUSIBLE * spread
            ):
                rivals.append(model.with_weights(near.terms_of(rival)))
    for place in np.flatnonzero(~near.active):
        term = near.wide.terms[place]
        if term.effect in ("friction", "dead_zone") and not term.factors:
            unit = (
                unit_of(model, term) if term.effect == "dead_zone" else _largest_gain(model, term)
            )
            size = min(best.reach(int(place), PLAUSIBLE * spread / 2), FLAWS[1] * unit)
            if size > FLAWS[0] * unit:
                rival = near.tableau(near.active, size * (np.arange(len(near.active)) == place))
                rivals.append(model.with_weights(near.terms_of(rival) | {term: size}))
    places = np.arange(len(near.active))
    slopes = [p for p in places[~near.active & best.movable] if is_slope(near.wide.terms[p])]
    wider = min(
        (near.tableau(near.active | (places == p)) for p in slopes),
        key=lambda t: t.error,
        default=best,
    )
    if best.error - wider.error > 2 * spread:
        rivals.append(model.with_weights(near.terms_of(wider)))
    return Uncertainty(_laplace(fit), rivals)


def _passes_zero(model: Model, command: Source) -> bool:
    """If the commands keep clear of 0, a dead zone is only an offset."""
    _, centre, spread, low, high = model.scale_of[command.scaled_as]
    return abs(centre / spread + (low + high) / 2) < 0.55 * (high - low)


def _largest_gain(model: Model, friction: Term) -> float:
    """Return the most that the logged commands add to the speed that a friction opposes."""
    signal = friction.target._replace(role="signal")
    return sum(
        abs(weight) * unit_of(model, Term("floor", source)) / model.scale_of[source].spread
        for term, weight in model.weight_of().items()
        for source in (source._replace(lag=0) for source in term.sources("command"))
        if (term.target, len(term.factors)) == (signal, 1)
    )


def _laplace(fit: Fit) -> Matrix:
    """Return a factor of H⁻¹, shrunk on each axis where the deviance outgrows its quadratic."""
    model, spread = fit.model, fit.quadratic.overdispersion
    weights = np.array(model.weights())
    free = steps_for(model, weights) != 0
    free &= [not (term.is_noise or term.sources("load")) for term in model.terms]
    precision = precision_of(model, fit.quadratic)[np.ix_(free, free)] / spread
    sizes = np.sqrt(np.where(precision.diagonal() > 0, precision.diagonal(), np.inf))
    values, vectors = np.linalg.eigh(precision / sizes / sizes[:, None])
    factor = np.zeros((len(weights), len(values)))
    factor[free] = (
        vectors / sizes[:, None] * np.where(values > 1e-13, np.abs(values) + 1e-13, np.inf) ** -0.5
    )
    for _ in range(3 if len(values) else 0):
        rise = (fit.objective.deviance(weights[:, None] + 2 * factor) - fit.deviance) / (4 * spread)
        if not (rise > 4).any():
            break
        factor /= np.clip(np.where(rise > 4, rise, 1) ** 0.3, 1, 30)
    return factor


def ensemble_of(
    series: Series, best: Model, uncertainty: Uncertainty, random: np.random.Generator
) -> Model:
    """Return a model whose first member is `best`."""

    def pairs(cholesky: Matrix) -> Matrix:
        draws = cholesky @ random.standard_normal((cholesky.shape[1], MEMBERS // 2))
        return np.hstack([0 * draws[:, :1], draws, -draws])

    weights = np.array(best.weights())[:, None] + pairs(CAUTION * uncertainty.cholesky)
    members = [dict(zip(best.terms, column, strict=True)) for column in weights.T]
    rivals = uncertainty.rivals[:MAX_RIVALS]
    noise = {term: w for term, w in best.weight_of().items() if term.is_noise or term.is_load}
    for place, rival in enumerate(rivals, start=1):
        members[place] = members[-place] = noise | rival.weight_of()
    for term, weight in (pair for model in rivals for pair in model.weight_of().items()):
        for member in members if term.is_lag or term.target in term.sources("load") else ():
            if all(own.target != term.target for own in member):
                member[term] = weight  # With no term, a state that it lacks would be a pole at 1.
    terms = dict.fromkeys(term for member in members for term in member)
    rows = {term: np.array([member.get(term, 0.0) for member in members]) for term in terms}
    for term in rows:  # What looks like noise may be a flaw of the fit: no policy may need it.
        if term.sources("noise"):
            rows[term] *= np.resize(DISTURBED, MEMBERS)
        elif term.effect in ("dead_zone", "backlash"):
            rows[term] = np.abs(rows[term])
    slopes = _extrapolation_deviations(series, best)
    for (term, size), row in zip(slopes.items(), pairs(np.diag([*slopes.values()])), strict=True):
        rows[term] = row
        draw = Factor("raw", Source("noise", term.target.place))  # No policy can count on timing.
        rows[term._replace(factors=(*term.factors, draw))] = np.full(MEMBERS, BEYOND * size)
    rates = sorted({place for model in (best, *rivals) for place in model.rates})
    rows = {term: row for term, row in rows.items() if row.any()}
    return replace(
        best, rates=rates, terms=list(rows), ensemble=[r.tolist() for r in rows.values()]
    )


def _extrapolation_deviations(series: Series, model: Model) -> dict[Term, float]:
    """Return how unsure each slope is past a state's logged range: as much as it bends inside.

    That counts for one spread only. Noise that grew with the state would make any member diverge.
    """
    weight, found = model.weight_of(), {}
    seen = {f.source for t in weight if t.effect == "activation" for f in t.factors}
    bent: dict[Term, list[Term]] = {}
    for term in (
        term for term in weight if term.effect == "change" and term.target.role == "signal"
    ):
        sources = {factor.source for factor in term.factors if factor.shape == "clipped"}
        for source in sorted(sources | (seen if term.sources("neuron") else set())):
            if source.role not in OF_COMMANDS and source.place < series.task.reading_size:
                beyond = Term("change", term.target, (Factor("outside", source),))
                bent.setdefault(beyond, []).append(term)
    if bent:
        linear = library_for(series, model, structure_of(model)._replace(linear=True), 0).linear
        curved = list(dict.fromkeys(term.factors for terms in bent.values() for term in terms))
        values = values_of(series, model, linear + curved)
        straight, curves = np.split(
            values[:, series.usable(2, model.sent) | series.usable(1, model.sent)].T,
            [len(linear)],
            axis=1,
        )
        bends = dict(
            zip(curved, (curves - straight @ np.linalg.lstsq(straight, curves)[0]).T, strict=True)
        )
        for beyond, terms in bent.items():
            found[beyond] = float(np.std(sum(weight[t] * bends[t.factors] for t in terms)))
    return found
