import gc
import os
import sys

import pytest
from hypothesis import settings

import rigloop

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("quick")

# No test opens a window, and none needs more than one thread of linear algebra.
for name in ("DISPLAY", "WAYLAND_DISPLAY"):
    os.environ.pop(name, None)
os.environ["MPLBACKEND"] = "agg"
os.environ["OPENBLAS_NUM_THREADS"] = "1"


@pytest.hookimpl(wrapper=True)
def pytest_xdist_auto_num_workers():
    """Tests of real-time nodes mostly wait, so one more worker keeps the cores busy."""
    return (yield) + 1


def pytest_collection_finish():
    """As the command does, spare the garbage collector all that has been imported."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    """A user's plant adds its folder, whose files a later test must not import."""
    monkeypatch.setattr(sys, "path", [*sys.path])


@pytest.fixture(scope="session")
def pendulum():
    return rigloop.load_task("pendulum")


@pytest.fixture(scope="session")
def bicycle():
    return rigloop.load_task("bicycle")


@pytest.fixture(scope="session")
def pendulum_policy(pendulum):
    return rigloop.train(pendulum, rigloop.collect(pendulum, seed=0), method="lspi")


@pytest.fixture(scope="session")
def bicycle_policy(bicycle):
    return rigloop.train(bicycle, rigloop.collect(bicycle, seed=0), method="lspi")


@pytest.fixture(scope="session")
def pendulum_policy_file(pendulum_policy, tmp_path_factory):
    path = tmp_path_factory.mktemp("policy") / "pendulum.json"
    pendulum_policy.save(path)
    return path
