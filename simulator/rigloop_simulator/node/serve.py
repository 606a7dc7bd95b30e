"""Run a plant node from start to end, leaving the plant safe whatever happens."""

import math
import secrets
from collections.abc import Callable
from contextlib import closing

from rigloop_protocol.realtime.interrupts import stop_requests
from rigloop_protocol.realtime.scheduling import PLANT_PRIORITIES, current_core, enter_loop
from rigloop_protocol.task.file import task_tables
from rigloop_protocol.task.schema import Task
from rigloop_protocol.wire.address import Address
from rigloop_protocol.wire.messages import Info, Summary
from rigloop_protocol.wire.sockets import bound
from rigloop_simulator.node.loop import PlantLoop
from rigloop_simulator.node.plan import Plan
from rigloop_simulator.node.switchboard import Switchboard
from rigloop_simulator.plant import plant_of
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
    with stop_requests() as stop, bound(address) as sockets:
        stepper = Stepper(task, seed, max_steps)
        core = current_core() if plan.pinned and address.is_local else None
        info = Info(secrets.token_hex(8), task_tables(task), seed, hardware or not lockstep, core)
        loop = PlantLoop(Switchboard(*sockets), stepper, info, plan, stop, say)
        error = ""
        try:
            with closing(stepper):
                enter_loop(core, PLANT_PRIORITIES if info.real_time else None)
                loop.run()
        except Exception as failure:
            error = str(failure) or type(failure).__name__
            raise
        finally:
            summary = loop.summary()
            endless = plan.episodes == plan.ticks == math.inf
            summary.complete = not error and (loop.done or (endless and not stop.terminated))
            summary.fitted_plant = is_fitted(task)
            try:
                loop.peers.finish(summary, error)
            finally:
                report(summary)
