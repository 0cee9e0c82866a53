"""Run one function over many items on every core, in order and in flat memory.

Workers are threads. Decoding, the networks and BLAS all release the interpreter lock, so threads
scale as processes would, share one model, start at once and cannot be left behind.
"""

import os
import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from typing import Any, Generic, TypeVar

from ..inputs.images import Source

T = TypeVar("T")
R = TypeVar("R")

Progress = Callable[[Iterable[Any], str, int | None], Iterable[Any]]
"""Wraps the results of a long step, given its title and their number, to show how far it is."""


def no_progress(results: Iterable[T], title: str, total: int | None) -> Iterable[T]:
    return results


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    source = iter(items)
    while batch := list(islice(source, size)):
        yield batch


class Workers:
    """The cores of this machine."""

    def __init__(self, jobs: int | None = None, progress: Progress = no_progress) -> None:
        self.jobs = jobs or usable_cores()
        self.progress = progress

    def map(self, work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """Work on this machine, whatever else is available."""
        pool = ThreadPoolExecutor(self.jobs)
        try:
            yield from in_order(lambda item: pool.submit(work, item), items, 4 * self.jobs)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def spread(self, work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """Work that may leave this machine, so all that it touches can be pickled."""
        return self.map(work, items)

    def sendable(self, source: Source) -> Source:
        """The input in a form that `spread` can take."""
        return source

    def close(self) -> None:
        """There is nothing to give back here."""


def in_order(submit: Callable[[T], Any], items: Iterable[T], ahead: int) -> Iterator[Any]:
    """Yield each result once it is ready, even while `items` waits for more input."""
    pending: queue.SimpleQueue[Any] = queue.SimpleQueue()
    room = threading.Semaphore(ahead)
    stopped = threading.Event()

    def feed() -> None:
        try:
            for item in items:
                room.acquire()
                if stopped.is_set():
                    return
                pending.put(submit(item))
            pending.put(None)
        except BaseException as error:
            failure: Future[None] = Future()
            failure.set_exception(error)
            pending.put(failure)

    threading.Thread(target=feed, daemon=True).start()
    try:
        while (future := pending.get()) is not None:
            yield future.result()
            room.release()
    finally:
        stopped.set()
        room.release()


class InstancePool(Generic[T]):
    """Instances of something that serves one thread at a time, made only when all are busy."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._idle: list[Future[T]] = []

    def warm_up(self) -> None:
        """Start making the first instance while the caller does something else."""
        if not self._idle:
            self._idle.append(ThreadPoolExecutor(1).submit(self._make))

    @contextmanager
    def borrow(self) -> Iterator[T]:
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
