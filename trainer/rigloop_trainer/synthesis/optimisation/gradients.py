"""The gradient of a network's return in the model, by back-propagation through time."""

from collections.abc import Mapping, Sequence

import numpy as np

from rigloop_controller.coordinates import Coordinate, embedding, from_unit_range
from rigloop_controller.law import Proposal, Situation, saturated
from rigloop_protocol.common.arrays import Matrix, Vector
from rigloop_protocol.program.compiler import compile_program
from rigloop_protocol.program.derivatives import gradient
from rigloop_protocol.program.graph import FALSE, TRUE, Memory, Value, inputs
from rigloop_protocol.program.machine import execute
from rigloop_protocol.program.maths import all_finite, clip, exp, maximum, previous, sqrt, where
from rigloop_protocol.task.spaces import Box
from rigloop_trainer.evaluation.closed_loop import Tick
from rigloop_trainer.evaluation.scenarios import Draw, EnsembleLoop
from rigloop_trainer.synthesis.optimisation import settings
from rigloop_trainer.synthesis.optimisation.kernel import Singles, backward, forward
from rigloop_trainer.synthesis.optimisation.relaxation import relaxed
from rigloop_trainer.synthesis.optimisation.unrolling import (
    Recurrence,
    recurrence_of,
    straight_through,
    substituted,
    through_quantisers,
)
from rigloop_trainer.synthesis.problem import Problem

_LARGEST_FEATURE = 1e4  # A rollout that blows up must not overflow the network.
_SATURATING = 1e4  # a sum whose activation is 1, which is how a layer gets its biases


class OpenLoop:
    """The closed loop in the model, with inputs in place of the network's outputs.

    Attributes:
        action: those outputs, before their tanh.
        transition: the signals of the tick before, this tick's, and the command between them.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self.action = problem, inputs(len(problem.task.action.names))
        model, task = problem.scenarios.model, problem.task
        self.loop = EnsembleLoop(model, task, self._control, self.action, self._transition)
        self.transition = self._transition(self.loop.tick)

    def samples(self, draw: Draw, ticks: int) -> Matrix:
        """Return each scenario's `transition` after some ticks of a random command."""
        shape = len(draw.episodes), len(self.action)
        found = self.loop.run(draw, ticks, np.random.default_rng(draw.seed).normal(size=shape))
        return found.metrics[:, np.isfinite(found.metrics).all(axis=0)]

    def _control(self, now: Situation) -> Proposal:
        wanted = from_unit_range(now.task, list(map(_tanh, self.action)))
        if isinstance(now.task.action.space, Box):
            return Proposal(wanted, [])
        return Proposal(list(map(straight_through, saturated(now, wanted).command, wanted)), [])

    def _transition(self, tick: Tick) -> list[Value]:
        reached = list(tick.signals.values())
        return [*(previous(x, tick.clock.first, x) for x in reached), *reached, *tick.accepted]


