"""The gradient of a network's return in the model, by back-propagation through time."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rigloop_controller.coordinates import Coordinate, embedding, from_unit_range
from rigloop_controller.law import Proposal, Situation, saturated
from rigloop_protocol.common.arrays import Matrix, Vector
from rigloop_protocol.program.compiler import compile_program
from rigloop_protocol.program.derivatives import gradient
from rigloop_protocol.program.graph import FALSE, TRUE, Memory, Value, inputs
from rigloop_protocol.program.machine import execute, execute_pointer
from rigloop_protocol.program.maths import all_finite, clip, exp, maximum, previous, sqrt, where
from rigloop_protocol.task.spaces import Box
from rigloop_trainer.evaluation.closed_loop import Tick
from rigloop_trainer.evaluation.scenarios import Draw, EnsembleLoop
from rigloop_trainer.synthesis.optimisation import settings
from rigloop_trainer.synthesis.optimisation.kernel import Singles, backward, forward
from rigloop_trainer.synthesis.optimisation.relaxation import Samples, Stage, relaxed
from rigloop_trainer.synthesis.optimisation.unrolling import (
    Recurrence,
    recurrence_of,
    straight_through,
    substituted,
    through_quantisers,
)
from rigloop_trainer.synthesis.problem import Problem

LARGEST = 1e4  # A rollout that blows up must not overflow the network.
_SATURATING = 1e4  # a sum whose activation is 1, which is how a layer gets its biases


class OpenLoop:
    """The closed loop in the model, with inputs in place of a law.

    Attributes:
        command: those inputs, from −1 to 1 over the action space.
        transition: the signals of the tick before, this tick's, and the command between them.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self.command = problem, inputs(len(problem.task.action.names))
        model, task = problem.scenarios.model, problem.task
        self.loop = EnsembleLoop(model, task, self._control, self.command, self._transition)
        self.transition = self._transition(self.loop.tick)

    def samples(self, draw: Draw, ticks: int) -> Matrix:
        """Return each scenario's `transition` after some ticks of a random command."""
        shape = len(draw.episodes), len(self.command)
        found = self.loop.run(draw, ticks, np.random.default_rng(draw.seed).uniform(-1, 1, shape))
        return found.metrics[:, np.isfinite(found.metrics).all(axis=0)]

    def _control(self, now: Situation) -> Proposal:
        wanted = from_unit_range(now.task, self.command)
        if isinstance(now.task.action.space, Box):
            return Proposal(wanted, [])
        return Proposal(list(map(straight_through, saturated(now, wanted).command, wanted)), [])

    def _transition(self, tick: Tick) -> list[Value]:
        reached = list(tick.signals.values())
        return [*(previous(x, tick.clock.first, x) for x in reached), *reached, *tick.accepted]


class Batch(NamedTuple):
    """What some rollouts gave.

    Attributes:
        returns: each one's J.
        gradients: of their mean, by each layer's [W b].
        survival, ends: each one's chance of lasting, and the model's last state, one a column.
    """

    returns: Vector
    gradients: list[Matrix]
    survival: Vector
    ends: Matrix


