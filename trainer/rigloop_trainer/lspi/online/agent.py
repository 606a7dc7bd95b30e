"""A learner in the controller's place. Its commands come from the controller's own program."""

from collections.abc import Sequence

from rigloop_controller.decision import controller_program
from rigloop_protocol.program.runner import Runner
from rigloop_protocol.wire.messages import State
from rigloop_simulator.stepper import Step
from rigloop_trainer.data.outliers import RangeGate
from rigloop_trainer.lspi.online.learner import Episode, Learner


class LearningAgent:
    def __init__(self, learner: Learner, seed: int) -> None:
        task, exploration = learner.task, learner.exploration
        self._run = Runner(
            controller_program(task, learner.control, exploration, learner.parameters)
        )
        learner.drive(self._run.parameters)
        self._learner, self._seed, self._total = learner, seed, 0.0
        self._screened = RangeGate(task.reading_size)
        # A tick that is no sample: it loads the kernel before the first real one.
        learner.update(0, True, [0.0] * (learner.sampler.input_count - 2))

    def decide(self, state: State, follows: bool) -> Sequence[float]:
        """Answer a message, as a controller node's agent."""
        step = Step(state.reading + state.extra, state.reward, state.ending, False, state.reference)
        return self.answer(state.episode, state.tick, follows, state.last_command, step)

    def answer(
        self, episode: int, tick: int, follows: bool, last_command: Sequence[float], step: Step
    ) -> Sequence[float]:
        """Learn from the tick that led to `step`; return a `Reason`, then the next command."""
        given = (*last_command, *step.row, *step.reference)
        decision = self._run(self._seed, episode, tick, not follows, *given, False)
        sample = (*last_command, *self._screened(step.row), *step.reference, *decision[1:])
        self._learner.update(tick, not follows, sample)
        self._total = self._total + step.earned if tick else 0.0
        if step.ending:
            self._learner.episodes.append(Episode(tick, self._total, step.ending))
        return decision
