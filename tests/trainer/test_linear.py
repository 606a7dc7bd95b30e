import numpy as np
import pytest
import scipy.linalg

from rigloop_trainer.lspi.linear import Regression, solve


@pytest.mark.parametrize("size", [1, 7, 200])
@pytest.mark.parametrize(("smallest", "singular"), [(1, False), (1e-10, False), (1e-17, True)])
def test_a_system_is_singular_only_past_rounding(size, smallest, singular):
    rng = np.random.default_rng(size)
    left, right = (np.linalg.qr(rng.normal(size=(size + 1, size + 1)))[0] for _ in "lr")
    matrix = left * np.append(np.ones(size), smallest) @ right
    vector = matrix @ rng.normal(size=size + 1)
    solution = solve(matrix, vector, np.ones(size + 1))
    assert solution.singular == singular
    wanted = scipy.linalg.pinv(matrix, rtol=1e-13) @ vector
    np.testing.assert_allclose(solution.weights, wanted, atol=1e-4)


@pytest.mark.parametrize("spoil", ["nothing", "tiny", "repeated", "unused", "all unused"])
def test_regression_agrees_with_least_squares_on_the_samples(spoil):
    rng = np.random.default_rng(0)
    features, targets = rng.normal(size=(2, 50, 4)), rng.normal(size=(2, 50))
    plain = features.copy()
    if spoil == "tiny":
        features[:, :, 0] *= 1e-30
    elif spoil == "repeated":
        features[:, :, 0] = plain[:, :, 0] = features[:, :, 1]
    elif spoil == "unused":
        features[0, :, 0] = plain[0, :, 0] = 0
    elif spoil == "all unused":
        features[:] = plain[:] = 0
    blocks, vector = features.swapaxes(1, 2) @ features, (targets[:, None] @ features).ravel()
    wanted = [x @ scipy.linalg.lstsq(x, y, 1e-9)[0] for x, y in zip(plain, targets, strict=True)]
    gram = scipy.linalg.block_diag(*blocks)
    for weights in (Regression(blocks)(vector), solve(gram, vector, gram.diagonal()).weights):
        np.testing.assert_allclose(
            (features @ weights.reshape(2, 4, 1))[:, :, 0], wanted, atol=1e-9
        )
