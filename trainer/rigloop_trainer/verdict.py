"""What identification and assessment found, in words: notes for a report, or a refusal."""

import math

from msgspec.structs import asdict, replace

from rigloop_controller.laws.pid import Loop, Pid
from rigloop_controller.policy import Policy
from rigloop_controller.report import Forecast, Report, UnfitError, UnfitLogError
from rigloop_protocol.task.references import signal_of, size_in_si
from rigloop_protocol.task.schema import Requirements, Task
from rigloop_trainer.evaluation.assessment import READY, Assessment, Shortcoming, has_goal
from rigloop_trainer.evaluation.flaws import Kind
from rigloop_trainer.evaluation.sheet import Sheet, unmet, worst
from rigloop_trainer.identification import Identification
from rigloop_trainer.synthesis.tracking.candidates import Following

OFTEN = 0.05  # of its time
NAMED = 3  # signals, in one sentence

_EXPLORE = (
    "Train with --explore to save the best so far, log with it where it goes (`rigloop collect "
    "--policy POLICY`), and train on both logs. Check too that the task can be done with these "
    "commands within max_steps."
)
_AUTO = (
    "Train with --auto, which tries other laws and bases too. Or add --explore, to save this one "
    "for collecting a better log."
)
_SHORTFALLS = {
    "failures": "fails on some long moves",
    "calm": "moves the command by 2% or more a tick at rest",
    "robustness": "has little margin at a gain of 0.7 to 1.4 and a tick more of delay",
    "settling under stress": "may not settle within three tolerances at such gains",
}
CANNOT_TRACK = (
    "that law needs a [reference] that tracks a measured signal or its rate, with a range in which "
    "these commands can hold the model at rest. Check the ranges and their units, or leave the law "
    "to be chosen."
)
_UNSETTLED = {
    Kind.DELAY: ("{size:.2g} ticks more delay of", "large steps of it, a few ticks apart"),
    Kind.GAIN: ("{size:.1%} {more} effect of", "large steps of it, from near the goal"),
    Kind.DEAD_ZONE: ("a dead zone of {size:.2g} {more} in", "small commands, each held a while"),
    Kind.FRICTION: (
        "{size:.2g} {more} static friction, in the units of",
        "small commands that start the plant from rest, and let it stop again",
    ),
    Kind.LOAD: (
        "a steady load that adds {signed:.2g} to",
        "long holds near the goal, in episodes that are some time apart",
    ),
}
_NO_GOAL = "Check the reward, or say in holds_when what success is."


def objection_to_model(identified: Identification, report: Report, explore: bool) -> str:
    """Refuse a model that cannot be believed. To `explore` in one that exists, return why not."""
    if (fatal := identified.fatal) is None:
        return ""
    if explore and identified.predictions:
        return fatal.words
    errors = [
        f"Held-out error of {name}: {each.error:.3g}, and {each.unchanged:.3g} for no change."
        for name, each in identified.predictions.items()
    ]
    raise UnfitLogError(fatal.words, replace(report, notes=[*report.notes, *errors]))


def judged(
    policy: Policy,
    identified: Identification,
    assessment: Assessment,
    objection: str,
    explore: bool,
) -> Report:
    """Return the report with its forecast; or, unless to `explore`, refuse an unfit policy."""
    notes = [*policy.report.notes, *(each.words for each in identified.findings if not each.fatal)]
    if unlogged := _unlogged(assessment.forecast):
        notes.append(
            f"The policy goes where the log does not, in {unlogged}, so the forecast is less "
            "sure. Log with this policy, and train on both logs."
        )
    notes += _experiments(assessment, policy.task)
    if not has_goal(policy.task) and not policy.task.episode.fails_when:
        notes.append("Every episode of this task succeeds. Add holds_when to say what success is.")
    report = replace(policy.report, notes=notes, forecast=assessment.forecast)
    automatic = report.method == "auto"
    if not (objection := objection or objection_to_policy(assessment, automatic)):
        return report
    if not explore:
        raise UnfitError(objection, report)
    why = f"For exploration only, since {objection.partition('. ')[0]}."
    return replace(report, notes=[*notes, why], converged=report.converged and not automatic)


def objection_to_policy(assessment: Assessment, automatic: bool) -> str:
    """Return why a policy is not fit to run and what to do, if it is not."""
    forecast, shortcoming, _ = assessment
    if shortcoming is None:
        return ""
    subject, remedy = "the policy does not do the task in rehearsal: it", _AUTO
    if automatic:
        subject, remedy = "no candidate does the task in rehearsal: the best", _EXPLORE
    if shortcoming is Shortcoming.NO_BETTER_THAN_SAFE:
        return f"{subject} does no better than the safe command. {_NO_GOAL} {remedy}"
    mean, low, high = forecast.success_rate
    cause = f"succeeds in {mean:.0%} of episodes"
    if high >= READY:
        cause += f", and the log leaves room for anything from {low:.0%} to {high:.0%}"
    if unlogged := _unlogged(forecast):
        cause += f". It goes where the log does not, in {unlogged}"
    return f"{subject} {cause}. {remedy}"


