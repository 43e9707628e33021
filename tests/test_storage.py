"""Inputs, work and outputs in a real S3 store on loopback."""

import logging
import os
import shutil
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path
from uuid import uuid4

import numpy as np
import pytest
import shapely
from distributed import Client
from typer.testing import CliRunner

import hedgemap
from drawing import CRS, layers, posed, provenance, read, rows_of, sql, write, write_polygons
from hedgemap import HedgemapError, Masks, Options, Survey, buckets
from hedgemap.cli import app
from hedgemap.engine import workspace
from hedgemap.mapping import tracing
from hedgemap.paths import copy_files, located, names_within, on_disk
from hedgemap.sources.catalogue import Catalogue
from inventories import inventory_of, line
from object_store import KEY, LOOPBACK, SECRET, free_ports, running
from points import write_points
from scene import COLUMNS, HEIGHT, MASK, NORTH, PLACE, ROWS, TERRAIN, WEST, checked
from test_file_forms import zipped


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with running(tmp_path_factory.mktemp("store")) as running_store:
        yield running_store


@pytest.fixture
def prefix(store):
    return located(f"s3://maps/{uuid4().hex[:8]}")


def uploaded(path, prefix):
    copy_files(path, prefix / path.name, names_within(path) or [""])
    return prefix / path.name


@contextmanager
def cluster_apart(hidden):
    """A scheduler and two workers. Each has an empty folder of its own where this process has `hidden`."""
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("processes cannot be given mounts of their own here")
    (port,), apart = free_ports(1), ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs none "$0" && cd "$0" && exec "$@"']
    address, quiet = f"tcp://{LOOPBACK}:{port}", f"--host {LOOPBACK} --no-dashboard --dashboard-address {LOOPBACK}:0"
    worker = f"dask_worker {address} --nthreads 1 --no-nanny"
    with ExitStack() as stack:
        processes = []
        for words in (f"dask_scheduler --port {port}", worker, worker):
            command = [*apart, hidden, sys.executable, "-m", *f"distributed.cli.{words} {quiet}".split()]
            processes.append(stack.enter_context(subprocess.Popen(command, env=os.environ | {"TMPDIR": str(hidden)})))
            stack.callback(processes[-1].kill)
        client = stack.enter_context(Client(address, timeout=60, set_as_default=False))
        client.wait_for_workers(2, timeout=60)
        assert not any("store0" in names for names in client.run(os.listdir, str(hidden)).values())
        yield client, processes[1:]


def test_a_cluster_with_no_shared_disk_outlives_a_worker_and_the_store(
    store, prefix, survey, mapped, tmp_path, tmp_path_factory, monkeypatch, capfd
):
    inputs = Survey(**{role: uploaded(getattr(survey, role), prefix) for role in ("imagery", "dsm", "dtm")})
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with cluster_apart(tmp_path_factory.getbasetemp()) as (client, workers):
        mishaps = {"Segmenting": workers[0].kill, "Tracing": lambda: (store.kill(), store.start())}

        def meddle(stage, done, total):
            if done == 1 and stage in mishaps:
                mishaps.pop(stage)()

        totals = hedgemap.map(inputs, prefix / "county", Options(scheduler=client, progress=meddle))
        assert not mishaps and len(client.nthreads()) == 1
        assert rows_of(totals.path) == rows_of(mapped.path)
        assert not [name for name in names_within(prefix) if name.startswith(".")]

        edited = Path(shutil.copy(mapped.path, tmp_path))
        sql(edited, "UPDATE hedgerows SET verdict = 'rejected' WHERE fid = 1")
        there = hedgemap.change(totals.path, edited, tmp_path / "a.gpkg", Options(scheduler=client, work=prefix))
        here = hedgemap.change(mapped.path, edited, tmp_path / "b.gpkg")
        assert there.length_m == pytest.approx(here.length_m) and there.length_m != dict.fromkeys(here.length_m, 0)
        with pytest.raises(HedgemapError, match=r"cannot see.*`work`"):
            hedgemap.change(totals.path, totals.path, tmp_path / "c.gpkg", Options(scheduler=client))
    written = (totals.path / "inventory.json").read_bytes().decode() + "".join(capfd.readouterr())
    assert "does not answer" in written and KEY not in written and SECRET not in written


