"""The program that turns each tick into a sample for a learner."""

from rigloop_controller.basis import Basis
from rigloop_protocol.program.compiler import Program, compile_program
from rigloop_protocol.program.graph import FALSE, Memory, inputs
from rigloop_protocol.program.maths import all_finite, equal, previous, where
from rigloop_protocol.task.observation import LiveHistory, observe, state_of
from rigloop_protocol.task.outcome import allowed_actions
from rigloop_protocol.task.references import references_in_si
from rigloop_protocol.task.schema import Task
from rigloop_trainer.data.conversion import ticks_needed, transition
from rigloop_trainer.data.snapping import nearest_action


def sampling_program(task: Task, basis: Basis) -> Program:
    """Return the program that turns each tick into a sample, by the rules of batch training.

    Inputs: the tick, whether to forget the past, the last accepted command, the row, the
    references, and the command just chosen.
    Outputs: as `updates` names them, each action's flag, then the features.
    """
    (tick, forget), parts = inputs(2), len(task.action.names)
    last_command, row, command = inputs(parts), inputs(len(task.measured)), inputs(parts)
    reached = observe(task, LiveHistory(task, forget, row, last_command))
    reference = inputs(len(task.reference))
    reached |= references_in_si(task, reference)
    left = {name: previous(value, FALSE, value) for name, value in reached.items()}
    age = Memory()
    age.next = where(forget, 0, age + 1)
    needed = where(equal(age.next, tick), ticks_needed(task, commands=False), ticks_needed(task))
    unused, action, reward, ending = transition(
        task, left, last_command, reached, forget, age < needed
    )
    state = state_of(task, reached)
    features = basis.features(dict(zip(task.observed, state, strict=True)))
    next_action, listed = nearest_action(task.action, command)
    sound = all_finite([feature * feature for feature in features])
    usable = ~unused & sound & previous(sound, forget, 0) & (listed | (ending > 0))
    return compile_program(
        [tick, forget, *last_command, *row, *reference, *command],
        [usable, action, reward, ending, next_action, *allowed_actions(task, state), *features],
    )
