"""Units, wrapping and rates, checked by other routes."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import task_of
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.task.units import unit_factor
from rigloop_trainer.data.conversion import observed_signals
from rigloop_trainer.data.recording import Recording

DEGREE = math.pi / 180
SIZES = {"mm": 1e-3, "deg": DEGREE, "ms": 1e-3, "min": 60, "kN": 1e3, "rev": math.tau, "V": 1}


@pytest.mark.parametrize(
    ("spellings", "size"),
    [
        (["", "N·m", "N.m", "N m", "Nm", "1/s", "°C", "Deg C", "℃", "deg C/s", "deg K", "%"], 1),
        (["deg/s", "°/s", "Degrees / sec", "deg*s^-1", "deg s⁻¹", "dps"], DEGREE),
        (["mm/s^2", "mm/s²", "mm/s2", "mm/s/s", "mm / s ** 2"], 1e-3),
        (["rpm", "RPM", "rev/min"], math.tau / 60),
        (["µm", "μm", "um"], 1e-6),
    ],
)
def test_units_as_people_spell_them(spellings, size):
    assert list(map(unit_factor, spellings)) == pytest.approx([size] * len(spellings))


@pytest.mark.parametrize("unit", ["counts", "MV", "°R", "m^", "/", "m^10", "m//s", "1000"])
def test_an_unknown_unit_is_never_guessed(unit):
    with pytest.raises(InputError, match="not a known unit"):
        unit_factor(unit)


@pytest.mark.parametrize("unit", ["g", "ms^-1", "ms-2", "ms⁻¹"])
def test_a_unit_with_two_meanings_is_refused(unit):
    with pytest.raises(InputError, match="could be"):
        unit_factor(unit)


@given(st.sampled_from(list(SIZES)), st.sampled_from(list(SIZES)), st.integers(1, 3))
def test_units_multiply_and_divide(top, bottom, power):
    assert unit_factor(f"{top}/{bottom}^{power}") == pytest.approx(
        SIZES[top] / SIZES[bottom] ** power
    )


def observed(state, readings):
    count = len(readings)
    rows = Recording("", np.array([readings], float), np.ones((1, count)), np.arange(count) == 0)
    return observed_signals(task_of(state), rows)[:-1]


@given(st.lists(st.floats(-170, 170), min_size=8, max_size=8), st.integers(1, 7))
def test_a_rate_is_the_slope_of_a_fitted_line_even_through_a_half_turn(steps, window):
    degrees = np.cumsum(steps)
    state = {"x": {"unit": "deg", "wrap": True}, "v": {"rate_of": "x", "window": window}}
    angles, rates = observed(state, degrees % 360)
    slope = np.polyfit(np.arange(window + 1) * 0.1, degrees[-window - 1 :] * DEGREE, 1)[0]
    assert rates[-1] == pytest.approx(slope, abs=1e-9)
    np.testing.assert_allclose(np.exp(1j * angles), np.exp(1j * degrees * DEGREE))
    assert np.abs(angles).max() <= math.pi


def test_the_rate_of_a_past_angle_passes_through_a_half_turn():
    state = {"x": {"unit": "deg", "wrap": True}, "old": {"past": "x"}, "v": {"rate_of": "old"}}
    assert observed(state, [179, 181, 0])[2, -1] == pytest.approx(20 * DEGREE)


def test_before_an_episode_readings_were_as_its_first_and_commands_safe():
    state = {"x": {}, "old": {"past": "x", "ticks": 2}, "last": {"past": "u"}}
    assert observed(state, [5, 6, 7, 8])[1:].tolist() == [[5, 5, 5, 6], [0, 1, 1, 1]]
