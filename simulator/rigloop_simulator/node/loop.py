"""The plant node's ticks, on absolute deadlines or in lockstep."""

import math
from collections.abc import Callable
from time import monotonic

from rigloop_protocol.realtime.interrupts import StopRequest
from rigloop_protocol.realtime.timers import StandingTimers
from rigloop_protocol.task.outcome import Ending
from rigloop_protocol.wire import topics
from rigloop_protocol.wire.messages import Accepted, Command, Info, State, Summary, encode
from rigloop_protocol.wire.reasons import MADE_SAFE, Reason
from rigloop_protocol.wire.stops import PostedStops
from rigloop_simulator.bridges.rig import Rig
from rigloop_simulator.gate import MAX_HELD_TICKS
from rigloop_simulator.node.peers import Peers
from rigloop_simulator.node.plan import Plan
from rigloop_simulator.node.ratekeeper import Ratekeeper
from rigloop_simulator.node.switchboard import Switchboard
from rigloop_simulator.node.waiting import Waiting
from rigloop_simulator.node.watchdog import Watchdog
from rigloop_simulator.stepper import Step, Stepper

MAX_CATCH_UP = 1.0  # seconds
MAX_SLEW = 0.01  # Periods. Following a rig's clock changes a tick's length by no more.
REZEROED = (
    "The board restarted when its port was opened again, so its sensors may have lost their zero. "
    "If the rig was not at its zero, put it there and restart the board. Then `rigloop release`."
)


