"""Policy optimisation, stage by stage, each against an answer found in another way."""

import math

import numpy as np
import pytest
from msgspec.structs import replace

import rigloop
from helpers import task_of
from linear_plants import LinearPlant
from rigloop_controller.coordinates import Coordinate
from rigloop_controller.laws.network import Network
from rigloop_protocol.program.compiler import compile_program
from rigloop_protocol.program.derivatives import gradient
from rigloop_protocol.program.graph import inputs
from rigloop_protocol.program.maths import floor, wrap
from rigloop_protocol.program.runner import Runner
from rigloop_protocol.task.expressions import condition, evaluate
from rigloop_trainer import model_based
from rigloop_trainer.evaluation.scenarios import EnsembleLoop
from rigloop_trainer.identification import identify
from rigloop_trainer.synthesis.equilibrium import equilibrium_of
from rigloop_trainer.synthesis.feedback import operating_point
from rigloop_trainer.synthesis.optimisation import ascent, settings
from rigloop_trainer.synthesis.optimisation.candidates import network_candidate
from rigloop_trainer.synthesis.optimisation.gradients import OpenLoop, PolicyGradient
from rigloop_trainer.synthesis.optimisation.relaxation import Samples, relaxed, softened
from rigloop_trainer.synthesis.optimisation.soap import Soap
from rigloop_trainer.synthesis.optimisation.unrolling import through_quantisers

PLANT = LinearPlant(3, 2, noise=0.01)
# A loop with everything that has a memory: a rate, a past command, a delay, a lag and a rate limit.
TANGLED = {
    "state": {"speed": {"rate_of": "x0", "window": 2}, "last": {"past": "u0", "ticks": 2}},
    "action": {"max_rate": 100},
    "defects": {"delay": 1.5, "lag": 0.01, "noise": {"x1": 0.05}},
    "reference": {"aim": {"range": [-1, 1]}},
    "episode": {"reward": "-(x0 - aim) ** 2 - before(x1) * u1"},
}


@pytest.fixture(scope="module")
def model():
    return identify(PLANT.task(), PLANT.data(300))


def point_of(task, model):
    problem = model_based.problem_of(task, model, PLANT.data(300, task), seed=0)
    return operating_point(problem, equilibrium_of(problem.scenarios, problem.objective))


def differentiable(point, ticks, discount):
    """Return a `PolicyGradient`, some layers and some scenarios."""
    loop, scenarios = OpenLoop(point.problem), point.problem.scenarios
    samples = Samples(*(loop.samples(scenarios.draw(200, 1, True), ticks) for ticks in (4, 8, 1)))
    gradient_of = PolicyGradient(loop, point.coordinates, samples, ticks, discount)
    layers = ascent._fresh(point, point.coordinates)
    return gradient_of, layers, scenarios.draw(settings.ROLLOUTS, 0, False)


def test_rollouts_earn_what_the_law_does_in_the_closed_loop(model, monkeypatch):
    monkeypatch.setattr(settings, "ROUGHNESS", 0.0)
    monkeypatch.setattr(settings, "SATURATION", 0.0)
    point = point_of(PLANT.task(**TANGLED), model)
    gradient_of, layers, draw = differentiable(point, ticks=15, discount=1 - 1e-9)
    law = Network(point.coordinates, [layer.tolist() for layer in layers])
    real = EnsembleLoop(model.model, point.problem.task, law.control).run(draw, 15).episodes.returns
    relaxed = gradient_of(layers, draw, noise=0.0, width=0.1).returns
    scale, offset = np.polyfit(real, relaxed, 1)  # They differ by the unit and the zero of reward.
    assert scale > 0
    np.testing.assert_allclose(relaxed, scale * real + offset, atol=1e-4 * relaxed.std())


def test_the_gradient_is_that_of_finite_differences_until_it_is_clipped(model, monkeypatch):
    episode = {"reward": "(abs(x0 - aim) < 0.5) - u0 ** 2", "fails_when": "abs(x1) > 2.5"}
    episode["succeeds_when"] = "x2 > 2 and x0 < 0"
    point = point_of(PLANT.task(**TANGLED | {"episode": episode}), model)
    monkeypatch.setattr(settings, "LARGEST_SLOPE", 1e9)
    gradient_of, layers, draw = differentiable(point, ticks=12, discount=0.95)
    gradients = gradient_of(layers, draw, 0.2, 0.5).gradients
    for place, exact in enumerate(gradients):
        for direction in (exact / np.abs(exact).max(), np.sign(exact)):
            ends = []
            for step in (1e-5, -1e-5):
                moved = [w + step * direction if n == place else w for n, w in enumerate(layers)]
                ends.append(gradient_of(moved, draw, 0.2, 0.5).returns.mean())
            assert (ends[0] - ends[1]) / 2e-5 == pytest.approx(np.sum(exact * direction), rel=0.01)

    monkeypatch.setattr(settings, "LARGEST_SLOPE", 1e-3)
    by_biases = differentiable(point, 12, 0.95)[0](layers, draw, 0.2, 0.5).gradients[-1][:, -1]
    assert 0 < np.linalg.norm(by_biases) <= 12 * 1e-3 < np.linalg.norm(gradients[-1][:, -1])


