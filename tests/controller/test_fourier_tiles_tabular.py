import numpy as np
import pytest

import rigloop
from rigloop.tasks import changed
from rigloop_controller.basis import basis_of
from rigloop_trainer.lspi.features import features_of

RANGES = {"angle": [-1, 1], "angle_rate": [-4, 4]}
STATES = np.random.default_rng(0).uniform(-1, 1, (200, 2)) * [1.2, 5]


def features(task, states, **basis):
    task = changed(task, {"basis": basis})
    return features_of(task, basis_of(task), np.array(states, dtype=float))[0]


def test_fourier_features_approach_the_gaussian_kernel(pendulum):
    settings = {"count": 3000, "width": 0.7, "scale": {"angle_rate": 4}, "centre": {"angle": 3}}
    phi = features(pendulum, STATES[:20], kind="fourier", **settings)[:, 1:]
    z = STATES[:20] / [1, 4] / 0.7
    kernel = np.exp(-np.square(z[:, None] - z).sum(axis=2) / 2)
    np.testing.assert_allclose(2 * phi @ phi.T / 3000, kernel, atol=0.07)


def test_fourier_features_of_a_saved_policy_never_change(pendulum):
    phi = features(pendulum, [[0.1, -0.5]], kind="fourier", count=3, seed=7)
    np.testing.assert_allclose(
        phi[0], [1, -0.133410720897, -0.104143419022, -0.959941637069], atol=1e-11
    )


def test_fourier_features_of_an_angle_are_periodic(pendulum):
    phi = features(pendulum, [[np.pi, 1], [-np.pi, 1], [0, 1]], kind="fourier", angles=["angle"])
    np.testing.assert_allclose(phi[0], phi[1], atol=1e-12)
    assert np.abs(phi[0] - phi[2]).max() > 1


def test_tiles_match_a_search_through_their_edges(pendulum):
    phi = features(pendulum, STATES, kind="tiles", ranges=RANGES, tiles=5, tilings=4)
    expected = np.zeros((len(STATES), 4, 6, 6))
    for tiling in range(4):
        cells = [
            np.digitize(
                np.clip(STATES[:, axis], -half, half),
                -half + (np.arange(1, 6) - step * tiling % 4 / 4) * half / 2.5 - 1e-12,
            )
            for axis, (half, step) in enumerate([(1, 1), (4, 3)])
        ]
        expected[np.arange(len(STATES)), tiling, cells[0], cells[1]] = 1
    np.testing.assert_array_equal(phi, expected.reshape(len(STATES), -1))


def test_a_table_takes_the_nearest_cell(pendulum):
    values = {"angle": [0, 1], "angle_rate": [1, 2, 8]}
    phi = features(pendulum, [[-9, 1], [0.4, 4.9], [0.6, 5.1]], kind="tabular", values=values)
    np.testing.assert_array_equal(phi, np.eye(6)[[0, 1, 5]])


@pytest.mark.parametrize(
    ("basis", "message"),
    [
        ({"kind": "fourier", "scale": {"angel": 1}}, 'Did you mean "angle"'),
        ({"kind": "tiles", "ranges": {"angle": [1, 1]}}, "is empty"),
        ({"kind": "tiles", "ranges": RANGES, "tiles": {"angle": 3}}, "name the signals"),
        ({"kind": "tiles", "ranges": RANGES, "tiles": 10**9}, "the limit is"),
        ({"kind": "tabular", "values": {"angle": [2, 1]}}, "must rise"),
    ],
)
def test_a_wrong_basis_is_refused(pendulum, basis, message):
    with pytest.raises(rigloop.InputError, match=message):
        changed(pendulum, {"basis": basis})
