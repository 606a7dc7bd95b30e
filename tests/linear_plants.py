"""Plants whose best controller is known in closed form."""

import numpy as np

import rigloop
from helpers import task_of


def riccati_gain(A, B, Q, R):
    """Return the LQR gain by value iteration, which shares nothing with SciPy's solver."""
    P = Q
    for _ in range(2000):
        K = np.linalg.solve(R + B.T @ P @ B, B.T @ P @ A)
        P = Q + K.T @ R @ K + (A - B @ K).T @ P @ (A - B @ K)
    return K


class LinearPlant:
    """x′ = Ax + Bu + w, slightly unstable, with the cost Σ x² + `effort` Σ u²."""

    def __init__(self, states, commands, seed=0, effort=0.1, noise=0.02):
        random = np.random.default_rng(seed)
        A = np.eye(states) + 0.15 * random.normal(size=(states, states))
        self.A = A * 1.01 / np.abs(np.linalg.eigvals(A)).max()
        self.B = 0.2 * random.normal(size=(states, commands))
        self.effort, self.noise = effort, noise
        self.xs, self.us = [f"x{i}" for i in range(states)], [f"u{i}" for i in range(commands)]
        self.gain = riccati_gain(self.A, self.B, np.eye(states), effort * np.eye(commands))

    def task(self, **changes):
        squares = [" + ".join(f"{name} ** 2" for name in names) for names in (self.xs, self.us)]
        action = {"column": self.us, "values": None, "range": [-3, 3], "safe": [0] * len(self.us)}
        episode = {"reward": f"-({squares[0]}) - {self.effort} * ({squares[1]})", "max_steps": 60}
        episode["column"] = "run"
        state = {name: {} for name in self.xs}
        return task_of(base=task_of(state, action=action, episode=episode), **changes)

    def table(self, rows, seed=0):
        random, table = np.random.default_rng(seed), []
        for row in range(rows):
            if row % 30 == 0:
                x = random.normal(size=len(self.xs))
            u = random.uniform(-1, 1, len(self.us))
            table.append([row // 30, *x, *u])
            x = self.A @ x + self.B @ u + self.noise * random.normal(size=len(x))
        return dict(zip(["run", *self.xs, *self.us], np.transpose(table), strict=True))

    def data(self, rows, task=None):
        return rigloop.read_logs(task or self.task(), self.table(rows))

    def cost(self, act, reset=lambda: None):
        random, total = np.random.default_rng(1), 0.0
        for _ in range(30):
            reset()
            x = random.normal(size=len(self.xs))
            for _ in range(60):
                u = np.atleast_1d(act(x))
                x = self.A @ x + self.B @ u + self.noise * random.normal(size=len(x))
                total += x @ x + self.effort * u @ u
        return total

    def excess_cost(self, policy):
        """Return a policy's cost over that of LQR on the true plant."""
        return self.cost(policy.act, policy.reset) / self.cost(lambda x: -self.gain @ x)
