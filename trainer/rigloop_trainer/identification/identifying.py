"""From a task and its logs to a model."""

import msgspec
import numpy as np
from msgspec.structs import replace

from rigloop_protocol.common.errors import InputError
from rigloop_protocol.task.schema import Task
from rigloop_simulator.identified.migration import from_format_1
from rigloop_simulator.identified.model import FORMAT, Model
from rigloop_simulator.identified.terms import Scale, Sensor, Source
from rigloop_trainer.data.transitions import Transitions
from rigloop_trainer.identification.findings import EXCITE, Cause, Finding
from rigloop_trainer.identification.fit import fit_plant
from rigloop_trainer.identification.result import Identification

USELESS = 0.97  # of the error of guessing no change
MAX_LEVELS = 64
DIVERGED = 1e3  # times the error of guessing no change


def identify(task: Task, data: Transitions, seed: int = 0) -> Identification:
    """Fit a model. Whatever stands against it is among the findings, and is not raised."""
    if reason := _why_unfittable(task, data):
        return _unfitted(task, Finding(Cause.UNFITTABLE, f"no plant can be fitted: {reason}"))
    try:
        fitted = fit_plant(task, data, seed)
    except InputError as error:
        return _unfitted(task, Finding(Cause.TOO_FEW_ROWS, str(error)))
    model = from_format_1(msgspec.to_builtins(fitted.plant))
    model = replace(model, commands=list(task.action.names))
    of_state = list(fitted.predictions.values())[: task.reading_size]
    shares = [p.error / p.unchanged for p in of_state if p.unchanged]
    findings, refusal = [], "the log cannot support a controller: "
    if not fitted.model.lags:
        names = ", ".join(task.action.names)
        words = f"no signal answers the command ({names}) by more than chance. {EXCITE}"
        findings.append(Finding(Cause.NO_EFFECT, refusal + words))
    elif max(shares, default=0) > DIVERGED:
        words = f"the fitted plant runs away where the log does not. {EXCITE}"
        findings.append(Finding(Cause.DIVERGES, refusal + words))
    elif min(shares, default=0) > USELESS:
        words = (
            "on the part held out, the fitted plant predicts no better than guessing that nothing "
            f"changes. {EXCITE} Log for longer, and any signal that the state lacks."
        )
        findings.append(Finding(Cause.NO_BETTER_THAN_PERSISTENCE, refusal + words))
    return Identification(task, model, fitted.states, fitted.horizon, fitted.predictions, findings)


def _why_unfittable(task: Task, data: Transitions) -> str:
    if not data.recordings and (missing := [n for n in task.measured if n not in task.state]):
        return f"these arrays lack the task's extra signals ({', '.join(missing)})."
    states = data.sample(10_000).states
    if not len(states) or any(s.unit or s.scale for s in task.state.values()):
        return ""
    few = all(len(np.unique(column)) <= MAX_LEVELS for column in states.T)
    if few and (states == states.round()).all() and np.ptp(states) > 0:
        return "every signal is a label or a small count, as a chain's state is."
    return ""


def _unfitted(task: Task, finding: Finding) -> Identification:
    sensors, state = [Sensor(name) for name in task.measured], [0.0] * len(task.measured)
    scales = [
        Scale(Source("command", part), (low + high) / 2, (high - low) / 2 or 1, -1, 1)
        for part, (low, high) in enumerate(task.action.ranges)
    ]
    model = Model(FORMAT, sensors, list(task.action.names), [], scales, [], [], [state])
    return Identification(task, model, np.array([state]).T, 1, {}, [finding])
