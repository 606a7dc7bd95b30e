"""Who is connected to the plant, and everything that they say except commands."""

import os
import time
from collections import Counter, deque
from collections.abc import Callable

from rigloop_protocol.common.errors import InputError, RunError
from rigloop_protocol.log.format import column_names
from rigloop_protocol.wire import messages, topics
from rigloop_protocol.wire.messages import Command, End, Hello, Info, Message, Reply, encode
from rigloop_protocol.wire.sockets import HEARTBEAT
from rigloop_protocol.wire.stops import PostedStops
from rigloop_simulator.node.log_feed import LogFeed
from rigloop_simulator.node.plan import Plan
from rigloop_simulator.node.swaps import Swaps
from rigloop_simulator.node.switchboard import Switchboard
from rigloop_simulator.node.tally import Tally
from rigloop_simulator.stepper import Stepper


class Peers:
    """One controller is in charge at a time. Another takes over only when it has lapsed.

    Attributes:
        controller_lapsed: set by the loop when the controller has stopped answering.
        go: the user has said that a waiting plant may start. The loop clears it.
        unanswered: a state to send again if the controller turns out not to have it.
        listeners: how many plots have said that they are up.
    """

    def __init__(
        self,
        board: Switchboard,
        stepper: Stepper,
        info: Info,
        plan: Plan,
        stops: PostedStops,
        say: Callable[[str], None],
    ) -> None:
        self._board, self._stepper, self._stops, self._say = board, stepper, stops, say
        self._run, self._info = info.run, encode(info)
        self._patience, self._needs_log, self._launcher = plan.patience, plan.logged, plan.launcher
        self._controllers: deque[bytes] = deque(maxlen=16)  # those on standby too
        self.tally = Tally()
        self.controller: bytes | None = None
        self.log: LogFeed | None = None
        self.running = self.stopped = self.go = self.controller_lapsed = False
        self.unanswered: bytes | None = None
        self.listeners = 0
        self._swaps = Swaps()
        self._new_events: Counter[str] = Counter()
        self._next_beat = 0.0
        self._quiet_beats = 0  # since the logger last spoke

    def next_command(self, until: float) -> Command | None:
        """Return the next command of this run from the controller in charge.

        Returns None at time `until`, or sooner after dealing with any other message.
        """
        if (received := self._board.receive(until)) is None:
            return None
        sender, message = received
        if type(message) is Command and sender == self.controller and message.run == self._run:
            return message
        self._handle(sender, message)
        return None

    def note(self, kind: str) -> None:
        """Count an event. It is logged and published with the next heartbeat."""
        self._new_events[kind] += 1
        self.tally.events[kind] += 1

    def beat_if_due(self, now: float) -> None:
        """Do the chores that recur ten times a second."""
        if now < self._next_beat:
            return
        self._next_beat = now + HEARTBEAT
        if self._launcher not in (None, os.getppid()):
            raise RunError("the launcher has gone, so the run was stopped.")
        self._board.restore_files()
        if self._stops.any_new():
            self.latch(stopped=True)
        subscribed = self._board.new_subscriptions()
        self.listeners += subscribed.count(topics.READY)
        if any(topics.INFO.startswith(prefix) for prefix in subscribed):
            self._board.publish(topics.INFO, self._info)
        self._board.publish(topics.STATUS, self._status())
        self._send_events()
        if self.log is not None and self.log.closed:
            self.log, self._quiet_beats = None, 0
            if self._needs_log:
                raise RunError("the logger was ended before the run was. Its log is whole so far.")
            self.note("logger_left")
        self._quiet_beats += self.log is not None
        if self._quiet_beats * HEARTBEAT > self._patience:
            self.log = None
            raise RunError(
                f"the logger has not answered for {self._patience:g} s, so the run was stopped. "
                "The log holds what came before."
            )

    def finish(self, summary: messages.Summary, error: str, aborted: bool) -> None:
        """Tell everyone that the run is over, and wait until the log is closed."""
        self._send_events()
        end = End(self._run, self.log.records if self.log else 0, summary, error, aborted)
        self._board.publish(topics.STATUS, encode(end))
        for controller in {*self._controllers, self.controller or b""}:
            self._board.send(controller, encode(end))
        if self.log is None:
            return
        connected = self.log.flush(end)
        give_up = time.monotonic() + (self._patience if connected else 10 * HEARTBEAT)
        while not self.log.closed and (now := time.monotonic()) < give_up:
            self.next_command(now + HEARTBEAT)
            self.log.flush()
        if not self.log.closed or self.log.written != self.log.records:
            raise RunError(
                f"the logger confirmed {self.log.written:,} of {self.log.records:,} records"
                f"{'' if self.log.closed else ' and did not close the log'}. Its end may be lost."
            )

    def _handle(self, sender: bytes, message: Message | None) -> None:
        if self.log is not None and sender == self.log.logger:
            self._quiet_beats = 0
        match message:
            case Hello(run=run) if run != self._run:
                self._board.send(sender, self._info)
            case Hello():
                self._greet(sender, message)
            case messages.Stop():
                self.latch(stopped=True)
                self._reply(sender)
            case None:
                self.note("malformed")
            case _ if getattr(message, "run", None) != self._run:
                self.note("other_run")
            case messages.Release():
                # Undoing a stop must not also start a rig that is far from its start.
                self.go = not (self._stops.any_new() or self.stopped)
                self._stops.release()
                self.latch(stopped=False)
                self._reply(sender)
            case messages.Set(_, reference):
                self._set(sender, reference)
            case messages.Written(_, records, closed) if self.log and sender == self.log.logger:
                self.log.written, self.log.closed = records, closed
            case messages.Swap() if self._swaps.pending is not None:
                self._reply(sender, "the controller has not yet answered an earlier swap.")
            case messages.Swap():
                swap = self._swaps.begin(sender, message)
                if not (self.controller and self._board.send(self.controller, swap)):
                    self._swapped("no controller is running.")
            case Reply(_, error) if sender == self.controller:
                self._swapped(error)
            case Reply() if sender in self._controllers:  # One on standby has caught up.
                pass
            case Command():
                self.note("not_in_charge")
            case _:
                self.note("unexpected")

    def _greet(self, sender: bytes, hello: Hello) -> None:
        role = hello.role
        self._board.send(sender, self._status())
        if role == "logger" and self.log is None:
            columns = len(column_names(self._stepper.task))
            self.log = LogFeed(self._board, sender, self._run, columns)
        elif role == "logger" and self.log is not None and sender != self.log.logger:
            self._reply(sender, "this plant already has a logger.")
        elif role == "controller":
            if sender not in self._controllers:
                self._controllers.append(sender)
            if sender != self.controller and not self._swaps.is_newest(hello.swap):
                if self._swaps.newest is not None:
                    self._board.send(sender, encode(self._swaps.newest))
            elif sender != self.controller and (self.controller is None or self.controller_lapsed):
                if self.running:
                    self.note("controller_took_over")
                    self._say("A controller has taken over.")
                self.controller, self.controller_lapsed = sender, False
                self._swapped("another controller took over meanwhile.")
            if sender == self.controller:
                self._stepper.expect(hello.expects)
                if self.unanswered is not None:
                    self._board.send(sender, self.unanswered)

    def _set(self, operator: bytes, reference: dict[str, float]) -> None:
        try:
            self._stepper.set_references(reference)
        except InputError as error:
            self.note("reference_refused")
            self._reply(operator, str(error))
        else:
            self.note("reference_set")
            self._reply(operator)

    def _swapped(self, error: str) -> None:
        if (operator := self._swaps.end(taken=not error)) is not None:
            self.note("policy_refused" if error else "policy_changed")
            self._reply(operator, error)

    def latch(self, stopped: bool) -> None:
        if stopped and self.stopped:
            return
        if stopped:
            self._stepper.make_safe()
        if stopped != self.stopped:
            self._say("Stopped: the safe command holds until release." if stopped else "Released.")
        self.stopped = stopped
        self.note("stop" if stopped else "release")

    def _reply(self, node: bytes, error: str = "") -> None:
        self._board.send(node, encode(Reply(self._run, error)))

    def _place(self) -> tuple[str, int, int]:
        return self._run, max(0, self._stepper.episode), self._stepper.tick

    def _status(self) -> bytes:
        if self.stopped:
            return encode(messages.Status(*self._place(), "stopped"))
        return encode(messages.Status(*self._place(), "running" if self.running else "waiting"))

    def _send_events(self) -> None:
        events = [messages.Event(*self._place(), *item) for item in self._new_events.items()]
        self._new_events.clear()
        for event in events:
            self._board.publish(topics.EVENT, encode(event))
        if self.log is not None:
            self.log.flush(*events)
