"""Run a controller against a task's own plant, whatever kind that is."""

from collections.abc import Callable, Sequence
from contextlib import closing

import numpy as np

from rigloop_controller.decision import controller_program
from rigloop_controller.exploration import Exploration
from rigloop_controller.law import Control
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.program.clock import check_seed
from rigloop_protocol.program.runner import Runner
from rigloop_protocol.task.schema import Task
from rigloop_simulator.plant import Model, plant_of
from rigloop_simulator.stepper import Step
from rigloop_trainer.data.recording import Recording
from rigloop_trainer.evaluation.closed_loop import closed_loop, stepped_loop
from rigloop_trainer.evaluation.rollouts import CompiledLoop, Episodes, Rollouts

MAX_EPISODES = 100_000_000


def run_episodes(
    task: Task,
    control: Control | None,
    exploration: Exploration,
    episodes: int,
    seed: int,
    record: bool = False,
    progress: Callable[[int], None] | None = None,
) -> Episodes:
    """Return how each episode went. The seed alone settles the result."""
    check_seed(seed)
    if not 1 <= episodes <= MAX_EPISODES:
        raise InputError(f"episodes is {episodes}. Give a number from 1 to {MAX_EPISODES:,}.")
    if isinstance(plant := plant_of(task), Model):
        tick = closed_loop(task, plant, control, exploration)
        loop = CompiledLoop(tick, [*tick.row, *tick.command] if record else [])
        result = loop.run(seed, np.arange(episodes), task.episode.max_steps, progress=progress)
    else:
        controller = Runner(controller_program(task, control, exploration))
        result = _stepped(task, controller, episodes, seed, record, progress)
    if not record:
        return result.episodes
    starts = np.zeros(result.table.shape[1], np.bool_)
    starts[result.first_rows] = True
    rows, commands = np.split(result.table, [len(task.measured)])
    commands[:, np.roll(starts, -1)] = np.nan
    recording = Recording(f"{episodes} episodes with seed {seed}", rows, commands, starts)
    return Episodes.from_summary(result.summary, recording)


def _stepped(
    task: Task,
    controller: Runner,
    episodes: int,
    seed: int,
    record: bool,
    progress: Callable[[int], None] | None,
) -> Rollouts:
    def answer(episode: int, tick: int, accepted: Sequence[float], step: Step) -> Sequence[float]:
        return controller(seed, episode, tick, not tick, *accepted, *step.row, *step.reference)[1:]

    summaries, table, total, last_lapse = [], [], 0.0, 0
    with closing(stepped_loop(task, answer, seed)) as steps:
        for plant, step in steps:
            total = total + step.earned if plant.tick else 0.0
            last_lapse = last_lapse if step.holding else plant.tick
            if record:
                table.append(step.row + plant.command)
            if step.ending:
                summaries.append((total, plant.tick, step.ending, last_lapse))
                if progress is not None:
                    progress(len(summaries))
                if len(summaries) == episodes:
                    break
    return Rollouts(np.array(summaries), np.array(table).T)
