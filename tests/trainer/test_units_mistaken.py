"""Columns in another unit than the task takes them to be in."""

import numpy as np
import pytest

import rigloop
from helpers import task_of, write_log
from rigloop_protocol.task.interface import check_policy_fits


def shaft(heading="x"):
    commands = np.random.default_rng(0).choice([-1.0, 1.0], 400)
    return {heading: 3 * np.cumsum(np.roll(commands, 1)), "u": commands}


@pytest.mark.parametrize("other", ["K", "degF", "°F", "F", "Fahrenheit"])
def test_scales_of_temperature_are_never_mixed(tmp_path, other):
    celsius, another = (task_of({"x": {"unit": unit}}) for unit in ("degC", other))
    data = rigloop.read_logs(celsius, shaft("x (°C)"))
    with pytest.raises(rigloop.InputError, match="Set its unit"):
        rigloop.read_logs(another, shaft("x (°C)"))
    with pytest.raises(rigloop.InputError, match="not converted"):
        rigloop.read_logs(another, write_log(tmp_path / "log.mcap", celsius, data.recordings[0]))
    with pytest.raises(rigloop.InputError, match="different units"):
        check_policy_fits(celsius, another)
