"""Run one function over many items on every core, in order and in bounded memory.

The workers are threads, so they share one model, start at once and cannot be left behind. Decoding,
the networks and BLAS release the interpreter lock. Code that runs for each face should therefore
spend its time in those, and little in Python.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from typing import Any

from ..inputs.sources import Source

type Progress = Callable[[Iterable[Any], str, int | None], Iterable[Any]]
"""Shows the progress of a long step. It wraps the results, given a title and their number."""


def no_progress[T](results: Iterable[T], title: str, total: int | None) -> Iterable[T]:
    """Pass the results on without showing anything."""
    return results


def batched[T](items: Iterable[T], size: int) -> Iterator[list[T]]:
    """Yield the items in lists of `size`, of which the last may be shorter."""
    source = iter(items)
    while batch := list(islice(source, size)):
        yield batch


class Workers:
    """Runs work on the cores of this machine.

    `jobs` is the number of threads, by default one for each core. `progress` sees each long step.
    """

    def __init__(self, jobs: int | None = None, progress: Progress = no_progress) -> None:
        self.jobs = jobs or os.process_cpu_count() or 1
        self.progress = progress

    def map[T, R](self, work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """Yield the result of `work` for each item, in order. It always runs on this machine."""
        pool = ThreadPoolExecutor(self.jobs)
        try:
            yield from in_order(lambda item: pool.submit(work, item), items, 4 * self.jobs)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def spread[T, R](self, work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """Do as `map` does, but on a cluster if there is one. The arguments must be picklable."""
        return self.map(work, items)

    def sendable(self, source: Source) -> Source:
        """Return an input in a form that can be passed to `spread`."""
        return source

    def close(self) -> None:
        """Disconnect from the cluster, if there is one."""


def in_order[T](submit: Callable[[T], Any], items: Iterable[T], ahead: int) -> Iterator[Any]:
    """Submit each item, and yield the results in order, with at most `ahead` outstanding.

    `items` is read on the caller's thread. If that fails, the earlier results are yielded first.
    """
    pending: deque[Any] = deque()
    source = iter(items)
    while True:
        try:
            pending.append(submit(next(source)))
        except Exception as error:
            yield from (future.result() for future in pending)
            if isinstance(error, StopIteration):
                return
            raise
        while pending and (len(pending) >= ahead or pending[0].done()):
            yield pending.popleft().result()


class InstancePool[T]:
    """Lends instances to threads. It calls `make` for a new one only when all others are busy."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._idle: list[Future[T]] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return InstancePool, (self._make,)  # Another machine makes its own instances.

    def warm_up(self) -> None:
        """Start making the first instance while the caller does something else."""
        if not self._idle:
            self._idle.append(ThreadPoolExecutor(1).submit(self._make))

    @contextmanager
    def borrow(self) -> Iterator[T]:
        """Lend an instance for the length of a `with` block."""
        try:
            idle = self._idle.pop()
        except IndexError:
            idle = Future()
            idle.set_result(self._make())
        instance = idle.result()
        try:
            yield instance
        finally:
            self._idle.append(idle)
