import numba
import numpy as np
import pytest

import rigloop
from rigloop.tasks import changed
from rigloop_trainer.evaluation import rollouts


@pytest.mark.parametrize(("threads", "lanes", "ticks"), [(2, 128, 10**7), (5, 8, 1), (1, 24, 900)])
def test_an_episode_does_not_depend_on_what_runs_beside_it(
    monkeypatch, pendulum, pendulum_policy, threads, lanes, ticks
):
    task = changed(pendulum, {"defects.noise.angle": 0.3, "episode.max_steps": 30})

    def run(count):
        return rigloop.evaluate(pendulum_policy, count, seed=4, task=task, record=True).each

    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 1)
    whole = run(150)
    assert whole.steps.min() < whole.steps.max()
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
    monkeypatch.setattr(rollouts, "LANES", lanes)
    monkeypatch.setattr(rollouts, "TICKS_AT_A_TIME", ticks)
    for count in (1, 2, 3, 13, 150):
        some = run(count)
        np.testing.assert_array_equal(some.steps, whole.steps[:count])
        np.testing.assert_array_equal(some.returns, whole.returns[:count])
        rows = len(some.recording)
        np.testing.assert_array_equal(some.recording.rows, whole.recording.rows[:, :rows])
