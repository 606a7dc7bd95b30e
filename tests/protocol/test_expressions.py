"""Expressions compute what Python would, and nothing but arithmetic."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigloop_protocol.common.errors import InputError
from rigloop_protocol.program.compiler import compile_program
from rigloop_protocol.program.graph import inputs
from rigloop_protocol.program.runner import Runner
from rigloop_protocol.task.expressions import evaluate, names_in


def compute(text, x=0.0, y=0.0):
    given = inputs(2)
    value = evaluate(text, dict(zip("xy", given, strict=True)))
    return Runner(compile_program(given, [value]))(x, y)[0]


def compound(inner):
    forms = [
        *("({} + {})", "({} - {})", "({} * {})", "({} / (2 + sin({})))", "min({}, {})"),
        *("max({}, {})", "hypot({}, {})", "(-{} ** 2 + abs({}))", "(tanh({}) * cos({}))"),
        "({} if x < y <= 1 else {})",
    ]
    return st.builds(str.format, st.sampled_from(forms), inner, inner)


ARITHMETIC = st.recursive(
    st.sampled_from(["x", "y", "0", "1", "2.5", "pi"]), compound, max_leaves=6
)


@given(ARITHMETIC, st.floats(-2, 2), st.floats(-2, 2))
def test_arithmetic_agrees_with_python(text, x, y):
    expected = eval(text, vars(math) | {"x": x, "y": y})
    assert compute(text, x, y) == pytest.approx(expected, rel=1e-9, abs=1e-9)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-x^2 + 1", -8),
        ("x % 2 + -x % 2", 2),
        ("x > 2 and not y or 0", 1),
        ("clip(x, 0, 1) + sign(-x) + where(y, 5, 6)", 6),
        ("degrees(wrap(radians(350)))", -10),
        ("x +\n  1", 4),
        ("y > 1  # the pole\nor x > 2  # the cart", 1),
    ],
)
def test_worked_examples(text, value):
    assert compute(text, x=3.0) == pytest.approx(value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "nothing is written"),
        ("# x", "nothing is written"),
        ("x +", "cannot be read"),
        ("xx", 'Did you mean "x"'),
        ("sine(x)", 'Did you mean "sin"'),
        ("atan2(x)", "Give it 2"),
        ("x.real", "more than arithmetic"),
        ("open('task.toml')", "more than arithmetic"),
        ("+".join("x" * 1200), "more than 2000 characters"),
        ("-" * 500 + "x", "nested"),
    ],
)
def test_what_is_not_arithmetic_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        compute(text)


@given(st.text("xy01.e+-*/^%<>=(), ansidotr[]'", max_size=12))
def test_any_text_gives_a_number_or_an_input_error(text):
    try:
        result = compute(text, 0.5, 2.0)
    except InputError as error:
        result = str(error)
    assert isinstance(result, float) or result.startswith('in "')


def test_names_leave_out_functions_and_pi():
    assert sorted(names_in("atan2(sin, cos(b)) * pi + b")) == ["b", "sin"]
