import importlib
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack

import msgspec
import numba
import pytest

import rigloop
from rigloop_trainer import executor
from rigloop_trainer.executor import run_jobs
from rigloop_trainer.parallel.threads import in_threads


def trial(task):
    """Return a sweep's job. A closure is sent whole, so workers need not import this file."""

    def weights_and_steps(seed):
        policy = rigloop.train(task, rigloop.collect(task, 300, seed), "lspi")
        return policy.weights.tolist(), rigloop.evaluate(policy, 4, seed).mean_steps

    return weights_and_steps


@pytest.mark.parametrize("threads", [1, 5])
def test_results_come_in_order_and_each_is_counted(monkeypatch, pendulum, threads):
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
    heard = []
    results = run_jobs(trial(pendulum), range(7), progress=heard.append)
    assert results == [trial(pendulum)(seed) for seed in range(7)]
    assert heard == [1, 2, 3, 4, 5, 6, 7]


def test_threads_may_nest():
    table = in_threads(lambda a: in_threads(lambda b: a * b, range(9)), range(9))
    assert table == [[a * b for b in range(9)] for a in range(9)]


def test_an_error_in_any_job_reaches_the_caller(pendulum):
    with pytest.raises(rigloop.InputError, match="the seed is -1"):
        run_jobs(trial(pendulum), [0, 1, -1, 2])


class Cluster:
    """A real scheduler and real workers, on loopback."""

    def __init__(self, folder, stack):
        self._folder, self._stack = folder, stack
        file = folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", file)
        while not (file.exists() and file.read_text().endswith("}")):
            assert self.scheduler.poll() is None
            time.sleep(0.05)
        self.address = msgspec.json.decode(file.read_bytes())["address"]

    def add_worker(self):
        self._start("worker", self.address, "--no-nanny", "--nthreads", "1")

    def _start(self, *arguments):
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command = [sys.executable, "-m", "dask", *arguments, *local]
        process = self._stack.enter_context(subprocess.Popen(command, cwd=self._folder))
        self._stack.callback(process.kill)
        return process


@pytest.fixture
def cluster(tmp_path):
    with ExitStack() as stack:
        yield Cluster(tmp_path, stack)


@pytest.mark.system
def test_a_cluster_gives_the_local_result_though_a_worker_is_killed(cluster, pendulum, tmp_path):
    job, victim = trial(pendulum), tmp_path / "victim"

    def deadly_once(seed):
        if seed == 5 and not victim.exists():
            victim.write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return job(seed), os.getpid()

    cluster.add_worker()
    cluster.add_worker()
    heard = []
    results, workers = zip(
        *run_jobs(deadly_once, range(12), cluster.address, heard.append), strict=True
    )
    assert list(results) == run_jobs(job, range(12))
    assert workers[5] not in (int(victim.read_text()), os.getpid())
    assert heard == list(range(1, 13))
    with pytest.raises(rigloop.InputError, match="the seed is -1"):
        run_jobs(job, [0, -1], cluster.address)


@pytest.mark.system
def test_a_cluster_with_no_workers_is_not_waited_for(cluster, monkeypatch):
    monkeypatch.setattr(executor, "PATIENCE", 3.0)
    with pytest.raises(rigloop.RunError, match="has no workers"):
        run_jobs(abs, [1], cluster.address)


@pytest.mark.system
def test_a_scheduler_that_dies_is_reported(cluster, monkeypatch):
    monkeypatch.setattr(executor, "PATIENCE", 5.0)
    cluster.add_worker()
    with executor._connected(cluster.address) as client:
        client.wait_for_workers(1)
    with pytest.raises(rigloop.RunError, match="went away"):
        run_jobs(time.sleep, [0.2] * 9, cluster.address, lambda _: cluster.scheduler.kill())


@pytest.mark.system
def test_a_scheduler_that_lacks_the_jobs_code_is_reported(cluster, monkeypatch, tmp_path_factory):
    folder = tmp_path_factory.mktemp("only_here")
    (folder / "only_here.py").write_text("def job(seed): return seed")
    monkeypatch.syspath_prepend(folder)
    with pytest.raises(rigloop.RunError, match=r"No module named 'only_here'.*same rigloop"):
        run_jobs(importlib.import_module("only_here").job, [1], cluster.address)


@pytest.mark.system
def test_a_wrong_address_is_refused(monkeypatch):
    monkeypatch.setattr(executor, "PATIENCE", 0.3)
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        for address in (f"127.0.0.1:{unlistening.getsockname()[1]}", "nonsense://127.0.0.1:x"):
            with pytest.raises(rigloop.InputError, match="no Dask scheduler answers"):
                run_jobs(abs, [1], address)
