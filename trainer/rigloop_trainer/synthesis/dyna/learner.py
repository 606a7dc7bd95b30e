"""From a log that grows round by round to a policy, with a forecast in the network's dynamics."""

from collections.abc import Callable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from rigloop_controller.policy import Policy
from rigloop_controller.report import Forecast, Prediction, Report
from rigloop_protocol.common.arrays import Matrix
from rigloop_protocol.log.reader import Log
from rigloop_protocol.task.outcome import Ending
from rigloop_protocol.task.schema import Task
from rigloop_trainer.data.conversion import observed_signals
from rigloop_trainer.data.logs import pieces_of
from rigloop_trainer.data.recording import Recording
from rigloop_trainer.data.sources import recordings_of
from rigloop_trainer.data.streaming import transitions_in
from rigloop_trainer.evaluation.assessment import has_goal, is_reliable
from rigloop_trainer.evaluation.forecast import mean_estimate, rate_estimate
from rigloop_trainer.evaluation.rollouts import Episodes
from rigloop_trainer.synthesis.dyna.actor_critic import ActorCritic
from rigloop_trainer.synthesis.dyna.dynamics import Steps
from rigloop_trainer.synthesis.optimisation.kernel import Singles

METHOD = "a network, by actor-critic"
FITS, UPDATES = 2, 10  # steps of the dynamics and of the critic, for each new transition
MOST_NEW, MOST_KEPT = 15_000, 200_000  # transitions
GROWTH, LESSON = 1.4, 3000  # of the log, for a new actor; and the transitions that it counts as new
HELD_OUT = 200
EPISODES, MOST_STEPS = 64, 2000  # of a forecast


class Learner:
    """It keeps its networks from call to call. A new one catches up with the whole log."""

    def __init__(self, task: Task, seed: int) -> None:
        self._task, self._random = task, np.random.default_rng(seed)
        self._agent: ActorCritic | None = None
        self._known = self._known_at_birth = 0  # transitions: at the last call, and by a new actor

    def trained(self, earlier: Sequence[Any], rounds: Sequence[Path]) -> Policy:
        """Return a policy from all logs. Rounds are not cleaned, for impacts look like faults."""
        task = self._task
        whole = replace(task, state=task.signals, extra={})
        own = (pieces_of(whole, Log(path)) for path in rounds)
        data = transitions_in(whole, chain(recordings_of(whole, earlier), own))
        new = int(np.clip(len(data) - self._known, HELD_OUT, MOST_NEW))
        kept = data.sample(MOST_KEPT)
        log = Steps(kept.states, self._unit(kept.actions), kept.next_states)
        agent = self._agent = self._agent or ActorCritic(task, log, self._random)
        if not self._known:  # Later, the newest rows are ones that it has not been fitted to.
            agent.dynamics.fit(Steps(*(each[:-HELD_OUT] for each in log)), FITS * new)
        predictions = self._predictions(agent, Steps(*(each[-HELD_OUT:] for each in log)))
        agent.dynamics.fit(log, FITS * new)
        if len(data) > GROWTH * self._known_at_birth:
            agent.forget()
            self._known_at_birth, new = len(data), min(len(data), LESSON)
        agent.learn(log, UPDATES * new)
        self._known = len(data)

        starts = np.vstack([_starts(whole, each) for each in data.recordings])
        starts = self._random.permutation(starts)[:EPISODES]
        each, members = self._episodes(agent, agent.act, starts), np.zeros(EPISODES, np.int64)
        succeeded = each.succeeded(task)
        forecast = Forecast(
            episodes=EPISODES,
            steps=min(task.episode.max_steps, MOST_STEPS),
            mean_return=mean_estimate(each.returns, members, each.returns, len(starts)),
            success_rate=rate_estimate(succeeded, members, succeeded, len(starts)),
            failure_rate=rate_estimate(each.failed, members, each.failed, len(starts)),
            delay=0,
            horizon=1,
            predictions=predictions,
            unlogged={},
        )
        fit = is_reliable(forecast.success_rate)
        if fit and not has_goal(task):
            safe = np.tile(self._unit(np.array(task.action.safe_command)), (EPISODES, 1))
            idle = self._episodes(agent, lambda _: safe.astype(np.float32), starts)
            fit = idle.failed.mean() > forecast.failure_rate.high
            fit |= idle.returns.mean() < forecast.mean_return.low
        notes = ["For exploration only, since it does not do the task in rehearsal."] * (not fit)
        spans = dict(zip(task.state, data.spans().tolist(), strict=False))
        report = Report(METHOD, notes=notes, sources=data.sources, spans=spans, forecast=forecast)
        return Policy(task, agent.law, report, not fit)

    def _unit(self, commands: Matrix) -> Matrix:
        low, high = np.transpose(self._task.action.space.bounds)
        unit: Matrix = (2 * commands - low - high) / (high - low)
        return unit

    def _predictions(self, agent: ActorCritic, unseen: Steps) -> dict[str, Prediction]:
        model, (left, commands, reached) = agent.dynamics, unseen
        predicted = model.advance(left, commands, noisy=False)
        errors = [np.sqrt(np.mean(model.difference(x, reached) ** 2, 0)) for x in (predicted, left)]
        columns = zip(*(each.T.tolist() for each in (*errors, reached, predicted)), strict=True)
        found = dict(zip(self._task.signals, columns, strict=True))
        return {name: Prediction(*found[name]) for name in self._task.measured}

    def _episodes(
        self, agent: ActorCritic, act: Callable[[Singles], Singles], starts: Matrix
    ) -> Episodes:
        ticks = min(self._task.episode.max_steps, MOST_STEPS)
        x = starts[np.arange(EPISODES) % len(starts)]
        judged = agent.rewards(agent.dynamics.rollouts(x, act, ticks))
        counted = judged.reached
        endings = (judged.ending * counted).max(axis=0).astype(np.int64)
        lapses = np.arange(1, ticks + 1)[:, None] * (counted & (judged.holding == 0))
        returns = (judged.reward * counted).sum(axis=0)
        endings[endings == Ending.NONE] = Ending.TRUNCATED
        return Episodes(counted.sum(axis=0), returns, endings, lapses.max(axis=0))


def _starts(task: Task, recording: Recording) -> Matrix:
    """Return the first tick of each episode on which every signal has a reading, one a row."""
    signals = observed_signals(task, recording)[:-1].T
    sound = np.isfinite(signals).all(axis=1)
    firsts = np.unique(np.cumsum(recording.starts)[sound], return_index=True)[1]
    return np.asarray(signals[sound][firsts])
