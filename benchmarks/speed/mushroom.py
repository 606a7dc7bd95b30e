"""Time MushroomRL's LSPI on the pendulum. This runs in the peers' own environment.

Usage: mushroom.py TRANSITIONS.npz ITERATIONS. It prints the seconds of a fit and of one action.
"""

import sys

import numpy as np
from baseline import PENDULUM_CENTRES
from measure import fastest
from mushroom_rl.algorithms.value import LSPI
from mushroom_rl.core import MDPInfo
from mushroom_rl.features import Features
from mushroom_rl.policy import EpsGreedy
from mushroom_rl.utils.parameters import Parameter
from mushroom_rl.utils.spaces import Box, Discrete


class StopAfter(Parameter):
    """A tolerance that nothing meets until the last iteration. MushroomRL has no cap of its own."""

    def __init__(self, iterations):
        super().__init__(0)
        self._tolerances = iter([-1] * iterations + [np.inf])

    def __call__(self, *state, **options):
        return next(self._tolerances)


def features(state):
    """All Gaussians in one NumPy expression, which is several times quicker than its own."""
    result = np.ones(10)
    result[1:] = np.exp(-0.5 * np.square(PENDULUM_CENTRES - state).sum(axis=1))
    return result


def trained(dataset, iterations):
    agent = LSPI(
        MDPInfo(Box(-np.inf, np.inf, (2,)), Discrete(3), gamma=0.95, horizon=3000),
        EpsGreedy(Parameter(0)),
        approximator_params={"input_shape": (10,), "output_shape": (3,), "n_actions": 3},
        epsilon=StopAfter(iterations),
        features=Features(n_outputs=10, function=features),
    )
    agent.fit(dataset)
    return agent


if __name__ == "__main__":
    states, actions, rewards, next_states, ends = np.load(sys.argv[1]).values()
    dataset = list(zip(states, actions[:, None], rewards, next_states, ends, ends, strict=True))
    agent = trained(dataset[:1000], 1)
    print(fastest(lambda: trained(dataset, int(sys.argv[2]))))
    print(fastest(lambda: [agent.draw_action(state) for state in states[:1000]], 0.1) / 1000)
