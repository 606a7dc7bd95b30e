"""What a policy remembers of its training."""

from typing import Any

import msgspec


class Source(msgspec.Struct, frozen=True):
    """One log or table, with every row of it accounted for."""

    name: str
    rows: int
    transitions: int
    unused: dict[str, int] = {}
    """How many rows began no transition, by the reason why."""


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