class PolicyGradient:
    """J = Σₜ γᵗ · survivalₜ · valueₜ and ∂J/∂W, as means over a batch of rollouts.

    The state's adjoint is clipped on every tick, for an unstable plant makes it grow without bound.
    Its norm is that of J's changes for a standard deviation of each of the model's states.

    Args:
        samples: from `OpenLoop.samples`.
    """

    def __init__(
        self,
        open_loop: OpenLoop,
        coordinates: Mapping[str, Coordinate],
        samples: Matrix,
        horizon: int,
        discount: float,
    ) -> None:
        self._loop, clock = open_loop.loop, open_loop.loop.tick.clock
        action, (noise, width) = inputs(len(open_loop.action)), inputs(2)
        system = _recurrence(open_loop, coordinates, samples, discount, action, noise, width)
        given, features = [*action, *system.state], len(system.first) - len(system.state) - 1
        adjoints = inputs(len(system.following) - 1)
        back = gradient(system.following, given, [TRUE, *adjoints])
        back = _clipped(back, system, open_loop, settings.LARGEST_NORM / (1 - discount))
        parameters = [noise, width, clock.seed, clock.episode, *self._loop.scenario]
        self._programs = [
            compile_program(given, system.first, parameters),
            compile_program(given, system.following, parameters),
            compile_program([*given, *adjoints], back, parameters),
        ]
        lanes = settings.ROLLOUTS
        self._registers = [program.registers(lanes) for program in self._programs]
        sizes = [features + 1, *(size + 1 for size in settings.HIDDEN), len(action)]
        self._layers = tuple(np.ones((horizon, lanes, size), np.float32) for size in sizes)
        self._deltas = tuple(np.ones_like(layer) for layer in self._layers[1:])
        self._states, self._rewards = (
            np.empty((horizon, len(given), lanes)),
            np.empty((horizon, lanes)),
        )

    def __call__(
        self, layers: Sequence[Matrix], draw: Draw, noise: float, width: float
    ) -> tuple[Vector, list[Matrix]]:
        """Return each rollout's J, and the gradient by each [W b] of `layers`."""
        first, step, back = self._programs
        start, ahead, behind = self._registers
        scenarios = self._loop.scenario_values(draw)
        for program, registers in zip(self._programs, self._registers, strict=True):
            parameters = program.parameters(registers)
            parameters[:3] = [[noise], [width], [draw.seed]]
            parameters[3], parameters[4:] = draw.episodes, scenarios
        execute(first.code, first.numbers, start, start.shape[1])
        step.outputs(ahead)[:] = first.outputs(start)

        weights = (*map(_with_bias_unit, layers[:-1]), layers[-1].astype(np.float32))
        turned = tuple(np.ascontiguousarray(weight.T) for weight in weights)
        tapes = self._states, self._layers, self._deltas, self._rewards
        ticks = forward(step.code, step.numbers, ahead, turned, *tapes)
        backward(back.code, back.numbers, behind, weights, self._states[:ticks], self._deltas)
        sums = (
            np.tensordot(delta[:ticks], given[:ticks], ([0, 1], [0, 1]))[: len(layer)]
            for delta, given, layer in zip(self._deltas, self._layers, layers, strict=False)
        )
        means = [total.astype(np.float64) / settings.ROLLOUTS for total in sums]
        return self._rewards[:ticks].sum(axis=0), means


def _recurrence(
    open_loop: OpenLoop,
    coordinates: Mapping[str, Coordinate],
    samples: Matrix,
    discount: float,
    action: Sequence[Value],
    noise: Value,
    width: Value,
) -> Recurrence:
    """Return a tick's share of J and its features, from γᵗ · survival, the model's state, ..."""
    problem, tick, alive = open_loop.problem, open_loop.loop.tick, Memory()
    first, transition = tick.clock.first, open_loop.transition
    stage = relaxed(problem.objective, list(tick.signals), transition, samples, width, discount)
    value = stage.value - previous(_penalty(action, first), first, 0)
    features = embedding(coordinates, tick.signals)
    sound = all_finite([value, stage.survival, *features])
    alive.next = where(first, 1, where(sound, alive * stage.survival * discount, 0))
    outputs = [where(sound, alive * value, 0)]
    outputs += [where(sound, clip(x, -_LARGEST_FEATURE, _LARGEST_FEATURE), 0) for x in features]
    leading = [alive.next, *tick.state[len(problem.task.measured) :]]
    dithered = {
        sent: part + noise * tick.clock.uniform(f"dither.{place}", -(3**0.5), 3**0.5)
        for place, (sent, part) in enumerate(zip(open_loop.action, action, strict=True))
    }
    values = through_quantisers(substituted([*outputs, *leading], dithered))
    return recurrence_of(values[: len(outputs)], values[len(outputs) :], action, tick.clock.tick)


def _clipped(
    adjoints: list[Value], system: Recurrence, open_loop: OpenLoop, largest: float
) -> list[Value]:
    """Return the adjoints of the action and the state, scaled down if their norm is too large.

    A change in the model's state is taken with the same change in what the controller remembers,
    as on an episode's first tick. Else a rate would count as a huge change in its signal.
    """
    (alive, *own), start, parts = system.state, open_loop.loop.start, len(open_loop.action)
    remembered = substituted(
        system.first[-len(system.state) :], dict(zip(start, own, strict=False))
    )
    slopes = gradient(remembered, own[: len(start)], adjoints[parts:])
    spreads = open_loop.problem.scenarios.spread.tolist()
    norm = sqrt(sum(((x * size) ** 2 for x, size in zip(slopes, spreads, strict=True)), FALSE))
    scale = 1 / maximum(norm / (largest * alive + 1e-100), 1)
    # The adjoint of survival is the value to come, which cannot grow.
    scaled = [x if place == parts else x * scale for place, x in enumerate(adjoints)]
    return [where(abs(x) < 1e10, x, 0) for x in scaled]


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
