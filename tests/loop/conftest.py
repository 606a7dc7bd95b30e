import tempfile

import pytest

import rigloop
from nodes import Bench
from rigloop.tasks import changed


@pytest.fixture
def bench(tmp_path, monkeypatch):
    """A place for nodes, whose sockets no other test and no user's loop can see."""
    with tempfile.TemporaryDirectory(dir="/tmp") as sockets:
        monkeypatch.setenv("RIGLOOP_SOCKETS", sockets)
        bench = Bench(tmp_path)
        yield bench
        bench.close()


@pytest.fixture(scope="session")
def quick_policy(pendulum_policy, tmp_path_factory):
    """The pendulum's weights at 50 Hz, on a plant that takes a long time to fall."""
    task = changed(pendulum_policy.task, {"period": 0.02, "plant.length": 1000})
    path = tmp_path_factory.mktemp("quick") / "quick.json"
    rigloop.Policy(task, pendulum_policy.weights).save(path)
    return path
