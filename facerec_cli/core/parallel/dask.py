"""Spread work over an existing Dask cluster."""

import asyncio
import logging
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

from ..errors import ClusterError, FacerecError
from ..inputs.sources import Source
from .threads import Progress, Workers, in_order, no_progress
lazy from ..opencv import cv2

try:
    import distributed
except ImportError:
    raise FacerecError(
        "`scheduler` needs Dask; install this package with its extra [dask]"
    ) from None

CONNECT_SECONDS = 5
NO_WORKER_SECONDS = 15  # A cluster may have no worker for this long, as one may be restarting.


class _Job(distributed.WorkerPlugin):
    """Carries a function, with its model and weights, once to each present and future worker."""

    def __init__(self, work: Callable[[Any], Any]) -> None:
        self.work = work

    def setup(self, worker: distributed.Worker) -> None:
        cv2.setNumThreads(1)  # Dask already runs a thread on each core.


class _JobCleaner(distributed.SchedulerPlugin):
    """Removes a client's jobs, which hold faces, from the cluster if that client disappears."""

    def __init__(self, client: str) -> None:
        self.name = self._client = client

    def remove_client(self, scheduler: Any, client: str) -> None:
        """Start removing the jobs if the client that has disconnected is ours."""
        if client == self._client:
            self._removal = asyncio.ensure_future(self._remove_jobs(scheduler))

    async def _remove_jobs(self, scheduler: Any) -> None:
        """Unregister this plugin, and every job of its client."""
        scheduler.remove_plugin(name=self.name)
        for job in [name for name in scheduler.worker_plugins if name.startswith(self._client)]:
            await scheduler.unregister_worker_plugin(None, job)


class _WatchedFuture:
    """A future that fails once the cluster has no worker. Dask's own would wait for ever."""

    def __init__(self, future: Any, address: str) -> None:
        self._future, self._address, self.done = future, address, future.done

    def result(self) -> Any:
        """Wait for the result. Raises `ClusterError` after `NO_WORKER_SECONDS` with no worker."""
        worker_last_seen = time.monotonic()
        while time.monotonic() - worker_last_seen < NO_WORKER_SECONDS:
            with suppress(TimeoutError):
                return self._future.result(timeout=1)
            if self._future.client.nthreads():
                worker_last_seen = time.monotonic()
        raise ClusterError(f"the cluster at {self._address} has lost its last worker; start one")


def _run(job: str, item: Any) -> Any:
    """Apply a job's function to one item, on a worker of the cluster."""
    plugin: Any = distributed.get_worker().plugins[job]
    return plugin.work(item)


class DaskWorkers(Workers):
    """Sends reading and searching to a cluster. Fitting and video stay on this machine."""

    def __init__(
        self, address: str, jobs: int | None = None, progress: Progress = no_progress
    ) -> None:
        """Connect to the scheduler. Raises `ClusterError` if that fails or it has no worker."""
        super().__init__(jobs, progress)
        self._address = address
        self._jobs: set[str] = set()
        for logger in ("distributed", "tornado"):
            logging.getLogger(logger).setLevel(logging.CRITICAL)
        try:
            self._client = distributed.Client(
                address, timeout=CONNECT_SECONDS, set_as_default=False
            )
            self._client.wait_for_workers(1, timeout=CONNECT_SECONDS)
            self._client.register_plugin(_JobCleaner(self._client.id))
        except TimeoutError:
            raise ClusterError(f"the scheduler at {address} has no worker; start one") from None
        except Exception as error:
            raise ClusterError(
                f"cannot reach the scheduler at {address} ({error.__cause__ or error}); check the "
                "address, and that `dask scheduler` is running"
            ) from None

    def sendable(self, source: Source) -> Source:
        """Read an input's bytes into it, since the cluster cannot open this machine's files."""
        return source.packed()

    def spread[T, R](self, work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """Yield the result of `work` for each item, in order, computed on the cluster.

        `work` is sent to each worker once, and is removed from the cluster afterwards.
        """
        client, job = self._client, f"{self._client.id}-facerec-{uuid.uuid4().hex}"

        def submit(item: T) -> Any:
            return _WatchedFuture(client.submit(_run, job, item, pure=False), self._address)

        try:
            self._jobs.add(job)
            # A worker may die just now. The scheduler still has the job, and gives it to the rest.
            with suppress(OSError):
                client.register_plugin(_Job(work), name=job)
            ahead = 4 * max(1, sum(client.nthreads().values()))
            yield from in_order(submit, items, ahead)
        except FacerecError, GeneratorExit, KeyboardInterrupt:
            raise
        except BaseException as error:  # Losing the scheduler raises CancelledError.
            raise ClusterError(
                f"the cluster at {self._address} failed ({type(error).__name__}: {error}); check "
                "that it is up, and that its workers have this version of facerec"
            ) from None
        finally:
            self._remove_job(job)

    def _remove_job(self, job: str) -> None:
        """Unregister a job's function from the workers, ignoring any failure."""
        if job in self._jobs and self._client.status == "running":
            with suppress(Exception):  # _JobCleaner removes whatever is left.
                self._client.unregister_worker_plugin(job)
        self._jobs.discard(job)

    def close(self) -> None:
        """Remove any unfinished jobs from the cluster, and disconnect."""
        for job in list(self._jobs):  # These are jobs whose results nobody waited for.
            self._remove_job(job)
        self._client.close()
