"""Save a live learner's weights as it goes, so that a crash loses only the last few seconds."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from pathlib import Path

from rigloop_controller.node.agent import Agent
from rigloop_protocol.common.files import unused
from rigloop_protocol.wire.messages import State
from rigloop_trainer.lspi.online.learner import Learner

INTERVAL = 5.0  # seconds


def draft_beside(output: Path) -> Path:
    """Return a free name for what is learned by a run that has not ended well, or not yet."""
    return unused(output.with_suffix(f".unfinished{output.suffix}"))


class Checkpointing:
    """An agent whose learner is saved in `draft`.

    Args:
        background: where to write, so that no tick waits.
    """

    def __init__(
        self,
        agent: Agent,
        learner: Learner,
        draft: Path,
        background: Executor,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._agent, self.learner, self._background, self._clock = agent, learner, background, clock
        self._draft = draft
        self._due = clock() + INTERVAL
        self._saving: Future[None] | None = None

    def decide(self, state: State, follows: bool) -> Sequence[float]:
        decision = self._agent.decide(state, follows)
        if self._clock() >= self._due and self.learner.samples:
            self._due = self._clock() + INTERVAL
            self._begin_saving()
        return decision

    def finish(self, path: Path) -> None:
        """Save the policy in `path`, and not in the draft. Call it once `background` is idle."""
        self.learner.policy().save(path)
        if path != self._draft:
            self._draft.unlink(missing_ok=True)

    def _begin_saving(self) -> None:
        if self._saving is not None:
            if not self._saving.done():
                return
            self._saving.result()  # Weights that ran away, or a full disk, end the run.
        weights = self.learner.state.weights.copy()  # now, while no tick is changing them
        self._saving = self._background.submit(
            lambda: self.learner.policy(weights).save(self._draft)
        )
