"""Points to terrain, surface and height."""

import struct
import subprocess
import sys
import zipfile
import zlib

import inflate64
import laspy
import numpy as np
import pytest
import rasterio
from laspy.vlrs.known import GeoKeyDirectoryVlr, GeoKeyEntryStruct, WktCoordinateSystemVlr
from pyproj import Transformer

import hedgemap
import hedgemap_lidar
from drawing import CRS, MIDDLE, fresh, layers
from hedgemap import HedgemapError, Options
from points import HEDGE_M, ROOF_M, SIDE, farm, terrain_at, write_points

FOOT = 1200 / 3937


def rasterise(folder, points, reclassify=False, **options):
    made = {}
    for path in hedgemap.lidar(points, fresh(folder, ""), Options(**options), reclassify=reclassify):
        with rasterio.open(path) as raster:
            made[path.stem] = raster.read(1, masked=True).filled(np.nan)[::-1]
    return made


def assert_is_the_farm(made):
    y, x = np.indices((SIDE, SIDE)) + 0.5
    assert np.abs(made["dtm"] - terrain_at(x + MIDDLE[0], y + MIDDLE[1])).max() < 0.2
    height = made["height"]
    assert np.median(height[29:31]) == pytest.approx(HEDGE_M, abs=0.05)
    assert (height[29:31].max(axis=0) > 1.5).all()
    assert height[78:92, 23:47] == pytest.approx(ROOF_M, abs=0.2)
    assert height[35:70].max() < 0.05
    assert height[80:90, 85:95].max() == 0
    assert made["dsm"] == pytest.approx(made["dtm"] + height, abs=0.01)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    return rasterise(folder, write_points(folder / "farm.laz", *farm()))


def assert_like(made, plain):
    for name, values in plain.items():
        assert made[name] == pytest.approx(values, abs=0.003)


def test_terrain_is_filled_and_a_leaf_off_hedge_is_kept(plain):
    assert_is_the_farm(plain)


@pytest.mark.parametrize(
    ("version", "point_format", "name"),
    [("1.1", 1, "a.las"), ("1.2", 0, "é b.LAZ"), ("1.3", 3, "a.LAS"), ("1.4", 8, "a.laz")],
)
def test_versions_and_names(tmp_path, plain, version, point_format, name):
    write_points(tmp_path / "in" / name, *farm(), version=version, point_format=point_format)
    (tmp_path / "in/a.lax").write_text("index")
    assert_like(rasterise(tmp_path, tmp_path / "in"), plain)


def test_las_1_0(tmp_path, plain):
    path = write_points(tmp_path / "a.las", *farm(), version="1.1", point_format=1)
    stored = bytearray(path.read_bytes())
    stored[25] = 0
    path.write_bytes(stored)
    assert_like(rasterise(tmp_path, path), plain)


