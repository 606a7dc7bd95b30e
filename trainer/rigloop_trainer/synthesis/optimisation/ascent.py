"""Train a network by gradient ascent, from nothing or from an earlier one."""

from collections.abc import Callable, Mapping
from itertools import pairwise

import numpy as np

from rigloop_controller.coordinates import Coordinate, embedding_size
from rigloop_controller.law import Law
from rigloop_controller.laws.network import Network
from rigloop_controller.laws.switch import Switch
from rigloop_protocol.common.arrays import Flags, Matrix, wrapped
from rigloop_protocol.task.consistency import origin_of
from rigloop_trainer.evaluation.scenarios import Draw
from rigloop_trainer.synthesis.feedback import OperatingPoint
from rigloop_trainer.synthesis.optimisation import settings
from rigloop_trainer.synthesis.optimisation.gradients import LARGEST, OpenLoop, PolicyGradient
from rigloop_trainer.synthesis.optimisation.relaxation import Samples
from rigloop_trainer.synthesis.optimisation.soap import Soap

_SAMPLES, _DRIVEN = 500, 20  # scenarios, and ticks
_SAMPLING, _TRAINING, _WEIGHTS, _ONWARD = range(20, 24)  # numbers of random streams


def optimised(
    point: OperatingPoint,
    start: Network | None = None,
    iterations: int | None = None,
    progress: Callable[[], None] = lambda: None,
) -> Network:
    """Return a network that does well in the model. `progress` is called on each iteration."""
    task, open_loop = point.problem.task, OpenLoop(point.problem)
    history = max(origin_of(task, name)[1] for name in task.state)
    draw = _scenarios(point, _SAMPLES, _SAMPLING)
    # A gentle log says little of how far the plant will go, so some samples are driven hard.
    usual, driven = (open_loop.samples(draw, history + ticks) for ticks in (1, _DRIVEN))
    driven = driven[
        :, _is_sound(point, dict(zip(open_loop.loop.tick.signals, driven, strict=False)))
    ]
    at_rest = draw._replace(starts=np.tile(point.equilibrium.state[:, None], _SAMPLES))
    samples = Samples(usual, driven, open_loop.samples(at_rest, history + 1))
    signals = dict(zip(open_loop.loop.tick.signals, np.hstack([usual, driven]), strict=False))
    coordinates = _coordinates(point, signals)
    horizon = np.clip(2 / (1 - task.discount + 1e-9), settings.HORIZON, settings.LONGEST_HORIZON)
    ticks = min(round(horizon), task.episode.max_steps)
    gradient_of = PolicyGradient(open_loop, coordinates, samples, ticks, 1 - 2 / horizon)

    layers = _fresh(point, coordinates) if start is None else _carried_over(start, coordinates)
    if iterations == 0:
        return Network(coordinates, [layer.tolist() for layer in layers])
    optimisers = [Soap(*layer.shape) for layer in layers]
    iterations = iterations or min(settings.TICKS // ticks, settings.MAX_ITERATIONS)
    draw = _scenarios(point, iterations * settings.ROLLOUTS, _TRAINING)
    random, batch = point.problem.scenarios.random(_ONWARD), None
    for episodes, rate, noise, width in zip(
        np.split(draw.episodes, iterations),
        np.linspace(*settings.RATES, iterations),
        np.geomspace(*settings.NOISES, iterations),
        np.geomspace(*settings.WIDTHS, iterations),
        strict=True,
    ):
        starts = draw.starts[:, episodes]
        if batch is not None and ticks < task.episode.max_steps:  # So slow drifts are met too.
            onward = (random.random(len(episodes)) < settings.ONWARD_STARTS) & (
                batch.survival > 0.5
            )
            starts = np.where(onward, batch.ends, starts)
        scenarios = Draw(draw.seed, episodes, starts, draw.members[episodes])
        batch = gradient_of(layers, scenarios, noise, width)
        for layer, optimiser, gradient in zip(layers, optimisers, batch.gradients, strict=True):
            layer += rate * optimiser.direction(gradient)
        progress()
    return Network(coordinates, [layer.tolist() for layer in layers])


def network_in(law: Law) -> Network | None:
    """Return the network that a law is or holds, if training can go on from it."""
    for each in law.laws if isinstance(law, Switch) else [law]:
        if isinstance(each, Network) and tuple(map(len, each.layers[:-1])) == settings.HIDDEN:
            return each
    return None


def _scenarios(point: OperatingPoint, count: int, stream: int) -> Draw:
    """Return scenarios that start as episodes do, or anywhere in the log, or near the goal."""
    scenarios = point.problem.scenarios
    draw, random = scenarios.draw(count, stream, widely=True), scenarios.random(stream)
    logged = scenarios.logged[:, random.integers(scenarios.logged.shape[1], size=count)]
    offsets = settings.CLOSE * scenarios.spread * random.standard_normal(logged.T.shape)
    offsets *= random.random((count, 1))
    kind = random.random(count)
    starts = np.select(
        [kind < settings.LOGGED_STARTS, kind > 1 - settings.CLOSE_STARTS],
        [logged, (point.equilibrium.state + offsets).T],
        random.permutation(draw.starts, axis=1),
    )
    return draw._replace(starts=starts)


def _is_sound(point: OperatingPoint, samples: Mapping[str, Matrix]) -> Flags:
    """A model may blow up far from its log. Such a sample would set scales that blind a network."""
    sizes = [np.abs(samples[name] - c.centre) / c.scale for name, c in point.coordinates.items()]
    return np.asarray(np.max(sizes, axis=0) < LARGEST)


def _coordinates(point: OperatingPoint, samples: Mapping[str, Matrix]) -> dict[str, Coordinate]:
    """Return coordinates about the equilibrium, in which the samples are about 1 from it."""
    coordinates = {}
    for name, usual in point.coordinates.items():
        offsets = samples[name] - usual.centre
        size = float(np.sqrt(np.mean((wrapped(offsets) if usual.angle else offsets) ** 2)))
        size = max(size, usual.scale)
        coordinates[name] = Coordinate(
            usual.centre, min(size, 1) if usual.angle else size, usual.angle
        )
    return coordinates


def _fresh(point: OperatingPoint, coordinates: Mapping[str, Coordinate]) -> list[Matrix]:
    """Return random layers whose commands lie about the equilibrium's."""
    scenarios, command = point.problem.scenarios, point.equilibrium.command
    random = scenarios.random(_WEIGHTS, len(scenarios.model.starts))  # New in each round.
    sizes = [embedding_size(coordinates), *settings.HIDDEN, len(command)]
    layers = [random.normal(0, (n + 1) ** -0.5, (m, n + 1)) for n, m in pairwise(sizes)]
    layers[-1][:, -1] = np.arctanh(np.clip(point.normalised(command), -0.5, 0.5))
    return layers


def _carried_over(start: Network, coordinates: Mapping[str, Coordinate]) -> list[Matrix]:
    """Return the layers of the same function in other coordinates.

    It ignores a signal that is new, and takes one that is gone to be at its centre.
    """
    first, *others = map(np.array, start.layers)
    old, new = _places(start.signals), _places(coordinates)
    change = np.zeros((len(old) + 1, len(new) + 1))  # The old features and 1, from the new.
    change[-1, -1] = 1
    for name, was in start.signals.items():
        if (now := coordinates.get(name)) is None or now.angle != was.angle:
            continue
        shift, rows, columns = now.centre - was.centre, [old[name, 0]], [new[name, 0], -1]
        block = [[now.scale, shift]]
        if now.angle:  # The sine and the versine of a sum.
            rows, columns = [*rows, old[name, 1]], [new[name, 1], *columns]
            sine, cosine = now.scale * np.sin(shift), now.scale * np.cos(shift)
            block = [[-sine, cosine, np.sin(shift)], [cosine, sine, 1 - np.cos(shift)]]
        change[np.ix_(rows, columns)] = np.divide(block, was.scale)
    return [first @ change, *others]


def _places(coordinates: Mapping[str, Coordinate]) -> dict[tuple[str, int], int]:
    """Return where the embedding has each signal, and each angle's second feature."""
    second = [(name, 1) for name, each in coordinates.items() if each.angle]
    return {key: place for place, key in enumerate([*((n, 0) for n in coordinates), *second])}
