"""Outputs appear whole or not at all, and interrupted work is carried on."""

import errno
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster, Security

import hedgemap
from drawing import CORNER, assert_same, burn, disc, layers, place, posed, rectangle, vectorise, write
from hedgemap import HedgemapError, Masks, Options
from hedgemap.engine.cluster import Cluster
from hedgemap.mapping import tracing, writing


@pytest.fixture
def masks(tmp_path):
    return Masks(woody=write(tmp_path / "in/woody.tif", *burn([posed(rectangle(150, 3), 20, CORNER)])))


@pytest.fixture
def drawn(monkeypatch):
    """The squares that are drawn in this process, as they are."""
    seen, run = [], tracing.DrawSquare.run
    monkeypatch.setattr(tracing.DrawSquare, "run", lambda task, folder: (seen.append(task.square), run(task, folder)))
    return seen


def interrupt_at(stage, done):
    def progress(*now):
        if now[:2] == (stage, done):
            raise KeyboardInterrupt

    return Options(progress=progress)


def test_an_existing_file_is_replaced_only_when_asked(tmp_path, masks, drawn):
    output = tmp_path / "out.gpkg"
    output.write_text("precious")
    with pytest.raises(HedgemapError, match="`overwrite`"):
        hedgemap.vectorise(masks, output)
    (tmp_path / "out.gpkg-wal").touch()
    with pytest.raises(HedgemapError, match="open in another program"):
        hedgemap.vectorise(masks, output, Options(overwrite=True))
    (tmp_path / "out.gpkg-wal").unlink()
    with pytest.raises(HedgemapError, match="one of this run's inputs"):
        hedgemap.vectorise(masks, output, Options(overwrite=True, aoi=output))
    assert (output.read_text(), drawn) == ("precious", [])
    hedgemap.vectorise(masks, output, Options(overwrite=True))
    assert len(layers(output)["woody"]) == 1


@pytest.mark.parametrize("output", ["absent/out.gpkg", "in/woody.tif/out.gpkg", "out.shp"])
def test_an_unwritable_output_is_refused_before_any_work(tmp_path, masks, drawn, output):
    with pytest.raises(HedgemapError, match=r"Cannot write|\.gpkg"):
        hedgemap.vectorise(masks, tmp_path / output)
    assert drawn == []
    assert os.listdir(tmp_path) == ["in"]  # noqa: PTH208


@pytest.mark.parametrize(("stage", "done"), [("Tracing", 2), ("Writing", 3)])
def test_an_interrupted_run_leaves_no_output_and_is_carried_on(tmp_path, masks, drawn, stage, done):
    output = tmp_path / "out.gpkg"
    with pytest.raises(KeyboardInterrupt):
        hedgemap.vectorise(masks, output, interrupt_at(stage, done))
    assert not output.exists()
    hedgemap.vectorise(masks, output)
    assert len(drawn) == 4
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "out.gpkg"]
    assert_same(layers(output), vectorise(tmp_path, masks))


