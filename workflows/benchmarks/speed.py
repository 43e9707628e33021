"""Times hedgemap stage by stage, beside the tools that users would otherwise run.

    python workflows/benchmarks/speed.py DATA FOLDER map --km 4 [--geoai PYTHON]
    python workflows/benchmarks/speed.py DATA FOLDER points
    python workflows/benchmarks/speed.py DATA FOLDER vectorise [--script]
    python workflows/benchmarks/speed.py DATA FOLDER lattice --km 20
    python workflows/benchmarks/speed.py DATA FOLDER lidar --km 3 [--peers BIN]

Inputs are made in FOLDER once. Every time is of a whole new process, from files to files. The peers are installed
apart: PYTHON has geoai-py, and BIN has pdal, and may have Rscript with lidR.
"""

import argparse
import json
import os
import pickle
import subprocess
import sys
import time
from pathlib import Path

from measure import measure

PEERS = Path(__file__).with_name("peers")


def run_hedgemap(job: Path) -> None:
    """In the timed process: run one command, and print when each stage ended."""
    started = time.monotonic()
    import hedgemap

    command, inputs, output, workers = pickle.loads(job.read_bytes())
    ended: dict[str, float] = {}

    def note(stage: str, done: int, total: int) -> None:
        ended.setdefault("Starting", time.monotonic() - started)
        ended[stage] = time.monotonic() - started

    result = getattr(hedgemap, command)(
        inputs, output, hedgemap.Options(overwrite=True, workers=workers, progress=note)
    )
    hedgerow_km = 0 if command == "lidar" else result.by_class.query("layer == 'hedgerows'").length_m.sum() / 1000
    print(json.dumps([ended, hedgerow_km]))


def time_hedgemap(command: str, inputs: object, output: Path, km2: float, workers: int | None) -> float:
    job = output.with_suffix(".job")
    job.write_bytes(pickle.dumps((command, inputs, output, workers)))
    usage = measure([sys.executable, __file__, job])
    ended, hedgerow_km = json.loads(usage.output)
    print(f"hedgemap {command}, {km2:.1f} km², {hedgerow_km / km2:.1f} km of hedgerow per km²")
    before = 0.0
    for stage, seconds in ended.items():
        print(f"  {stage:20}{seconds - before:7.1f} s {(seconds - before) / km2:6.2f} s/km²")
        before = seconds
    print(f"  {'In all':20}{usage} {usage.seconds / km2:6.2f} s/km²")
    return usage.seconds


def time_peer(name: str, command: list[object], our_seconds: float) -> None:
    usage = measure(command)
    print(f"{name:22}{usage}, {usage.seconds / our_seconds:.1f} times as long")


def has_lidr(rscript: Path) -> bool:
    return rscript.exists() and not subprocess.run([rscript, "-e", "library(lidR)"], capture_output=True).returncode


def main() -> None:
    import scenes

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("job", choices=["map", "points", "vectorise", "lattice", "lidar"])
    parser.add_argument("--km", type=int, default=2, help="the side of the scene; for lidar, in copies of Woodford")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--geoai", type=Path)
    parser.add_argument("--script", action="store_true")
    parser.add_argument("--peers", type=Path)
    asked = parser.parse_args()
    data, side, workers, folder = asked.data, asked.km, asked.workers, asked.folder / f"{asked.job}{asked.km}"

    if asked.job == "map":
        ours = time_hedgemap("map", scenes.woodford_survey(data, folder, side), folder / "out.gpkg", side**2, workers)
        if asked.geoai:
            # geoai holds its scene in memory, so it is given one tile, and its start-up is left out.
            usage = measure([asked.geoai, PEERS / "geoai_segment.py", folder / "rgb/0_0.tif", folder])
            seconds = float(usage.output.split()[-1])
            print(f"geoai: {seconds:.1f} s/km², {usage.peak_mb:.0f} MB, {seconds * side**2 / ours:.1f} times as long")
    elif asked.job == "points":
        folder.mkdir(parents=True, exist_ok=True)
        time_hedgemap("map", scenes.Survey(lidar=data / "lothian/train/laz"), folder / "out.gpkg", 15, workers)
    elif asked.job == "vectorise":
        masks = scenes.nispen_canopy(data, folder)
        ours = time_hedgemap("vectorise", masks, folder / "out.gpkg", 9, workers)
        if asked.script:
            time_peer("GIS script", [sys.executable, PEERS / "polygons.py", masks.woody, folder / "peer.gpkg"], ours)
    elif asked.job == "lattice":
        time_hedgemap("vectorise", scenes.hedge_lattice(folder, side), folder / "out.gpkg", side**2, workers)
    else:
        points = scenes.woodford_points(data, folder / "points", side)
        ours = time_hedgemap("lidar", points, folder / "out", 1.486 * side**2, workers)
        if asked.peers:
            os.environ["PROJ_DATA"] = str(asked.peers.parent / "share/proj")
            time_peer(
                "PDAL", [sys.executable, PEERS / "pdal_rasters.py", asked.peers / "pdal", points, folder / "pdal"], ours
            )
            if has_lidr(rscript := asked.peers / "Rscript"):
                time_peer("lidR", [rscript, PEERS / "lidr_rasters.R", points, folder / "lidr"], ours)
            else:
                print(f"lidR is not in {asked.peers}, and was skipped.")


if __name__ == "__main__":
    run_hedgemap(Path(sys.argv[1])) if sys.argv[1].endswith(".job") else main()
