"""Runs a stage's tasks, here or on Dask. Each leaves a folder named after its inputs, and is never run twice."""

import hashlib
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any, Protocol, TypeVar
from uuid import uuid4

from dask.system import CPU_COUNT

from hedgemap import __version__
from hedgemap.errors import HedgemapError, InputError
from hedgemap.options import Options

if TYPE_CHECKING:
    from hedgemap.pipeline.cluster import Cluster

T = TypeVar("T")
_QUEUED_PER_WORKER = 3
_WORTH_A_CLUSTER_S = 5


class Task(Protocol):
    """A frozen dataclass whose `repr` says all that its result depends on."""

    def run(self, folder: Path) -> None: ...


class Engine(ExitStack):
    def __init__(self, folder: Path, options: Options) -> None:
        super().__init__()
        if options.workers is not None and options.workers < 1:
            raise InputError(f"--workers is {options.workers}. Give 1 or more.")
        self.folder = folder
        self.options = options
        self._distributed = bool(options.workers or options.scheduler)
        self._cluster: Cluster | None = None

    def expect(self, cpu_seconds: float) -> None:
        """Say how much work is coming. Workers take seconds to start, so a small job is done without them."""
        self._distributed |= cpu_seconds > _WORTH_A_CLUSTER_S and CPU_COUNT > 1

    def report(self, stage: str, done: int, total: int) -> None:
        if self.options.progress:
            self.options.progress(stage, done, total)

    def run(self, stage: str, tasks: Iterable[Task], total: int, threads: bool = False) -> list[Path]:
        """Each task's folder, in order. Tasks are made as they are needed, so a country's never sit in memory.

        `threads` says that the tasks are all array work, which threads can share when there is no cluster.
        """
        results: list[Path] = []
        done = 0

        def advance() -> None:
            nonlocal done
            self.report(stage, done := done + 1, total)

        def unfinished() -> Iterator[tuple[Task, Path]]:
            for task in tasks:
                digest = hashlib.sha256(f"{__version__} {task!r}".encode(errors="replace")).hexdigest()[:24]
                results.append(self.folder / f"{type(task).__name__}-{digest}")
                if results[-1].exists():
                    advance()
                else:
                    yield task, results[-1]

        self.report(stage, 0, total)
        if self._distributed:
            self._run_on_cluster(unfinished(), advance)
        elif threads:
            for _ in in_threads(lambda job: _perform(*job), unfinished()):
                advance()
        else:
            for task, result in unfinished():
                _perform(task, result)
                advance()
        return results

    def _run_on_cluster(self, work: Iterator[tuple[Task, Path]], advance: Callable[[], None]) -> None:
        from distributed import KilledWorker

        from hedgemap.pipeline.cluster import Cluster

        if self._cluster is None:
            self._cluster = Cluster(self, self.options.scheduler, self.options.workers or CPU_COUNT, self.folder)
        cluster = self._cluster
        running: set[Any] = set()
        ended: SimpleQueue[Any] = SimpleQueue()
        try:
            while True:
                for task, result in islice(work, max(_QUEUED_PER_WORKER * cluster.capacity() - len(running), 0)):
                    running.add(future := cluster.client.submit(_Job(task, result), key=f"{result.name}-{uuid4().hex}"))
                    future.add_done_callback(ended.put)
                if not running:
                    return
                with suppress(Empty):
                    running.remove(future := ended.get(timeout=1))
                    future.result()
                    advance()
                cluster.replace_dead_workers()
        except KilledWorker:
            raise HedgemapError("Workers keep dying on one tile. If memory is short, lower --workers.") from None
        finally:
            cluster.client.cancel(list(running))


def in_threads(work: Callable[[T], None], items: Iterable[T]) -> Iterator[None]:
    """Yields as each item is done, in order. After a failure, no more are begun."""
    pool = ThreadPoolExecutor(CPU_COUNT)
    try:
        yield from pool.map(work, items)
    finally:
        pool.shutdown(cancel_futures=True)


class _Job:
    """Keeps a task opaque to Dask, which would otherwise search it for futures."""

    def __init__(self, task: Task, result: Path) -> None:
        self.task, self.result = task, result

    def __call__(self) -> None:
        _perform(self.task, self.result)


def _perform(task: Task, result: Path) -> None:
    if not result.parent.is_dir():
        raise HedgemapError(f"A worker cannot see {result.parent}. Put the output on a disk that every worker shares.")
    partial = Path(tempfile.mkdtemp(".partial", dir=result.parent))
    task.run(partial)
    # A worker that was given up for dead may have finished the task after all.
    if not result.exists():
        partial.rename(result)
