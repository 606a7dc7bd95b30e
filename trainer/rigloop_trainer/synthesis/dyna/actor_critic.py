"""A deterministic actor and its critic (Lillicrap et al. 2016), on logged and imagined steps."""

import numpy as np

from rigloop_controller.laws.network import Network
from rigloop_protocol.task.schema import Task
from rigloop_trainer.synthesis.dyna.dynamics import BATCH, Dynamics, Steps
from rigloop_trainer.synthesis.dyna.perceptron import Perceptron, beside
from rigloop_trainer.synthesis.dyna.rewards import Rewards
from rigloop_trainer.synthesis.optimisation.kernel import Singles

ACTOR, CRITIC = (64, 64), (64, 64)
ACTOR_RATE, CRITIC_RATE, TARGET_RATE = 0.002, 0.003, 0.1
LOGGED = BATCH // 4  # The rest of a batch is imagined.
ROLLOUTS, TICKS, UPDATES = 1000, 10, 100  # So many rollouts, so long, serve so many updates.
NOISE, TARGET_NOISE = 0.15, 0.1  # of half the range: in rollouts, and in the critic's target
SATURATION = 0.003  # the cost of the square of what the tanh is given
MOST_DISCOUNT = 0.97  # With a longer view, the critic needs far more data.


class ActorCritic:
    """The critic sees every signal, and the actor those of the state. Q is scaled by 1 − γ."""

    def __init__(self, task: Task, log: Steps, random: np.random.Generator) -> None:
        self._discount, self._random = min(task.discount, MOST_DISCOUNT), random
        self.dynamics, self.rewards = (
            Dynamics(task, log, random),
            Rewards(task, log, self._discount),
        )
        coordinates, self._parts = self.dynamics.coordinates, len(task.action.names)
        self._signals = {name: coordinates[name] for name in task.state}
        names = [*coordinates, *(name for name, each in coordinates.items() if each.angle)]
        self._seen = np.flatnonzero([*(name in task.state for name in names), True])
        self._width = len(names) + 1 + self._parts
        self.forget()

    def forget(self) -> None:
        """Begin the actor and the critic anew, and keep the dynamics.

        They cling to the first way that worked, when the log has long shown a better one (Nikishin
        et al. 2022).
        """
        random = self._random
        self._actor = Perceptron([len(self._seen), *ACTOR, self._parts], random, bounded=True)
        self._critic = Perceptron([self._width, *CRITIC, 1], random, bounded=False)
        self._target = [layer.copy() for layer in self._critic.weights]

    @property
    def law(self) -> Network:
        *hidden, last = (layer.T for layer in self._actor.weights)
        return Network(self._signals, [*(each[:-1].tolist() for each in hidden), last.tolist()])

    def act(self, features: Singles) -> Singles:
        return np.tanh(self._actor(features[:, self._seen]))

    def learn(self, log: Steps, updates: int) -> None:
        """Improve the actor, by rollouts that branch off from the log. The rates end low."""
        random, logged = self._random, self._samples(log)
        for update in range(0, updates, UPDATES):
            starts = log.left[random.integers(len(logged), size=ROLLOUTS)]
            steps = self.dynamics.rollouts(starts, lambda z: self._noisy(self.act(z), NOISE), TICKS)
            samples = np.vstack([logged, self._samples(steps)])
            rows = np.hstack(
                [
                    random.integers(len(logged), size=(UPDATES, LOGGED)),
                    random.integers(len(logged), len(samples), (UPDATES, BATCH - LOGGED)),
                ]
            )
            for count, batch in enumerate(rows, update):
                self._update(samples[batch], min(1, 2.1 - 2 * count / updates), count % 2 == 0)

    def _samples(self, steps: Steps) -> Singles:
        """Return rows of (features, command, next features, value, discount)."""
        judged, features = self.rewards(steps), self.dynamics.features
        ends = [judged.value * (1 - self._discount), self._discount * (judged.ending == 0)]
        rows = beside(
            features(steps.left), steps.commands, features(steps.reached), np.stack(ends, -1)
        )
        return rows if rows.ndim == 2 else rows[judged.reached]

    def _update(self, batch: Singles, pace: float, with_actor: bool) -> None:
        """Move Q(x, u) towards r + γ Q̄(x′, π(x′) + ε), and π up the slope of Q."""
        actor, critic, width = self._actor, self._critic, self._width
        reached = batch[:, width:-2]
        commands = np.tanh(sums := actor(reached[:, self._seen]))
        following = beside(reached, self._noisy(commands, TARGET_NOISE))
        target = batch[:, -2:-1] + batch[:, -1:] * critic(following, self._target)
        if with_actor:
            slope = critic.back(np.ones_like(critic(following)))[:, -self._parts :]
            slope = slope / (np.sqrt(np.mean(slope * slope)) + 1e-9)
            actor.back((slope * (1 - commands**2) - SATURATION * sums) / BATCH, pace * ACTOR_RATE)
            for slow, layer in zip(self._target, critic.weights, strict=True):
                slow += TARGET_RATE * (layer - slow)
        errors = target - critic(batch[:, :width].copy())
        critic.back(errors / np.float32(BATCH), pace * CRITIC_RATE)

    def _noisy(self, commands: Singles, size: float) -> Singles:
        noise = self._random.standard_normal(commands.shape, np.float32)
        return (commands + size * noise).clip(-1, 1)