def test_points_become_rasters_in_the_store(prefix, tmp_path):
    x, y = (np.tile(axis.ravel().astype(float), 2) for axis in (COLUMNS + 0.5, ROWS + 0.5))
    heights, classes = np.append(TERRAIN, TERRAIN + HEIGHT), np.repeat([2, 1], HEIGHT.size)
    write_points(points := tmp_path / "a.laz", WEST + x, NORTH - y, heights, classes)
    result = CliRunner().invoke(app, ["lidar", str(uploaded(points, prefix)), "-o", str(prefix / "rasters")])
    assert f"Wrote {prefix}/rasters/dtm.tif" in result.stdout
    for expected in hedgemap.lidar(points, tmp_path / "rasters"):
        np.testing.assert_array_equal(read(on_disk(prefix / "rasters" / expected.name))[0], read(expected)[0])


@pytest.mark.parametrize("given", ["in", "in/", "in/*/a #1.bil", "i*", "in/tiles/a #1.bil", "a.zip", "in/a.vrt"])
def test_inputs_are_found_as_on_a_disk(prefix, tmp_path, given):
    (tmp_path / "in").mkdir()
    tile = write(tmp_path / "in/tiles/a #1.bil", HEIGHT, PLACE, driver="EHdr")
    write(tmp_path / "in/.hidden/0.tif", HEIGHT + 1, PLACE)
    (tmp_path / "in/a.vrt").write_text(
        f'<VRTDataset rasterXSize="200" rasterYSize="200"><SRS>{CRS}</SRS>'
        f"<GeoTransform>{str(PLACE.to_gdal())[1:-1]}</GeoTransform><VRTRasterBand dataType='Float32' band='1'>"
        "<SimpleSource><SourceFilename relativeToVRT='1'>tiles/a #1.bil</SourceFilename></SimpleSource>"
        "</VRTRasterBand></VRTDataset>"
    )
    uploaded(tmp_path / "in", prefix)
    uploaded(zipped(tmp_path / "a.zip", list(tile.parent.iterdir())), prefix)
    np.testing.assert_allclose(checked(tmp_path, Survey(height=f"{prefix}/{given}"))[0], HEIGHT, atol=0.01)


def test_headers_are_fetched_together_and_no_absent_sidecar_is_asked_for(prefix, tmp_path, monkeypatch):
    for number in range(8):
        write(tmp_path / f"in/52.{number}.tif", HEIGHT[:20, :20], PLACE)
    folder, together, asked = uploaded(tmp_path / "in", prefix), threading.Barrier(8, timeout=20), []
    read_bytes, stamp = buckets.ObjectPath.read_bytes, buckets.ObjectPath.stamp
    monkeypatch.setattr(buckets.ObjectPath, "read_bytes", lambda *given: (together.wait(), read_bytes(*given))[1])
    monkeypatch.setattr(buckets.ObjectPath, "stamp", lambda path: asked.append(path.name) or stamp(path))
    rasters = Catalogue(None, False).rasters(folder, "height", 5)
    assert [one.file.sidecars for one in rasters] == [(f"52.{number}.tif",) for number in range(8)]
    assert set(asked) == {f"52.{number}.tif" for number in range(8)}


def test_a_stopped_run_carries_on_and_two_cannot_share_an_output(prefix, tmp_path, monkeypatch):
    masks, output = Masks(woody=uploaded(write(tmp_path / "a.tif", MASK, PLACE), prefix)), prefix / "a[1].gpkg"
    monkeypatch.setattr(workspace, "RENEWAL_S", 0.3)

    def stop(stage, done, total):
        if stage == "Stitching":
            with pytest.raises(HedgemapError, match="Another run"):
                hedgemap.vectorise(masks, output)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        hedgemap.vectorise(masks, output, Options(progress=stop))
    assert not output.exists() and (prefix / ".a[1].gpkg.work/lock").exists()
    monkeypatch.delattr(tracing.DrawSquare, "run")
    assert hedgemap.vectorise(masks, output).surveyed_m2 == 40_000
    assert names_within(prefix) == ["a.tif", "a[1].gpkg"]