def test_a_full_disk_is_named_and_the_work_is_kept(tmp_path, masks, drawn, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(writing, "write_geopackage", full)
        with pytest.raises(HedgemapError, match="is full"):
            hedgemap.vectorise(masks, tmp_path / "out.gpkg")
    hedgemap.vectorise(masks, tmp_path / "out.gpkg")
    assert len(drawn) == 4


@pytest.mark.parametrize("change", ["input", "settings"])
def test_stale_work_is_never_reused(tmp_path, masks, change):
    output, settings = tmp_path / "out.gpkg", tmp_path / "settings.toml"
    with pytest.raises(KeyboardInterrupt):
        hedgemap.vectorise(masks, output, interrupt_at("Stitching", 4))
    settings.write_text("[shape]\nlinear_compactness = 0.01" if change == "settings" else "")
    if change == "input":
        write(masks.woody, *burn([disc(*CORNER, 5)], bounds=posed(rectangle(150, 3), 20, CORNER).bounds))
    hedgemap.vectorise(masks, output, Options(settings=settings))
    assert layers(output)["woody"]["class"].tolist() == ["woody_patch"]


def test_two_runs_cannot_share_an_output(tmp_path, masks):
    def second_run(stage, done, total):
        if done == total == 4:
            with pytest.raises(HedgemapError, match="Another run"):
                hedgemap.vectorise(masks, tmp_path / "out.gpkg")
            refused.append(stage)

    refused = []
    hedgemap.vectorise(masks, tmp_path / "out.gpkg", Options(progress=second_run))
    assert refused


@pytest.fixture
def lattice(tmp_path):
    rows, columns = np.indices((2100, 2100), sparse=True)
    return write(
        tmp_path / "in/lattice.tif", ((rows % 170 < 3) | (columns % 230 < 3)).astype("u1"), place(*(CORNER + 450), 1)
    )


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_killing_a_worker_and_then_the_client_loses_nothing(tmp_path, lattice):
    output = tmp_path / "out.gpkg"
    command = [sys.executable, "-m", "hedgemap", "vectorise", "--woody", lattice, "-o", output, "--workers", "2"]

    def finished():
        assert client.poll() is None
        return len(list(tmp_path.glob(".out.gpkg.work/DrawSquare-*")))

    client = psutil.Popen(command)
    wait_for(finished)
    family = [client, *client.children()]
    listening = {c.laddr.ip for process in family for c in process.net_connections() if c.status == "LISTEN"}
    assert listening == {"127.0.0.1"}
    family[1].send_signal(signal.SIGKILL)
    wait_for(lambda: finished() >= 4)
    family += client.children()
    client.kill()
    wait_for(lambda: all(map(is_gone, family)))
    assert not output.exists()
    subprocess.run(command, check=True)
    assert_same(layers(output), vectorise(tmp_path, lattice))
    assert layers(output)["hedgerows"].network_id.nunique() == 1


def test_an_existing_cluster_gives_the_same_file(tmp_path, masks):
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        assert_same(vectorise(tmp_path, masks, scheduler=cluster.scheduler_address), vectorise(tmp_path, masks))
        with cluster.get_client() as client:
            assert_same(vectorise(tmp_path, masks, scheduler=client), vectorise(tmp_path, masks))


def test_a_runs_own_scheduler_admits_no_other_client(tmp_path):
    with ExitStack() as stack:
        address = Cluster(stack, None, 0, tmp_path).client.scheduler.address
        for scheduler, security in ((address.replace("tls:", "tcp:"), None), (address, Security.temporary())):
            with pytest.raises(OSError):
                Client(scheduler, timeout=0.5, security=security, set_as_default=False)


def test_a_scheduler_that_goes_away_is_named_and_the_work_is_kept(tmp_path, lattice):
    with LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:

        def close(stage, done, total):
            if (stage, done) == ("Tracing", 1):
                cluster.close()

        with pytest.raises(HedgemapError, match="scheduler has gone"):
            vectorise(tmp_path, lattice, scheduler=cluster.scheduler_address, progress=close)
    assert list(tmp_path.glob(".*.work/DrawSquare-*"))


@pytest.mark.parametrize("name", ["!work/out.gpkg", "a;b.gpkg"])
def test_a_path_that_would_be_read_as_another_is_refused(tmp_path, masks, name):
    (tmp_path / "!work").mkdir()
    with pytest.raises(HedgemapError, match="in its path"):
        hedgemap.vectorise(masks, tmp_path / name)


def test_a_script_needs_no_main_guard(tmp_path, masks):
    script = Path(tmp_path, "script.py")
    script.write_text("import hedgemap as h\nh.vectorise(h.Masks(woody='in'), 'out.gpkg', h.Options(workers=2))\n")
    subprocess.run([sys.executable, script], cwd=tmp_path, check=True)
    assert len(layers(tmp_path / "out.gpkg")["woody"]) == 1
