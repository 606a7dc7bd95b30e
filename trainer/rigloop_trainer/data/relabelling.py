"""Give logged transitions references, as hindsight relabelling does (Kaelbling 1993).

What a plant does is the same whatever it was asked for. So each transition is a true one under any
reference that is held over it, with the reward and the ending worked out anew.
"""

import math

import numpy as np
from msgspec.structs import replace

from rigloop_protocol.common.errors import InputError
from rigloop_protocol.program.compiler import compile_program
from rigloop_protocol.program.graph import FALSE, as_value, inputs
from rigloop_protocol.program.runner import run_on_columns
from rigloop_protocol.task.expressions import names_in
from rigloop_protocol.task.references import references_in_si
from rigloop_protocol.task.schema import Task
from rigloop_trainer.data.conversion import transition
from rigloop_trainer.data.streaming import transitions_in
from rigloop_trainer.data.transitions import Transitions

DRAWS = 8  # for each transition, as far as MOST allows
MOST = 2_000_000  # samples


def with_references(task: Task, data: Transitions, seed: int = 0) -> Transitions:
    """Return samples whose states are `task.observed`: each of `data`, under drawn references."""
    if not task.reference:
        return data
    names, data = _with_signals_judged(task, data)
    data, random = data.sample(MOST // 2), np.random.default_rng([seed, len(task.reference)])
    draws = min(DRAWS, MOST // max(1, len(data)))
    data = data[np.repeat(np.arange(len(data)), draws)]
    # A transition's draws come from different parts of each range (Latin hypercube sampling).
    drawn = []
    for each in task.reference.values():
        strata = random.permuted(np.arange(len(data)).reshape(-1, draws) % draws, axis=1).ravel()
        drawn.append(each.range[0] + each.span * (strata + random.random(len(data))) / draws)

    left, reached, command = map(inputs, (len(names), len(names), len(task.action.names)))
    flagged, *reference = inputs(1 + len(drawn))
    held = references_in_si(task, reference)
    unknown = dict.fromkeys(task.extra, as_value(math.nan))
    before, after = (unknown | dict(zip(names, x, strict=True)) | held for x in (left, reached))
    why, _, reward, ending = transition(task, before, command, after, FALSE, FALSE, flagged)
    given = [*left, *reached, *command, flagged, *reference]
    program = compile_program(given, [why, reward, ending, *held.values()])
    columns = [*data.states.T, *data.next_states.T, *data.commands(task).T, data.terminated, *drawn]
    unused, rewards, endings, *references = run_on_columns(program, columns)

    states, next_states, second = (
        None if x is None else np.column_stack([x[:, : len(task.state)], *references])
        for x in (data.states, data.next_states, data.second_next_states)
    )
    assert states is not None and next_states is not None
    relabelled = Transitions(
        states, data.actions, rewards, next_states, endings != 0, second_next_states=second
    )
    if unused.all():
        raise InputError(
            "under references drawn from their ranges, no transition is left to train on. Check "
            "that the reward is finite, and that the task has not ended before it begins."
        )
    return relabelled[np.flatnonzero(unused == 0)]


def _with_signals_judged(task: Task, data: Transitions) -> tuple[list[str], Transitions]:
    """Return the names of the states' columns, which take in `[extra]` if the rules need it."""
    episode = task.episode
    rules = (episode.reward, episode.potential, episode.fails_when, episode.succeeds_when)
    if not (needed := [n for text in rules if text for n in names_in(text) if n in task.extra]):
        return list(task.state), data
    if not data.recordings or data.second_next_states is not None:
        raise InputError(
            f'to judge transitions under references takes "{needed[0]}", from [extra], which these '
            "do not hold. Move it to [state], or give whole logs."
        )
    seeing = replace(task, state=task.signals, extra={})
    return list(task.signals), transitions_in(seeing, ([each] for each in data.recordings))