def test_an_input_that_is_replaced_stops_the_run(prefix, tmp_path):
    woody = uploaded(write(tmp_path / "a.tif", MASK, PLACE), prefix)

    def replace(stage, done, total):
        if (stage, done) == ("Tracing", 0):
            woody.copy_from(write(tmp_path / "b.tif", 1 - MASK, PLACE))

    with pytest.raises(HedgemapError, match="changed during the run"):
        hedgemap.vectorise(Masks(woody=woody), tmp_path / "a.gpkg", Options(progress=replace))


def test_inventories_are_read_and_written_there_and_edits_are_never_replaced(prefix, tmp_path):
    west = inventory_of(tmp_path, (-200, -200, 0, 200), hedgerows=[line((-150, 0), (-50, 0))])
    east = inventory_of(tmp_path, (0, -200, 200, 200), hedgerows=[line((50, 0), (100, 0)), line((50, 90), (99, 90))])
    sql(east, "UPDATE hedgerows SET verdict = 'rejected' WHERE fid = 2")
    write_polygons(tmp_path / "zones.shp", [posed(shapely.box(-200, -200, -100, 200))], name=["West"])
    west, east, *_ = (uploaded(path, prefix) for path in (west, east, *tmp_path.glob("zones.*")))
    zones = prefix / "zones.shp"

    for name in ("both.gpkg", "both"):
        both = hedgemap.merge([west, Path(east)], prefix / name).path
        summary = hedgemap.summarise(both, prefix / f"{name}.csv", zones=zones)
        assert summary.hedgerow_m.tolist() == pytest.approx([50, 100, 150], abs=0.01)
        assert (prefix / f"{name}.csv").read_bytes().count(b"\n") == 4
    hedgemap.merge([west, east], both, overwrite=True)
    assert hedgemap.audit_sample(west, points=10, squares=2).points == len(layers(on_disk(west))["sample_points"])
    assert hedgemap.audit_apply(east, prefix / "corrected.gpkg").reviews == {"rejected": 1}
    assert "corrects" in provenance(on_disk(prefix / "corrected.gpkg"))
    hedgemap.export(both, prefix / "a.gdb")
    assert "gdb" in names_within(prefix / "a.gdb")
    for output, overwrite, message in ((east, False, "exists"), (east, True, "edits"), (west, True, "inputs")):
        with pytest.raises(HedgemapError, match=message):
            hedgemap.merge([west, both], output, overwrite=overwrite)


@pytest.mark.parametrize(
    ("path", "environment", "message"),
    [
        ("s3://maps", {}, "right kind of name"),
        (f"s3://{KEY}:{SECRET}@maps/a.csv", {}, "credentials in the environment"),
        (f"s3://maps/a.csv?signature={SECRET}", {}, "credentials in the environment"),
        ("s3://maps/a.csv", {"AWS_SECRET_ACCESS_KEY": SECRET + "2"}, "is refused"),
        ("s3://maps/a.csv", {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}, "is refused"),
    ],
)
def test_a_refusal_gives_nothing_away(store, tmp_path, monkeypatch, caplog, path, environment, message):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(buckets, "_filesystem", buckets._filesystem.__wrapped__)
    with caplog.at_level(logging.INFO), pytest.raises(HedgemapError, match=message) as raised:
        hedgemap.summarise(inventory_of(tmp_path), path)
    assert KEY not in str(raised.value) + caplog.text and SECRET not in str(raised.value) + caplog.text


def test_an_outage_is_never_a_hole(prefix, tmp_path, monkeypatch):
    folder = uploaded(write(tmp_path / "in/a.tif", MASK, PLACE).parent, prefix)

    def cut(*_, **__):
        raise ConnectionResetError(f"signed by {KEY}")

    monkeypatch.setattr(buckets._filesystem("s3"), "cat_file", cut)
    monkeypatch.setattr(buckets, "PATIENCE_S", 0.1)
    with pytest.raises(HedgemapError, match="keeps failing") as raised:
        hedgemap.vectorise(Masks(woody=folder), tmp_path / "a.gpkg", Options(skip_unreadable=True))
    assert KEY not in str(raised.value)


def test_a_local_run_loads_nothing_for_object_storage(tmp_path):
    code = "import hedgemap, sys; hedgemap.summarise(sys.argv[1]); hedgemap.map; print(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", code, inventory_of(tmp_path)], capture_output=True, text=True)
    assert "hedgemap.buckets" in run.stdout.split() and not {"s3fs", "botocore", "pyarrow.parquet"} & set(
        run.stdout.split()
    )
