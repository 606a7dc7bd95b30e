"""What a policy remembers of its training."""

from typing import Any, NamedTuple

import msgspec

from rigloop_protocol.common.errors import InputError, RunError


class Source(msgspec.Struct, frozen=True):
    """One log or table, with every row of it accounted for."""

    name: str
    rows: int
    transitions: int
    unused: dict[str, int] = {}
    """How many rows began no transition, by the reason why."""


class Estimate(NamedTuple):
    mean: float
    low: float
    high: float


class Prediction(msgspec.Struct, frozen=True):
    """How well a fitted plant foresaw one signal in the held-out part of the log, in SI units."""

    error: float
    unchanged: float
    """The error of guessing no change. Both are root mean squares."""
    logged: list[float]
    predicted: list[float]
    """A few predictions end to end, each of the forecast's `horizon`."""


class Forecast(msgspec.Struct, frozen=True):
    """What rehearsal in a fitted plant gave, over `episodes` of at most `steps`."""

    episodes: int
    steps: int
    mean_return: Estimate
    success_rate: Estimate
    failure_rate: Estimate
    delay: int
    """Whole ticks before a command shows in any reading, beyond the one that it drives."""
    horizon: int
    predictions: dict[str, Prediction]
    unlogged: dict[str, float]
    """The share of its time that the policy spends outside a signal's logged range."""


class Report(msgspec.Struct, frozen=True):
    method: str = ""
    transitions: int = 0
    iterations: int = 0
    converged: bool = False
    seconds: float = 0.0
    changes: list[float] = []
    """How far the weights moved in each iteration."""
    notes: list[str] = []
    """What training did, and anything the user should know, in plain words."""
    sources: list[Source] = []
    spans: dict[str, list[float]] = {}
    """The lowest and highest value of each state signal in the data, in SI units."""
    details: dict[str, Any] = {}
    """Figures that only one method has."""
    forecast: Forecast | None = None


class Refusal(Exception):
    """Training gave no policy. `report` has what it had found."""

    def __init__(self, message: str, report: Report | None = None) -> None:
        super().__init__(message)
        self.report = report or Report()


class UnfitLogError(Refusal, InputError):
    """No model that can be believed fits the log."""


class UnfitError(Refusal, RunError):
    """The policy failed its forecast."""
