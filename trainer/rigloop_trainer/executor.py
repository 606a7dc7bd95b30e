"""Run independent jobs, such as a sweep's seeds: on this machine's cores, or on a Dask cluster."""

import importlib.util
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError
from functools import partial
from itertools import count
from queue import Empty, SimpleQueue
from threading import Lock
from typing import Any, TypeVar

from rigloop_protocol.common.errors import InputError, RunError
from rigloop_trainer.parallel.threads import in_threads

T = TypeVar("T")
R = TypeVar("R")

PATIENCE = 30.0  # seconds to wait for a scheduler, or for a worker when there is none


def run_jobs(
    function: Callable[[T], R],
    jobs: Iterable[T],
    cluster: str | None = None,
    progress: Callable[[int], None] | None = None,
) -> list[R]:
    """Return `function` of each job, in order. The first error stops the rest.

    A job must depend on its arguments alone. It may run on a thread beside others, or in another
    process, and it runs again if its worker dies.

    Args:
        cluster: the address of a Dask scheduler, such as `tcp://127.0.0.1:8786`.
        progress: called with the number of jobs that have finished.
    """
    finished, lock = count(1), Lock()

    def count_one() -> None:
        if progress is not None:
            with lock:
                progress(next(finished))

    def run_here(job: T) -> R:
        result = function(job)
        count_one()
        return result

    if cluster is None:
        return in_threads(run_here, jobs)
    with _connected(cluster) as client:
        # Dask would look inside a bare job, and take some tuples for calls.
        futures = client.map(_call, [partial(function, job) for job in jobs], pure=False)
        return _results(client, futures, count_one)


def _call(job: Callable[[], R]) -> R:
    return job()


def _connected(address: str) -> Any:
    if importlib.util.find_spec("distributed") is None:
        raise InputError("a cluster needs Dask. Install it with: pip install 'rigloop[cluster]'")
    from distributed import Client

    try:
        return Client(address, timeout=PATIENCE, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f'no Dask scheduler answers at "{address}". Start one with `dask scheduler`, and give '
            "the address that it prints, such as tcp://127.0.0.1:8786."
        ) from error


def _results(client: Any, futures: list[Any], count_one: Callable[[], None]) -> list[Any]:
    """Fetch each result as soon as it is ready: one left on a worker would die with it."""
    from distributed import KilledWorker

    ready: SimpleQueue[Any] = SimpleQueue()
    for future in futures:
        future.add_done_callback(ready.put)
    results: dict[str, Any] = {}
    address = client.scheduler.address
    try:
        while len(results) < len(futures):
            try:
                future = ready.get(timeout=PATIENCE)
            except Empty:
                if client.nthreads():
                    continue
                raise RunError(
                    f"the cluster at {address} has no workers. Start some with "
                    f"`dask worker {address}`, where the same rigloop is installed."
                ) from None
            results[future.key] = future.result()
            count_one()
    except KilledWorker as error:
        raise RunError(
            f"one job killed several workers of the cluster at {address} in a row. Check that they "
            "have enough memory, and the same rigloop installed."
        ) from error
    except CancelledError as error:
        raise RunError(f"the scheduler at {address} went away. Start it again.") from error
    except RuntimeError as error:
        if not isinstance(error.__cause__, ImportError):
            raise
        raise RunError(  # The scheduler unpickles each job, though it runs none.
            f"the scheduler at {address} cannot load a job: {error.__cause__}. Start it where the "
            "same rigloop, and any code of yours that the job uses, is installed."
        ) from error
    return [results[future.key] for future in futures]
