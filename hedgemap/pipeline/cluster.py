"""A Dask cluster: the user's own, or one on this machine that listens on loopback only."""

import logging
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import dask
from distributed import Client, LocalCluster

from hedgemap.errors import HedgemapError, InputError

_LOOPBACK = "127.0.0.1"
_CONNECT_S = 15
_RESTARTS_PER_WORKER = 3
_WORKER_ENVIRONMENT = {
    **dict.fromkeys(
        ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"),
        "1",
    ),
    # Reusing freed arrays is much faster than asking the system for new ones.
    "MALLOC_MMAP_THRESHOLD_": str(2**30),
    "MALLOC_TRIM_THRESHOLD_": str(2**31),
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
}


class Cluster:
    """Local workers are programs of their own, so a user's script needs no `__main__` guard."""

    def __init__(self, stack: ExitStack, scheduler: str | Client | None, workers: int, folder: Path) -> None:
        self._processes: list[subprocess.Popen[bytes]] = []
        self._log = folder / "workers.log"
        self._restarts = workers * _RESTARTS_PER_WORKER
        if isinstance(scheduler, Client):
            self.client = scheduler
            return
        if scheduler:
            try:
                self.client = stack.enter_context(Client(scheduler, timeout=_CONNECT_S, set_as_default=False))
            except (OSError, ValueError):
                raise InputError(f"No Dask scheduler answers at {scheduler}. Check --scheduler.") from None
            return
        stack.enter_context(dask.config.set({"distributed.worker.profile.enabled": False}))
        cluster = LocalCluster(
            n_workers=0,
            host=_LOOPBACK,
            scheduler_port=0,
            dashboard_address=f"{_LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        )
        self.client = stack.enter_context(Client(stack.enter_context(cluster), set_as_default=False))
        stack.callback(self._stop)
        self._processes = [self._start_worker() for _ in range(workers)]

    def capacity(self) -> int:
        return len(self._processes) or max(sum(self.client.nthreads().values()), 1)

    def replace_dead_workers(self) -> None:
        for number, process in enumerate(self._processes):
            if process.poll() is not None:
                self._restarts -= 1
                if self._restarts < 0:
                    raise HedgemapError(f"Workers keep dying; see {self._log}. If memory is short, lower --workers.")
                self._processes[number] = self._start_worker()

    def _start_worker(self) -> subprocess.Popen[bytes]:
        options = f"--nthreads 1 --no-nanny --no-dashboard --memory-limit 0 --death-timeout 60 --host {_LOOPBACK}"
        command = [sys.executable, "-P", "-m", "distributed.cli.dask_worker", self.client.scheduler.address]
        command += [*options.split(), "--dashboard-address", f"{_LOOPBACK}:0"]
        # Its own session keeps Ctrl-C from it. It ends by itself if the scheduler does.
        with self._log.open("ab") as log:
            environment = os.environ | _WORKER_ENVIRONMENT
            return subprocess.Popen(command, env=environment, stdout=log, stderr=log, start_new_session=True)

    def _stop(self) -> None:
        for process in self._processes:
            process.kill()
            process.wait()