class PlantLoop:
    def __init__(
        self,
        board: Switchboard,
        stepper: Stepper,
        info: Info,
        plan: Plan,
        stop: StopRequest,
        stops: PostedStops,
        say: Callable[[str], None],
    ) -> None:
        self._board, self._stepper, self._plan = board, stepper, plan
        self._stop, self._say = stop, say
        self._run, self._real_time = info.run, info.real_time
        self._period = stepper.task.period
        self._no_command = (math.nan,) * len(stepper.command)
        self.peers = Peers(board, stepper, info, plan, stops, say)
        self.watchdog, self.timers = Watchdog(stepper, stop), StandingTimers()
        self._tally = self.peers.tally
        self._wait = Waiting(self.peers, stepper, plan, stop)
        self.done = self._was_stopped = False
        self._ratekeeper = Ratekeeper(self._period)

    def run(self) -> None:
        if isinstance(rig := self._stepper.plant, Rig):
            if rezeroed := self._plan.reopened and rig.booted:
                self._say(REZEROED)
            if (self._plan.held or rezeroed) and rig.sees_start:  # Any other waits anyway.
                self.peers.latch(stopped=True)
        self._wait.for_nodes(self._say)
        self._ratekeeper.began, self.peers.running = monotonic(), True
        waiting = False
        while self._tally.endings.total() < self._plan.episodes and not self._over():
            self.watchdog.feed()
            if (first := self._start(waiting)) is not None:
                self.watchdog.feed()
                waiting = False
                self._follow_rig(0, math.inf)
                failed = self._run_episode(first) == Ending.FAILED
                if self._plan.quota.is_met(self._tally.ticks, failed):
                    break
                continue
            if not waiting:
                self._say("Holding the safe command until the plant is back at its start.")
            waiting = True
            self._wait.between_tries(self._ratekeeper.deadline() if self._real_time else 0.0)
            if self._real_time:
                self._ratekeeper.periods += max(1, self._ratekeeper.behind())

        self.done = not self._stop.asked

    def summary(self) -> Summary:
        seconds = monotonic() - self._ratekeeper.began if self.peers.running else 0.0
        return self._tally.summary(seconds, self._real_time)

    def _start(self, waiting: bool) -> Step | None:
        """Return an episode's first step, if one can start. A release counts only during a wait."""
        stepper = self._stepper
        go, self.peers.go = self.peers.go, False
        if self._rig_stopped():
            stepper.make_safe()
            return None
        if go and waiting and stepper.plant is not None:
            stepper.plant.release()
        return stepper.reset()

    def _rig_stopped(self) -> bool:
        """A stopped rig may be moved anywhere, so it is in no episode, and must start afresh."""
        return self._stepper.hardware and self.peers.stopped

    def _run_episode(self, step: Step) -> int:
        while not step.ending:
            if self._over() or self._rig_stopped() or not self._run_tick(step):
                step = step._replace(ending=Ending.TRUNCATED)
                break
            if self._rig_left_alone():
                self._stepper.make_safe()  # Or the step would drive it with the old command again.
            step = self._stepper.step()
            self._follow_rig(-MAX_SLEW, MAX_SLEW)
            if self.watchdog.feed() or self._rig_left_alone():
                self._stepper.make_safe()
                # Its reading may have lain in a buffer all that time.
                step = step._replace(row=(math.nan,) * len(step.row))
            self._skip_lost_time()
        self._end_episode(step)
        return step.ending

    def _end_episode(self, step: Step) -> None:
        """Make the plant safe, then report the episode's last row, which has no command."""
        now = monotonic()
        state = self._state(step, now)
        self._stepper.make_safe()
        self._tally.endings[step.ending] += 1
        if self.peers.controller is not None:
            self._board.send(self.peers.controller, state)
        self._board.publish(topics.STATE, state)
        self._record(step, now, Reason.NONE, math.nan, math.nan, self._no_command, self._no_command)

    def _run_tick(self, step: Step) -> bool:
        """Get a command for this state and wait the tick out. Return False if interrupted."""
        stepper, peers, tally = self._stepper, self.peers, self._tally
        deadline, sent = self._ratekeeper.deadline(), monotonic()
        state = self._state(step, sent)
        answer = self._ask(state, deadline)
        round_trip = monotonic() - sent if answer else math.nan
        if self._stop.asked:
            return False

        command, own_reason = (answer.command, answer.reason) if answer else (None, Reason.NONE)
        reason = stepper.accept(command, peers.stopped, own_reason)
        requested, accepted = command or self._no_command, stepper.command
        peers.controller_lapsed = not answer and reason in MADE_SAFE
        self._board.publish(topics.STATE, state)
        told = Accepted(self._run, stepper.episode, stepper.tick, accepted, requested, reason)
        self._board.publish(topics.COMMAND, encode(told))
        if self._real_time:
            self.timers.expect(deadline + self._period)
            self._wait.until(deadline)
        else:
            self._wait.for_logger()
        if self._stop.asked:
            return False

        if stepper.command != accepted:  # A stop came during the tick.
            reason = Reason.STOPPED
        self._was_stopped = reason == Reason.STOPPED
        if reason in MADE_SAFE and not self._was_stopped and not tally.reasons[reason]:
            self._say(f"The safe command was applied: {Reason(reason).name.lower()}.")
        lateness = sent - (deadline - self._period) if self._real_time else math.nan
        self._record(step, sent, reason, round_trip, lateness, stepper.command, requested)
        self._ratekeeper.periods += 1
        tally.add_tick(reason, round_trip, lateness)
        return True

    def _ask(self, state: bytes, deadline: float) -> Command | None:
        """Send the controller a state, and return its answer if that comes in time."""
        if self.peers.controller is not None:
            self._board.send(self.peers.controller, state)
        if not self._real_time:
            return self._wait.for_command_in_lockstep(state)
        answer = self._wait.for_command(deadline)
        late = self._stepper.hardware and monotonic() > deadline + self._period
        if answer and (late or self.watchdog.tripped):
            self.peers.note("stale")  # It waited while this process stalled, and the rig moved on.
            return None
        return answer

    def _follow_rig(self, least: float, most: float) -> None:
        if (plant := self._stepper.plant) is not None and plant.sampled_at is not None:
            self._ratekeeper.follow(plant.sampled_at, least, most)

    def _rig_left_alone(self) -> bool:
        """Return whether this process has stalled for longer than a command may be held."""
        behind = self._stepper.hardware and self._ratekeeper.behind() > MAX_HELD_TICKS
        return behind or self.watchdog.tripped

    def _skip_lost_time(self) -> None:
        """Give up ticks that this process slept through, leaving a gap in their numbers.

        A simulation catches up with a short stall. Hardware has moved on, and hurried readings
        would pass for a period apart.
        """
        behind = self._ratekeeper.behind()
        if not self._real_time or behind < 1:
            return
        if self._stepper.hardware or behind * self._period > MAX_CATCH_UP:
            if behind > MAX_HELD_TICKS:
                self._stepper.make_safe()
            self._ratekeeper.periods += behind
            self._stepper.tick += behind
            self._tally.missed_deadlines += behind
            self.peers.note("plant_stalled")

    def _over(self) -> bool:
        spent = self._tally.ticks >= self._plan.quota.most
        return self._stop.asked or spent or self._ratekeeper.periods >= self._plan.ticks

    def _state(self, step: Step, now: float) -> bytes:
        stepper, size = self._stepper, self._stepper.task.reading_size
        return encode(
            State(
                self._run, stepper.episode, stepper.tick, self._time(now),
                step.row[:size], step.row[size:], stepper.command,
                step.reward, step.ending, step.reference, self._was_stopped,
            )
        )  # fmt: skip

    def _time(self, now: float) -> float:
        keeper = self._ratekeeper
        return now - keeper.began if self._real_time else keeper.periods * keeper.period

    def _record(
        self,
        step: Step,
        now: float,
        reason: int,
        round_trip: float,
        lateness: float,
        accepted: tuple[float, ...],
        requested: tuple[float, ...],
    ) -> None:
        if (log := self.peers.log) is not None:
            place = (self._stepper.episode, self._stepper.tick, self._time(now))
            outcome = (step.reward, step.ending, reason, round_trip, lateness)
            log.add_record(*place, *outcome, *step.row, *accepted, *requested, *step.reference)
