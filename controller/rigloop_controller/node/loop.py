"""Answer the newest state, for as long as the run lasts."""

import sys
import tempfile
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any, TypeAlias

from rigloop_controller.exploration import usual_hold
from rigloop_controller.node.agent import Agent
from rigloop_controller.node.evidence import check_tested, expectation_of
from rigloop_controller.policy import Policy, load_policy
from rigloop_protocol.common.errors import InputError, RunError
from rigloop_protocol.realtime.interrupts import StopRequest, stop_requests
from rigloop_protocol.realtime.scheduling import CONTROLLER_PRIORITIES, assist_loop, enter_loop
from rigloop_protocol.task.file import task_from_tables
from rigloop_protocol.task.schema import MAX_HISTORY, Task
from rigloop_protocol.wire.address import Address
from rigloop_protocol.wire.link import Link
from rigloop_protocol.wire.messages import Command, End, Expectation, Info, Reply, State, Swap

LAST_BEATS = 5
MakeAgent: TypeAlias = Callable[[Task, Policy | None], Agent]
"""Given the plant's task and a policy. It raises InputError if the two do not fit."""


def serve_controller(
    address: Address,
    make_agent: MakeAgent,
    policy: Policy | None,
    patience: float,
    untested: bool = False,
    hold: int | None = None,
) -> bool:
    """Control one run, from whenever the plant appears. Return whether nothing failed.

    Args:
        untested: whether `policy` may drive hardware with no forecast.
        hold: the most ticks for which a random command is kept, if not the task's.
    """
    with stop_requests() as stop, closing(Link(address, "controller", patience)) as link:
        if (info := link.meet(stop)) is None:
            return True
        loop = ControllerLoop(link, info, make_agent, policy, untested, hold)
        with ThreadPoolExecutor(1) as loader:
            # Started now, the thread that loads new policies is not tied to the loop's core.
            loader.submit(assist_loop, info.core).result()
            enter_loop(info.core, CONTROLLER_PRIORITIES if info.real_time else None)
            loop.join()
            end = loop.run(stop, loader)
        if end is None:
            return not stop.terminated and _plant_is_sound(link)
        return not end.aborted


def _plant_is_sound(link: Link) -> bool:
    """Tell the user's Ctrl-C from the launcher's, which also follows a plant that has died."""
    drained = False
    while link.heartbeat.beats < LAST_BEATS:
        drained = drained or not link.more_waiting()  # What waits may be a dead plant's.
        if type(message := link.receive()) is End:
            return not (message.error or message.aborted)
        if drained and message is not None:
            return True
    return False


class ControllerLoop:
    def __init__(
        self,
        link: Link,
        info: Info,
        make_agent: MakeAgent,
        policy: Policy | None,
        untested: bool = False,
        hold: int | None = None,
    ) -> None:
        self._link, self._info, self._make_agent = link, info, make_agent
        self._plant = plant = task_from_tables(info.task)
        self._hold = hold or usual_hold(plant)
        self._agent, self._expects = self._prepare(policy, untested)
        size, parts = plant.reading_size, len(plant.action.names)
        self._shape = size, len(plant.measured) - size, parts, len(plant.reference)
        self._recent: deque[tuple[State, bool]] = deque(maxlen=MAX_HISTORY + 1)
        self._place = (-1, -1)
        self._answer: Command | None = None
        self._next_agent: Future[tuple[Agent, Expectation]] | None = None
        self._swap_number = 0

    def join(self) -> None:
        """Tell the plant that this node is ready, and which policy it follows."""
        self._link.join(self._info.run, expects=self._expects, swap=self._swap_number)

    def run(self, stop: StopRequest, loader: ThreadPoolExecutor) -> End | None:
        link, owed = self._link, False
        while not stop.asked:
            message = link.receive()
            if type(message) is State:
                owed |= self._see(message)
            elif type(message) is Swap and message.number != self._swap_number:
                self._swap_number = message.number  # On standby, it is sent until it is taken.
                sys.setswitchinterval(5e-5)  # Loading then holds a tick up by microseconds.
                self._next_agent = loader.submit(self._load, message)
            elif type(message) is End:
                if message.error:
                    raise RunError(f"the plant ended the run: {message.error}")
                return message
            # Every state updates the agent's history, but only the newest is acted on.
            if owed and self._answer is not None and not link.more_waiting():
                link.send(self._answer)
                owed = False
            if self._next_agent is not None and self._next_agent.done():
                self._change_agent(self._next_agent)
        return None

    def _prepare(self, policy: Policy | None, untested: bool) -> tuple[Agent, Expectation]:
        agent = self._make_agent(self._plant, policy)
        if self._info.hardware and policy is not None and not untested:
            check_tested(policy, self._plant)
        return agent, expectation_of(policy, self._hold)

    def _see(self, state: State) -> bool:
        """Return whether a state is the newest, and so deserves an answer."""
        place = (state.episode, state.tick)
        if place <= self._place:
            return place == self._place and not state.ending
        shape = len(state.reading), len(state.extra), len(state.last_command), len(state.reference)
        if shape != self._shape:
            return False
        follows = self._place == (state.episode, state.tick - 1)
        decision: Any = self._agent.decide(state, follows)
        answer = Command(state.run, *place, decision[1:], int(decision[0]))  # type: ignore[arg-type]
        self._place, self._answer = place, None if state.ending else answer
        self._recent.append((state, follows))
        return True

    def _load(self, swap: Swap) -> tuple[Agent, Expectation]:
        with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
            file.write(swap.policy)
            file.flush()
            try:
                return self._prepare(load_policy(Path(file.name)), swap.untested)
            except InputError as error:
                raise InputError(str(error).replace(file.name, swap.name)) from None

    def _change_agent(self, loaded: Future[tuple[Agent, Expectation]]) -> None:
        self._next_agent = None
        if (error := loaded.exception()) is None:
            self._agent, self._expects = loaded.result()
            for index, (state, follows) in enumerate(self._recent):  # Its memory catches up.
                self._agent.decide(state, follows and index > 0)
        self._link.send(Reply(self._link.run, "" if error is None else str(error) or repr(error)))
        if error is None:
            self.join()
