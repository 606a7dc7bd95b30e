"""The closed loop: a plant, its defects, a controller and the task's judgement, tick by tick.

Evaluating, forecasting, synthesis, collecting and learning all run this one loop. A plant made of
equations is traced into one program with its controller; any other is stepped from Python.
"""

from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from typing import NamedTuple, TypeAlias

from rigloop_controller.assembly import Controller
from rigloop_controller.decision import live_decision
from rigloop_controller.exploration import GREEDY, Exploration
from rigloop_controller.law import Control
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.program.clock import Clock
from rigloop_protocol.program.compiler import Program, compile_program
from rigloop_protocol.program.graph import FALSE, TRUE, Memory, Operand, Value, as_value
from rigloop_protocol.program.maths import all_finite, choose, where
from rigloop_protocol.task.observation import state_of
from rigloop_protocol.task.outcome import Ending, Outcome, judge_live
from rigloop_protocol.task.references import drawn_references
from rigloop_protocol.task.schema import Task
from rigloop_simulator.gate import admit
from rigloop_simulator.plant import Model, plant_of
from rigloop_simulator.simulation.tick import next_state, sensed_row
from rigloop_simulator.stepper import Step, Stepper

Answer: TypeAlias = Callable[[int, int, Sequence[float], Step], Sequence[float]]
"""From the episode, the tick, the accepted command and the step, to a `Reason` and a command."""
Schedule: TypeAlias = Callable[[Clock], Mapping[str, Operand]]
"""From the clock to some references, by name and in their declared units. The rest are drawn."""


class Tick(NamedTuple):
    """One tick, as traced values.

    Attributes:
        accepted: the command that drove the tick before, and so led to this `state` of the plant.
        row, signals: what was measured there, and what is observed of it, with the references.
        reference: those in force, in their declared units.
        outcome: of that transition.
        command: what the plant accepts next.
    """

    clock: Clock
    accepted: list[Value]
    state: list[Value]
    row: list[Value]
    signals: dict[str, Value]
    outcome: Outcome
    command: list[Value]
    reference: list[Value]

    def program(
        self,
        recorded: Sequence[Value] = (),
        metrics: Sequence[Value] = (),
        parameters: Sequence[Value] = (),
    ) -> Program:
        """Return the program that `roll_out` runs."""
        return compile_program(self.clock.values, [*self.outcome, *recorded, *metrics], parameters)

    def accumulated(self, value: Value, combine: Callable[[Value, Value], Value]) -> Value:
        """Return a metric: a value combined, as by adding, over the episode's ticks so far."""
        total = Memory()
        total.next = where(self.clock.first, value, combine(total, value))
        return total.next


def closed_loop(
    task: Task,
    model: Model,
    control: Control | None,
    exploration: Exploration = GREEDY,
    reference: Schedule | None = None,
) -> Tick:
    """Return one tick of a model under a control law, or with none, under random commands."""
    clock, last = Clock.from_inputs(), [Memory() for _ in task.action.names]
    accepted = choose(clock.first, task.action.safe_command, last)
    state = next_state(task, model, clock, accepted)
    row = sensed_row(task, model, clock, state)
    given = {} if reference is None else reference(clock)
    drawn = zip(task.reference, drawn_references(task, clock), strict=True)
    asked = [as_value(given.get(name, value)) for name, value in drawn]
    command, reason, signals = live_decision(
        task, control, clock.first, row, accepted, exploration, clock, asked
    )
    if task.defects.drop:  # Nothing else here could make the gate refuse a command.
        command = admit(task, clock, command, TRUE, stopped=FALSE, at_once=reason > 0).command
    for memory, part in zip(last, command, strict=True):
        memory.next = part
    reward, ending, holding = judge_live(task, clock.first, accepted, signals)
    sound = all_finite([*row, *state_of(task, signals), reward])  # One that has blown up stays so.
    outcome = Outcome(where(sound, reward, 0), where(sound, ending, Ending.FAILED), holding)
    return Tick(clock, accepted, state, row, signals, outcome, command, asked)


def answer_of(controller: Controller, seed: int) -> Answer:
    def answer(episode: int, tick: int, accepted: Sequence[float], step: Step) -> Sequence[float]:
        return controller(seed, episode, tick, not tick, *accepted, *step.row, *step.reference, 0)

    return answer


def stepped_loop(
    task: Task, answer: Answer, seed: int, reference: Mapping[str, float] | None = None
) -> Generator[tuple[Stepper, Step], None, None]:
    """Yield every step of a plant that is a Python object, once its next command is accepted."""
    if plant_of(task).hardware:
        raise InputError(
            f'the plant of "{task.name}" is hardware, which runs only in real time. Use '
            "`rigloop run`, `rigloop collect` or `rigloop learn`. For a Python class that only "
            "stands in for it, add --set plant.hardware=false."
        )
    with closing(Stepper(task, seed)) as plant:
        plant.set_references(reference or {})
        while True:
            step = plant.reset()
            while step is not None:
                reason, *command = answer(plant.episode, plant.tick, plant.command, step)
                if not step.ending:
                    plant.accept(command, reason=int(reason))
                yield plant, step
                step = None if step.ending else plant.step()
