"""`change` between two random draws of real pulses:  python workflows/benchmarks/change_on_points.py DATA FOLDER

Hedges are cut out of the second draw. Whatever else is reported as lost or gained is false.
"""

import sys
from pathlib import Path

import geopandas
import laspy
import numpy as np
import shapely
from scipy.spatial import KDTree
from shapely.ops import substring

import hedgemap

SHARE_OF_PULSES = 0.7
CUTS = 40
CUT_LENGTHS_M = (12, 60)
CUT_HALF_WIDTH_M = 6
GROUND = 2


def map_a_draw(tiles: list[Path], folder: Path, cleared: shapely.Geometry, rng: np.random.Generator) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    shapely.prepare(cleared)
    for tile in tiles:
        cloud = laspy.read(tile)
        pulse = np.cumsum(np.asarray(cloud.return_number) == 1)
        cloud = cloud[(rng.random(pulse[-1] + 1) < SHARE_OF_PULSES)[pulse]]
        xy, is_ground = np.column_stack([cloud.x, cloud.y]), np.asarray(cloud.classification) == GROUND
        felled = np.flatnonzero(shapely.contains_xy(cleared, xy) & ~is_ground)
        if len(felled):
            cloud.z[felled] = np.asarray(cloud.z)[is_ground][KDTree(xy[is_ground]).query(xy[felled])[1]]
            cloud.classification[felled] = GROUND
        cloud.write(folder / tile.name)
    return hedgemap.map(
        hedgemap.Survey(lidar=folder), folder.with_suffix(".gpkg"), hedgemap.Options(overwrite=True)
    ).path


def stretches_to_cut(hedgerows: geopandas.GeoDataFrame, labels: Path, rng: np.random.Generator) -> np.ndarray:
    """Of mapped hedges that are real."""
    real = geopandas.read_file(labels).query("role == 'hedge'").buffer(4).union_all()
    lines = shapely.get_parts(hedgerows.intersection(real).to_numpy())
    cuts = []
    for line in rng.permutation(lines[shapely.length(lines) > CUT_LENGTHS_M[1]])[:CUTS]:
        length_m = rng.uniform(*CUT_LENGTHS_M)
        start_m = rng.uniform(0, line.length - length_m)
        cuts.append(substring(line, start_m, start_m + length_m))
    return np.array(cuts)


def main(scene: Path, folder: Path) -> None:
    tiles, rng = sorted(scene.glob("laz/*.laz")), np.random.default_rng(0)
    old = map_a_draw(tiles, folder / "old", shapely.Polygon(), rng)
    counted = geopandas.read_file(old, layer="hedgerows").query("among_buildings != True and kind != 'low_boundary'")
    cuts = stretches_to_cut(counted, scene / "labels.geojson", rng)
    cleared = shapely.union_all(shapely.buffer(cuts, CUT_HALF_WIDTH_M, cap_style="flat"))
    new = map_a_draw(tiles, folder / "new", cleared, rng)
    result = hedgemap.change(old, new, folder / "change.gpkg", hedgemap.Options(overwrite=True))
    lost = geopandas.read_file(result.path, layer="changes").query("change == 'lost'")
    standing = (
        shapely.union_all(cuts) - geopandas.read_file(old, layer="gaps").buffer(0.5, cap_style="flat").union_all()
    )
    found_m = standing.intersection(lost.buffer(0.5, cap_style="flat").union_all()).length
    true_m = lost[lost.among_buildings != True].clip(counted.buffer(0.1)).intersection(cleared.buffer(1)).length.sum()  # noqa: E712
    false_m = result.length_m["lost"] - true_m + result.length_m["gained"]
    print(f"{counted.length.sum() / 1000:.1f} km of hedgerow, with {len(cuts)} cuts of {standing.length:.0f} m in all")
    print(f"found {found_m / standing.length:.1%}; false loss and gain {false_m / counted.length.sum():.2%}")


if __name__ == "__main__":
    main(Path(sys.argv[1]) / "lothian/dev", Path(sys.argv[2]))
