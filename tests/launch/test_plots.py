from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

from rigloop.plots.dashboard import Dashboard
from rigloop.plots.pictures import unused_picture
from tanks import tank


def test_a_picture_that_nobody_named_replaces_no_other(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for expected in ("my-rig.png", "my-rig-2.png", "my-rig-3.png"):
        assert unused_picture("my/rig") == Path(expected)
        Path(expected).touch()


@pytest.mark.parametrize(("declared", "unit", "size"), [("cm/s", "cm/s", 1), ("", "mm/s", 10)])
def test_a_reference_is_drawn_over_the_rate_that_it_tracks(declared, unit, size):
    speed = {"rate_of": "level", "unit": declared}
    task = tank(None, **{"state.speed": speed, "reference.target.tracks": "speed"})
    times, figure = np.arange(4) * 0.02, Figure()
    rows, references = np.array([[0.0, 2, 4, 10]]), np.array([[10.0, 10, 30, 30]])
    Dashboard(figure, task).show(times, rows, 0 * rows, references, times == 0, "")
    (axes,) = (axes for axes in figure.axes if axes.get_ylabel() == f"speed ({unit})")
    signal, reference = (line.get_ydata() for line in axes.lines[:2])
    assert np.allclose([signal, reference], [np.multiply([0, 10, 10, 30], size), references[0]])
    heights = [path.vertices[:, 1] for path in axes.collections[0].get_paths()]
    assert (np.min(heights), np.max(heights)) == (6, 34)
