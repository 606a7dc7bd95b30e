"""Tuning, with its rounds run in this process or by the nodes."""

import hashlib
import os
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec

from rigloop_controller.assembly import assembled
from rigloop_controller.exploration import GREEDY
from rigloop_controller.node.evidence import check_tested
from rigloop_controller.policy import Policy
from rigloop_controller.theirs import controller_from
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.common.files import PathLike
from rigloop_protocol.program.clock import check_seed
from rigloop_protocol.task.file import task_tables
from rigloop_protocol.task.schema import Task
from rigloop_simulator.plant import plant_of
from rigloop_trainer.data.sources import listed, read_logs
from rigloop_trainer.training import check_goal
from rigloop_trainer.tuning.bench import Bench, in_process
from rigloop_trainer.tuning.journal import Journal
from rigloop_trainer.tuning.loop import LEAST_ROUND, Tuning

USUAL_EPISODES = 20  # the budget, unless one is given
LEAST_BUDGET, MOST_BUDGET = 10, 100_000_000


def tune(
    task: Task,
    transitions: int | None = None,
    seed: int = 0,
    *,
    logs: Any = (),
    controller: Any = None,
    folder: PathLike | None = None,
    real_time: bool = False,
    plot: bool = False,
    unattended: bool = False,
    untested: bool = False,
    progress: Callable[[str], None] | None = None,
) -> Policy:
    """Collect, identify, train, try, and go round. Return the best policy that was measured.

    If that is not fit to run, it is marked `exploration_only`. `report.details["tuning"]` has the
    whole account.

    Args:
        transitions: a hard cap on all steps of the plant, trials included. By default, as many as
            twenty episodes have.
        logs: earlier ones to start from: whatever `read_logs` takes.
        controller: your own, to collect under and to compare with: a policy, its file, a Python
            file, a function of the reading, or an object with `act`.
        folder: keep each round's log and policy here, and carry on from there if interrupted. With
            hardware, it is `NAME-tuning` by default.
        real_time, plot: run each round through the nodes, as hardware always is, and draw it.
        unattended: try each new policy on hardware without waiting for `rigloop release`.
        untested: let a policy that has no forecast drive hardware.
        progress: called with each line of news.
    """
    check_seed(seed)
    check_goal(task)
    usual = min(USUAL_EPISODES * max(task.episode.max_steps, LEAST_ROUND), MOST_BUDGET)
    budget = usual if transitions is None else transitions
    if not LEAST_BUDGET <= budget <= MOST_BUDGET:
        raise InputError(f"transitions is {budget}. Give {LEAST_BUDGET} to {MOST_BUDGET:,}.")
    hardware, earlier = plant_of(task).hardware, listed(logs)
    by_nodes = hardware or real_time or plot
    if by_nodes and not isinstance(controller, Policy | str | os.PathLike | None):
        raise InputError("in real time the controller is a node of its own. Name its Python file.")
    theirs = None if controller is None else controller_from(controller)
    if isinstance(theirs, Policy):
        theirs.check_ready()
        assembled(task, theirs, GREEDY)  # which refuses one for another plant
        if hardware and not untested:
            check_tested(theirs, task)
    given = read_logs(task, earlier).states.tobytes() if earlier else b""
    known_by = theirs.law if isinstance(theirs, Policy) else type(controller).__name__
    code = [(task.plant or {}).get("file"), None if isinstance(theirs, Policy) else controller]
    given += b"".join(Path(each).read_bytes() for each in code if isinstance(each, str | Path))
    identity = msgspec.json.encode([task_tables(task), seed, known_by]) + given

    listeners = [] if progress is None else [progress]

    def say(line: str) -> None:
        for listener in listeners:
            listener(line)

    with ExitStack() as stack:
        bench: Bench = partial(in_process, task, theirs)
        if by_nodes:
            from rigloop.launching.rounds import Nodes
            from rigloop.plots.rounds import window
            from rigloop_protocol.wire.address import Claim

            bench = Nodes(task, controller, plot, unattended, untested, say)
            stack.enter_context(closing(Claim(bench.address, "tuning")))
            listeners += [stack.enter_context(window(bench.address))] if plot else []
        kept = hardware or folder is not None
        if folder is None:  # What a rig has been through is never thrown away.
            named = "".join(c if c.isalnum() else "-" for c in task.name[:40]) + "-tuning"
            folder = named if hardware else stack.enter_context(TemporaryDirectory())
        journal = Journal.at(Path(folder), hashlib.sha256(identity).hexdigest(), budget)
        if kept and not journal.rounds:
            say(f"Each round's log and policy will be in {journal.folder}.")
        return Tuning(task, bench, journal, budget, seed, earlier, theirs is not None, say).run()
