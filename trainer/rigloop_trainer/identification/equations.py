"""A model's best fit in writing, in the task's own names and units."""

import math
from collections import defaultdict

from rigloop_protocol.task.schema import Task
from rigloop_protocol.task.units import conversion
from rigloop_simulator.identified.model import Model
from rigloop_simulator.identified.terms import Effect, Factor, Source, Term

_IN_SIGNAL_UNITS = ("signal", "rate", "load", "friction", "impact")


def equations_of(task: Task, model: Model) -> list[str]:
    """Return an equation for the change of each signal and hidden state, over one tick."""
    writer, weight = _Writer(task, model), model.weight_of()
    targets = {term.target for term in weight if term.effect == "change"}
    lines = []
    for target in (
        source for source in model.moving if source in targets and source.role != "load"
    ):
        name, change = model.variable(target).name, writer.total(weight, "change", target)
        if divisor := writer.total(weight, "divisor", target):
            coasting = f"Δ{name}" * (target.role == "signal" and target.place in model.rates)
            change = f"{coasting} + ({change} − {coasting})" if coasting else f"({change})"
            change += f" / (1{divisor if divisor.startswith(' −') else ' + ' + divisor})"
        if any(term.effect == "friction" and term.target.place == target.place for term in weight):
            change += f" − friction({name})" * (target.role == "signal")
        if reaction := writer.total(weight, "reaction", target):
            change += reaction if reaction.startswith(" −") else f" + {reaction}"
        lines.append(
            f"{name}[k+1] − {name} = {change}".replace("=  − ", "= −").replace("( − ", "(−")
        )
    return lines


class _Writer:
    def __init__(self, task: Task, model: Model) -> None:
        self._model = model
        self._conversions = [conversion(signal) for signal in task.measured.values()]

    def total(self, weight: dict[Term, float], effect: Effect, target: Source) -> str:
        """Return a sum of terms. It begins with " − " if the first is negative."""
        sums: dict[str, float] = defaultdict(float)
        neurons = 0
        for term in sorted(weight, key=_reading_order):
            coefficient = weight[term]
            if (term.effect, term.target) != (effect, target) or term.is_noise:
                continue
            neurons += len(term.sources("neuron"))
            if not term.sources("neuron"):
                coefficient /= 1 if effect == "divisor" else self._unit(target)[0]
                pieces = [self._factor(factor) for factor in term.factors]
                coefficient *= math.prod(slope for _, slope, _ in pieces)
                if len(pieces) == 1 and term.factors[0].shape == "linear":
                    sums[""] -= coefficient * pieces[0][2]
                    sums[pieces[0][0]] += coefficient
                else:
                    sums[_product([_shifted(name, at) for name, _, at in pieces])] += coefficient
        text = "".join(
            f" {'−' if size < 0 else '+'} "
            + f"{abs(size):.4g} {name}".removeprefix("1 " * bool(name)).rstrip()
            for name, size in sorted(sums.items(), key=lambda item: not item[0])
            if size
        )
        return (text + f" + a network of {neurons} neurons" * (neurons > 0)).removeprefix(" + ")

    def _unit(self, source: Source) -> tuple[float, float]:
        """Return the scale and the offset that take a source from its declared unit to SI."""
        scale, offset = (
            self._conversions[source.place] if source.role in _IN_SIGNAL_UNITS else (1, 0)
        )
        return scale, offset * (source.role == "signal")

    def _factor(self, factor: Factor) -> tuple[str, float, float]:
        """Return the name, slope and centre for which a factor is slope · (name − centre)."""
        (shape, source), (scale, offset) = factor, self._unit(factor.source)
        signal = source.role in ("friction", "impact")
        name = self._model.variable(Source("signal", source.place) if signal else source).name
        if shape == "raw":
            return f"{source.role}({name})" if signal else name, scale, -offset / scale
        if shape == "excess":
            return f"({name} − {self._model.variable(Source('lagged', source.place)).name})", 1, 0
        if shape in ("sin", "cos") and self._model.sensors[source.place].midway:
            name += "[k+½]"
        if shape not in ("linear", "clipped", "abs"):
            return f"{shape}({name})", 1, 0
        _, centre, spread, _, _ = self._model.scale_of[source.scaled_as]
        centre = (centre - offset) / scale
        if shape == "abs":
            return f"|{_shifted(name, centre)}|", abs(scale) / spread, 0
        return name, scale / spread, centre


def _reading_order(term: Term) -> tuple[int, list[tuple[int, int, int]]]:
    """Signals, their rates, commands by lag, and then products."""
    ranks = {"signal": 0, "rate": 1, "command": 2}
    sources = [factor.source for factor in term.factors]
    return len(sources), [(ranks.get(role, 3), place, lag) for role, place, lag in sources]


def _shifted(name: str, centre: float) -> str:
    return f"({name} {'−' if centre > 0 else '+'} {abs(centre):.5g})" if centre else name


def _product(names: list[str]) -> str:
    return "·".join(name + "  ²³⁴⁵"[names.count(name)].strip() for name in dict.fromkeys(names))
