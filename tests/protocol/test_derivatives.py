import numpy as np
import pytest

from rigloop_protocol.program.compiler import compile_program
from rigloop_protocol.program.derivatives import gradient, jacobian
from rigloop_protocol.program.graph import inputs
from rigloop_protocol.program.maths import affine, dot, lookup
from rigloop_protocol.program.runner import Runner, run_on_columns
from rigloop_protocol.task.expressions import evaluate

FORMULAS = [
    "x * y - x / y + 3 * x",
    "sin(x) * cos(y) + tan(x) + tanh(y)",
    "exp(x * y) + log(y) + sqrt(y) + y ** x + y ** 2.5",
    "asin(x) + 2 * acos(x) + atan(y) + atan2(x, y)",
    "abs(x) + min(x, y / 9) + 2 * max(x, y / 9) + where(x > 0, x * x, y) + wrap(9 * x)",
]


@pytest.mark.parametrize("text", FORMULAS)
def test_derivatives_agree_with_central_differences(text):
    x, y = given = inputs(2)
    value = evaluate(text, {"x": x, "y": y}) + dot([2.0, y], [x, x])
    program = compile_program(given, [value, *jacobian([value], given)[0]])
    points = np.random.default_rng(0).uniform([-0.9, 0.5], [0.9, 2], (50, 2)).T
    for exact, step in zip(run_on_columns(program, points)[1:], 1e-6 * np.eye(2), strict=True):
        up, down = (run_on_columns(program, points + s[:, None])[0] for s in (step, -step))
        assert exact == pytest.approx((up - down) / 2e-6, rel=1e-5, abs=1e-6)


def test_a_vector_jacobian_product_is_the_transposed_matrix():
    matrix, x, weights = np.array([[1.0, 0, 3], [4, 5, 6]]), inputs(3), inputs(2)
    product = gradient(affine(matrix.tolist(), x, [7, 8]), x, weights)
    run = Runner(compile_program([*x, *weights], product))
    assert run(1, 1, 1, 10, 100) == tuple(matrix.T @ [10, 100])


def test_parameters_change_without_compiling_again():
    (x,), gains = inputs(1), inputs(3)
    run = Runner(compile_program([x], [dot(gains[:1], [x]), lookup(gains[1:], x)], gains))
    run.parameters[:] = 2, 10, 20
    assert (run(1), run(0), run(7)) == ((2, 20), (0, 10), (14, 10))
    run.parameters[0] = 3
    assert run(1) == (3, 20)
