"""All that the plant waits for. Meanwhile it serves the other nodes, and heeds Ctrl-C."""

from collections.abc import Callable
from time import monotonic

from rigloop_protocol.common.errors import RunError
from rigloop_protocol.realtime.interrupts import StopRequest
from rigloop_protocol.wire.messages import Command
from rigloop_protocol.wire.sockets import HEARTBEAT
from rigloop_simulator.node.peers import Peers
from rigloop_simulator.node.plan import Plan
from rigloop_simulator.stepper import Stepper

LISTENER_WAIT = 20.0  # A first import of matplotlib builds its font cache.
LOCKSTEP_LAPSE = 1.0
MESSAGES_PAST_DEADLINE = 20  # They may have come in time, while this process was not running.


class Waiting:
    def __init__(self, peers: Peers, stepper: Stepper, plan: Plan, stop: StopRequest) -> None:
        self._peers, self._stepper, self._plan, self._stop = peers, stepper, plan, stop

    def for_nodes(self, say: Callable[[str], None]) -> None:
        peers, plan, began = self._peers, self._plan, monotonic()
        told = False
        while not self._stop.asked:
            peers.beat_if_due(now := monotonic())
            needs = {
                "a controller": peers.controller is None,
                "a logger": plan.logged and peers.log is None,
                "the plot": peers.listeners < plan.listeners and now < began + LISTENER_WAIT,
            }
            if not any(needs.values()):
                return
            if not told and now > began + plan.patience:
                say(f"Waiting for {' and '.join(n for n in needs if needs[n])}.")
                told = True
            peers.next_command(now + HEARTBEAT)

    def for_command(self, deadline: float) -> Command | None:
        """Return the first command that answers this very tick, if one comes in time."""
        stepper, peers, late = self._stepper, self._peers, 0
        while late < MESSAGES_PAST_DEADLINE and not self._stop.asked:
            answer = peers.next_command(min(deadline, monotonic() + HEARTBEAT))
            if answer is None:
                pass
            elif answer.tick != stepper.tick or answer.episode != stepper.episode:
                peers.note("stale")
            elif len(answer.command) != len(stepper.command):
                peers.note("malformed")
            else:
                return answer
            peers.beat_if_due(now := monotonic())
            late += now >= deadline
        return None

    def for_command_in_lockstep(self, state: bytes) -> Command | None:
        peers, waited = self._peers, 0.0
        peers.unanswered = state
        while not (answer := self.for_command(monotonic() + HEARTBEAT)):
            waited += HEARTBEAT
            peers.controller_lapsed = waited > LOCKSTEP_LAPSE
            if self._stop.asked:
                break
            if waited > self._plan.patience:
                raise RunError(f"no controller has answered for {self._plan.patience:g} s.")
        peers.unanswered = None
        return answer

    def for_logger(self) -> None:
        """Keep a plant in lockstep from running too far ahead of its log."""
        peers = self._peers
        peers.beat_if_due(monotonic())
        while peers.log is not None and peers.log.backed_up and not self._stop.asked:
            self._serve(monotonic() + HEARTBEAT)
            peers.beat_if_due(monotonic())

    def until(self, deadline: float) -> None:
        while not self._stop.asked:
            self._peers.beat_if_due(now := monotonic())
            if now >= deadline:
                return
            self._serve(min(deadline, now + HEARTBEAT))

    def between_tries(self, deadline: float) -> None:
        """Wait to ask again if the plant is ready. However long that took, a stop is heard."""
        for _ in range(MESSAGES_PAST_DEADLINE):
            self._serve(0.0)
        self.until(deadline)

    def _serve(self, until: float) -> None:
        if self._peers.next_command(until) is not None:
            self._peers.note("stale")
