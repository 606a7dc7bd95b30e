import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from rigloop_protocol.program import maths
from rigloop_protocol.program.clock import Clock
from rigloop_protocol.program.compiler import compile_program
from rigloop_protocol.program.graph import Memory, inputs
from rigloop_protocol.program.runner import Runner, run_on_columns

RANDOM = np.random.default_rng(0)
AWKWARD = [0.0, -0.0, 1.0, -1.0, 1e-300, 709.7, 709.9, 1e7, -1e22, math.inf, -math.inf, math.nan]
SAMPLES = np.concatenate([AWKWARD, *(RANDOM.normal(0, s, 2000) for s in (0.3, 5, 200, 3e5))])


@pytest.mark.parametrize("name", ["exp", "sin", "cos", "tan", "log", "sqrt", "tanh", "floor"])
def test_functions_match_numpy_and_do_not_depend_on_the_lanes(name):
    (x,) = inputs(1)
    program = compile_program([x], [getattr(maths, name)(x)])
    together = run_on_columns(program, [SAMPLES])[0]
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(together, getattr(np, name)(SAMPLES), rtol=1e-15, atol=1e-300)
    one_at_a_time = Runner(program)
    np.testing.assert_array_equal([one_at_a_time(value)[0] for value in SAMPLES], together)


STEPS = st.tuples(st.sampled_from("+-*<w"), st.integers(0, 99), st.integers(0, 99))


@given(st.lists(STEPS, max_size=40), st.lists(st.integers(0, 99), min_size=1, max_size=6))
def test_any_graph_computes_what_python_does(steps, picks):
    def build(values, where):
        for op, i, j in steps:
            a, b = values[i % len(values)], values[j % len(values)]
            values.append(
                {"+": a + b, "-": a - b, "*": a * b, "<": (a < b) * 1.0}.get(op)
                if op != "w"
                else where(a < b, values[-1], b)
            )
        return [values[pick % len(values)] for pick in picks]

    numbers, symbols = [0.5, -1.25, 0.75], inputs(3)
    program = compile_program(symbols, build(list(symbols), maths.where))
    expected = build(list(numbers), lambda test, a, b: a if test else b)
    np.testing.assert_array_equal(Runner(program)(*numbers), expected)


def test_memories_update_together():
    a, b = Memory(0), Memory(1)
    a.next, b.next = b, a + b
    fibonacci = Runner(compile_program([], [a]))
    assert [fibonacci()[0] for _ in range(8)] == [0, 1, 1, 2, 3, 5, 8, 13]


def test_extremes_pass_nan_on_and_lookups_stay_in_their_table():
    (x,) = inputs(1)
    run = Runner(compile_program([x], [maths.clip(x, -1, 1), maths.lookup([5, 6, 7], x)]))
    assert math.isnan(run(math.nan)[0])
    assert [run(index)[1] for index in (2, 3, -1, math.nan, 1e300)] == [7, 5, 5, 5, 5]


@pytest.mark.parametrize("varied", range(3))
def test_random_streams_are_uniform_and_independent(varied):
    clock = Clock.from_inputs()
    draws = [clock.uniform("one"), clock.uniform("two"), clock.normal("three")]
    places = np.ones((3, 20_000))
    places[varied] = np.arange(20_000)
    one, two, normal = run_on_columns(compile_program(clock.values, draws), places)
    assert stats.kstest(one, "uniform").pvalue > 1e-3
    assert stats.kstest(normal, "norm").pvalue > 1e-3
    for first, second in ((one, two), (one[1:], one[:-1])):
        assert stats.pearsonr(first, second).pvalue > 1e-3
