"""What identification and assessment found, in words: notes for a report, or a refusal."""

from msgspec.structs import replace

from rigloop_controller.policy import Policy
from rigloop_controller.report import Forecast, Report, UnfitError, UnfitLogError
from rigloop_protocol.task.schema import Task
from rigloop_trainer.evaluation.assessment import Assessment, Shortcoming, has_goal
from rigloop_trainer.identification import Identification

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
CANNOT_TRACK = (
    "that law needs a [reference] that tracks a measured signal or its rate, with a range in which "
    "these commands can hold the model at rest. Check the ranges and their units, or leave the law "
    "to be chosen."
)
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
    forecast, shortcoming = assessment
    if shortcoming is None:
        return ""
    subject, remedy = "the policy does not do the task in rehearsal: it", _AUTO
    if automatic:
        subject, remedy = "no candidate does the task in rehearsal: the best", _EXPLORE
    if shortcoming is Shortcoming.NO_BETTER_THAN_SAFE:
        return f"{subject} does no better than the safe command. {_NO_GOAL} {remedy}"
    cause = f"succeeds in {forecast.success_rate.mean:.0%} of episodes"
    if unlogged := _unlogged(forecast):
        cause += f". It goes where the log does not, in {unlogged}"
    return f"{subject} {cause}. {remedy}"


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


def _unlogged(forecast: Forecast) -> str:
    """Name the signals that are often outside the log, the worst first."""
    shares = sorted(forecast.unlogged.items(), key=lambda item: -item[1])
    return _a_few([f"{name} ({share:.0%} of the time)" for name, share in shares if share >= OFTEN])


def _a_few(names: list[str]) -> str:
    if len(names) > NAMED + 1:
        names = [*names[:NAMED], f"{len(names) - NAMED} other signals"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
