"""Reads randomly damaged files, under caps on time and memory:  python damaging.py KIND TRIALS FOLDER

It prints each seed before its trial, and fails on anything but success or a `HedgemapError`.
"""

import resource
import signal
import struct
import sys
from pathlib import Path

import numpy as np

import hedgemap
from hedgemap.model.card import BUNDLED_MODEL, Network
from hedgemap.settings import load_settings
from points import farm, write_points

MOST_BYTES, MOST_CPU_S = 4 * 2**30, 30
SETTINGS = (
    b'definition = "default"\n[shape]\nglade_m2 = 50.5\n[cleanup]\nmethod = "majority"\n[lidar]\nresolution_m = 2\n'
)


def damaged(stored, rng, start, stop, alphabet):
    stored = bytearray(stored)
    for _ in range(rng.integers(1, 4)):
        stored[rng.integers(start, stop)] = alphabet[rng.integers(len(alphabet))]
    return stored[: rng.integers(len(stored))] if rng.random() < 0.1 else stored


def points(folder, rng):
    version, point_format = [("1.2", 1), ("1.4", 6)][rng.integers(2)]
    path = folder / ["a.las", "a.laz"][rng.integers(2)]
    cloud = (values[:300] for values in farm(density=1))
    stored = write_points(path, *cloud, version=version, point_format=point_format).read_bytes()
    (points_at,) = struct.unpack_from("<I", stored, 96)
    start, stop = [(94, 260), (0, points_at), (points_at - 60, points_at + 8)][rng.integers(3)]
    path.write_bytes(damaged(stored, rng, start, stop, range(256)))
    hedgemap.lidar(path, folder / "out", hedgemap.Options(overwrite=True))


def model(folder, rng):
    from hedgemap.model.checkpoint import load_checkpoint
    from hedgemap.model.cpu_runner import CpuRunner

    stored = BUNDLED_MODEL.read_bytes()
    start = [0, stored.index(b"architecture")][rng.integers(2)]
    (folder / "a.safetensors").write_bytes(damaged(stored, rng, start, start + 300, b'0123456789-.,"x'))
    CpuRunner(folder / "a.safetensors", Network.cover)
    load_checkpoint(folder / "a.safetensors")


def settings(folder, rng):
    (folder / "a.toml").write_bytes(damaged(SETTINGS, rng, 0, len(SETTINGS), b'09-.e"[]{}=\n #\xff\0'))
    load_settings(folder / "a.toml")


if __name__ == "__main__":
    trial = {"points": points, "model": model, "settings": settings}[sys.argv[1]]
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    for seed in range(int(sys.argv[2])):
        sys.stdout.write(f"\n{seed} ")
        sys.stdout.flush()
        signal.setitimer(signal.ITIMER_PROF, MOST_CPU_S)
        try:
            trial(Path(sys.argv[3]), np.random.default_rng(seed))
        except hedgemap.HedgemapError as error:
            if "not enough memory" in str(error):
                raise
            sys.stdout.write("refused")
