"""How a tuning is going, and how it went, in words."""

import dataclasses
from enum import Enum
from typing import Any

import msgspec

from rigloop_controller.policy import Policy
from rigloop_controller.report import Report
from rigloop_protocol.task.schema import Task
from rigloop_trainer.evaluation.assessment import has_goal
from rigloop_trainer.tuning.journal import Journal, Kind, Round
from rigloop_trainer.tuning.measurement import NOTICEABLE, Record

SHOWN = ("number", "kind", "steps", "transitions", "episodes", "successes", "failures")
_DOING = {
    Kind.POKE: "random commands",
    Kind.DITHER: "your controller, with a dither",
    Kind.EXPLORE: "the new policy, with a dither",
    Kind.TRIAL: "the new policy",
    Kind.AGAIN: "the policy of round {policy} again",
    Kind.BASELINE: "your controller alone, for comparison",
}
NO_SMOOTH_MODEL = (
    "The model does not predict this plant, which may have contacts. From here, a network is "
    "fitted in its place. That needs more data, and may take the rest of the budget."
)


class Outcome(Enum):
    MET = "Trials in the plant met the task"
    LEVEL = "Rounds no longer improved"
    SPENT = "The budget is spent"


def no_critic(obstacle: str) -> str:
    return (
        "The model does not predict this plant, which may have contacts. An actor-critic could "
        f"take its place, but the task {obstacle}."
    )


def carrying_on(journal: Journal) -> str:
    return (
        f"Carrying on after round {len(journal.rounds)} in {journal.folder}, with "
        f"{journal.spent:,} transitions spent. To start afresh, move that folder away."
    )


def beginning(round_: Round, task: Task) -> str:
    doing = _DOING[round_.kind].format(policy=round_.policy)
    return f"Round {round_.number}: {doing}, in episodes of {round_.steps * task.period:,g} s."


def ending(round_: Round, task: Task, spent: int, budget: int) -> str:
    failed = "failed or were taken over" if round_.guard else "failed"
    result = f"{round_.failures} {failed}"
    if round_.episodes and not round_.collecting:
        result = (
            f"{round_.successes} of {round_.episodes} {_passed(task)}, {result}, mean return "
            f"{round_.mean_return:,.5g}"
        )
    return f"  {round_.transitions * task.period:,.1f} s: {result}. Spent {spent:,} of {budget:,}."


def forecast_of(policy: Policy) -> str:
    if (forecast := policy.report.forecast) is None:
        return "  The policy is untested: no model can be fitted."
    expected = f"{forecast.success_rate.mean:.0%} of episodes succeed"
    if not has_goal(policy.task):
        expected = f"whole episodes earn {forecast.mean_return.mean:,.4g}"
    return (
        f"  {policy.report.details.get('chosen', policy.report.method)}: in the model, "
        f"{expected} and {forecast.failure_rate.mean:.0%} fail."
    )


def no_policy(journal: Journal, objection: str) -> str:
    why = f", since {objection}" if objection else "."
    return f"{journal.spent:,} transitions gave no policy{why} Allow more transitions."


def no_transitions(journal: Journal) -> str:
    return (
        f"{journal.spent:,} steps of the plant gave nothing to train on. Check that its readings "
        "are numbers, and that episode.fails_when is false where it starts."
    )


def reported(
    policy: Policy,
    journal: Journal,
    outcome: Outcome,
    best: Record | None,
    theirs: Record | None,
    fit: bool,
) -> Report:
    """Return a policy's report, with the account of its tuning in `details`."""
    task, report, rounds = policy.task, policy.report, msgspec.to_builtins(journal.rounds)
    account: dict[str, Any] = {
        "transitions": journal.spent,
        "rounds": len(rounds),
        "failures": sum(each.failures for each in journal.rounds),
        "outcome": outcome.name.lower(),
        "fit": fit,
        "history": [{key: each[key] for key in (*SHOWN, "mean_return")} for each in rounds],
    }
    lines = [f"{outcome.value}, after {journal.spent:,} transitions in {len(rounds)} rounds."]
    if best is None:
        lines.append("No policy was tried in the plant, so the newest is kept.")
    else:
        steps = min(best.steps, (theirs or best).steps)
        account["best"] = {"round": best.first.policy, **_figures(best, steps)}
        told = _told(best, steps, task)
        lines.append(f"The best policy is that of round {best.first.policy}: {told}")
        if theirs is not None:
            paired = dataclasses.replace(best, episodes=best.episodes[: len(theirs.episodes)])
            earned = paired.mean_return(steps)
            account["controller"] = _figures(theirs, steps) | {"new_mean_return": earned}
            lines.append(f"Your controller: {_told(theirs, steps, task)}")
            lines.append(f"In as many episodes, the new policy earned {earned:,.5g}.")
            gain = best.reliability - theirs.reliability
            gain = gain or earned - (own := theirs.mean_return(steps)) - NOTICEABLE * abs(own)
            lines.append(f"So it did {'better' if gain > 0 else 'no better'} than yours.")
    # The plant has had the last word on whether it is fit.
    objections = [note for note in report.notes if note.startswith("For exploration")]
    notes = [note for note in report.notes if not (fit and note in objections)]
    advice = "Allow more transitions, and tuning carries on."
    if not fit and best is not None and best.is_ready:
        advice = f"The model does not yet bear its trials out. {advice}"
    lines += ["It is fit to run."] if fit else [*objections, f"It is not fit to run. {advice}"]
    account["summary"] = "\n".join(lines)
    changes = {"notes": notes, "details": report.details | {"tuning": account}, "converged": fit}
    return msgspec.structs.replace(report, transitions=journal.spent, **changes)


def _figures(record: Record, steps: int) -> dict[str, float]:
    return {
        "episodes": len(record.episodes),
        "success_rate": record.success_rate,
        "steps": steps,
        "mean_return": record.mean_return(steps),
    }


def _passed(task: Task) -> str:
    """With no goal, all that an episode can do is not to fail."""
    return "succeeded" if has_goal(task) else "lasted"


def _told(record: Record, steps: int, task: Task) -> str:
    successes = sum(each.succeeded for each in record.episodes)
    how = " under a dither" * record.dithered
    return (
        f"{successes} of {len(record.episodes)} episodes {_passed(task)}{how}, with a mean return "
        f"of {record.mean_return(steps):,.5g} over {steps:,} ticks."
    )
