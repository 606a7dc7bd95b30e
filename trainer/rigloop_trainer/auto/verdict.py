"""Say what was found, and whether the policy is fit to run; if not, what to log next."""

import numpy as np

from rigloop_controller.report import Forecast
from rigloop_protocol.task.schema import Task
from rigloop_trainer.auto.margins import KEYS
from rigloop_trainer.fitting.fit import FittedLog

READY = 0.8  # the least share of rehearsals that must succeed
USELESS = 0.97  # of the error of guessing no change
OFTEN = 0.05

_EXCITE = "Log again with random commands, each held for a while (`rigloop collect --hold N`)."
_EXPLORE = (
    "Train with --explore to save the best so far, log with it where it goes (`rigloop collect "
    "--policy POLICY`), and train on both logs. Check too that the task can be done with these "
    "commands within max_steps."
)


def objection_to_plant(task: Task, fitted: FittedLog) -> str:
    """Return why no rehearsal in this plant can be believed, if none can."""
    if not fitted.model.lags:
        return (
            "the log cannot support a controller: no signal answers the command "
            f"({', '.join(task.action.names)}) by more than chance. {_EXCITE}"
        )
    of_state = list(fitted.predictions.values())[: task.reading_size]
    if min((p.error / p.unchanged for p in of_state if p.unchanged), default=0) > USELESS:
        return (
            "the log cannot support a controller: on the part held out, the fitted plant predicts "
            f"no better than guessing that nothing changes. {_EXCITE} Log for longer, and any "
            "signal that the state lacks."
        )
    return ""


def defines_success(task: Task) -> bool:
    return any(getattr(task.episode, key) for key in KEYS)


def objection_to_policy(forecast: Forecast, idle_return: float) -> str:
    """Return why the best candidate does not do the task, if it does not."""
    if forecast.success_rate.mean < READY:
        cause = f"the best succeeds in {forecast.success_rate.mean:.0%} of episodes"
    elif forecast.mean_return.high < idle_return:
        cause = "the best earns less than the safe command does"
    else:
        return ""
    where = f" It goes where the log does not, in {_unlogged(forecast)}." * bool(
        _unlogged(forecast)
    )
    return f"no candidate does the task in rehearsal: {cause}.{where} {_EXPLORE}"


def findings(task: Task, observed: Task, fitted: FittedLog, forecast: Forecast) -> list[str]:
    """Return what the user should know, a sentence each."""
    notes = []
    if added := [name for name in observed.state if name not in task.state]:
        signals = [observed.state[name] for name in added]
        rates = [f"the rate of {signal.rate_of}" for signal in signals if signal.rate_of]
        ticks = max((signal.ticks for signal in signals if signal.past), default=0)
        past = [f"its last {ticks} commands" if ticks > 1 else "its last command"] * bool(ticks)
        notes.append(f"The policy also observes {', '.join(rates + past)}. A reading is unchanged.")
    if left_out := int(np.sum(~fitted.series.sound)):
        notes.append(f"{left_out:,} readings were glitches or not finite, and were left out.")
    if _unlogged(forecast):
        notes.append(
            f"The policy goes where the log does not, in {_unlogged(forecast)}, so the forecast "
            "is less sure. Log with this policy, and train on both logs."
        )
    if not defines_success(task):
        notes.append("Every episode of this task succeeds. Add holds_when to say what success is.")
    return notes


def _unlogged(forecast: Forecast) -> str:
    often = {name: share for name, share in forecast.unlogged.items() if share >= OFTEN}
    return ", ".join(f"{name} ({share:.0%} of the time)" for name, share in often.items())
