"""LQR and Kalman gains for a whole generation of weights at once."""

import numpy as np

from rigloop_protocol.common.arrays import Matrix

DOUBLINGS = 26  # a horizon of 2²⁶ ticks


def riccati(A: Matrix, G: Matrix, Q: Matrix) -> Matrix:
    """Solve P = Aᵀ P (I + G P)⁻¹ A + Q by structured doubling (Chu, Fan, Lin & Wang 2004).

    Each step doubles the horizon. It takes a stack of problems, shape (…, n, n), in about the time
    that SciPy takes for one or two, and bears a singular A and drifts that no command can stop.
    """
    A, G, Q = np.broadcast_arrays(A, G, Q)
    for _ in range(DOUBLINGS):
        both = np.linalg.solve(np.eye(A.shape[-1]) + G @ Q, np.concatenate([A, G], axis=-1))
        on_a, on_g = np.split(both, 2, axis=-1)
        added = _t(A) @ Q @ on_a
        A, G, Q = A @ on_a, G + A @ on_g @ _t(A), Q + (added + _t(added)) / 2
        if not (np.abs(added) > 1e-12 * np.abs(Q)).diagonal(0, -2, -1).any():
            break
    return Q


def lqr_gains(A: Matrix, B: Matrix, cost: Matrix) -> Matrix:
    """Return each K for which u = −Kx minimises Σ [x u]ᵀ cost [x u], where x′ = Ax + Bu."""
    n = len(A)
    Q, N, R = cost[..., :n, :n], cost[..., n:, :n], cost[..., n:, n:]
    crossed = np.linalg.solve(R, N)
    P = riccati(A - B @ crossed, B @ np.linalg.inv(R) @ B.T, Q - _t(N) @ crossed)
    return np.linalg.solve(R + B.T @ P @ B, B.T @ P @ A + N).astype(np.float64)


def kalman_gains(A: Matrix, Q: Matrix, variances: Matrix) -> Matrix:
    """Return each L of x̂ = x̄ + L (y − C x̄), where C picks the first states.

    Args:
        variances: of each reading, shape (…, readings).
    """
    seen = variances.shape[-1]
    C, R = np.eye(seen, len(A)), variances[..., None] * np.eye(seen)
    P = riccati(A.T, C.T / variances[..., None, :] @ C, Q)
    return _t(np.linalg.solve(C @ P @ C.T + R, C @ P).astype(np.float64))


def _t(matrices: Matrix) -> Matrix:
    return matrices.swapaxes(-1, -2)
