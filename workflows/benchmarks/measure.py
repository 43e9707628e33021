"""Times a command, and watches the memory of every process that it starts."""

import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import psutil


@dataclass(frozen=True)
class Usage:
    seconds: float
    peak_mb: float
    """The resident memory of the largest process."""
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:7.1f} s {self.peak_mb:6.0f} MB"


def measure(command: Sequence[object]) -> Usage:
    started, peak = time.monotonic(), 0
    with psutil.Popen([str(word) for word in command], stdout=subprocess.PIPE, text=True) as process:
        while True:
            with suppress(psutil.Error):
                peak = max(peak, *(one.memory_info().rss for one in (process, *process.children(recursive=True))))
            with suppress(subprocess.TimeoutExpired):
                output, _ = process.communicate(timeout=0.1)
                break
    if process.returncode:
        raise SystemExit(f"{command[0]} failed")
    return Usage(time.monotonic() - started, peak / 2**20, output)
