"""Extend what the policy observes to what the fitted plant needs. A reading stays the same."""

import math

from msgspec.structs import replace

from rigloop_protocol.task.schema import MAX_SIGNALS, Signal, Task
from rigloop_trainer.identification.fit import FittedLog

MAX_WINDOW = 12
RATE_NOISE = 0.12  # of the rate's own spread


def extended(task: Task, fitted: FittedLog) -> Task:
    """Return the task with a rate for each second-order signal, and the commands still to act."""
    wanted: dict[str, Signal] = {}
    names, lag = list(task.measured), 0
    moving = [name for name in names if fitted.plant.equations[name].second_order]
    for name, changes in zip(moving, fitted.states[len(names) :], strict=False):
        equation = fitted.plant.equations[name]
        window = _window(math.hypot(equation.noise, equation.quantum / 12**0.5), changes.std())
        wanted[f"{name}_rate"] = Signal(rate_of=name, window=window)
        lag = max(lag, window // 2)  # A rate is that of the middle of its window.
    for ticks in range(1, max(fitted.model.lags, default=0) + lag + 1):
        wanted |= {f"{p}_{ticks}_ago": Signal(past=p, ticks=ticks) for p in task.action.names}

    state = dict(task.state)
    recipes = [(s.rate_of, s.window, s.past, s.ticks) for s in state.values()]
    for name, s in wanted.items():
        if (s.rate_of, s.window, s.past, s.ticks) not in recipes and len(state) < MAX_SIGNALS:
            name = name if name.isidentifier() else "earlier_command"
            while name in state or name in task.extra or name in task.action.names:
                name += "_"
            state[name] = s
    return replace(task, state=state)


def _window(noise: float, spread: float) -> int:
    """Return the fewest ticks over which a least-squares slope is quiet enough."""
    for window in range(1, MAX_WINDOW):
        if noise * math.sqrt(12 / (window * (window + 1) * (window + 2))) <= RATE_NOISE * spread:
            return window
    return MAX_WINDOW
