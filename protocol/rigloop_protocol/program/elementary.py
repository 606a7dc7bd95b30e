"""exp, sin, cos and a hash, free of branches and calls so that loops over them vectorise.

The C library's versions take one number at a time, and would be most of the cost of a rollout or
of a Gaussian basis. These agree with them to two units in the last place.
"""

import math

import numpy as np

from rigloop_protocol.program.kernels import helper

LARGEST_ANGLE = 1e6  # Past this, `quarter_turned_sin` loses digits.

# Adding this leaves a float's nearest integer in its lowest bits.
_ROUNDER = 1.5 * 2.0**52
# Each constant is split so that its leading parts times an integer are exact.
_LN2 = (0.6931471803691238, 1.9082149292705877e-10)
_HALF_PI = (1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21)
_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(13, -1, -1))
_SIN_SERIES = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(8, -1, -1))
_COS_SERIES = tuple((-1) ** n / math.factorial(2 * n) for n in range(8, -1, -1))

_inlined = helper(forceinline=True, fastmath={"contract"})


@_inlined
def _polynomial(x: float, coefficients: tuple[float, ...]) -> float:
    total = 0.0
    for index in range(len(coefficients)):
        total = total * x + coefficients[index]
    return total


@_inlined
def exp(x: float) -> float:
    """Return eˣ = 2ⁿ eʳ, with r small. Results under 10⁻³⁰⁷ are 0."""
    shifted = np.float64(x * (1 / math.log(2)) + _ROUNDER)
    n = float(shifted - _ROUNDER)
    r = x - n * _LN2[0] - n * _LN2[1]
    half_scale = np.int64((shifted.view(np.int64) + 1022) << 52).view(np.float64)
    result = float(_polynomial(r, _EXP_SERIES) * 2 * half_scale)
    result = 0.0 if x < -707 else result
    return math.inf if x > 710 else result


@_inlined
def quarter_turned_sin(x: float, quarters: int) -> float:
    """Return sin(x + quarters · π/2)."""
    shifted = np.float64(x * (2 / math.pi) + _ROUNDER)
    n = float(shifted - _ROUNDER)
    r = x - n * _HALF_PI[0] - n * _HALF_PI[1] - n * _HALF_PI[2]
    quadrant = shifted.view(np.int64) + quarters
    sine, cosine = r * _polynomial(r * r, _SIN_SERIES), _polynomial(r * r, _COS_SERIES)
    result = cosine if quadrant & 1 else sine
    return -result if quadrant & 2 else result


@_inlined
def _mix(bits: np.uint64) -> np.uint64:
    """SplitMix64's step: every output bit depends on every input bit."""
    bits += np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@_inlined
def hashed_uniform(key: float, counter: float, stream: float) -> float:
    """Return a number in [0, 1) that looks independent for each set of arguments."""
    bits = _mix(np.float64(key).view(np.uint64) + np.uint64(stream))
    bits = _mix(_mix(bits ^ np.float64(counter).view(np.uint64)))
    return float(np.int64(bits >> np.uint64(11))) * 2.0**-53
