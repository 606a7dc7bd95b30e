"""Ask a task's model where states lead: for doubled samples, and for expectations."""

import math
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from rigloop_protocol.common.arrays import Flags, Indices, Matrix, Vector
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.program.clock import Clock, check_seed
from rigloop_protocol.program.compiler import compile_program
from rigloop_protocol.program.graph import FALSE, Operand, Value, as_value, inputs
from rigloop_protocol.program.maths import wrap
from rigloop_protocol.program.runner import run_on_columns
from rigloop_protocol.task.observation import state_of
from rigloop_protocol.task.outcome import judge
from rigloop_protocol.task.references import middle_references
from rigloop_protocol.task.schema import Defects, Task
from rigloop_simulator.plant import Model, plant_of
from rigloop_simulator.simulation.finite import FiniteModel
from rigloop_simulator.simulation.tick import pick_row
from rigloop_trainer.data.rereading import for_task
from rigloop_trainer.data.transitions import Transitions

DRAWS = 16  # stand in for an expectation, when a model cannot list its outcomes


class Successor(NamedTuple):
    """One place where each of n state-action pairs may lead."""

    probabilities: Vector
    rewards: Vector
    terminated: Flags
    states: Matrix


def doubled(task: Task, data: Transitions, seed: int = 0) -> Transitions:
    """Return the same transitions, each with a second next state drawn from the task's plant."""
    data = for_task(task, data)
    data.check_against(task)
    (second,) = successors(task, data.states, data.actions, seed, draws=1)
    return Transitions(
        data.states,
        data.actions,
        data.rewards,
        data.next_states,
        data.terminated,
        second_next_states=second.states,
        sources=data.sources,
        recordings=data.recordings,
        task=task,
    )


def successors(
    task: Task, states: Matrix, actions: Indices, seed: int = 0, draws: int | None = None
) -> list[Successor]:
    """Return `draws` random successors. By default, list them all if the model can."""
    check_seed(seed)
    model = _model_of(task)
    (index,), state = inputs(1), inputs(states.shape[1])
    held = dict(zip(task.reference, state[len(task.state) :], strict=False))
    references = middle_references(task) | held  # Logged states have none, and need none here.
    command = inputs(len(task.action.names))
    # No real episode has a negative number, so these draws repeat none that a log holds.
    clocks = [Clock(as_value(seed), as_value(-1 - n), index) for n in range(draws or DRAWS)]
    named = {s.column or name: x for (name, s), x in zip(task.state.items(), state, strict=False)}
    chosen = {name: named[name] for name in model.start_variables()}
    here = model.start(chosen, clocks[0])

    branches: list[tuple[Operand, Sequence[Value]]]
    if draws is None and isinstance(model, FiniteModel):
        branches = [
            (math.prod(c.probability for c in chances), [as_value(c.value) for c in chances])
            for chances in product(*model.chances(here, command))
        ]
    else:
        branches = [(1 / len(clocks), model.step(here, command, task.period, c)) for c in clocks]
    outputs: list[Operand] = []
    for probability, there in branches:
        reached = _signals(task, model, there) | references
        reward, ending, _ = judge(task, _signals(task, model, here) | references, command, reached)
        outputs += [probability, reward, ending > FALSE, *state_of(task, reached)[: len(state)]]

    program = compile_program([index, *state, *command], outputs)
    commands = np.array(task.action.commands)[actions]
    results = run_on_columns(program, [np.arange(len(states)), *states.T, *commands.T])
    return [Successor(r[0], r[1], r[2] != 0, r[3:].T) for r in np.split(results, len(branches))]


def _signals(task: Task, model: Model, state: Sequence[Value]) -> dict[str, Value]:
    pairs = zip(task.measured.items(), pick_row(task, model.columns(state)), strict=True)
    return {name: wrap(value) if signal.wrap else value for (name, signal), value in pairs}


def _model_of(task: Task) -> Model:
    """Return the task's plant, if an observed state is enough to put it into that state."""
    model = plant_of(task)
    columns = [s.column or name for name, s in task.state.items() if s.expression is None]
    if not isinstance(model, Model):
        cause = "is not a set of equations"
    elif task.defects != Defects() or task.measured != task.signals:
        cause = "has defects or derived signals, which depend on the past"
    elif hidden := [name for name in model.start_variables() if name not in columns]:
        cause = f"has variables that [state] does not measure ({', '.join(hidden)})"
    else:
        return model
    raise InputError(
        f'the plant of "{task.name}" {cause}, so it cannot be put into a logged state and asked '
        "what follows. Use a method that needs only the log, such as lspi."
    )
