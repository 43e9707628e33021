"""A Dask cluster: the user's own, or one on this machine that listens on loopback and admits only this run."""

import logging
import os
import subprocess
import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path
from queue import Empty, SimpleQueue
from uuid import uuid4

import dask
from distributed import Client, Future, KilledWorker, LocalCluster, Security
from distributed.client import ClosedClientError, FutureCancelledError

from hedgemap.errors import HedgemapError, InputError, parameter
from hedgemap.model.devices import WORKER_GPU

log = logging.getLogger(__name__)
_LOOPBACK = "127.0.0.1"
_GPU = "GPU"
_CONNECT_S = 10
_QUEUED_PER_WORKER = _RESTARTS_PER_WORKER = 3
_SCHEDULER_GONE = "The Dask scheduler has gone. Start it again, and run this again to carry on."
_WORKER_ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"),
    # Reusing freed arrays is much faster than asking the system for new ones.
    "MALLOC_MMAP_THRESHOLD_": str(2**30),
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_TRIM_THRESHOLD_": str(2**31),
}
_COLLECT_SELDOM = "import gc\ngc.set_threshold(100_000)"
"""Each full collection walks every module that has been imported."""
_QUIET = {"worker.profile.enabled": False, "scheduler.http.routes": [], "worker.http.routes": []}


class Cluster:
    """Local workers are programs of their own, so a user's script needs no `__main__` guard."""

    def __init__(
        self,
        stack: ExitStack,
        scheduler: str | Client | None,
        workers: int,
        folder: Path,
        gpu_seats: Sequence[int] = (),
    ) -> None:
        self._gpu_seats = gpu_seats
        self._processes: list[subprocess.Popen[bytes]] = []
        self._is_waiting = False
        self._log = folder / "workers.log"
        self._restarts = workers * _RESTARTS_PER_WORKER
        if isinstance(scheduler, Client):
            self.client = scheduler
            return
        if scheduler:
            try:
                self.client = stack.enter_context(Client(scheduler, timeout=_CONNECT_S, set_as_default=False))
            except OSError, ValueError:
                raise InputError(f"No Dask scheduler answers at {scheduler}. Check {parameter('scheduler')}.") from None
            return
        stack.enter_context(dask.config.set({f"distributed.{key}": value for key, value in _QUIET.items()}))
        # Whoever can reach a scheduler can run code through it, and every user of a machine can reach loopback.
        self._security = Security.temporary()
        cluster = LocalCluster(
            n_workers=0,
            host=_LOOPBACK,
            scheduler_port=0,
            security=self._security,
            dashboard_address=f"{_LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        )
        self.client = stack.enter_context(Client(stack.enter_context(cluster), set_as_default=False))
        stack.callback(self._stop)
        self._processes = [self._start_worker(number) for number in range(workers)]

    def run(self, work: Iterator[Callable[[], None]], on_gpu: bool) -> Generator[None]:
        """Yields as each piece of work ends. Only a few for each worker are taken up at a time."""
        running: set[Future] = set()
        ended: SimpleQueue[Future] = SimpleQueue()
        needs = {_GPU: 1} if on_gpu and self._gpu_seats else None
        try:
            while True:
                for one in islice(work, max(_QUEUED_PER_WORKER * self._capacity() - len(running), 0)):
                    running.add(future := self.client.submit(one, key=f"hedgemap-{uuid4().hex}", resources=needs))
                    future.add_done_callback(ended.put)
                if not running:
                    return
                with suppress(Empty):
                    running.remove(future := ended.get(timeout=1))
                    yield future.result()
                self._replace_dead_workers()
        except KilledWorker:
            raise HedgemapError(
                f"Workers keep dying on one tile. If memory is short, lower {parameter('workers')}."
            ) from None
        except FutureCancelledError, ClosedClientError:
            raise HedgemapError(_SCHEDULER_GONE) from None
        finally:
            if self.client.status == "running":
                self.client.cancel(list(running))

    def _capacity(self) -> int:
        try:
            threads = len(self._processes) or sum(self.client.nthreads().values())
        except OSError:
            raise HedgemapError(_SCHEDULER_GONE) from None
        if not threads and not self._is_waiting:
            log.warning("The Dask scheduler has no workers. Waiting for some to join.")
        self._is_waiting = not threads
        return max(threads, 1)

    def _replace_dead_workers(self) -> None:
        for number, process in enumerate(self._processes):
            if process.poll() is not None:
                self._restarts -= 1
                if self._restarts < 0:
                    raise HedgemapError(
                        f"Workers keep dying; see {self._log}. If memory is short, lower {parameter('workers')}."
                    )
                self._processes[number] = self._start_worker(number)

    def _start_worker(self, number: int) -> subprocess.Popen[bytes]:
        options = f"--nthreads 1 --no-nanny --no-dashboard --memory-limit 0 --death-timeout 60 --host {_LOOPBACK}"
        command = [sys.executable, "-P", "-m", "distributed.cli.dask_worker", self.client.scheduler.address]
        command += [*options.split(), "--dashboard-address", f"{_LOOPBACK}:0", "--preload", _COLLECT_SELDOM]
        keys = self._security.get_tls_config_for_role("worker")
        config = _QUIET | {f"comm.tls.worker.{name}": keys[name] for name in ("key", "cert")}
        config |= {"comm.tls.ca_file": keys["ca_file"], "comm.require_encryption": True}
        environment = os.environ | _WORKER_ENVIRONMENT
        if number < len(self._gpu_seats):
            # Several share each device, so that some read while one runs the network.
            command += ["--resources", f"{_GPU}=1"]
            environment[WORKER_GPU] = str(self._gpu_seats[number])
        environment |= {f"DASK_DISTRIBUTED__{key.upper().replace('.', '__')}": repr(config[key]) for key in config}
        # Its own session keeps Ctrl-C from it. It ends by itself if the scheduler does.
        with self._log.open("ab") as file:
            return subprocess.Popen(command, env=environment, stdout=file, stderr=file, start_new_session=True)

    def _stop(self) -> None:
        for process in self._processes:
            process.kill()
            process.wait()
