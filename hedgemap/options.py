"""What a run is asked to do. The command line has an option for each field."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from hedgemap.paths import PathLike, Paths

if TYPE_CHECKING:
    from distributed import Client

    from hedgemap.settings import Settings

Progress = Callable[[str, int, int], None]
"""Told a stage's name, how many of its tasks are done, and how many it has."""
Classes = PathLike | Mapping[str, object] | None
"""A TOML file or a mapping, from each class to the values that mean it."""


@dataclass(frozen=True, kw_only=True)
class Survey:
    """Imagery, heights or both, as delivered. Heights come from one of `lidar`, `dsm` and `height`.

    Each source is a file, folder, glob, zip, VRT or URL, or a list of them.

    Attributes:
        imagery: Colour imagery.
        lidar: LAS, LAZ or COPC points.
        dsm: A first-return surface model.
        height: Heights above ground.
        dtm: A terrain model. Without one, the ground is found from the surface.
        bands: The imagery's band order, such as `rgbn`, `bgr` or `nrg`.
        height_unit: Overrides the files' own: `m`, `cm`, `ft` or `us-ft`.
        reclassify: Whether to find the ground anew, whatever the points' classes say.
        imagery_date: When it was flown, as `2024`, `2024-06` or `2024-06-30`.
        heights_date: The same for the heights.
        fetched: A folder made by `fetch`, which gives the area and whichever of imagery and heights are not named.
        buildings: A file of footprints that `map` takes on trust.
        water: The same of water.
        roads: The same of roads, as polygons or centre lines.
        farmland: The same of farmland.
    """

    imagery: Paths = None
    lidar: Paths = None
    dsm: Paths = None
    height: Paths = None
    dtm: Paths = None
    bands: str | None = None
    height_unit: str | None = None
    reclassify: bool = False
    imagery_date: str | None = None
    heights_date: str | None = None
    fetched: PathLike | None = None
    buildings: PathLike | None = None
    water: PathLike | None = None
    roads: PathLike | None = None
    farmland: PathLike | None = None


@dataclass(frozen=True, kw_only=True)
class Masks:
    """Masks or probability rasters made elsewhere.

    Attributes:
        woody: Of canopy.
        wall: Of walls and banks.
        height: Heights above ground.
        woody_band: The bands of `woody` to use, counted from 1. The highest of several counts.
        wall_band: The same for `wall`.
        woody_value: In a raster of classes, the values that are canopy.
        wall_value: The same for `wall`.
        full_scale: The value that means certainty. By default, it is told from the files.
        height_unit: Overrides the heights' own: `m`, `cm`, `ft` or `us-ft`.
    """

    woody: Paths
    wall: Paths = None
    height: Paths = None
    woody_band: Sequence[int] = ()
    wall_band: Sequence[int] = ()
    woody_value: Sequence[float] = ()
    wall_value: Sequence[float] = ()
    full_scale: float | None = None
    height_unit: str | None = None


@dataclass(frozen=True, kw_only=True)
class Labels:
    """Files of labels, and how to read them.

    Attributes:
        files: Shapes with a class, class rasters, or corrected inventories.
        classes: A TOML file or a mapping, from each class to the values that mean it.
        class_field: The field that holds the classes.
        line_width: The width in metres of lines that have no `width_m` field.
    """

    files: Paths = None
    classes: Classes = None
    class_field: str | None = None
    line_width: float | None = None


@dataclass(frozen=True, kw_only=True)
class Training:
    """How to train.

    Attributes:
        steps: How many batches to train on. By default 500, or 4,000 with an `encoder`.
        seed: The same seed gives the same result.
        encoder: The name of a timm ViT, on which to build a new network.
        depth: How many of that ViT's blocks to keep.
        credit: Whose data it is, to be kept in the model.
        pretrain_steps: How many batches of masked pre-training come first. By default, none.
    """

    steps: int | None = None
    seed: int = 0
    encoder: str | None = None
    depth: int = 5
    credit: Sequence[str] = ()
    pretrain_steps: int = 0


@dataclass(frozen=True, kw_only=True)
class Options:
    """Where to map, by what rules, and on which workers.

    Attributes:
        aoi: Polygons, inside which alone to map.
        exclude: Polygons to leave out.
        crs: The output's CRS, such as `EPSG:27700`. By default, it is chosen from the inputs.
        input_crs: The CRS of files that carry none.
        settings: A TOML file of thresholds to change, or a `Settings`.
        tile_size: How many metres are traced at once. It never changes the result.
        workers: How many local Dask workers to start. By default one for each core, or none for a small job.
        scheduler: The address or `Client` of a Dask cluster to use instead.
        work: A folder or `s3://` prefix that all the workers reach, for their work. By default, the output's.
        overwrite: Whether to replace an existing output.
        skip_unreadable: Whether to leave broken files out, as holes in the coverage.
        progress: Called with a stage's name, how many of its tasks are done, and how many it has.
    """

    aoi: PathLike | None = None
    exclude: PathLike | None = None
    crs: str | None = None
    input_crs: str | None = None
    settings: PathLike | Settings | None = None
    tile_size: float | None = None
    workers: int | None = None
    scheduler: str | Client | None = None
    work: PathLike | None = None
    overwrite: bool = False
    skip_unreadable: bool = False
    progress: Progress | None = None
