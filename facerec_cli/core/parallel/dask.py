"""Spread work over an existing Dask cluster."""

import logging
import uuid
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from ..errors import ClusterError, FacerecError
from ..inputs.images import Source
from .threads import Progress, Workers, in_order, no_progress

try:
    import distributed
except ImportError:
    raise FacerecError(
        "--scheduler needs Dask; install this package with its extra [dask]"
    ) from None

T = TypeVar("T")
R = TypeVar("R")

CONNECT_SECONDS = 5


class _Job(distributed.WorkerPlugin):
    """The work, with its model and weights, which is sent once to each worker, new ones too."""

    def __init__(self, work: Callable[[Any], Any]) -> None:
        self.work = work

    def setup(self, worker: distributed.Worker) -> None:
        import cv2

        cv2.setNumThreads(1)  # Dask already runs a thread on each core


def _run(job: str, item: Any) -> Any:
    plugin: Any = distributed.get_worker().plugins[job]
    return plugin.work(item)


class DaskWorkers(Workers):
    """Reading and searching go to the cluster; fitting and video stay on this machine."""

    def __init__(
        self, address: str, jobs: int | None = None, progress: Progress = no_progress
    ) -> None:
        super().__init__(jobs, progress)
        self._address = address
        logging.getLogger("distributed").setLevel(logging.CRITICAL)
        try:
            self._client = distributed.Client(
                address, timeout=CONNECT_SECONDS, set_as_default=False
            )
            self._client.wait_for_workers(1, timeout=CONNECT_SECONDS)
        except TimeoutError:
            raise ClusterError(f"the scheduler at {address} has no worker; start one") from None
        except Exception as error:
            raise ClusterError(
                f"cannot reach the scheduler at {address} ({error.__cause__ or error}); check the "
                "address, and that `dask scheduler` is running"
            ) from None

    def sendable(self, source: Source) -> Source:
        return source.packed()

    def spread(self, work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        client, job = self._client, f"facerec-{uuid.uuid4().hex}"

        def submit(item: T) -> Any:
            return client.submit(_run, job, item, pure=False)

        try:
            client.register_plugin(_Job(work), name=job)
            ahead = 4 * max(1, sum(client.nthreads().values()))
            yield from in_order(submit, items, ahead)
        except (FacerecError, GeneratorExit, KeyboardInterrupt):
            raise
        except BaseException as error:  # a lost scheduler cancels, which is no Exception
            raise ClusterError(
                f"the cluster at {self._address} failed ({type(error).__name__}: {error}); check "
                "that it is up, and that its workers have this version of facerec"
            ) from None
        finally:
            if client.status == "running":
                client.unregister_worker_plugin(job)  # the model holds faces

    def close(self) -> None:
        self._client.close()
