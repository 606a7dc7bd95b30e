"""Learn in one process, as fast as the plant can be stepped."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from itertools import count, islice
from typing import Any

from rigloop_controller.policy import Policy
from rigloop_protocol.common.errors import InputError, RunError
from rigloop_protocol.program.clock import check_seed
from rigloop_protocol.task.schema import Task
from rigloop_simulator.plant import Model, plant_of
from rigloop_simulator.stepper import Step
from rigloop_trainer.evaluation.closed_loop import closed_loop, stepped_loop
from rigloop_trainer.evaluation.kernel import EPISODE, SEED, TICK
from rigloop_trainer.lspi.iteration import check_bounded
from rigloop_trainer.lspi.online.agent import LearningAgent
from rigloop_trainer.lspi.online.learner import Episode, Learner, machine_of
from rigloop_trainer.lspi.online.settings import task_to_learn
from rigloop_trainer.lspi.online.updates import practise
from rigloop_trainer.parallel.blas import one_blas_thread


def learn(
    task: Task,
    method: str | None = None,
    *,
    start: Policy | None = None,
    seed: int = 0,
    progress: Callable[[int], None] | None = None,
    salvage: Callable[[Policy], None] | None = None,
    **settings: Any,
) -> Policy:
    """Return a policy learned while acting on the task's plant.

    Args:
        method: sarsa, differential-sarsa or lspi.
        start: begin from this policy's weights, not from zero.
        progress: called with the number of episodes done.
        salvage: given what had been learned, if the plant fails.
        settings: keys of the task's `[learn]` table, such as `episodes` and `epsilon`.
    """
    learner = Learner(task_to_learn(task, start, method=method, **settings), start)
    try:
        with one_blas_thread(), closing(practice(learner, learner.task, seed)) as episodes:
            for done, _ in enumerate(islice(episodes, learner.task.learn.episodes), start=1):
                check_bounded(learner.state.weights)
                if progress is not None:
                    progress(done)
    except (InputError, RunError):
        if salvage is not None and learner.samples:
            with suppress(RunError):  # Weights that ran away are not worth keeping.
                salvage(learner.policy())
        raise
    return learner.policy()


def practice(learner: Learner, task: Task, seed: int) -> Generator[Episode, None, None]:
    """Yield episode after episode on a task's plant, which need not be the learner's own."""
    check_seed(seed)
    plant = plant_of(task)
    if isinstance(plant, Model):
        return _compiled(learner, task, plant, seed)
    return _stepwise(learner, task, seed)


def _compiled(
    learner: Learner, task: Task, model: Model, seed: int
) -> Generator[Episode, None, None]:
    tick = closed_loop(task, model, learner.control, learner.exploration)
    program = tick.program(
        [*tick.row, *tick.reference, *tick.command], parameters=learner.parameters
    )
    loop, limits = machine_of(program), (len(task.action.names), task.episode.max_steps)
    learner.drive(program.parameters(loop.registers)[:, 0])
    for episode in count():
        loop.registers[[SEED, EPISODE, TICK], 0] = seed, episode, 0
        ending, total = 0, 0.0
        while not ending:
            ending, earned = practise(loop, learner.sampler, learner.state, *limits, learner.due)
            total += earned
            learner.solve_if_due()
        learner.episodes.append(Episode(int(loop.registers[TICK, 0]), total, ending))
        yield learner.episodes[-1]


def _stepwise(learner: Learner, task: Task, seed: int) -> Generator[Episode, None, None]:
    agent = LearningAgent(learner, seed)

    def answer(episode: int, tick: int, accepted: Sequence[float], step: Step) -> Sequence[float]:
        return agent.answer(episode, tick, tick > 0, accepted, step)

    with closing(stepped_loop(task, answer, seed)) as steps:
        yield from (learner.episodes[-1] for _, step in steps if step.ending)
