"""Extend what a law with no observer sees to what the model needs. A reading stays the same."""

import math

import numpy as np
from msgspec.structs import replace

from rigloop_protocol.common.arrays import Matrix
from rigloop_protocol.task.schema import MAX_HISTORY, MAX_SIGNALS, Signal, Task
from rigloop_simulator.identified.model import Model

MAX_WINDOW = 12
RATE_NOISE = 0.12  # of the rate's own spread


def observed(task: Task, model: Model, states: Matrix, added_delay: int = 0) -> Task:
    """Return the task with a rate for each rate in the model, and the commands still to act."""
    wanted: dict[str, Signal] = {}
    noise, lag = np.sqrt(model.reading_variances()), 0
    best = model.weight_of()
    used = {source for term in best for source in (term.target, *term.sources("rate"))}
    for variable, changes in zip(model.variables, states, strict=True):
        if variable.role == "rate" and variable.source in used:
            name, window = (
                model.sensors[variable.part].name,
                _window(noise[variable.part], changes.std()),
            )
            wanted[f"{name}_rate"] = Signal(rate_of=name, window=window)
            lag = max(lag, window // 2)  # A rate is that of the middle of its window.
    oldest = max((factor.source.lag for term in best for factor in term.factors), default=0)
    for ticks in range(1, min(oldest + added_delay + lag, MAX_HISTORY) + 1):
        wanted |= {f"{p}_{ticks}_ago": Signal(past=p, ticks=ticks) for p in task.action.names}

    state = dict(task.state)
    recipes = [(s.rate_of, s.window, s.past, s.ticks) for s in state.values()]
    for name, s in wanted.items():
        if (s.rate_of, s.window, s.past, s.ticks) not in recipes and len(state) < MAX_SIGNALS:
            name = name if name.isidentifier() else "earlier_command"
            while name in (*state, *task.extra, *task.action.names, *task.reference):
                name += "_"
            state[name] = s
    return replace(task, state=state)


def _window(noise: float, spread: float) -> int:
    """Return the fewest ticks over which a least-squares slope is quiet enough."""
    for window in range(1, MAX_WINDOW):
        if noise * math.sqrt(12 / (window * (window + 1) * (window + 2))) <= RATE_NOISE * spread:
            return window
    return MAX_WINDOW
