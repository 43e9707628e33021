"""Maps a large survey on a Slurm cluster:  python workflows/slurm.py IMAGERY LIDAR OUT.gpkg --queue NAME

Needs dask-jobqueue, and one file system and Python environment that every node sees. If the run is cut short,
the same command carries on from where it stopped.
"""

import argparse

from dask_jobqueue import SLURMCluster

import hedgemap

CORES_PER_JOB, GB_PER_CORE = 16, 2

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("imagery", "lidar", "output"):
        parser.add_argument(name)
    parser.add_argument("--queue", required=True)
    parser.add_argument("--jobs", type=int, default=8)
    parser.add_argument("--interface", help="the network that the nodes share, e.g. ib0")
    asked = parser.parse_args()

    with (
        SLURMCluster(
            queue=asked.queue,
            cores=CORES_PER_JOB,
            processes=CORES_PER_JOB,
            memory=f"{CORES_PER_JOB * GB_PER_CORE} GB",
            walltime="12:00:00",
            interface=asked.interface,
            # Anyone who can reach a Dask scheduler can run code through it, so it asks for temporary certificates.
            security=True,
            scheduler_options={"dashboard_address": "127.0.0.1:0"},
            job_script_prologue=[
                "export DASK_DISTRIBUTED__NANNY__PRE_SPAWN_ENVIRON__MALLOC_TRIM_THRESHOLD_=2147483648"
            ],
        ) as cluster,
        cluster.get_client() as client,
    ):
        cluster.scale(jobs=asked.jobs)
        survey = hedgemap.Survey(imagery=asked.imagery, lidar=asked.lidar)
        print(hedgemap.map(survey, asked.output, hedgemap.Options(scheduler=client)).by_class)
