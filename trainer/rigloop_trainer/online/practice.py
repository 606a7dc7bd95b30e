"""Learn in one process, as fast as the plant can be stepped."""

from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

import numpy as np

from rigloop_controller.policy import Policy
from rigloop_protocol.arrays import Matrix
from rigloop_protocol.errors import InputError
from rigloop_protocol.program.clock import check_seed
from rigloop_protocol.task.schema import Task
from rigloop_simulator.plant import Model, plant_of
from rigloop_simulator.stepper import Stepper
from rigloop_trainer.iteration import check_bounded
from rigloop_trainer.online.agent import LearningAgent
from rigloop_trainer.online.learner import Learner, machine_of
from rigloop_trainer.online.settings import task_to_learn
from rigloop_trainer.online.updates import practise
from rigloop_trainer.rollouts.episodes import closed_loop
from rigloop_trainer.rollouts.kernel import EPISODE, SEED
from rigloop_trainer.threads import one_blas_thread


def learn(
    task: Task,
    method: str | None = None,
    *,
    start: Policy | None = None,
    seed: int = 0,
    progress: Callable[[int], None] | None = None,
    **settings: Any,
) -> Policy:
    """Return a policy learned while acting on the task's plant.

    Args:
        method: sarsa, differential-sarsa or lspi.
        start: begin from this policy's weights, not from zero.
        progress: called now and then with the number of episodes done.
        settings: keys of the task's `[learn]` table, such as `episodes` and `epsilon`.
    """
    learner = Learner(task_to_learn(task, start, method=method, **settings), start)
    practise_on(learner, learner.task, seed, progress)
    return learner.policy()


@one_blas_thread()
def practise_on(
    learner: Learner, task: Task, seed: int, progress: Callable[[int], None] | None = None
) -> Matrix:
    """Run `learn.episodes` episodes on a task's plant, which may differ from one call to the next.

    Returns:
        Each episode's steps, return and ending, shape (episodes, 3).
    """
    check_seed(seed)
    plant = plant_of(task)
    if not isinstance(plant, Model) and plant.hardware:
        raise InputError(
            f'the plant of "{task.name}" is hardware, which runs only in real time. '
            "Use the command `rigloop learn`."
        )
    before = len(learner.episodes)
    steps = (
        _compiled(learner, task, plant, seed)
        if isinstance(plant, Model)
        else _stepwise(learner, task, seed)
    )
    for _ in steps:
        check_bounded(learner.mind.weights)
        if progress is not None:
            progress(len(learner.episodes) - before)
    return np.array(learner.episodes[before:])


def _compiled(learner: Learner, task: Task, model: Model, seed: int) -> Iterator[None]:
    program = closed_loop(task, model, learner.q_function, learner.exploration)
    learner.drive(program)
    loop, summary = machine_of(program), np.zeros((task.learn.episodes, 3))
    loop.registers[SEED], done = seed, 0
    limits = (len(task.action.names), task.episode.max_steps)
    while done < len(summary):
        practise(loop, learner.listener, learner.mind, summary, *limits, learner.due)
        learner.reflect()
        finished, done = done, int(loop.registers[EPISODE, 0])
        learner.episodes += summary[finished:done].tolist()
        yield


def _stepwise(learner: Learner, task: Task, seed: int) -> Iterator[None]:
    agent = LearningAgent(learner, seed)
    with closing(Stepper(task, seed)) as plant:
        for _ in range(task.learn.episodes):
            while (step := plant.reset()) is None:
                pass
            while True:
                decision = agent.answer(
                    plant.episode, plant.tick, plant.tick > 0, plant.command, step
                )
                if step.ending:
                    break
                plant.accept(decision[1:])
                step = plant.step()
            yield
