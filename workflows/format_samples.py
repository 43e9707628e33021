"""Makes a release's samples for tests/formats, from simulated land:  python workflows/format_samples.py FOLDER

Make a new folder when a format changes, and never remake an old one: it stands for what users have stored.
"""

import json
import sys
import tempfile
from pathlib import Path

import cv2
import geopandas
import numpy as np
import pyogrio
import rasterio.shutil
import shapely
import torch

import hedgemap
from hedgemap.classes import CERTAIN
from hedgemap.geopackage.database import spatial_database
from hedgemap.model.card import BUNDLED_MODEL
from hedgemap.model.checkpoint import load_line_network, save_checkpoint
from hedgemap.model.examples import Example, Pool
from hedgemap.model.familiarity import familiar_directions
from hedgemap.model.network import Architecture, Segmenter
from hedgemap.model.training import CoverBatches, Schedule, Trainer
from hedgemap.simulate.camera import photograph
from hedgemap.simulate.landscape import build_scene
from hedgemap.simulate.layout import lay_out
from hedgemap.simulate.survey import CRS, NORTH_WEST, write_raster, write_survey

folder, scratch, rng = Path(sys.argv[1]), Path(tempfile.mkdtemp()), np.random.default_rng(3)
folder.mkdir()

# An inventory that has been sampled and corrected, and then edited again.
first = hedgemap.map(write_survey(scratch, 160, seed=3), scratch / "first.gpkg").path
hedgemap.audit_sample(first, points=40)
with spatial_database(first) as tables:
    tables.execute("UPDATE sample_points SET answer = 'farmland'")
    tables.execute("UPDATE hedgerows SET verdict = 'rejected', note = 'Une clôture' WHERE fid = 1")
inventory = hedgemap.audit_apply(first, scratch / "inventory.gpkg").path
with spatial_database(inventory) as tables:
    tables.execute("UPDATE woody SET verdict = 'accepted', note = 'Seen' WHERE fid = 1")
    tables.execute("DELETE FROM woody WHERE fid = 2")
    tables.execute("UPDATE hedgemap_provenance SET value = '[]' WHERE key = 'backdrop'")
    tables.execute("DELETE FROM qgis_projects")
with spatial_database(inventory) as tables:
    tables.execute("VACUUM INTO ?", (str(folder / "inventory.gpkg"),))

# A small network that has never seen real land, with a learner on top.
scene = build_scene(lay_out(160, rng), rng)
image, labels = photograph(scene, rng), np.dstack([scene.woody, scene.wall, scene.building]) * np.uint8(CERTAIN)
example = Example(cv2.resize(labels, None, fx=0.5, fy=0.5), scene.ground[::2, ::2], image)
torch.manual_seed(0)
network = Segmenter(Architecture(depth=1))
mixture = [(1, Pool([example]))]
print(f"loss {list(Trainer(network, CoverBatches(mixture, Schedule(400, windows_per_step=1))).run())[-1]:.2f}")
save_checkpoint(
    network,
    load_line_network(BUNDLED_MODEL),
    scratch / "network.safetensors",
    ["Simulated land"],
    familiar_directions(network, mixture, 16),
)
write_raster(scratch / "image.tif", image.transpose(2, 0, 1), 0.25)
rasterio.shutil.copy(scratch / "image.tif", folder / "image.tif", compress="jpeg", photometric="ycbcr")
offsets = rng.uniform(0, 160, (60, 2))
clicks = {"class": np.where(offsets[:, 0] < 60, "orchard", "farmland")}
geopandas.GeoDataFrame(clicks, geometry=shapely.points(NORTH_WEST + offsets * (1, -1)), crs=CRS).to_file(
    scratch / "clicks.gpkg"
)
survey = hedgemap.Survey(imagery=folder / "image.tif")
model = hedgemap.learn(
    survey, scratch / "clicks.gpkg", folder / "model.safetensors", model=scratch / "network.safetensors"
).path

_, preview = hedgemap.embed(survey, folder / "embeddings.tif", model=model)
preview.unlink()
partitioned = hedgemap.map(survey, folder / "partitioned").path

mapped = hedgemap.summarise(hedgemap.map(survey, scratch / "mapped.gpkg", model=model).path)
expected = {
    "rows": {
        name: pyogrio.read_info(inventory, layer=name)["features"]
        for name, kind in pyogrio.list_layers(inventory)
        if kind
    },
    "totals": hedgemap.summarise(inventory).filter(["hedgerow_m", "farmland_ha", "linear_woody_ha"]).iloc[0].to_dict(),
    "partitioned_hedgerow_m": hedgemap.summarise(partitioned).hedgerow_m.iloc[0],
    "overall_accuracy": hedgemap.audit_estimate(inventory).overall.value,
    "mapped": mapped.filter(["orchard_ha", "farmland_ha"]).iloc[0].to_dict()
    | {"canopy_ha": mapped.filter(["woodland_ha", "linear_woody_ha", "woody_patch_ha"]).sum(axis=None)},
}
(folder / "expected.json").write_text(json.dumps(expected, indent=2) + "\n")
