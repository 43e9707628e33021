"""Points, rasters and zips are read over HTTP in one way, from a loopback server that misbehaves on request."""

import re
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest

from drawing import write
from hedgemap import HedgemapError, Options, Survey, inspect, lidar
from hedgemap.sources import web
from points import write_points
from scene import COLUMNS, HEIGHT, NORTH, PLACE, ROWS, TERRAIN, WEST, checked


class Handler(BaseHTTPRequestHandler):
    """Each request for a file takes the next of the server's `faults`, if there is one."""

    def do_GET(self):
        server, path = self.server, self.server.folder / urlsplit(self.path).path.lstrip("/")
        server.asked.append(self.path)
        fault = next(server.faults, None) if path.is_file() else 404
        if fault == "stall":
            server.closing.wait()
            return
        if isinstance(fault, int):
            self.send_response(fault)
            self.send_header("Retry-After", "7")
            self.end_headers()
            return
        body, wanted = path.read_bytes(), re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        self.send_response(206 if wanted and server.has_ranges else 200)
        if wanted and server.has_ranges:
            first, last = int(wanted[1]), min(int(wanted[2]), len(body) - 1)
            self.send_header("Content-Range", f"bytes {first}-{last}/{len(body)}")
            self.send_header("Content-Length", str(last + 1 - first))
            body = body[first : last + 1]
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if fault == "cut" else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as httpd:
        vars(httpd).update(folder=tmp_path, faults=iter(()), has_ranges=True, asked=[], waits=[])
        httpd.url, httpd.closing = f"http://127.0.0.1:{httpd.server_port}", threading.Event()
        monkeypatch.setattr(web, "sleep", httpd.waits.append)
        monkeypatch.setattr(web, "_BLOCK_BYTES", 2**11)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=httpd.serve_forever, args=[0.01], daemon=True).start()
        yield httpd
        httpd.closing.set()
        httpd.shutdown()


@pytest.fixture(params=["a.tif", "a.laz", "a.zip", "download"])
def remote(request, tmp_path, server):
    """The scene's heights at a URL with a token."""
    name = request.param
    if name == "a.laz":
        x, y = (np.tile(axis.ravel().astype(float), 2) for axis in (COLUMNS + 0.5, ROWS + 0.5))
        heights, classes = np.append(TERRAIN, TERRAIN + HEIGHT), np.repeat([2, 1], HEIGHT.size)
        write_points(tmp_path / name, WEST + x, NORTH - y, heights, classes)
    elif name == "a.tif":
        write(tmp_path / name, HEIGHT, PLACE)
    else:
        write(tmp_path / "in/a.bil", HEIGHT, PLACE, driver="EHdr")
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            for file in (tmp_path / "in").iterdir():
                archive.write(file, f"tiles/{file.name}")
    return Survey(**{"lidar" if name == "a.laz" else "height": f"{server.url}/{name}?token=SECRET"})


def assert_reads(folder, survey):
    np.testing.assert_allclose(checked(folder, survey)[0][:, :60], HEIGHT[:, :60], atol=0.01)


def test_passing_faults_are_retried_after_the_time_asked(tmp_path, server, remote):
    server.faults = iter([429, None, 503, "cut"])
    assert_reads(tmp_path, remote)
    assert server.waits == [7, 7, 1]


def test_a_server_without_ranges_is_asked_once(tmp_path, server, remote):
    server.has_ranges = False
    assert_reads(tmp_path, remote)
    assert server.asked.count(server.asked[0]) == 1


@pytest.mark.parametrize(("fault", "cause"), [(503, "answering 503"), (403, "answers 403"), ("cut", "keeps failing")])
def test_an_outage_is_never_a_hole_and_gives_no_secret_away(server, remote, fault, cause, capfd):
    server.faults = iter([None, *[fault] * 99])
    with pytest.raises(HedgemapError, match=cause) as raised:
        inspect(remote, Options(skip_unreadable=True))
    assert "SECRET" not in str(raised.value) + "".join(capfd.readouterr())
    assert len(server.waits) < web.ATTEMPTS


@pytest.mark.parametrize("form", [str, Path])
def test_shapes_on_the_web_are_refused_with_no_secret_given_away(tmp_path, server, form):
    survey = Survey(height=write(tmp_path / "a.tif", HEIGHT, PLACE))
    with pytest.raises(HedgemapError, match="Download the file") as raised:
        inspect(survey, Options(aoi=form(f"{server.url}/farm.gpkg?token=SECRET")))
    assert "SECRET" not in str(raised.value)


def test_a_stalled_server_is_given_up(tmp_path, server, monkeypatch):
    monkeypatch.setattr(web, "TIMEOUT_S", 0.05)
    (tmp_path / "a.laz").touch()
    server.faults = iter(["stall"] * 99)
    with pytest.raises(HedgemapError, match="does not answer"):
        lidar(f"{server.url}/a.laz", tmp_path / "out")


def test_a_proxy_is_used(tmp_path, server, remote, monkeypatch):
    monkeypatch.setenv("http_proxy", server.url)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    assert_reads(tmp_path, remote)
    assert all(path.startswith("http://") for path in server.asked)


def test_a_world_file_is_fetched_beside_its_raster(tmp_path, server):
    write(tmp_path / "a.bil", HEIGHT, PLACE, driver="EHdr")
    assert_reads(tmp_path, Survey(height=f"{server.url}/a.bil"))


def test_an_absent_file_can_be_left_out(tmp_path, server):
    write(tmp_path / "a.tif", HEIGHT, PLACE)
    found = inspect(Survey(height=[f"{server.url}/{name}.tif?token=SECRET" for name in "ab"]))
    assert found.unreadable == {"b.tif": "cannot be fetched: the server answers 404"}
