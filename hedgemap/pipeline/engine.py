"""Runs a stage's tasks, here or on Dask. Each leaves a folder named after its inputs, and is never run twice."""

import hashlib
import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import cached_property
from itertools import count
from operator import call
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TypeVar

from dask.system import CPU_COUNT

from hedgemap import __version__
from hedgemap.errors import HedgemapError, InputError
from hedgemap.options import Options

if TYPE_CHECKING:
    from hedgemap.pipeline.cluster import Cluster

T = TypeVar("T")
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
        finished = count(1)

        def unfinished() -> Iterator[_Work]:
            for task in tasks:
                digest = hashlib.sha256(f"{__version__} {task!r}".encode(errors="replace")).hexdigest()[:24]
                results.append(self.folder / f"{type(task).__name__}-{digest}")
                if results[-1].exists():
                    self.report(stage, next(finished), total)
                else:
                    yield _Work(task, results[-1])

        self.report(stage, 0, total)
        ends = self._cluster.run(unfinished()) if self._distributed else _run_here(unfinished(), threads)
        with closing(ends):
            for _ in ends:
                self.report(stage, next(finished), total)
        return results

    @cached_property
    def _cluster(self) -> "Cluster":
        from hedgemap.pipeline.cluster import Cluster  # slow to import

        return Cluster(self, self.options.scheduler, self.options.workers or CPU_COUNT, self.folder)


def in_threads(work: Callable[[T], None], items: Iterable[T]) -> Iterator[None]:
    """Yields as each item is done, in order. After a failure, no more are begun."""
    pool = ThreadPoolExecutor(CPU_COUNT)
    try:
        yield from pool.map(work, items)
    finally:
        pool.shutdown(cancel_futures=True)


class _Work:
    """A task and its folder. As a plain object it is opaque to Dask, which would otherwise search it for futures."""

    def __init__(self, task: Task, result: Path) -> None:
        self.task, self.result = task, result

    def __call__(self) -> None:
        folder = self.result.parent
        if not folder.is_dir():
            raise HedgemapError(f"A worker cannot see {folder}. Put the output on a disk that every worker shares.")
        partial = Path(tempfile.mkdtemp(".partial", dir=folder))
        self.task.run(partial)
        # A worker that was given up for dead may have finished the task after all.
        if not self.result.exists():
            partial.rename(self.result)


def _run_here(work: Iterable[_Work], threads: bool) -> Generator[None]:
    yield from in_threads(call, work) if threads else map(call, work)
