"""Train d3rlpy's DQN on a file of transitions, and save its layers. Runs in d3rlpy's own Python."""

import logging
import sys

import d3rlpy
import numpy as np
import structlog
import torch

STEPS = 4000

structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
torch.set_num_threads(1)
log = np.load(sys.argv[1])
d3rlpy.seed(int(log["seed"]))
ends = np.append((log["states"][1:] != log["next_states"][:-1]).any(axis=1), True)
dataset = d3rlpy.dataset.MDPDataset(
    log["states"].astype(np.float32),
    log["actions"],
    log["rewards"].astype(np.float32),
    log["terminated"],
    ends & ~log["terminated"],
    action_size=int(log["action_count"]),
)
dqn = d3rlpy.algos.DQNConfig(
    encoder_factory=d3rlpy.models.VectorEncoderFactory([64, 64]),
    learning_rate=1e-3,
    batch_size=64,
    target_update_interval=100,
    gamma=0.98,
).create()
quiet = d3rlpy.logging.NoopAdapterFactory()
dqn.fit(dataset, STEPS, STEPS, logger_adapter=quiet, show_progress=False)
layers = [m for m in dqn.impl.q_function.modules() if isinstance(m, torch.nn.Linear)]
np.savez(sys.argv[2], *(torch.column_stack([m.weight, m.bias]).detach().numpy() for m in layers))