def test_a_rollout_that_blows_up_spoils_no_gradient(model):
    gradient_of, layers, draw = differentiable(point_of(PLANT.task(), model), 10, 0.95)
    draw.starts[0, :3] = 1e200, math.inf, math.nan
    batch = gradient_of(layers, draw, 0.1, 0.1)
    assert all(np.isfinite(each).all() and each.any() for each in batch.gradients)
    assert batch.survival.round(6).tolist() == [0] * 3 + [1] * (settings.ROLLOUTS - 3)


def test_an_encoder_passes_a_gradient_and_a_wrapped_angle_keeps_its_own():
    (x,) = inputs(1)
    values = through_quantisers([floor(3 * x * (1 / 0.25) + 0.5) * 0.25, wrap(2 * x)])
    slopes = [gradient([value], [x])[0] for value in values]
    assert Runner(compile_program([x], values + slopes))(2.1) == pytest.approx(
        [6.25, 4.2 - math.tau, 3, 2]
    )


@pytest.mark.parametrize(
    ("read", "text", "expected"),
    [
        (condition, "x > 0 and y > 0", min(0.6, 0.3)),
        (condition, "x > 0 or not y > 0", 1 - 0.4 * 0.3),
        (condition, "-0.2 < y < x", 0.5 * 0.8),
        (evaluate, "10 if x > 0 else 5", 8),
        (evaluate, "where(y > 0, sqrt(y), 7)", 7),
        (condition, "x", 1),
    ],
)
def test_softened_logic_is_fuzzy(read, text, expected):
    given = inputs(2)
    value = read(text, dict(zip("xy", given, strict=True)))
    soft = softened(value, list, lambda margin, _: 0.5 + margin)
    assert Runner(compile_program(given, [soft]))(0.1, -0.2) == pytest.approx([expected])


@pytest.mark.parametrize(
    ("rest", "aim", "is_hazard"),
    [
        (0, {"tracks": "x1"}, True),
        (8, {"tracks": "x1"}, False),
        (0, {"tracks": "x0"}, False),
        (0, {}, False),
    ],
)
def test_the_approach_to_a_limit_stays_a_hazard_unless_a_goal_may_be_there(
    model, rest, aim, is_hazard
):
    task = PLANT.task(episode={"fails_when": "x0 > 10"}, reference={"aim": {"range": [0, 8]} | aim})
    usual, given = np.random.default_rng(0).normal(size=(10, 500)), inputs(11)
    samples = Samples(usual, usual, np.transpose([[rest, 0, 0, 8] * 2 + [0, 0]]).astype(float))
    objective = point_of(task, model).problem.objective
    stage = relaxed(objective, ["x0", "x1", "x2", "aim"], given[:10], samples, given[10], 0.99)
    survival = Runner(compile_program(given, [stage.survival]))
    near, far = (survival(*[x, 0, 0, 0] * 2, 0, 0, settings.WIDTHS[1])[0] for x in (8, 0))
    assert (near < 0.99, far > 0.9999) == (is_hazard, True)


def test_soap_solves_least_squares_with_inputs_that_are_nearly_alike():
    random = np.random.default_rng(0)
    turn = np.linalg.qr(random.normal(size=(6, 6)))[0]
    x = turn @ (np.geomspace(1, 0.01, 6)[:, None] * random.normal(size=(6, 100)))
    truth, weights, soap = random.normal(size=(4, 6)), np.zeros((4, 6)), Soap(4, 6)
    for rate in np.linspace(0.1, 0.001, 200):
        weights += rate * soap.direction((truth - weights) @ x @ x.T)
    np.testing.assert_allclose(weights, truth, atol=0.02)


def test_a_network_costs_what_lqr_does_on_a_linear_plant_and_one_seed_gives_one_network(model):
    point = point_of(PLANT.task(), model)
    law = ascent.optimised(point)
    assert PLANT.excess_cost(point.problem.policy(law)) < 1.05
    assert ascent.optimised(point, law, 3) == ascent.optimised(point, law, 3)


