"""The flaws between a command and the motion that it causes, for a law to compensate."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rigloop_simulator.identified.terms import Effect, Factor, Scale, Source, Term


class Actuator(NamedTuple):
    """One part of the command. All sizes are in that part's units.

    Attributes:
        friction: the command that balances Coulomb friction, with the sign that speeds `speed` up.
        speed: the place in the state of the speed that it opposes, if there is any.
        dead_zone: commands within this of 0 do nothing, and larger ones lose this much.
        backlash: half the travel that is lost at each reversal.
        low, high: where it saturates, or else the ends of its range.
    """

    friction: float
    speed: int | None
    dead_zone: float
    backlash: float
    low: float
    high: float


def actuator_of(weight: Mapping[Term, float], states: Sequence[Source], scale: Scale) -> Actuator:
    """Return the flaws of the part that has this scale."""
    part, centre, spread, low, high = scale
    friction, place = 0.0, None
    for index, speed in enumerate(states):
        signal = Source("signal", speed.place)
        force = weight.get(Term("friction", speed), 0.0)
        force -= weight.get(Term("change", signal, (Factor("sign", speed),)), 0.0)
        gain = sum(weight[term] for term in gain_terms(weight, signal, part.place)) / spread
        # Of several speeds, the one that this part moves most easily is the one that it drives.
        if force > 0 and gain and (place is None or force / abs(gain) < abs(friction)):
            friction, place = force / gain, index

    def size(effect: Effect) -> float:
        return weight.get(Term(effect, part), 0.0)

    lowest = centre + low * spread + size("floor") if size("floor") else centre - spread
    highest = centre + high * spread - size("ceiling") if size("ceiling") else centre + spread
    return Actuator(friction, place, size("dead_zone"), size("backlash"), lowest, highest)


def gain_terms(weight: Mapping[Term, float], signal: Source, part: int) -> list[Term]:
    """Return the terms by which a part of the command moves a signal in proportion, at any lag."""
    return [
        term
        for term in weight
        if (term.effect, term.target, len(term.factors)) == ("change", signal, 1)
        and term.factors[0].source.scaled_as == Source("command", part)
    ]
