"""A task that workers can import."""

import os
import time
from dataclasses import dataclass

import numpy as np

from hedgemap.model.devices import WORKER_GPU


@dataclass(frozen=True)
class NoteGpu:
    number: int

    def run(self, result):
        time.sleep(0.2)
        result.write_arrays("seat", device=np.array(os.environ.get(WORKER_GPU, "none")))
