"""Policy iteration by Bellman residual minimisation, the paper's alternative to LSTDQ."""

import math

import numpy as np

from rigloop_protocol.common.arrays import Flags, Matrix
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.program.compiler import compile_program
from rigloop_protocol.program.graph import as_value, inputs
from rigloop_protocol.program.runner import run_on_columns
from rigloop_protocol.task.outcome import judge
from rigloop_protocol.task.schema import Task
from rigloop_trainer.data.transitions import Transitions
from rigloop_trainer.lspi.batch.equations import POLICY_ITERATIONS
from rigloop_trainer.lspi.batch.per_sample import features_at
from rigloop_trainer.lspi.iteration import Fit, iterate
from rigloop_trainer.lspi.job import Job
from rigloop_trainer.lspi.linear import solve


def fit(job: Job) -> Fit:
    """Repeat (δI + Σ (φ − γφ″)(φ − γφ′)ᵀ) w = Σ (φ − γφ″) r."""
    task, basis, data = job.task, job.basis, job.data
    second_states = _second_states(task, data)
    now = features_at(task, basis, data.states).with_actions(data.actions)
    first = features_at(task, basis, data.next_states, ~data.terminated)
    second = features_at(task, basis, second_states, ~_terminal(task, second_states))
    squares = now.power(2).sum(axis=0) + basis.ridge

    def minimise(weights: Matrix) -> Matrix:
        right, left = (now - task.discount * f.following(weights) for f in (first, second))
        matrix = (left.T @ right).toarray() + basis.ridge * np.eye(weights.size)
        return solve(matrix, left.T @ data.rewards, squares).weights.reshape(weights.shape)

    return iterate(minimise, job.start, job.max_iterations or POLICY_ITERATIONS, job.progress)


def _second_states(task: Task, data: Transitions) -> Matrix:
    second = data.second_next_states
    if second is None:
        raise InputError(
            "Bellman residual minimisation needs doubled samples: two independent next states for "
            "each state and action. This data has one, with which it would also minimise the "
            "plant's noise, and give a biased answer. Use lspi; or, for a simulated plant, draw "
            "the second ones with --doubled or rigloop.doubled(task, data)."
        )
    if second.shape != data.states.shape or not np.isfinite(second).all():
        raise InputError(
            f"second_next_states must be finite and of shape {data.states.shape}, as the states "
            "are. Give one for each transition."
        )
    if np.any(_terminal(task, data.next_states) != data.terminated):
        raise InputError(
            "the state alone does not say which transitions ended an episode, so it is not known "
            "which second next states do. Write fails_when and succeeds_when in terms of [state]."
        )
    return second


def _terminal(task: Task, states: Matrix) -> Flags:
    state = inputs(len(task.observed))
    signals = dict.fromkeys(task.extra, as_value(math.nan))
    signals |= zip(task.observed, state, strict=True)
    ending = judge(task, signals, list(map(as_value, task.action.safe_command)), signals).ending
    terminal: Flags = run_on_columns(compile_program(state, [ending]), states.T)[0] != 0
    return terminal
