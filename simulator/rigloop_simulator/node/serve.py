"""Run a plant node from start to end, leaving the plant safe whatever happens."""

import math
import os
import secrets
import sys
from collections.abc import Callable
from contextlib import closing, redirect_stdout, suppress

from rigloop_protocol.common.errors import RunError
from rigloop_protocol.realtime.interrupts import stop_requests
from rigloop_protocol.realtime.scheduling import PLANT_PRIORITIES, current_core, enter_loop
from rigloop_protocol.task.file import task_tables
from rigloop_protocol.task.references import check_given, checked_references
from rigloop_protocol.task.schema import Task
from rigloop_protocol.wire.address import Address
from rigloop_protocol.wire.messages import Info, Summary
from rigloop_protocol.wire.reasons import ON_HARDWARE
from rigloop_protocol.wire.sockets import bound
from rigloop_protocol.wire.stops import PostedStops
from rigloop_simulator.node.loop import PlantLoop
from rigloop_simulator.node.plan import Plan
from rigloop_simulator.node.switchboard import Switchboard
from rigloop_simulator.plant import Model, plant_of
from rigloop_simulator.plants.fitted import is_fitted
from rigloop_simulator.stepper import Stepper


def serve_plant(
    task: Task,
    address: Address,
    plan: Plan,
    seed: int,
    lockstep: bool,
    say: Callable[[str], None],
    report: Callable[[Summary], None],
) -> None:
    """Serve one run. `report` hears its summary, even if it fails."""
    hardware = plant_of(task).hardware
    # A time limit would drop a real pendulum that is balancing well.
    max_steps = math.inf if hardware and plan.episodes == math.inf else None
    _check_references(task, plan)
    with stop_requests() as stop, bound(address) as sockets:
        stepper = Stepper(task, seed, max_steps, live=not plan.draws_references)
        core = current_core() if plan.pinned and address.is_local else None
        run, real_time = secrets.token_hex(8), hardware or not lockstep
        info = Info(run, task_tables(task), seed, real_time, core, hardware)
        stops = PostedStops(address, plan.began)
        loop = PlantLoop(Switchboard(*sockets), stepper, info, plan, stop, stops, say)
        results = sys.stdout  # A user's class has it redirected for as long as it is blocked.

        def finish(error: str) -> None:
            summary = loop.summary()
            endless = plan.episodes == plan.ticks == math.inf
            summary.complete = not error and (loop.done or (endless and not stop.terminated))
            summary.fitted_plant, summary.tracking = is_fitted(task), stepper.tracking()
            try:
                loop.peers.finish(summary, error, aborted=stop.terminated and not loop.done)
            finally:
                with redirect_stdout(results):
                    report(summary)

        def give_up(error: str) -> None:
            """End the process from the watchdog's thread, since nothing can wake the loop's."""
            try:
                stepper.plant = None  # A stop that comes now must not block on it too.
                with suppress(RunError):
                    finish(error)
                say(f"error: {error}")
            finally:
                os._exit(1)

        error = ""
        try:
            with closing(loop.timers), closing(loop.watchdog), closing(stepper):
                stepper.set_references(plan.reference)
                if hardware:
                    say(ON_HARDWARE)
                    stepper.make_safe()  # An earlier run may have been killed with the motor on.
                    loop.watchdog.start(core, give_up)
                enter_loop(core, PLANT_PRIORITIES if real_time else None)
                loop.run()
        except Exception as failure:
            error = str(failure) or type(failure).__name__
            raise
        finally:
            finish(error)


def _check_references(task: Task, plan: Plan) -> None:
    """Refuse one that is out of range, or missing, before a rig is opened."""
    checked_references(task, plan.reference)
    if not plan.draws_references:
        wired = [name for name, each in task.reference.items() if each.column]
        coming = [] if isinstance(plant_of(task), Model) else wired
        check_given(task, [*plan.reference, *coming], "Add --reference NAME=VALUE")