class PolicyGradient:
    """J = Σₜ γᵗ · survivalₜ · valueₜ and its gradient, over a batch of rollouts.

    In an unstable loop the adjoint grows without bound, and a few chaotic rollouts would drown the
    rest. So on each tick it is scaled down until ‖∂J/∂u‖ is at most LARGEST_SLOPE · γᵗ · survival.
    Unlike a norm of the state's adjoint, that needs no scale for each state.
    """

    def __init__(
        self,
        open_loop: OpenLoop,
        coordinates: Mapping[str, Coordinate],
        samples: Samples,
        horizon: int,
        discount: float,
    ) -> None:
        self._loop, self._discount, tick = open_loop.loop, discount, open_loop.loop.tick
        parts, objective = len(open_loop.command), open_loop.problem.objective
        action, (noise, width) = inputs(parts), inputs(2)
        nudge = inputs(parts)  # Added to the command and always 0, it is there to give ∂J/∂u.
        stage = relaxed(objective, [*tick.signals], open_loop.transition, samples, width, discount)
        features = embedding(coordinates, tick.signals)
        system = _recurrence(open_loop, stage, features, discount, action, noise, nudge)

        given, adjoints = [*action, *system.state], inputs(len(system.following) - 1)
        back = gradient(system.following, [*nudge, *given], [TRUE, *adjoints])
        back = _clipped(back[parts:], back[:parts], alive=system.state[0])
        parameters = [*nudge, noise, width, tick.clock.seed, tick.clock.episode]
        parameters += self._loop.scenario
        self._programs = [
            compile_program(given, system.first, parameters),
            compile_program(given, system.following, parameters),
            compile_program([*given, *adjoints], back, parameters),
        ]
        lanes = settings.ROLLOUTS
        self._registers = [program.registers(lanes) for program in self._programs]
        sizes = [len(features) + 1, *(size + 1 for size in settings.HIDDEN), parts]
        self._layers = tuple(np.ones((horizon, lanes, size), np.float32) for size in sizes)
        self._deltas = tuple(np.ones_like(layer) for layer in self._layers[1:])
        self._states = np.empty((horizon, len(given), lanes))
        self._values = np.empty((horizon, lanes))

    def __call__(self, layers: Sequence[Matrix], draw: Draw, noise: float, width: float) -> Batch:
        """Run a network whose layers are each [W b], with this noise before its tanh."""
        (first, step, back), (start, ahead, behind) = self._programs, self._registers
        parts, scenarios = len(layers[-1]), self._loop.scenario_values(draw)
        for program, registers in zip(self._programs, self._registers, strict=True):
            parameters = program.parameters(registers)[parts:]
            parameters[:3].T[:] = noise, width, draw.seed
            parameters[3], parameters[4:] = draw.episodes, scenarios
        execute(first.code, first.numbers, start, start.shape[1])
        step.outputs(ahead)[:] = first.outputs(start)

        weights = (*map(_with_bias_unit, layers[:-1]), layers[-1].astype(np.float32))
        turned = tuple(np.ascontiguousarray(weight.T) for weight in weights)
        tapes = self._states, self._layers, self._deltas, self._values
        ticks = forward(execute_pointer(), step.code, step.numbers, ahead, turned, *tapes)
        states = self._states[:ticks]
        backward(execute_pointer(), back.code, back.numbers, behind, weights, states, self._deltas)
        gradients = [
            np.tensordot(delta[:ticks], given[:ticks], ([0, 1], [0, 1]))[: len(layer)]
            for delta, given, layer in zip(self._deltas, self._layers, layers, strict=False)
        ]
        alive, *ends = states[-1, parts : parts + 1 + len(draw.starts)]
        return Batch(
            self._values[:ticks].sum(axis=0),
            [total.astype(np.float64) / settings.ROLLOUTS for total in gradients],
            alive / self._discount ** (ticks - 1),
            np.array(ends),
        )


def _recurrence(
    open_loop: OpenLoop,
    stage: Stage,
    features: Sequence[Value],
    discount: float,
    action: Sequence[Value],
    noise: Value,
    nudge: Sequence[Value],
) -> Recurrence:
    """Return a tick's share of J, and its features. The state is γᵗ · survival, the model's, ..."""
    tick, alive = open_loop.loop.tick, Memory()
    first, uniform = tick.clock.first, tick.clock.uniform
    value = stage.value - previous(_penalty(action, first), first, 0)
    sound = all_finite([value, stage.survival, *features])
    alive.next = where(first, 1, where(sound, alive * stage.survival * discount, 0))
    outputs = [where(sound, alive * value, 0)]
    outputs += [where(sound, clip(x, -LARGEST, LARGEST), 0) for x in features]
    leading = [alive.next, *tick.state[len(open_loop.problem.task.measured) :]]
    commands = {
        part: _tanh(action[n] + noise * uniform(f"dither.{n}", -(3**0.5), 3**0.5)) + nudge[n]
        for n, part in enumerate(open_loop.command)
    }
    values = through_quantisers(substituted([*outputs, *leading], commands))
    return recurrence_of(values[: len(outputs)], values[len(outputs) :], action, tick.clock.tick)


def _clipped(adjoints: list[Value], slopes: list[Value], alive: Value) -> list[Value]:
    """Return the adjoints of the action and the state, scaled down if the slopes are too large."""
    norm = sqrt(sum((slope * slope for slope in slopes), FALSE))
    scale = 1 / maximum(norm / (settings.LARGEST_SLOPE * alive + 1e-100), 1)
    # The adjoint of survival is the value to come, which cannot grow.
    scaled = [x if place == len(slopes) else x * scale for place, x in enumerate(adjoints)]
    return [where(abs(x) < 1e30, x, 0) for x in scaled]


def _penalty(action: Sequence[Value], first: Value) -> Value:
    """Return the cost of chatter, and of going far into saturation."""
    total = FALSE
    for part in action:
        change = _tanh(part) - previous(_tanh(part), first, _tanh(part))
        total += settings.ROUGHNESS * change**2 + settings.SATURATION * part**2
    return total


def _tanh(x: Value) -> Value:
    """The C library's takes one lane at a time."""
    return 1 - 2 / (1 + exp(2 * clip(x, -30, 30)))


def _with_bias_unit(layer: Matrix) -> Singles:
    padded = np.zeros((len(layer) + 1, layer.shape[1]), np.float32)
    padded[:-1], padded[-1, -1] = layer, _SATURATING
    return padded