def test_file_cuts_zips_and_chunks_leave_no_seam(tmp_path, plain, monkeypatch):
    monkeypatch.setattr(hedgemap_lidar.points, "CHUNK_POINTS", 5000)
    cloud = np.array(farm())
    quarter = (cloud[0] > MIDDLE[0] + 35.4) * 2 + (cloud[1] > MIDDLE[1] + 30.3)
    with zipfile.ZipFile(tmp_path / "delivery.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for number in range(4):
            x, y, z, classes = cloud[:, quarter == number]
            archive.write(write_points(tmp_path / f"{number}.laz", x, y, z, classes.astype(int)), f"tiles/{number}.laz")
    assert_like(rasterise(tmp_path, tmp_path / "delivery.zip"), plain)


def test_each_file_is_decoded_once(tmp_path, monkeypatch):
    decoded = []
    stream = hedgemap_lidar.binning.stream_points
    monkeypatch.setattr(
        hedgemap_lidar.binning, "stream_points", lambda file, *rest: decoded.append(file) or stream(file, *rest)
    )
    x, y, z, classes = farm()
    for step in range(3):
        write_points(tmp_path / f"in/{step}.laz", x + 800 + step * SIDE, y, z, classes)
    assert rasterise(tmp_path, tmp_path / "in")["dtm"].shape == (SIDE, 3 * SIDE)
    assert len(decoded) == 3


def test_noise_withheld_points_and_birds_are_left_out(tmp_path, plain):
    x, y, z, classes = farm()
    east = MIDDLE[0] + np.array([10.5, 20.5, 30.5, 40.5, 50.5])
    north, extra = np.full(5, MIDDLE[1] + 50.5), np.array([7, 18, 2, 1, 1])
    up = terrain_at(east, north) + np.array([-30, 9, -9, 9, 60])
    withheld = np.append(np.zeros(len(x), bool), [0, 0, 1, 1, 0])
    cloud = (np.append(old, new) for old, new in zip((x, y, z, classes), (east, north, up, extra), strict=True))
    assert_like(rasterise(tmp_path, write_points(tmp_path / "a.laz", *cloud, withheld=withheld)), plain)


def test_overlap_points_add_to_the_surface(tmp_path, plain):
    x, y, z, classes = farm()
    path = write_points(tmp_path / "a.las", x, y, z, np.where(classes == 1, 12, classes), version="1.2", point_format=1)
    assert_like(rasterise(tmp_path, path), plain)


@pytest.mark.parametrize("code", [11, 13])
def test_codes_that_old_formats_leave_free_are_not_roads_or_wires(tmp_path, plain, code):
    x, y, z, classes = farm()
    path = write_points(tmp_path / "a.las", x, y, z, np.where(classes == 2, 2, code), version="1.2", point_format=1)
    assert_like(rasterise(tmp_path, path), plain)


def test_wires_are_left_out(tmp_path, plain):
    x, y, z, classes = farm()
    wire = np.abs(y - MIDDLE[1] - 50) < 1
    cloud = (
        np.append(old, new[wire]) for old, new in zip((x, y, z, classes), (x, y, z + 9, 0 * classes + 14), strict=True)
    )
    assert_like(rasterise(tmp_path, write_points(tmp_path / "a.laz", *cloud)), plain)


def geokeys(values):
    def edit(header):
        directory = GeoKeyDirectoryVlr()
        directory.geo_keys = [GeoKeyEntryStruct(key, 0, 1, value) for key, value in values.items()]
        directory.geo_keys_header.number_of_keys = len(values)
        header.vlrs.append(directory)

    return edit


def test_keys_left_over_from_before_a_reprojection_are_ignored(tmp_path, plain):
    path = write_points(tmp_path / "a.laz", *farm(), edit=geokeys({3072: 2246, 3076: 9003, 4099: 9003}))
    assert_like(rasterise(tmp_path, path), plain)


@pytest.mark.parametrize(
    "edit",
    [
        geokeys({1024: 1, 2048: 4277, 3072: 32767}),
        lambda header: header.vlrs.append(WktCoordinateSystemVlr('LOCAL_CS["Site",UNIT["metre",1]]')),
    ],
    ids=["user-defined", "local"],
)
def test_a_crs_that_cannot_be_placed_counts_as_none(tmp_path, plain, edit):
    path = write_points(tmp_path / "a.laz", *farm(), None, edit=edit)
    with pytest.raises(HedgemapError, match="`input_crs`"):
        rasterise(tmp_path, path)
    assert_like(rasterise(tmp_path, path, input_crs=CRS), plain)


def test_a_damaged_zip_is_named(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(write_points(tmp_path / "a.laz", *farm()), "a.laz")
    path.write_bytes(path.read_bytes()[:5000] + bytes(100) + path.read_bytes()[5100:])
    with pytest.raises(HedgemapError, match=r"a\.zip/a\.laz is not a whole"):
        rasterise(tmp_path, path)


@pytest.mark.parametrize("stated", ["nothing", "compound", "geokey"])
def test_feet_become_metres(tmp_path, stated):
    x, y, z, classes = farm()
    x, y = x + 1_187_000, y + 989_000
    if stated == "geokey":
        edit = geokeys({3072: 3088, 4099: 9003})
        path = write_points(tmp_path / "a.las", x, y, z / FOOT, classes, None, "1.2", 1, edit=edit)
    else:
        crs, up = ("EPSG:3089", z / FOOT) if stated == "nothing" else ("EPSG:3089+5703", z)
        path = write_points(tmp_path / "a.las", x / FOOT, y / FOOT, up, classes, crs)
    assert_is_the_farm(rasterise(tmp_path, path, crs="EPSG:3088"))


def test_degrees(tmp_path):
    x, y, z, classes = farm()
    longitude, latitude = Transformer.from_crs(CRS, "EPSG:4277", always_xy=True).transform(x, y)
    path = write_points(tmp_path / "a.laz", longitude, latitude, z, classes, "EPSG:4277", scale=1e-9)
    made = rasterise(tmp_path, path, crs=CRS)
    assert np.nanmedian(made["height"][made["height"] > 1]) == pytest.approx(ROOF_M, abs=0.2)


@pytest.mark.parametrize(("wrong_class", "reclassify"), [(0, False), (2, True)])
def test_ground_is_found_where_it_is_not_classified(tmp_path, wrong_class, reclassify):
    x, y, z, classes = farm()
    assert_is_the_farm(
        rasterise(tmp_path, write_points(tmp_path / "a.laz", x, y, z, 0 * classes + wrong_class), reclassify)
    )


def test_a_large_roof_is_not_ground_and_a_terrace_is():
    surface = np.indices((300, 300), np.float32)[0] * 0.03
    surface[:, 220:] += 4
    roof = np.zeros(surface.shape, bool)
    roof[60:200, 50:140] = True
    assert np.array_equal(hedgemap_lidar.find_ground(surface + 6 * roof, 1.0), ~roof)


def test_a_file_with_no_crs_names_the_option(tmp_path, plain):
    path = write_points(tmp_path / "bare.laz", *farm(), crs=None)
    with pytest.raises(HedgemapError, match=r"bare\.laz has no coordinate system.*`input_crs`"):
        rasterise(tmp_path, path)
    assert_like(rasterise(tmp_path, path, input_crs=CRS), plain)


LIES = {
    "too many points": (247, "<Q", 10**15),
    "more points than it has": (247, "<Q", 10**6),
    "records": (100, "<I", 2**32 - 1),
    "extended records": (243, "<I", 2**32 - 1),
    "offset": (96, "<I", 2**32 - 1),
    "fewer points than it has": (247, "<Q", 10**3),
    "no scale": (131, "<d", 0),
}


@pytest.mark.parametrize("suffix", ["las", "laz"])
@pytest.mark.parametrize("lie", LIES)
def test_a_header_that_lies_is_refused(tmp_path, lie, suffix):
    path = write_points(tmp_path / f"liar.{suffix}", *farm())
    stored, (offset, layout, value) = bytearray(path.read_bytes()), LIES[lie]
    struct.pack_into(layout, stored, offset, value)
    path.write_bytes(stored)
    with pytest.raises(HedgemapError, match=r"liar\.la"):
        rasterise(tmp_path, path)


BOUNDS = {"zero": (179, "<6d", *[0] * 6), "vast": (179, "<d", 1e12), "narrow": (179, "<d", MIDDLE[0] + 100)}


@pytest.mark.parametrize("bounds", BOUNDS)
def test_wrong_bounds_are_measured_from_the_points(tmp_path, plain, bounds):
    path = write_points(tmp_path / "a.laz", *farm())
    stored, (offset, layout, *values) = bytearray(path.read_bytes()), BOUNDS[bounds]
    struct.pack_into(layout, stored, offset, *values)
    path.write_bytes(stored)
    assert_like(rasterise(tmp_path, path), plain)


@pytest.mark.parametrize("trailer", [bytes(3000), b"Made by a tool that signs its work." * 9])
def test_trailing_bytes_are_passed_over(tmp_path, plain, trailer):
    path = write_points(tmp_path / "a.las", *farm())
    path.write_bytes(path.read_bytes() + trailer)
    assert_like(rasterise(tmp_path, path), plain)


def test_the_early_unchunked_layout_of_laz(tmp_path):
    cloud = farm(density=3)
    path = write_points(tmp_path / "a.laz", *cloud, version="1.2", point_format=1)
    expected, stored = rasterise(tmp_path, path), bytearray(path.read_bytes())
    # One chunk, without the table of chunks or its offset, is the early layout.
    (start,) = struct.unpack_from("<I", stored, 96)
    (table,) = struct.unpack_from("<q", stored, start)
    stored[stored.index(b"laszip encoded") + 52] = 1
    path.write_bytes(stored[:start] + stored[start + 8 : table])
    assert_like(rasterise(tmp_path, path), expected)


def test_points_in_a_deflate64_zip(tmp_path, plain):
    points, deflater = write_points(tmp_path / "a.las", *farm()).read_bytes(), inflate64.Deflater()
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.las", deflater.deflate(points) + deflater.flush())
        member = archive.getinfo("a.las")
        member.compress_type, member.CRC, member.file_size = 9, zlib.crc32(points), len(points)
    assert_like(rasterise(tmp_path, tmp_path / "a.zip"), plain)


def test_national_classes(tmp_path, plain):
    x, y, z, classes = farm()
    false = np.abs(y - MIDDLE[1] - 50) < 2
    more = (x, y, z + 4, 65 + np.arange(len(x)) % 2)
    made_up = np.where((classes == 2) & (x > MIDDLE[0] + 60), 26, classes)
    cloud = (np.append(old, new[false]) for old, new in zip((x, y, z, made_up), more, strict=True))
    assert_like(rasterise(tmp_path, write_points(tmp_path / "a.laz", *cloud)), plain)


@pytest.mark.parametrize("kept_bytes", [0, 200_000])
def test_a_broken_tile_is_named_or_becomes_a_hole(tmp_path, kept_bytes):
    x, y, z, classes = farm()
    paths = [write_points(tmp_path / f"in/{name}.laz", x + SIDE * n, y, z, classes) for n, name in enumerate("abc")]
    write_points(tmp_path / "in/two points.laz", x[:2], y[:2], z[:2], classes[:2])
    paths[1].write_bytes(paths[1].read_bytes()[:kept_bytes])
    with pytest.raises(HedgemapError, match=r"b\.laz.*`skip_unreadable`"):
        rasterise(tmp_path, tmp_path / "in")
    totals = hedgemap.map(hedgemap.Survey(lidar=tmp_path / "in"), tmp_path / "out.gpkg", Options(skip_unreadable=True))
    assert layers(totals.path)["coverage"].dissolve().explode().area.tolist() == pytest.approx([SIDE**2] * 2, rel=0.01)


def test_the_flight_date_reaches_the_coverage(tmp_path):
    def edit(header):
        header.global_encoding.gps_time_type = laspy.header.GpsTimeType.STANDARD

    cloud = farm()
    path = write_points(tmp_path / "a.laz", *cloud, edit=edit, gps_time=np.full(len(cloud[0]), 226_504_578.0))
    coverage = layers(hedgemap.map(hedgemap.Survey(lidar=path), tmp_path / "out.gpkg").path)["coverage"]
    assert coverage.heights_date.unique().tolist() == ["2018-11-17"]


def test_the_package_stands_alone():
    subprocess.run(
        [sys.executable, "-c", "import sys, hedgemap_lidar; assert 'hedgemap' not in sys.modules"], check=True
    )


@pytest.mark.parametrize(
    ("name", "input_crs", "lowest_m"),
    [
        ("simple.copc.laz", None, 124),
        ("1_4_w_evlr.laz", None, 1705),
        ("test1_4.las", None, 1705),
        ("epsg_4326.las", None, 39),
        ("mvk-thin.las", None, 29),
        ("file_with_both_wkt_and_geotiff_vlrs.las", None, 412),
        ("sparse_0299_6802.laz", None, 124),
        ("warsaw_small.las", "EPSG:2180", 85),
        ("extrabytes.las", "EPSG:2992", 124),
        ("simple1_1.las", "EPSG:2992", 124),
    ],
)
def test_real_formats(data, tmp_path, name, input_crs, lowest_m):
    made = rasterise(tmp_path, data / "las_formats" / name, input_crs=input_crs)
    assert np.nanmin(made["dtm"]) == pytest.approx(lowest_m, abs=2)
    assert 0 <= np.nanmax(made["height"]) < 60


def test_woodford_agrees_with_its_own_terrain_model(data, tmp_path):
    made = rasterise(tmp_path, data / "woodford/laz", crs="EPSG:3088")["dtm"]
    with rasterio.open(data / "woodford/dtm.tif") as given, rasterio.open(next(tmp_path.glob("*/dtm.tif"))) as mine:
        window = mine.window(*given.bounds).round_offsets().round_lengths()
        difference = made[::-1][window.toslices()] - given.read(1, masked=True)
    assert np.percentile(np.abs(difference.compressed()), 95) < 0.1
