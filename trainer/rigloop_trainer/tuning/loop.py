"""Collect, identify, train, try, and go round. What comes next follows from the journal alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec.structs import replace

from rigloop_controller.exploration import amplitudes
from rigloop_controller.policy import Policy
from rigloop_controller.report import Refusal
from rigloop_protocol.common.errors import RunError
from rigloop_protocol.task.schema import Task
from rigloop_simulator.quota import Quota
from rigloop_trainer.data.sources import read_logs
from rigloop_trainer.data.transitions import Transitions
from rigloop_trainer.evaluation.assessment import READY, has_goal
from rigloop_trainer.identification import Cause, Identification, identify
from rigloop_trainer.parallel.blas import one_blas_thread
from rigloop_trainer.synthesis.dyna.learner import Learner
from rigloop_trainer.synthesis.optimisation.ascent import network_in
from rigloop_trainer.training import train
from rigloop_trainer.tuning import contacts, words
from rigloop_trainer.tuning.bench import Bench
from rigloop_trainer.tuning.design import planned_dither, planned_trial
from rigloop_trainer.tuning.journal import Journal, Kind, Round
from rigloop_trainer.tuning.measurement import Record
from rigloop_trainer.tuning.progress import CONFIRMING, Progress
from rigloop_trainer.tuning.words import Outcome

ROUNDS = 6  # A round takes this share of a tight budget, or more if it would be tiny.
LEAST_ROUND = 300  # ticks, if the budget has room and episodes are shorter
LEAST_NEW = 100  # ticks that are worth training on again, after a failure


@dataclass
class Tuning:
    """One tuning, begun or not.

    Attributes:
        budget: the most ticks for which the plant is driven, in all rounds together.
        earlier: logs to start from.
        supervised: whether the user has a controller, under which the bench collects.
    """

    task: Task
    bench: Bench
    journal: Journal
    budget: int
    seed: int
    earlier: Sequence[Any]
    supervised: bool
    say: Callable[[str], None]
    _objection: str = ""  # to the newest model or policy
    _dither_is_small: bool = False
    _learner: Learner | None = None

    def __post_init__(self) -> None:
        self._progress = Progress(self.task, self.journal)

    def run(self) -> Policy:
        """Return the best policy that has been measured. Its report says how the tuning went."""
        if self.journal.rounds:
            self.say(words.carrying_on(self.journal))
        while (outcome := self._outcome()) is None:
            self._carry_out(self._next())
        best = self._progress.best
        if self.supervised and best and not self._progress.theirs:
            self._compare_with(best)
        policy = self._result(outcome, best)
        self.journal.close(self.budget if outcome is Outcome.SPENT else None)
        return policy

    @property
    def _size(self) -> int:
        """The ticks of an ordinary round: half an episode at first, and later a whole one."""
        whole = self.task.episode.max_steps
        usual = whole if self.supervised else np.clip(self.journal.spent // 2, whole // 2, whole)
        share = max(self.budget // ROUNDS, min(whole, LEAST_NEW, self.budget // 3))
        return min(share, max(int(usual), LEAST_ROUND))

    @property
    def _left(self) -> int:
        """The ticks that rounds may still take. The user's controller has some kept for it."""
        return self.budget - self.journal.spent - self.supervised * self._size

    def _outcome(self) -> Outcome | None:
        """Return why to stop, if it is time to."""
        if self._progress.has_met_task:
            return Outcome.MET
        if self._progress.has_levelled_off and not self._progress.is_in_doubt:
            return Outcome.LEVEL
        shortest = min(self._size, self.task.episode.max_steps) / 2
        return Outcome.SPENT if self._left < shortest else None

    def _next(self) -> Round:
        rounds, best = self.journal.rounds, self._progress.best
        # An interruption may have left a first round with too little to train on.
        if self.journal.spent < min(self._size, LEAST_NEW) / 2 and not self.earlier:
            return self._excitation()
        if best and (self._is_promising(best) or self._progress.has_levelled_off):
            return self._confirmation(best)
        if self.journal.by_critic:
            return self._by_critic()
        if not self.supervised and contacts.is_called_for(self.journal, self._progress, self._left):
            if not (obstacle := contacts.obstacle(self.task, self._data())):
                self.say(words.NO_SMOOTH_MODEL)
                return contacts.poking(self._excitation(), self.task)
            self.say(words.no_critic(obstacle))
        if rounds and (more := self._top_up()):
            return more
        if self.supervised and rounds and rounds[-1].policy and self._left >= 2 * self._size:
            return self._excitation()  # A trial that went well has shown little that is new.
        return self._with_new_policy() or self._excitation()

    def _top_up(self) -> Round | None:
        """Return more of whatever lasts longest, if a new policy fell too soon to teach much."""
        last, spent = self.journal.rounds[-1], self.journal.spent
        missing = max(LEAST_NEW, spent // 4) - last.transitions
        if not last.untried or not last.failures or missing < last.transitions:
            return None
        if self.supervised or self._left < missing + self._size / 2:
            return None
        tried = [each for each in self.journal.rounds if each.episodes]
        safest = max(tried, key=lambda each: each.transitions / (each.failures + 0.5))
        if safest.collecting or tried == [last]:  # From earlier logs, it has had no rival.
            round_ = self._excitation()
        else:
            again = self._round(Kind.AGAIN, min(safest.steps, self._left), safest.policy)
            round_ = replace(again, excitation=safest.excitation)
        return replace(round_, quota=round_.quota._replace(wanted=missing))

    def _amplitudes(self) -> tuple[float, float]:
        """Return what random commands start at next, which is ever bolder, and may grow to."""
        least, most = amplitudes(self.task, open_loop=not self.supervised)
        if self._dither_is_small and self.task.collect.amplitude is None:
            most *= 2
        return min(least * 2 ** sum(each.collecting for each in self.journal.rounds), most), most

    def _excitation(self) -> Round:
        """Return a round of random commands, alone or as a dither."""
        steps = min(self.task.collect.max_steps or self.task.episode.max_steps, self._size)
        round_ = self._round(Kind.DITHER if self.supervised else Kind.POKE, steps)
        quota = round_.quota._replace(most=round_.quota.wanted)
        return replace(round_, quota=quota, excitation={"amplitude": [*self._amplitudes()]})

    def _data(self) -> Transitions:
        # The end of the data may be held out to choose a model, and a calm trial tells none apart.
        rounds = sorted(self.journal.rounds, key=lambda each: (each.collecting, -each.number))
        return read_logs(self.task, [*(self.journal.log(r.number) for r in rounds), *self.earlier])

    def _with_new_policy(self) -> Round | None:
        """Train, and return the policy's first round, unless it is not worth one."""
        data, number = self._data(), len(self.journal.rounds) + 1
        if not len(data):
            raise RunError(words.no_transitions(self.journal))
        self.say(f"Training on {len(data):,} transitions.")
        if (trained := self._trained(data)) is None:
            self.say(f"No policy yet, since {self._objection}")
            return None
        policy, model = trained
        policy.save(self.journal.policy(number))
        self.say(words.forecast_of(policy))
        if self.supervised and policy.exploration_only:
            return None  # It could fall, and the user's controller need not.
        most = min(self.task.episode.max_steps, self._left)
        # What would be too little for another round goes to this one.
        least = most if self._left < 1.5 * self._size else min(self._size, most)
        if not has_goal(self.task):
            least = int(min(least, self._progress.telling_length))
        trial = planned_trial(policy, model, least, most, self.seed)
        round_ = self._round(Kind.TRIAL, trial.steps, number)
        quota = round_.quota._replace(enough=0)  # One failure says what several would.
        round_ = replace(round_, quota=quota, expected=trial.expected, spread=trial.spread)
        if self.supervised:
            return replace(round_, guard=trial.guard)
        if self._left >= 2 * trial.steps and (policy.exploration_only or self._is_stalled()):
            pokes = [each for each in self.journal.rounds if each.collecting and each.episodes]
            if any(not r.failures and r.mean_return > trial.expected * r.steps for r in pokes):
                return None  # Random commands get nearer to the goal, and do no harm.
            dither = planned_dither(policy, model, trial.steps, data.rewards, self.seed)
            return replace(round_, kind=Kind.EXPLORE, excitation=dither)
        return round_

    def _by_critic(self) -> Round:
        """Train with no identified model, and return the policy's first round."""
        self.say("Training on every round so far.")
        logs = [self.journal.log(each.number) for each in self.journal.rounds]
        self._learner = self._learner or Learner(self.task, self.seed)
        with one_blas_thread():
            policy = self._learner.trained(self.earlier, logs)
        policy.save(self.journal.policy(number := len(self.journal.rounds) + 1))
        self.say(words.forecast_of(policy))
        round_ = self._round(Kind.TRIAL, self.task.episode.max_steps, number)
        return contacts.planned(round_, policy, self.budget)

    def _trained(self, data: Transitions) -> tuple[Policy, Identification] | None:
        with one_blas_thread():
            model = identify(self.task, data, self.seed)
        unheard = [f.words for f in model.findings if f.cause in (Cause.NO_EFFECT, Cause.IDLE_PART)]
        if unheard and self._may_be_bolder():  # A dead zone may have swallowed the commands.
            self._objection = "a command has shown no effect."
            return None
        small = [each.words for each in model.findings if each.cause is Cause.SMALL_DITHER]
        small *= self.supervised  # Our own policies' dithers are chosen by rehearsal.
        self._dither_is_small = bool(small)
        fatal = [f"  The model is no guide: {each.words}" for each in model.findings if each.fatal]
        for finding in (*small, *fatal[:1]):
            self.say(finding)
        try:
            policy = train(
                self.task,
                data,
                auto=self.task.basis is None,
                model=model,
                explore=True,
                start=next(
                    (each for each in self._progress.policies() if network_in(each.law)), None
                ),
                seed=self.seed,
                check=bool(self.earlier),  # How the rounds' own logs were made is known.
            )
        except Refusal as refusal:
            self._objection = str(refusal).partition(". ")[0].rstrip(".") + "."
            return None
        return policy, model

    def _may_be_bolder(self) -> bool:
        """Return whether there is room for larger random commands than any so far."""
        pokes = [each for each in self.journal.rounds if each.kind is Kind.POKE]
        least, most = pokes[-1].excitation["amplitude"] if pokes else (1, 1)
        return self.task.action.values is None and least < most and self._left >= 2 * self._size

    def _is_stalled(self) -> bool:
        """Return whether the last two rounds were trials that taught the model too little."""
        last = self.journal.rounds[-2:]
        failing = [each.kind is Kind.TRIAL and not each.successes for each in last]
        return failing == [True, True]

    def _is_promising(self, best: Record) -> bool:
        """Return whether to confirm it, rather than train anew.

        A few good episodes say little of other starts. So the newest policy is outgrown once the
        data has more than doubled, if there is room to confirm another. And if its success was a
        surprise, a last round is better spent on a new one.
        """
        policy = self._progress.policy_of(best)
        last = self._left < 2 * best.steps and policy.exploration_only
        since = self.journal.rounds[best.first.number - 1 :]
        outgrown = (
            not any(r.episodes and self.journal.policy(r.number).exists() for r in since[1:])
            and sum(r.transitions for r in since)
            > sum(s.transitions for s in policy.report.sources)
            and self._left >= CONFIRMING * self.task.episode.max_steps
        )
        return has_goal(self.task) and best.success_rate >= READY and not (last or outgrown)

    def _confirmation(self, best: Record) -> Round:
        """Return one more episode, so that the first to fall short is the last."""
        steps = min(self.task.episode.max_steps, self._left)
        round_ = self._round(Kind.AGAIN, steps, best.first.policy)
        return replace(round_, quota=Quota(steps, 1, 0), guard=best.first.guard)

    def _compare_with(self, best: Record) -> None:
        """Run the user's controller from the starts that the best policy had."""
        left = self.budget - self.journal.spent
        if (steps := min(best.first.steps, left)) > 0:
            quota = Quota(left, min(best.first.transitions, left // steps * steps), 0)
            round_ = self._round(Kind.BASELINE, steps)
            self._carry_out(replace(round_, seed=best.first.seed, quota=quota))

    def _round(self, kind: Kind, steps: int, policy: int | None = None) -> Round:
        """Return the next round. Rounds grow with the data, so that there are few of them."""
        number, spent = len(self.journal.rounds) + 1, self.journal.spent
        seed = int(np.random.default_rng([self.seed, number]).integers(2**31))
        wanted = min(max(1, max(self._size, spent // 3) // steps) * steps, self._left)
        quota = Quota(self._left, wanted, max(LEAST_NEW, spent // 2))
        return Round(number, kind, seed, steps, quota, policy)

    def _carry_out(self, round_: Round) -> None:
        self.say(words.beginning(round_, self.task))
        self.journal.enter(round_)
        policy = self.journal.policy(round_.policy) if round_.policy else None
        self.bench(round_, policy, self.journal.log(round_.number))
        if not self._progress.account_for(round_):
            raise RunError(f"the plant was not driven in round {round_.number}, so it has no log.")
        self.say(words.ending(self.journal.rounds[-1], self.task, self.journal.spent, self.budget))

    def _result(self, outcome: Outcome, best: Record | None) -> Policy:
        """If no policy has been measured, the newest is kept, as unfit."""
        progress = self._progress
        if (
            policy := progress.policy_of(best) if best else next(progress.policies(), None)
        ) is None:
            raise RunError(words.no_policy(self.journal, self._objection))
        fit = best is not None and progress.is_fit(best)
        report = words.reported(policy, self.journal, outcome, best, progress.theirs, fit)
        task = replace(policy.task, plant=self.task.plant)  # No file keeps the name of its code.
        return Policy(task, policy.law, report, not fit, policy.fitted_plant)
