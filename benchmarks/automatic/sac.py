"""Train RLtools' SAC on Pendulum-v1 with one seed, in RLtools' own Python. See `race.py`."""

import sys
import time
from functools import partial

import gymnasium
import numpy as np

STEPS, EPISODES = 4000, 100


def pendulum(seed=0):
    env = gymnasium.wrappers.RescaleAction(gymnasium.make("Pendulum-v1"), -1, 1)
    env.reset(seed=seed)
    return env


def mean_return(act):
    """Judge a function from an observation to a command between −1 and 1, from fixed starts."""
    env, total = pendulum(), 0.0
    for episode in range(EPISODES):
        seen, _ = env.reset(seed=10**6 + episode)
        for _ in range(env.spec.max_episode_steps):
            seen, reward, *_ = env.step(np.array(act(seen), np.float32))
            total += reward
    return total / EPISODES


if __name__ == "__main__":
    from rltools import SAC

    seed = int(sys.argv[1])
    sac = SAC(partial(pendulum, seed), STEP_LIMIT=STEPS, enable_evaluation=False)
    began = time.process_time()  # It is compiled by now.
    state = sac.State(seed)
    while not state.step():
        pass
    print(time.process_time() - began, mean_return(state.action))
