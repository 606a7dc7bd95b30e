"""Run a controller against a task's own plant, whatever kind that is."""

from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace

import numpy as np

from rigloop_controller.assembly import Controller
from rigloop_controller.decision import controller_program
from rigloop_controller.exploration import Exploration, remembers_episodes
from rigloop_controller.law import Control
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.program.clock import check_seed
from rigloop_protocol.program.graph import Value
from rigloop_protocol.program.runner import Runner
from rigloop_protocol.task.references import checked_references
from rigloop_protocol.task.schema import Task
from rigloop_protocol.wire.messages import Tracking
from rigloop_protocol.wire.tracking import tracking_from, tracking_terms
from rigloop_simulator.plant import Model, plant_of
from rigloop_trainer.data.recording import Recording
from rigloop_trainer.evaluation.closed_loop import answer_of, closed_loop, stepped_loop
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
    reference: Mapping[str, float] | None = None,
    controller: Controller | None = None,
) -> Episodes:
    """Return how each episode went. The seed alone settles that, and any `reference` not given.

    Args:
        controller: one that cannot be traced, to run in place of `control` and `exploration`.
    """
    check_seed(seed)
    given = checked_references(task, reference or {})
    if not 1 <= episodes <= MAX_EPISODES:
        raise InputError(f"episodes is {episodes}. Give a number from 1 to {MAX_EPISODES:,}.")
    if isinstance(plant := plant_of(task), Model) and controller is None:
        tick = closed_loop(task, plant, control, exploration, lambda _: given)
        sums = [tick.accumulated(x, Value.__add__) for x in tracking_terms(task, tick.signals)]
        loop = CompiledLoop(tick, [*tick.row, *tick.reference, *tick.command] * record, sums)
        in_order = remembers_episodes(task, exploration, open_loop=control is None)
        steps = task.episode.max_steps
        result = loop.run(seed, np.arange(episodes), steps, None, progress, in_order)
        tracking = tracking_from(task, result.metrics.sum(axis=1).tolist())
    else:
        controller = controller or Runner(controller_program(task, control, exploration))
        result, tracking = _stepped(task, controller, episodes, seed, record, progress, given)
    if not record:
        return replace(result.episodes, tracking=tracking)
    starts = np.zeros(result.table.shape[1], np.bool_)
    starts[result.first_rows] = True
    rows, references, commands = np.split(
        result.table, [len(task.measured), -len(task.action.names)]
    )
    commands[:, np.roll(starts, -1)] = np.nan
    recording = Recording(
        f"{episodes} episodes with seed {seed}", rows, commands, starts, references=references
    )
    return replace(result.episodes, recording=recording, tracking=tracking)


def _stepped(
    task: Task,
    controller: Controller,
    episodes: int,
    seed: int,
    record: bool,
    progress: Callable[[int], None] | None,
    reference: Mapping[str, float],
) -> tuple[Rollouts, dict[str, Tracking]]:
    summaries, table, total, last_lapse = [], [], 0.0, 0
    with closing(stepped_loop(task, answer_of(controller, seed), seed, reference)) as steps:
        for plant, step in steps:
            total = total + step.earned if plant.tick else 0.0
            last_lapse = last_lapse if step.holding else plant.tick
            if record:
                table.append(step.row + step.reference + plant.command)
            if step.ending:
                summaries.append((total, plant.tick, step.ending, last_lapse))
                if progress is not None:
                    progress(len(summaries))
                if len(summaries) == episodes:
                    break
    return Rollouts(np.array(summaries), np.array(table).T), plant.tracking()
