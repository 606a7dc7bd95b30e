"""The checks, in two groups. Training that rehearses in a fitted plant needs only the first."""

from collections.abc import Callable, Iterator

from rigloop_protocol.common.errors import InputError
from rigloop_protocol.task.schema import Task
from rigloop_trainer.data.checks import effect, reading
from rigloop_trainer.data.checks.coverage import check_commands_tried, check_reach, check_reward
from rigloop_trainer.data.checks.findings import Finding, Refusal, Remark
from rigloop_trainer.data.relabelling import with_references
from rigloop_trainer.data.transitions import Transitions


def check_data(
    task: Task,
    data: Transitions,
    *,
    coverage: bool = True,
    strict: bool = True,
    has_model: Callable[[], bool] = lambda: True,
) -> list[str]:
    """Refuse data that cannot give a sound policy. Return notes on what else the user should know.

    Args:
        coverage: also judge whether the log itself holds the rewards, commands and states that
            the task and its basis need. Without it, only that the log was read rightly and that
            a plant can be identified from it.
        strict: without it, refuse only what is malformed.
        has_model: asked if no part of the command plainly acts: whether identification finds
            that one does. A caller that identifies a model anyway has no need of it.
    """
    notes = [note for recording in data.recordings for note in recording.notes]
    if not strict:
        data.check_against(task)
        return notes
    found = []
    for finding in findings_of(task, data, coverage):
        if finding.fatal:
            raise InputError(finding.words)
        found.append(finding)
    unsure = [finding.facts["name"] for finding in found if finding.cause is Remark.UNSURE_EFFECT]
    if len(unsure) == len(task.action.names) and not has_model():
        raise InputError(Finding(Refusal.NO_EFFECT, names=", ".join(unsure)).words)
    return notes + [finding.words for finding in found]


def findings_of(task: Task, data: Transitions, coverage: bool) -> Iterator[Finding]:
    """Yield findings, causes before their symptoms. Those after a fatal one mean nothing."""
    yield from reading.check_accounts(data)
    data.check_against(task)
    subset = reading.subsample(data)
    if any(reading.check_sizes(task, subset)):
        yield from reading.check_sizes(task, data.sample(reading.SAMPLE))
    yield from reading.check_bare_numbers(task)
    yield from effect.check_varied(task, data, subset)
    if any(effect.check_excited(task, subset)):
        yield from effect.check_excited(task, data.sample(reading.SAMPLE))
    yield from reading.check_frozen(task, data, subset)
    yield from effect.check_agreement(task, data)
    if coverage and task.action.values:
        yield from check_commands_tried(task, data, subset)
        rewarded = with_references(task, subset) if task.reference else data
        yield from check_reward(task, rewarded, rewarded if task.reference else subset)
        yield from check_reach(task, data, subset)
    for finding in effect.check_effect(task, data, subset):
        if coverage or finding.fatal:  # A model finds delays and weak effects for itself.
            yield finding
