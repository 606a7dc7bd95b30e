"""How far a tuning has come: what its rounds' logs say, and what follows from that."""

import math
from collections.abc import Iterator
from itertools import takewhile

import numpy as np
from msgspec.structs import replace

from rigloop_controller.policy import Policy, load_policy
from rigloop_protocol.task.schema import Task
from rigloop_simulator.plant import plant_of
from rigloop_trainer.evaluation.assessment import READY, has_goal
from rigloop_trainer.tuning.journal import Journal, Kind, Round
from rigloop_trainer.tuning.measurement import (
    Episode,
    Record,
    Standing,
    read_round,
    reward_spread,
    standing_of,
)

CONFIRMING = 3  # episodes in all, before the task counts as met
MARGIN = 0.5  # of the reward's deviation, by which a policy must beat random commands
LIVES = 5  # times the usual length of an episode that failed
PATIENCE = 2  # policies in a row that are no better
OVERPROMISE = 0.1  # of a return. While the model is further out, there is more to learn.


class Progress:
    """A journal, with the episodes of its rounds."""

    def __init__(self, task: Task, journal: Journal) -> None:
        self._task, self._journal = task, journal
        self._episodes: dict[int, list[Episode]] = {}
        for round_ in list(journal.rounds):
            self.account_for(round_)

    def account_for(self, round_: Round) -> bool:
        """Read a round's log, and enter what came of it. Return whether anything did."""
        journal = self._journal
        log, last = journal.log(round_.number), round_.number == len(journal.rounds)
        ticks, episodes = read_round(round_, log, plant_of(self._task).hardware)
        self._episodes[round_.number] = episodes
        if last and not ticks:
            journal.forget_last()
        elif last:
            results = {
                "episodes": len(episodes),
                "successes": sum(each.succeeded for each in episodes),
                "failures": sum(each.failed for each in episodes),
                "mean_return": float(np.mean([each.earned[-1] for each in episodes] or 0)),
            }
            journal.enter(replace(round_, transitions=ticks, **results))
        return bool(ticks)

    @property
    def best(self) -> Record | None:
        """The best policy that has been measured."""
        standing = self._standing()
        return None if standing is None else standing.best

    @property
    def theirs(self) -> Record | None:
        """The user's controller, if the last round was its own."""
        return self._record([r for r in self._journal.rounds[-1:] if r.kind is Kind.BASELINE])

    @property
    def has_met_task(self) -> bool:
        """Whether the best policy has reached the goal often enough, and in a whole episode."""
        if not has_goal(self._task) or (best := self.best) is None:
            return False
        rounds = self._rounds_of(best.first.policy)
        lengths = [each.steps for each in rounds if each.successes and not each.dithered]
        whole = self._task.episode.max_steps in lengths or bool(self._task.episode.succeeds_when)
        return whole and len(best.episodes) >= CONFIRMING and best.is_ready

    @property
    def has_levelled_off(self) -> bool:
        """Whether a task with only a reward has stopped improving, as the model expected it to."""
        if has_goal(self._task) or (standing := self._standing()) is None:
            return False
        last = [each for each in self._journal.rounds if each.untried][-1]
        patience = PATIENCE * (1 if _kept_promise(last) else 2)
        return standing.stale >= patience and self.is_fit(standing.best)

    @property
    def is_in_doubt(self) -> bool:
        """Whether the best policy has had so few episodes that their starts may have been lucky."""
        return (best := self.best) is not None and len(best.episodes) < CONFIRMING

    @property
    def telling_length(self) -> float:
        """Ticks in which a policy would mostly fail, if at all, doubled for each that has not.

        Short episodes try more starts, and the model learns little from a plant at rest.
        """
        lives = [len(e.earned) for each in self._episodes.values() for e in each if e.failed]
        clean = takewhile(lambda record: record.success_rate == 1, reversed(self._records()))
        return LIVES * float(np.median(lives)) * 2.0 ** len([*clean][:20]) if lives else math.inf

    def is_let_down(self, count: int) -> bool:
        """Return whether none of the last policies reached the goal, or did well as forecast."""
        numbers = [
            r.number for r in self._journal.rounds if self._journal.policy(r.number).exists()
        ]
        last = filter(None, (self._record(self._rounds_of(each)) for each in numbers[-count:]))
        if has_goal(self._task):
            return len(numbers) >= count and not any(each.success_rate for each in last)
        borne_out = (_kept_promise(each.first) and self.is_fit(each) for each in last)
        return len(numbers) >= count and not any(borne_out)

    def is_fit(self, record: Record) -> bool:
        """One trial that reaches the goal settles a forecast's doubt, and several overrule it.

        With no goal, every episode that lasts succeeds, so it must beat random commands too: by
        a margin that a rare reward lacks, and not by the luck of a start or two.
        """
        policy = self.policy_of(record)
        forecast, fit = policy.report.forecast, not policy.exploration_only
        if has_goal(self._task) and forecast is not None:
            fit |= len(record.episodes) > 1 or forecast.success_rate.high >= READY
        poked = self._record([each for each in self._journal.rounds if each.kind is Kind.POKE])
        if not has_goal(self._task) and poked is not None:
            earned = record.usual_reward
            if forecast is not None and len(record.episodes) < CONFIRMING:
                earned = min(earned, forecast.mean_return.high / forecast.steps)
            gained = earned - poked.mean_reward > MARGIN * reward_spread([poked, record])
            fit &= record.reliability > poked.reliability or gained
        return bool(fit and record.is_ready)

    def policy_of(self, record: Record) -> Policy:
        return load_policy(self._journal.policy(record.first.policy or 0))

    def policies(self) -> Iterator[Policy]:
        """Yield the policies that have been trained, the newest first."""
        paths = map(self._journal.policy, range(len(self._journal.rounds), 0, -1))
        return (load_policy(path) for path in paths if path.exists())

    def _rounds_of(self, policy: int | None) -> list[Round]:
        return [each for each in self._journal.rounds if each.policy == policy]

    def _record(self, rounds: list[Round]) -> Record | None:
        """A dither may help as well as harm, so its episodes count only while there is no other."""
        if not (judged := [each for each in rounds if self._episodes[each.number]]):
            return None
        judged = [each for each in judged if not each.dithered] or judged
        episodes = [episode for each in judged for episode in self._episodes[each.number]]
        return Record(rounds[0], episodes, min(each.steps for each in judged), judged[0].dithered)

    def _records(self) -> list[Record]:
        firsts = (each for each in self._journal.rounds if each.untried)
        records = (self._record(self._rounds_of(each.policy)) for each in firsts)
        return [record for record in records if record is not None]

    def _standing(self) -> Standing | None:
        """The actor-critic's trials outrank the policies before them, unless those are proven."""
        records = self._records()
        if trials := [each for each in records if each.first.by_critic and not each.dithered]:
            tested = (r for r in records if not r.first.by_critic and len(r.episodes) >= CONFIRMING)
            records = [*filter(self.is_fit, tested), *trials]
        return standing_of(records)


def _kept_promise(round_: Round) -> bool:
    promised = (round_.expected - round_.spread) * round_.steps
    return round_.mean_return >= promised - OVERPROMISE * abs(promised)
