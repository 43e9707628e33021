"""Makes small point clouds with known terrain and heights."""

import laspy
import numpy as np
from pyproj import CRS as ProjCRS

from drawing import CRS, MIDDLE

SIDE = 120
HEDGE_M, ROOF_M = 6 * 0.3048, 7.0


def terrain_at(x, y):
    return 50 + 0.08 * (x - MIDDLE[0]) + 0.03 * (y - MIDDLE[1])


def farm(density=6, seed=0):
    """A slope with a leaf-off hedge along y = 30, a barn, and a pond that gives no returns."""
    rng = np.random.default_rng(seed)
    x, y = rng.uniform(0, SIDE, (2, density * SIDE**2)).round(2).clip(0.01, SIDE - 0.01)
    dry = np.hypot(x - 90, y - 85) > 14
    x, y = x[dry], y[dry]
    twig = (np.abs(y - 30) < 1) & (rng.random(len(x)) < 0.5)
    roof = (np.abs(x - 35) < 15) & (np.abs(y - 85) < 10)
    x, y = x + MIDDLE[0], y + MIDDLE[1]
    return x, y, terrain_at(x, y) + twig * HEDGE_M + roof * ROOF_M, np.select([twig, roof], [1, 6], 2)


def write_points(path, x, y, z, classes, crs=CRS, version="1.4", point_format=6, scale=0.001, edit=None, **fields):
    header = laspy.LasHeader(version=version, point_format=point_format)
    header.scales, header.offsets = [scale, scale, 0.001], [np.floor(x.min()), np.floor(y.min()), 0]
    if crs:
        header.add_crs(ProjCRS(crs))
    if edit:
        edit(header)
    cloud = laspy.LasData(header)
    cloud.x, cloud.y, cloud.z, cloud.classification = x, y, z, classes
    for name, values in fields.items():
        cloud[name] = values
    path.parent.mkdir(exist_ok=True)
    cloud.write(path)
    return path
