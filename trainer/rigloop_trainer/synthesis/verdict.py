"""Say what was found, and whether the policy is fit to run; if not, what to log next."""

import numpy as np

from rigloop_controller.report import Forecast
from rigloop_protocol.task.schema import Signal, Task
from rigloop_trainer.identification.fit import FittedLog
from rigloop_trainer.synthesis.margins import KEYS

READY = 0.8  # the least share of rehearsals that must succeed
USELESS = 0.97  # of the error of guessing no change
OFTEN = 0.05
NAMED = 3  # signals, in one sentence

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
    if unlogged := _unlogged(forecast):
        cause += f". It goes where the log does not, in {unlogged}"
    return f"no candidate does the task in rehearsal: {cause}. {_EXPLORE}"


def findings(task: Task, observed: Task, fitted: FittedLog, forecast: Forecast) -> list[str]:
    """Return what the user should know, a sentence each."""
    notes = []
    if added := [signal for name, signal in observed.state.items() if name not in task.state]:
        notes.append(f"The policy also observes {_in_words(added)}. A reading is unchanged.")
    if left_out := int(np.sum(~fitted.series.sound)):
        notes.append(f"{left_out:,} readings were glitches or not finite, and were left out.")
    if unlogged := _unlogged(forecast):
        notes.append(
            f"The policy goes where the log does not, in {unlogged}, so the forecast "
            "is less sure. Log with this policy, and train on both logs."
        )
    if not defines_success(task):
        notes.append("Every episode of this task succeeds. Add holds_when to say what success is.")
    return notes


def _in_words(added: list[Signal]) -> str:
    parts = []
    if moving := [signal.rate_of for signal in added if signal.rate_of]:
        parts.append(f"the rate of {_a_few(moving)}")
    if ticks := max((signal.ticks for signal in added if signal.past), default=0):
        parts.append(f"its last {ticks} commands" if ticks > 1 else "its last command")
    return ", and ".join(parts)


def _unlogged(forecast: Forecast) -> str:
    """Name the signals that are often outside the log, the worst first."""
    shares = sorted(forecast.unlogged.items(), key=lambda item: -item[1])
    return _a_few([f"{name} ({share:.0%} of the time)" for name, share in shares if share >= OFTEN])


def _a_few(names: list[str]) -> str:
    if len(names) > NAMED + 1:
        names = [*names[:NAMED], f"{len(names) - NAMED} other signals"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
