"""Answer the newest state, for as long as the run lasts."""

import sys
import tempfile
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any, TypeAlias

from rigloop_controller.node.agent import Agent
from rigloop_controller.policy import Policy, load_policy
from rigloop_protocol.common.errors import InputError, RunError
from rigloop_protocol.realtime.interrupts import StopRequest, stop_requests
from rigloop_protocol.realtime.scheduling import CONTROLLER_PRIORITIES, assist_loop, enter_loop
from rigloop_protocol.task.file import task_from_tables
from rigloop_protocol.task.schema import MAX_HISTORY, Task
from rigloop_protocol.wire.address import Address
from rigloop_protocol.wire.link import Link
from rigloop_protocol.wire.messages import Command, End, Reply, State, Swap

MakeAgent: TypeAlias = Callable[[Task, Policy | None], Agent]
"""Given the plant's task and a policy. It raises InputError if the two do not fit."""


def serve_controller(
    address: Address, make_agent: MakeAgent, policy: Policy | None, patience: float
) -> None:
    """Control one run, from whenever the plant appears."""
    with stop_requests() as stop, closing(Link(address, "controller", patience)) as link:
        if (info := link.meet(stop)) is None:
            return
        plant = task_from_tables(info.task)
        loop = ControllerLoop(link, plant, make_agent, policy)
        with ThreadPoolExecutor(1) as loader:
            # Started now, the thread that loads new policies is not tied to the loop's core.
            loader.submit(assist_loop, info.core).result()
            enter_loop(info.core, CONTROLLER_PRIORITIES if info.real_time else None)
            link.join(info.run)
            loop.run(stop, loader)


class ControllerLoop:
    def __init__(
        self, link: Link, plant: Task, make_agent: MakeAgent, policy: Policy | None
    ) -> None:
        self._link, self._plant, self._make_agent = link, plant, make_agent
        self._agent = make_agent(plant, policy)
        size = plant.reading_size
        self._shape = (size, len(plant.measured) - size, len(plant.action.names))
        self._recent: deque[tuple[State, bool]] = deque(maxlen=MAX_HISTORY + 1)
        self._place = (-1, -1)
        self._answer: Command | None = None
        self._next_agent: Future[Agent] | None = None

    def run(self, stop: StopRequest, loader: ThreadPoolExecutor) -> None:
        link, owed = self._link, False
        while not stop.asked:
            message = link.receive()
            if type(message) is State:
                owed |= self._see(message)
            elif type(message) is Swap:
                sys.setswitchinterval(5e-5)  # Loading then holds a tick up by microseconds.
                self._next_agent = loader.submit(self._load, message)
            elif type(message) is End:
                if message.error:
                    raise RunError(f"the plant ended the run: {message.error}")
                return
            # Every state updates the agent's history, but only the newest is acted on.
            if owed and self._answer is not None and not link.more_waiting():
                link.send(self._answer)
                owed = False
            if self._next_agent is not None and self._next_agent.done():
                self._change_agent(self._next_agent)

    def _see(self, state: State) -> bool:
        """Return whether a state is the newest, and so deserves an answer."""
        place = (state.episode, state.tick)
        if place <= self._place:
            return place == self._place and not state.ending
        if (len(state.reading), len(state.extra), len(state.last_command)) != self._shape:
            return False
        follows = self._place == (state.episode, state.tick - 1)
        decision: Any = self._agent.decide(state, follows)
        self._answer = (
            None if state.ending else Command(state.run, *place, decision[1:], int(decision[0]))  # type: ignore[arg-type]
        )
        self._place = place
        self._recent.append((state, follows))
        return True

    def _load(self, swap: Swap) -> Agent:
        with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
            file.write(swap.policy)
            file.flush()
            try:
                return self._make_agent(self._plant, load_policy(Path(file.name)))
            except InputError as error:
                raise InputError(str(error).replace(file.name, swap.name)) from None

    def _change_agent(self, loaded: Future[Agent]) -> None:
        self._next_agent = None
        if (error := loaded.exception()) is None:
            self._agent = loaded.result()
            for index, (state, follows) in enumerate(self._recent):  # so that its rates are right
                self._agent.decide(state, follows and index > 0)
        self._link.send(Reply(self._link.run, "" if error is None else str(error) or repr(error)))
