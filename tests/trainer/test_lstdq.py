from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
import threadpoolctl
from msgspec.structs import replace

import rigloop
from rigloop.tasks import changed
from rigloop_controller.basis import basis_of
from rigloop_trainer.lspi.features import features_of
from rigloop_trainer.lspi.iteration import iterate
from rigloop_trainer.lspi.lstdq import Sums, store, sums
from rigloop_trainer.parallel.blas import one_blas_thread

TILES = {"kind": "tiles", "ranges": {"angle": [-1, 1], "angle_rate": [-3, 3]}, "tiles": 2}
VARIANTS = {
    "dense": {},
    "sparse": {"basis": TILES | {"tilings": 3}},
    "one feature": {"basis": {"kind": "terms", "terms": ["angle"]}},
    "forbidden actions": {"action.allowed_when": ["angle > 0.1", "angle_rate < 0", "angle < 1"]},
    "many actions": {"action.values": list(range(-45, 46, 5))},
    "several tiles": {"basis": {"kind": "fourier", "count": 36}},
}


@pytest.fixture
def small_shares(monkeypatch):
    monkeypatch.setattr(sums, "SHARE_NUMBERS", 3000)


def by_definition(task, data, weights):
    """Return Σ φφᵀ, Σ φφ′ᵀ, Σ φr and the next actions, from the whole vectors φ(s, a)."""
    now, _ = features_of(task, basis_of(task), data.states)
    then, allowed = features_of(task, basis_of(task), data.next_states)
    greedy = np.where(allowed, then @ weights.T, -np.inf).argmax(axis=1)
    one_hot = np.eye(len(weights))
    phi = np.einsum("na,nk->nak", one_hot[data.actions], now).reshape(len(data), -1)
    following = np.einsum("na,nk->nak", one_hot[greedy], then).reshape(len(data), -1)
    following[data.terminated] = 0
    return phi.T @ phi, phi.T @ following, data.rewards @ phi, greedy[~data.terminated]


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(
    "rows", [slice(1), slice(2), slice(5000), slice(None, None, -3)], ids=["1", "2", "run", "apart"]
)
def test_sums_follow_any_run_of_policies(pendulum, small_shares, variant, rows):
    task = changed(pendulum, VARIANTS[variant])
    data, rng = rigloop.collect(task, 700, seed=1)[rows], np.random.default_rng(0)
    data.rewards = rng.normal(size=len(data))
    ours = Sums(task, basis_of(task), data)
    far, nudge = rng.normal(size=(2, *ours.shape))
    before = None
    for weights in (0 * far, far, far + 0.01 * nudge, far + 0.01 * nudge, -far):
        moved = ours.follow(weights)
        *expected, greedy = by_definition(task, data, weights)
        for got, wanted in zip((ours.gram, ours.cross, ours.rewards), expected, strict=True):
            np.testing.assert_allclose(got, wanted, rtol=0, atol=1e-13 * len(data))
        assert moved == (len(data) if before is None else np.count_nonzero(greedy != before))
        before = greedy
        wanted = expected[1] @ weights.ravel()
        np.testing.assert_allclose(ours.ahead(weights), wanted, rtol=0, atol=1e-12 * len(data))


def test_a_task_that_differs_a_little_is_traced_again(pendulum):
    task = changed(pendulum, VARIANTS["forbidden actions"])
    data, weights = rigloop.collect(task, 50), np.random.default_rng(0).normal(size=(3, 10))

    def check():
        ours = Sums(task, basis_of(task), data)
        ours.follow(weights)
        np.testing.assert_allclose(ours.cross, by_definition(task, data, weights)[1], atol=1e-10)

    check()
    task = changed(task, {"basis.centres.angle": [-0.5, 0, 0.7]})
    check()
    task = changed(task, {"action.allowed_when": ["1", "1", "angle < 0"]})
    check()
    task = replace(task, state=dict(reversed(task.state.items())))  # in another order
    check()


def test_samples_that_all_end_have_no_future(pendulum):
    data = rigloop.collect(pendulum, 50)
    ours = Sums(pendulum, basis_of(pendulum), data[np.flatnonzero(data.terminated)])
    ours.follow(np.ones(ours.shape))
    assert ours.gram.any()
    assert not ours.cross.any()


@pytest.mark.parametrize("basis", [{}, {"kind": "fourier", "count": 60, "ridge": 1e-3}, TILES])
def test_neither_threads_nor_memory_change_one_bit(monkeypatch, pendulum, small_shares, basis):
    task = changed(pendulum, {"basis": basis})
    data, results = rigloop.collect(task, 3000), set()
    monkeypatch.setattr(store, "TIMES_THE_DATA", 0)
    for threads, kept in [(1, 10**7), (2, 10**7), (7, 10**7), (3, 100_000), (1, 0)]:
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        monkeypatch.setattr(store, "LEAST_BYTES", 8 * kept)
        with threadpoolctl.threadpool_limits(min(threads, 2)):
            results.add(rigloop.train(task, data, "lspi", max_iterations=4).weights.tobytes())
    assert len(results) == 1


def test_the_users_own_blas_threads_are_put_back():
    def counts():
        found = threadpoolctl.threadpool_info()
        return {library["num_threads"] for library in found if library["user_api"] == "blas"}

    with threadpoolctl.threadpool_limits(2):
        first, second = one_blas_thread(), one_blas_thread()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert counts() == {1}
        second.__exit__(None, None, None)
        assert counts() == {2}


def test_the_stores_of_one_job_share_an_allowance(monkeypatch):
    monkeypatch.setattr(store, "LEAST_BYTES", 8 * 100)

    def fits(room, rows):
        return room.holds(room.take((rows, 10)))

    def job():
        first = store.Store(1000, data_bytes=0)
        assert [fits(first, 7), fits(first, 4)] == [True, False]
        assert [fits(store.Store(1000, 0), rows) for rows in (3, 4)] == [True, False]
        del first
        assert fits(store.Store(1000, 0), 10)
        assert fits(store.Store(1000, data_bytes=8 * 100), 40)

    with ThreadPoolExecutor(1) as own_thread:
        own_thread.submit(job).result()


def test_rounding_does_not_hide_a_cycle():
    rounding = iter(np.random.default_rng(0).uniform(1e-8, 1e-7, 50))
    fit = iterate(lambda w: w.round() % 3 + 1 + next(rounding), np.zeros((1, 1)), 50, None)
    assert (fit.converged, len(fit.changes)) == (False, 4)


def test_a_slow_approach_is_no_cycle():
    assert iterate(lambda w: 1 - 0.9 * w, np.zeros((1, 1)), 500, None).converged


@pytest.mark.filterwarnings("error")
def test_features_that_overflow_are_refused(pendulum, small_shares):
    task = changed(pendulum, {"basis": {"kind": "terms", "terms": ["1e200 * angle", "1"]}})
    with pytest.raises(rigloop.InputError, match="overflow"):
        rigloop.train(task, rigloop.collect(task), "lspi")
