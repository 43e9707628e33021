"""A full disk, Ctrl-C or a locked file leaves every file as it was."""

import os
import shutil
import sqlite3
import stat
import sys
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from distributed import LocalCluster

import hedgemap
from drawing import layers, sql, write
from hedgemap import HedgemapError, Masks, Options, outputs
from hedgemap.audit import sample
from hedgemap.engine import tasks
from hedgemap.mapping import tracing
from scene import MASK, PLACE
from seating import NoteGpu

resource = pytest.importorskip("resource")


@contextmanager
def full_disk(room_bytes):
    """No file can grow past a size, and a write that would fails as it does on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room_bytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def contents(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def masks(tmp_path_factory):
    return Masks(woody=write(tmp_path_factory.mktemp("masks") / "a.tif", MASK, PLACE))


@pytest.fixture
def path(masks, tmp_path):
    return hedgemap.vectorise(masks, tmp_path / "a.gpkg").path


WRITES = {
    "summary as text": (lambda path: hedgemap.summarise(path, path.with_name("b.csv")), 100),
    "summary": (lambda path: hedgemap.summarise(path, path.with_name("b.gpkg")), 20_000),
    "report": (lambda path: hedgemap.report(path, path.with_name("b.html")), 5000),
    "sample": (lambda path: hedgemap.audit_sample(path, path.with_name("b.gpkg")), 20_000),
    "sample in place": (hedgemap.audit_sample, None),
}


@pytest.mark.parametrize("command", WRITES)
def test_a_full_disk_is_named_and_changes_nothing(path, command):
    (run, room_bytes), before = WRITES[command], contents(path.parent)
    with pytest.raises(HedgemapError, match="Free some"), full_disk(room_bytes or path.stat().st_size + 50_000):
        run(path)
    assert contents(path.parent) == before


def test_ctrl_c_in_place_changes_nothing(path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    path.chmod(0o664)
    before = contents(path.parent)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(sample, "seal", interrupt)
        hedgemap.audit_sample(path)
    assert contents(path.parent) == before
    assert hedgemap.audit_sample(path).points == len(layers(path)["sample_points"])
    assert stat.S_IMODE(path.stat().st_mode) == 0o664


def test_a_file_that_another_program_has_locked(path, monkeypatch):
    def denied(*_):
        raise PermissionError

    monkeypatch.setattr(Path, "replace", denied)
    with pytest.raises(HedgemapError, match="open in a program such as Excel"):
        hedgemap.summarise(path, path.with_name("b.csv"))
    assert list(contents(path.parent)) == ["a.gpkg"]


def test_outputs_are_drafted_in_a_folder_with_ordinary_permissions(tmp_path):
    (tmp_path / "ordinary").mkdir()
    with outputs.staged(tmp_path / "a.txt", False) as draft:
        assert draft.parent.stat().st_mode == (tmp_path / "ordinary").stat().st_mode
        draft.touch()


def test_an_inventory_in_wal_mode_in_a_folder_that_cannot_be_written_to(path):
    expected, user = hedgemap.audit_sample(path, path.with_name("b.gpkg")).points, os.geteuid()
    with TemporaryDirectory() as locked, TemporaryDirectory() as out:
        with closing(sqlite3.connect(frozen := shutil.copy(path, locked))) as tables:
            tables.execute("PRAGMA journal_mode = WAL")
        length_m = hedgemap.summarise(path).hedgerow_m.item()
        Path(locked).chmod(0o555)
        Path(out).chmod(0o777)
        # The superuser can write anywhere.
        os.seteuid(user or 65534)
        try:
            assert hedgemap.summarise(frozen).hedgerow_m.item() == length_m
            assert hedgemap.audit_sample(frozen, Path(out, "b.gpkg")).points == expected
        finally:
            os.seteuid(user)


@pytest.mark.parametrize("command", ["summary", "report", "sample"])
def test_an_emptied_coverage_is_named(path, command):
    sql(path, "DELETE FROM coverage")
    with pytest.raises(HedgemapError, match="coverage is empty"):
        WRITES[command][0](path)


def test_a_new_tile_size_keeps_finished_tracing(masks, tmp_path, monkeypatch):
    def stop(stage, done, total):
        if stage == "Stitching":
            raise MemoryError

    with pytest.raises(HedgemapError, match="not enough memory"):
        hedgemap.vectorise(masks, tmp_path / "a.gpkg", Options(progress=stop))
    monkeypatch.delattr(tracing.DrawSquare, "run")
    assert hedgemap.vectorise(masks, tmp_path / "a.gpkg", Options(tile_size=50)).surveyed_m2 == 40_000


@pytest.mark.parametrize(("gigabytes", "workers"), [(2, 1), (8, 4), (64, 16)])
def test_workers_fit_in_memory(monkeypatch, gigabytes, workers):
    monkeypatch.setattr(tasks, "CPU_COUNT", 16)
    monkeypatch.setattr("distributed.system.memory_limit", lambda: gigabytes * 10**9)
    assert tasks.default_workers() == workers


def test_networks_run_only_on_the_workers_that_have_a_seat_at_a_gpu(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    with tasks.Engine(tmp_path, Options(workers=3)) as engine:
        engine.share_gpus(lambda: [4, 7])
        results = engine.run("Seated", map(NoteGpu, range(12)), 12, on_gpu=True)
    assert {str(result.read_arrays("seat")["device"]) for result in results} <= {"4", "7"}


def test_a_macs_gpu_is_chosen(monkeypatch):
    from hedgemap.model.devices import choose_device

    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setattr("torch.mps.is_available", lambda: True)
    monkeypatch.setattr("platform.system", lambda: "Darwin")
    monkeypatch.setattr("platform.machine", lambda: "arm64")
    assert choose_device("auto") == "mps"


def test_a_scheduler_with_no_workers_says_so(masks, tmp_path, monkeypatch):
    def stop(message):
        raise TimeoutError(message)

    monkeypatch.setattr("hedgemap.engine.cluster.log.warning", stop)
    with (
        LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster,
        pytest.raises(TimeoutError, match="no workers"),
    ):
        hedgemap.vectorise(masks, tmp_path / "a.gpkg", Options(scheduler=cluster.scheduler_address))
