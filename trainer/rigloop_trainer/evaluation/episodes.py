"""Run whole episodes: compiled for a model, and tick by tick for any other plant."""

import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from rigloop_controller.decision import QFunction, controller_program, decide
from rigloop_controller.exploration import Exploration
from rigloop_protocol.common.arrays import Indices, Matrix, Vector
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.program.clock import Clock, check_seed
from rigloop_protocol.program.compiler import Program, compile_program
from rigloop_protocol.program.graph import FALSE, TRUE, Memory
from rigloop_protocol.program.maths import all_finite, choose, where
from rigloop_protocol.program.runner import Runner
from rigloop_protocol.task.observation import LiveHistory, observe
from rigloop_protocol.task.outcome import Ending, judge_live
from rigloop_protocol.task.schema import Task
from rigloop_simulator.gate import admit
from rigloop_simulator.plant import Model, plant_of
from rigloop_simulator.simulation.tick import simulate
from rigloop_simulator.stepper import Stepper
from rigloop_trainer.data.recording import Recording
from rigloop_trainer.evaluation.kernel import roll_out
from rigloop_trainer.parallel.threads import in_threads, thread_count

MAX_EPISODES = 100_000_000
LANES = 128
TICKS_AT_A_TIME = 10_000_000  # Ctrl-C is heard only between calls of the kernel.


@dataclass(frozen=True, eq=False)
class Episodes:
    """One entry per episode. `last_lapse` is the last tick on which `holds_when` did not hold."""

    steps: Indices
    returns: Vector
    endings: Indices
    last_lapse: Indices
    recording: Recording | None


def run_episodes(
    task: Task,
    q_function: QFunction | None,
    exploration: Exploration,
    episodes: int,
    seed: int,
    record: bool = False,
    progress: Callable[[int], None] | None = None,
) -> Episodes:
    """Run a controller against the task's plant. The seed alone settles the result."""
    check_seed(seed)
    if not 1 <= episodes <= MAX_EPISODES:
        raise InputError(f"episodes is {episodes}. Give a number from 1 to {MAX_EPISODES:,}.")
    plant, show = plant_of(task), progress or (lambda done: None)
    if isinstance(plant, Model):
        program = closed_loop(task, plant, q_function, exploration)
        summary, table = _run_compiled(
            program, task.episode.max_steps, episodes, seed, record, show
        )
    elif plant.hardware:
        raise InputError(
            f'the plant of "{task.name}" is hardware, which runs only in real time. '
            "Use `rigloop run` or `rigloop collect`. For a Python class that only stands in for "
            "it, add --set plant.hardware=false."
        )
    else:
        controller = Runner(controller_program(task, q_function, exploration))
        summary, table = _run_stepwise(task, controller, episodes, seed, record, show)

    steps, endings, last_lapse = summary[1:].astype(np.int64)
    recording = None
    if record:
        starts = np.zeros(table.shape[1], np.bool_)
        starts[_first_rows(summary)] = True
        rows, commands = np.split(table, [len(task.measured)])
        commands[:, np.roll(starts, -1)] = np.nan
        recording = Recording(f"{episodes} episodes with seed {seed}", rows, commands, starts)
    return Episodes(steps, summary[0], endings, last_lapse, recording)


def closed_loop(
    task: Task, model: Model, q_function: QFunction | None, exploration: Exploration
) -> Program:
    """Return one tick of plant and controller together, laid out as `roll_out` expects."""
    clock = Clock.from_inputs()
    accepted = [Memory() for _ in task.action.names]
    last_command = choose(clock.first, task.action.safe_command, accepted)
    row = simulate(task, model, clock, last_command)
    signals = observe(task, LiveHistory(task, clock.first, row, last_command))
    reward, ending, holding = judge_live(task, clock.first, last_command, signals)
    command = decide(task, q_function, exploration, clock, signals).command
    if task.defects.drop:  # Nothing else here could make the gate refuse a command.
        command = admit(task, clock, command, arrived=TRUE, stopped=FALSE).command
    for memory, part in zip(accepted, command, strict=True):
        memory.next = part
    sound = all_finite([*row, reward])  # A model that has blown up stays so.
    outcome = [where(sound, reward, 0), where(sound, ending, Ending.FAILED), holding]
    return compile_program(clock.values, [*outcome, *row, *command])


def _run_compiled(
    program: Program,
    max_steps: int,
    episodes: int,
    seed: int,
    record: bool,
    show: Callable[[int], None],
) -> tuple[Matrix, Matrix]:
    summary = np.zeros((4, episodes))
    most = min(episodes / thread_count(), max(LANES, TICKS_AT_A_TIME / max_steps))
    share = 8 * math.ceil(most / 8)  # whole vectors

    def run_all(first_rows: Indices, table: Matrix) -> None:
        done: list[int] = []

        def run_share(first: int) -> None:
            last = min(first + share, episodes)
            registers = program.registers(min(LANES, share))
            arrays = (program.code, program.numbers, registers, summary, first_rows, table)
            roll_out(*arrays, seed, first, last, max_steps)
            done.append(last - first)
            show(sum(done))

        in_threads(run_share, range(0, episodes, share))

    table = np.empty((0, 0))
    run_all(np.empty(0, np.int64), table)
    if record:
        # The same episodes again, now that it is known where each one's rows go.
        table = np.empty((program.output_count - 3, int(summary[1].sum()) + episodes))
        run_all(_first_rows(summary), table)
    return summary, table


def _run_stepwise(
    task: Task,
    controller: Runner,
    episodes: int,
    seed: int,
    record: bool,
    show: Callable[[int], None],
) -> tuple[Matrix, Matrix]:
    summaries, table = [], []
    with closing(Stepper(task, seed)) as plant:
        for episode in range(episodes):
            while (step := plant.reset()) is None:
                pass
            total, last_lapse = 0.0, 0
            while True:
                if not step.ending:
                    tick = plant.tick
                    decision = controller(seed, episode, tick, not tick, *plant.command, *step.row)
                    plant.accept(decision[1:])
                if record:
                    table.append(step.row + plant.command)
                if step.ending:
                    break
                step = plant.step()
                total += step.earned
                last_lapse = last_lapse if step.holding else plant.tick
            summaries.append((total, plant.tick, step.ending, last_lapse))
            show(len(summaries))
    return np.array(summaries).T, np.array(table).T


def _first_rows(summary: Matrix) -> Indices:
    lengths = summary[1].astype(np.int64) + 1
    first_rows: Indices = np.cumsum(lengths) - lengths
    return first_rows
