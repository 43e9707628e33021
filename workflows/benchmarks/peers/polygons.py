"""What a GIS user would write to split a canopy mask into woods and the rest: polygons only."""

import sys

import geopandas
import rasterio
import shapely
from rasterio import features

with rasterio.open(sys.argv[1]) as raster:
    mask, crs = raster.read(1), raster.crs
    pieces = [
        shapely.geometry.shape(outline) for outline, _ in features.shapes(mask, mask > 0, transform=raster.transform)
    ]
canopy = shapely.union_all(pieces).simplify(0.5)
woods = canopy.buffer(-15).buffer(15)
layers = geopandas.GeoDataFrame({"class": ["woodland", "other"]}, geometry=[woods, canopy.difference(woods)], crs=crs)
layers.explode().to_file(sys.argv[2])
