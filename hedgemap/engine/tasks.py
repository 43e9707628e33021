"""Runs a stage's tasks, here or on Dask. Each leaves a result named after its inputs, and is never run twice."""

from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import cached_property
from itertools import count
from operator import call
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from dask.system import CPU_COUNT
from threadpoolctl import threadpool_limits

from hedgemap.engine.store import Result, Store
from hedgemap.errors import InputError, parameter
from hedgemap.options import Options
from hedgemap.paths import Location

if TYPE_CHECKING:
    from hedgemap.engine.cluster import Cluster

_CLUSTER_START_S = 2.0
_SERIAL_SHARE = 0.15
"""How much of a task is Python's own work, which threads cannot share."""
_MOST_LARGE_THREADS = 4
"""Each needs nearly as much memory as a worker."""
_WORKER_BYTES = 1.4e9


class Task(Protocol):
    """A frozen dataclass whose `repr` says all that its result depends on."""

    def run(self, result: Result) -> None: ...


class Engine(ExitStack):
    def __init__(self, folder: Path, options: Options, shared: Location | None = None) -> None:
        super().__init__()
        if options.workers is not None and options.workers < 1:
            raise InputError(f"{parameter('workers')} is {options.workers}. Give 1 or more.")
        self.folder = folder
        """For this machine's own scratch files. Tasks' results go in the store."""
        self.store = Store(shared or folder)
        self.options = options
        self._distributed = bool(options.workers or options.scheduler)
        self._gpu_seats: Callable[[], list[int]] = list
        self._may_use_threads = False

    def allow_threads(self, allowed: bool) -> None:
        self._may_use_threads = allowed

    def expect(self, cpu_seconds: float, threads: bool = False) -> None:
        """Say how much work is coming, and whether threads can share it. Workers start only if they will pay."""
        shared_by_threads = threads and self._may_use_threads
        saved_s = cpu_seconds * (_SERIAL_SHARE if shared_by_threads else 1) * (1 - 1 / CPU_COUNT)
        self._distributed |= saved_s > _CLUSTER_START_S

    def share_gpus(self, seats: Callable[[], list[int]]) -> None:
        """`seats` gives the number of a CUDA device for each worker on this machine that may use one."""
        self._gpu_seats = seats

    def report(self, stage: str, done: int, total: int) -> None:
        if self.options.progress:
            self.options.progress(stage, done, total)

    def run(
        self,
        stage: str,
        tasks: Iterable[Task],
        total: int,
        threads: bool = False,
        on_gpu: bool = False,
        large: bool = False,
    ) -> list[Result]:
        """Each task's result, in order. Tasks are made as they are needed, so a country's never sit in memory.

        `threads` says that threads may share the tasks when there is no cluster, and `on_gpu` that they run a network.
        Those, and `large` ones, need much memory.
        """
        results: list[Result] = []
        finished = count(1)

        def unfinished() -> Iterator[_Work]:
            for task in tasks:
                results.append(self.store.result_of(task))
                if self.store.holds(results[-1]):
                    self.report(stage, next(finished), total)
                else:
                    yield _Work(task, self.store, results[-1])

        self.report(stage, 0, total)
        if self._distributed:
            ends = self._cluster.run(unfinished(), on_gpu)
        else:
            most = min(CPU_COUNT, _MOST_LARGE_THREADS) if on_gpu or large else CPU_COUNT
            ends = _run_here(unfinished(), most if threads and self._may_use_threads else 1)
        with closing(ends):
            for _ in ends:
                self.report(stage, next(finished), total)
        return results

    @cached_property
    def _cluster(self) -> Cluster:
        from hedgemap.engine.cluster import Cluster  # slow to import

        workers, seats = self.options.workers or default_workers(), [] if self.options.scheduler else self._gpu_seats()
        return Cluster(self, self.options.scheduler, workers, self.folder, seats)


def default_workers() -> int:
    """One for each core, as far as the memory of the machine, or of its container, goes."""
    from distributed.system import memory_limit  # slow to import

    return max(min(CPU_COUNT, int(memory_limit() / _WORKER_BYTES) - 1), 1)


def in_threads[T](work: Callable[[T], None], items: Iterable[T], threads: int = CPU_COUNT) -> Iterator[None]:
    """Yields as each item is done, in order. After a failure, no more are begun."""
    pool = ThreadPoolExecutor(threads)
    try:
        yield from pool.map(work, items)
    finally:
        pool.shutdown(cancel_futures=True)


class _Work:
    """A task and its result. As a plain object it is opaque to Dask, which would otherwise search it for futures."""

    def __init__(self, task: Task, store: Store, result: Result) -> None:
        self.task = task
        self.store = store
        self.result = result

    def __call__(self) -> None:
        with self.store.writing(self.result) as draft:
            self.task.run(draft)


def _run_here(work: Iterable[_Work], threads: int) -> Generator[None]:
    # Idle BLAS threads spin, and take the cores from the tasks.
    with threadpool_limits(1, "blas"):
        yield from in_threads(call, work, threads) if threads > 1 else map(call, work)
