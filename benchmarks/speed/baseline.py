"""LSPI in plain NumPy, written for speed: the yardstick for `train` and `act`.

It never builds φ(s, a). Features are computed once, in whole-array operations. Samples are grouped
by action once, Σ φφᵀ and Σ φr are summed once, and an iteration is then one product for the
Q values and one for each pair of actions.
"""

from itertools import product

import numpy as np


def gaussian_features(centres, width=1.0):
    """Return the function from states, shape (n, signals), to 1 and a Gaussian at each centre."""
    grid = np.array(list(product(*centres))).T

    def features(states):
        squares = sum((states[:, [i]] - row) ** 2 for i, row in enumerate(grid))
        return np.hstack([np.ones((len(states), 1)), np.exp(squares * (-0.5 / width**2))])

    return features


PENDULUM_GRID = [[-np.pi / 4, 0, np.pi / 4], [-1, 0, 1]]
PENDULUM_CENTRES = np.array(list(product(*PENDULUM_GRID)))
pendulum_features = gaussian_features(PENDULUM_GRID)


def bicycle_features(states):
    t, dt, w, dw, _, bearing = np.ascontiguousarray(states.T)
    p = np.sign(bearing) * (1 - np.cos(bearing))
    q = np.where(bearing >= 0, np.pi, -np.pi) - p
    lean = [np.ones_like(t), w, dw, w * w, dw * dw, w * dw, t, dt, t * t, dt * dt, t * dt]
    rest = [w * t, w * t * t, w * w * t, p, p * p, p * t, q, q * q, q * t]
    return np.array(lean + rest).T


def lspi(features, data, actions, discount, ridge, iterations):
    """Return the weights, shape (actions, basis size), after this many solutions of LSTDQ."""
    groups = []
    for action in range(actions):
        rows = np.flatnonzero(data.actions == action)
        following = features(data.next_states[rows])
        following[data.terminated[rows]] = 0
        groups.append((features(data.states[rows]), following, data.rewards[rows]))
    size = groups[0][0].shape[1]
    fixed = np.zeros((actions, size, actions, size))
    for action, (now, _, _) in enumerate(groups):
        fixed[action, :, action] = now.T @ now + ridge * np.eye(size)
    vector = np.concatenate([rewards @ now for now, _, rewards in groups])

    weights = np.zeros((actions, size))
    for _ in range(iterations):
        matrix = fixed.copy()
        for action, (now, following, _) in enumerate(groups):
            greedy = (following @ weights.T).argmax(axis=1)
            for next_action in range(actions):
                rows = np.flatnonzero(greedy == next_action)
                block = now.take(rows, axis=0).T @ following.take(rows, axis=0)
                matrix[action, :, next_action] -= discount * block
        weights = np.linalg.solve(matrix.reshape(len(vector), -1), vector).reshape(actions, size)
    return weights


def pendulum_actor(weights, commands):
    """Return the function from one reading to the greedy command."""
    constant, others = weights[:, 0].copy(), weights[:, 1:].copy()

    def act(reading):
        gaussians = np.exp(-0.5 * np.square(PENDULUM_CENTRES - reading).sum(axis=1))
        return commands[(others @ gaussians + constant).argmax()]

    return act