def of_following(found: Following) -> list[str]:
    """Return the main lines of a tracking law's sheet, the PID's gains, and any shortfall."""
    task, excess = found.candidate.policy.task, found.designs[found.chosen].excess
    notes = [f"In the model, it {_main_figures(found.sheets[found.chosen])}"]
    pid = found.designs["pid"].law
    assert isinstance(pid, Pid)
    if found.sheets["pid"].margins:
        if found.chosen != "pid":
            notes.append(f"The best PID {_main_figures(found.sheets['pid'])}")
        notes += [f"  {pid_gains(loop, task)}" for loop in pid.loops]
    if short := [words for key, words in _SHORTFALLS.items() if excess.get(key, 0) > 0.05]:
        notes.append(f"No law was found that does all that is usual. This one {_a_few(short)}.")
    if (steps := found.sheets[found.chosen].response) and 1.5 < steps.resting_error < math.inf:
        notes.append(f"At rest its error is still up to {steps.resting_error:.2g} tolerances.")
    return notes + [f"The commands can hold the model only from {s}." for s in _reach(found)]


def no_integral_action(found: Following | None) -> str:
    """Return a note for a task that tracks a signal, and gets a law that is not made for that."""
    note = "This law has no integral action, so a load that the log lacks may leave an error."
    if found is None:
        return f"{note} For that, the commands must be able to hold the model at the references."
    rate = found.candidate.score.success_rate
    return f"{note} That of --law {found.chosen} has, and succeeds in {rate:.0%} of episodes."


def out_of_reach(task: Task, found: Following | None) -> str:
    """Return why no policy could follow these references, if that is plain."""
    if found and found.beyond_reach:
        return (
            f"the commands can hold the model only from {_a_few(_reach(found))}. Narrow the range "
            "in [reference] and check its unit, or widen that of [action]."
        )
    if not found and len(task.tracked) > len(task.action.names):
        return (
            f"{len(task.tracked)} signals cannot each be held at a reference by fewer commands. "
            "Track fewer in [reference], or add a column to [action]."
        )
    return ""


def objection_to_figures(require: Requirements, reached: dict[str, float]) -> str:
    """Return which of the task's requirements were not met, and what can be, if any."""
    if not (short := unmet(require, reached)):
        return ""
    if unknown := [key for key in short if math.isnan(reached[key])]:
        return (
            f"require.{unknown[0]} cannot be measured for this policy. An overshoot or a settling "
            "time needs a [reference] that tracks a signal, and a margin needs a policy that works."
        )
    wanted = _a_few([f"{key} = {getattr(require, key):g}" for key in short])
    asked = [key for key, value in asdict(require).items() if value is not None]
    possible = _a_few([f"{key} = {reached[key]:.3g}" for key in asked])
    return (
        f"no law was found that meets {wanted} in the model. The nearest has {possible}. Ask for "
        "a little less than that in [require], or add --explore to save it for collecting."
    )


def pid_gains(loop: Loop, task: Task) -> str:
    signal = task.tracked[loop.reference]
    if (size := size_in_si(task, loop.reference)) != 1:  # Taken as per degree, kp is 57 times off.
        unit = signal_of(task, loop.reference).unit or "as read"
        signal += f" in SI units (1 = {1 / size:.4g} {unit})"
    return (
        f"{task.action.names[loop.part]} from {signal}: kp {loop.kp:.4g}, "
        f"ki {loop.ki:.4g}, kd {loop.kd:.4g}, filter {loop.filter:.3g} s, b {loop.b:.2f}, "
        f"back-calculation in {loop.tracking:.3g} s"
    )


def _reach(found: Following) -> list[str]:
    return [f"{name} = {low:.4g} to {high:.4g}" for name, (low, high) in found.beyond_reach.items()]


def _main_figures(sheet: Sheet) -> str:
    steps, reached = sheet.response, sheet.reached()
    if not sheet.margins or steps is None:
        return "has no margins: it is not linear, or not stable. Try `rigloop inspect`."
    settles = f"in {steps.settling_time_s:g} s" if steps.settling_time_s < math.inf else "slowly"
    return (
        f"settles {settles} with {steps.overshoot:.1%} overshoot, and its mean error is "
        f"{steps.error:.3g} tolerances. Margins: gain {reached['gain_margin']:.2f}, phase "
        f"{worst(sheet.margins).phase_deg:.0f}°, delay {reached['delay_margin']:.3g} s."
    )


def observed_too(task: Task, observed: Task) -> list[str]:
    """Return a note on the rates and past commands that training added to the state, if any."""
    added = [signal for name, signal in observed.state.items() if name not in task.state]
    parts = []
    if moving := [signal.rate_of for signal in added if signal.rate_of]:
        parts.append(f"the rate of {_a_few(moving)}")
    if ticks := max((signal.ticks for signal in added if signal.past), default=0):
        parts.append(f"its last {ticks} commands" if ticks > 1 else "its last command")
    note = f"The policy also observes {', and '.join(parts)}. A reading is unchanged."
    return [note] if parts else []


def _experiments(assessment: Assessment, task: Task) -> list[str]:
    """Say which open questions matter to this policy, and what would settle them."""
    notes: dict[Kind, str] = {}
    for (kind, part, size, _), rate in assessment.risks:
        flaw, experiment = _UNSETTLED[kind]
        flaw = flaw.format(size=abs(size), more="more" if size > 0 else "less", signed=size)
        notes.setdefault(
            kind,
            f'The log cannot rule out {flaw} "{task.action.names[part]}", with which the policy '
            f"succeeds in {rate:.0%} of episodes. To settle that, log {experiment}.",
        )
    return list(notes.values())[:2]


def _unlogged(forecast: Forecast) -> str:
    """Name the signals that are often outside the log, the worst first."""
    shares = sorted(forecast.unlogged.items(), key=lambda item: -item[1])
    return _a_few([f"{name} ({share:.0%} of the time)" for name, share in shares if share >= OFTEN])


def _a_few(names: list[str]) -> str:
    if len(names) > NAMED + 1:
        names = [*names[:NAMED], f"{len(names) - NAMED} other signals"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
