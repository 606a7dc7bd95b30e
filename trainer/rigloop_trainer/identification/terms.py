"""The terms that an equation may choose from, written as expressions.

In a product, a signal counts only over the range that was logged. So past that range a fitted plant
is linear, where a polynomial would run wild.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from rigloop_protocol.common.arrays import Vector
from rigloop_trainer.identification.series import Series

MAX_PRODUCTS = 340
MAX_DEGREE = 5
MARGIN = 0.1  # of the logged range, at each end


class Structure(NamedTuple):
    """Which signals are of second order, and how many ticks ago the commands that act were sent.

    `smoothing` takes the sensors to be that many times noisier than is likeliest. A real rig
    vibrates, and the fit then looks past that, to the slow motion.
    """

    second_order: tuple[bool, ...]
    lags: tuple[int, ...] = (0,)
    linear: bool = True
    smoothing: float = 1.0


@dataclass
class Terms:
    """`let` defines the factors. `linear` terms come first, then the `curved`, by their degree."""

    let: dict[str, str] = field(default_factory=dict)
    linear: list[str] = field(default_factory=lambda: ["1"])
    curved: dict[str, int] = field(default_factory=dict)
    factors: list[str] = field(default_factory=list)
    scales: dict[str, float] = field(default_factory=dict)

    def add_signal(self, name: str, values: Vector, bounded: bool = False) -> None:
        """Define z_NAME, the signal standardised, and c_NAME, the same within its logged range."""
        mean, spread = float(values.mean()), float(values.std()) or 1.0
        centre = mean if abs(mean) > 1.5 * spread else 0.0  # Laws are simplest about a true zero.
        low, high = ((float(end) - centre) / spread for end in (values.min(), values.max()))
        slack = MARGIN * (high - low)
        self.let[f"z_{name}"] = f"({name} - {centre!r}) * {1 / spread!r}"
        self.let[f"c_{name}"] = f"clip(z_{name}, {low - slack:.4g}, {high + slack:.4g})"
        self.scales[name] = spread
        self.linear.append(f"c_{name}" if bounded else f"z_{name}")
        self.factors.append(f"c_{name}")
        if low < 0 < high and not centre:  # Dry friction, and drag.
            self.curved |= {f"sign({name})": 3, f"c_{name} * abs(c_{name})": 3}

    def add_angle(self, name: str, wraps: bool) -> None:
        both = [f"sin({name})", f"cos({name})"]
        self.factors += both
        if wraps:
            self.linear += both
        else:
            self.curved |= dict.fromkeys(both, 2)

    def add_products(self) -> None:
        for degree in range(2, MAX_DEGREE + 1):
            if math.comb(len(self.factors) + degree, degree) <= MAX_PRODUCTS:
                products = list(combinations_with_replacement(self.factors, degree))
            else:
                products = [(factor,) * degree for factor in self.factors]
            self.curved |= {" * ".join(product): degree for product in products}


def terms_for(series: Series, structure: Structure, extra: int | None = None) -> Terms:
    """Return the terms for a signal of the state, or for the extra signal with index `extra`.

    An extra signal drives only itself. It is often a position or a distance, which the log ties to
    other signals by accident, and which a real run takes far away.
    """
    terms, task = Terms(), series.task
    for index in [*range(task.reading_size), *([] if extra is None else [extra])]:
        sensor, values = series.sensors[index], series.values[index, series.sound]
        if sensor.partner is not None:
            terms.linear.append(f"y{index}")
            terms.factors.append(f"y{index}")
        elif not sensor.wraps:
            terms.add_signal(f"y{index}", values, bounded=index == extra)
        if sensor.wraps or (sensor.is_angle and np.ptp(values) > 1.5):
            terms.add_angle(f"y{index}", sensor.wraps)
        if structure.second_order[index]:
            moving = series.sound & np.roll(series.sound, 1)
            terms.add_signal(f"d{index}", series.changes[index, moving])
    for part, (low, high) in enumerate(task.action.ranges):
        for rank, lag in enumerate(structure.lags):
            name = f"u{part}_{lag}"
            terms.let[f"z_{name}"] = f"({name} - {(low + high) / 2!r}) / {(high - low) / 2 or 1!r}"
            terms.linear.append(f"z_{name}")
            if rank < 2:
                terms.factors.append(f"z_{name}")
    if structure.linear:
        terms.curved = {}
    else:
        terms.add_products()
    return terms


def lags_in(terms: Sequence[str]) -> set[int]:
    """Return how many ticks ago each command in these terms was sent."""
    factors = (factor for term in terms for factor in term.split(" * "))
    return {int(factor.rpartition("_")[2]) for factor in factors if factor.startswith("z_u")}