def test_a_network_that_training_cannot_improve_gives_way_to_a_new_one(model, monkeypatch):
    monkeypatch.setattr(settings, "MAX_ITERATIONS", 150)
    point = point_of(PLANT.task(), model)
    stuck = ascent.optimised(point, iterations=0)
    stuck = replace(
        stuck, layers=[*stuck.layers[:-1], [[*row[:-1], 1e6] for row in stuck.layers[-1]]]
    )
    found = network_candidate(point, [], stuck, lambda: None)
    assert PLANT.excess_cost(found.policy) < 1.5


def test_samples_in_which_the_model_blows_up_set_no_scale(model, monkeypatch):
    point, samples = point_of(PLANT.task(), model), OpenLoop.samples
    calm = ascent.optimised(point, iterations=0)

    def blowing_up(loop, draw, ticks):
        found = samples(loop, draw, ticks)
        found[:, 0] *= 1e24 if ticks > 10 else 1
        return found

    monkeypatch.setattr(OpenLoop, "samples", blowing_up)
    for name, each in ascent.optimised(point, calm, 1).signals.items():
        assert each.scale == pytest.approx(calm.signals[name].scale, rel=0.05)


def test_a_warm_start_is_the_same_function_in_other_coordinates():
    random, task = np.random.default_rng(0), PLANT.task(state={"x0": {"wrap": True}})
    old = {"x0": Coordinate(0.4, 0.7, angle=True), "x1": Coordinate(-1, 3)}
    new = {"x2": Coordinate(1, 2), "x1": Coordinate(0.5, 0.2), "x0": Coordinate(-2, 1, angle=True)}
    first = Network(old, [random.normal(size=shape).tolist() for shape in [(5, 4), (2, 6)]])
    second = Network(new, [layer.tolist() for layer in ascent._carried_over(first, new)])
    policies = [rigloop.Policy(task, law) for law in (first, second)]
    for reading in random.normal(size=(5, 3)):
        np.testing.assert_allclose(*(policy.act(reading) for policy in policies))


def test_a_simple_law_that_does_the_task_spares_the_network(model):
    task = PLANT.task(episode={"holds_when": "abs(x0) < 0.5"})
    policy = rigloop.train(task, PLANT.data(300, task), model=model)
    assert not any("network" in each["name"] for each in policy.report.details["candidates"])


def test_train_swings_a_pendulum_up_from_a_sparse_reward_and_goes_on_from_it(monkeypatch):
    state = {"angle": {"expression": "atan2(sine, cosine)", "wrap": True}, "speed": {}}
    task = task_of(
        state,
        period=0.05,
        plant={"kind": "gym", "id": "Pendulum-v1", "columns": ["cosine", "sine", "speed"]},
        action={"values": None, "range": [-2, 2]},
        episode={"reward": "abs(angle) < 0.1", "max_steps": 120},
        collect={"amplitude": [1, 1]},
    )
    data, counts = rigloop.collect(task, episodes=5), []
    model = identify(task, data)
    monkeypatch.setattr(settings, "MAX_ITERATIONS", 500)
    policy = rigloop.train(task, data, model=model, progress=lambda count, _: counts.append(count))
    assert counts == list(range(1, len(counts) + 1)) and len(counts) > 500
    held = replace(
        task, episode=replace(task.episode, holds_when="abs(angle) < 0.1", max_steps=400)
    )
    assert rigloop.evaluate(policy, 10, task=held).success_rate == 1

    monkeypatch.setattr(settings, "MAX_ITERATIONS", 1)  # too few to learn anything afresh
    monkeypatch.setattr(settings, "RATES", (1e-4, 1e-4))
    again = rigloop.train(task, data, auto=True, model=model, start=policy)
    assert rigloop.evaluate(again, 10, task=held).success_rate == 1


def test_a_network_learns_through_the_rounding_to_a_list_of_values(model):
    values = [[a, b] for a in (-1, 0, 1) for b in (-1, 0, 1)]
    task = PLANT.task(action={"values": values, "range": None})
    problem = model_based.problem_of(task, model, PLANT.data(300), seed=0)
    point = operating_point(problem, equilibrium_of(problem.scenarios, problem.objective))
    policy = point.problem.policy(ascent.optimised(point, iterations=150))
    assert list(policy.act([2, -1, 1])) in values
    assert PLANT.cost(policy.act) < 1.1 * PLANT.cost(
        lambda x: (-PLANT.gain @ x).round().clip(-1, 1)
    )


def test_the_equilibrium_of_a_sparse_reward_is_in_the_middle_of_its_region(model):
    point = point_of(PLANT.task(episode={"reward": "abs(x0 - 1) < 0.3"}), model)
    assert point.equilibrium.state[0] == pytest.approx(1, abs=0.03)
