"""`map` and `vectorise`: the stages of each, in order."""

from functools import partial

from hedgemap.engine.job import start_job
from hedgemap.geopackage.writer import signature
from hedgemap.mapping import costs, elevation, segmentation
from hedgemap.mapping.drawing import draw_inventory
from hedgemap.mapping.findings import delivery_findings, image_offset_m
from hedgemap.mapping.mask_scales import settle_scales
from hedgemap.mapping.probabilities import GivenMasks
from hedgemap.mapping.probability_rasters import RASTER_NAMES, write_probabilities
from hedgemap.mapping.tally import Totals
from hedgemap.mapping.trusted_maps import TrustedMaps
from hedgemap.options import Masks, Options, Survey
from hedgemap.outputs import FOLDER, make_folder, named
from hedgemap.paths import PathLike, located
from hedgemap.sources.delivery import Delivery, Role, open_masks, open_survey
from hedgemap.sources.fetched import fetched_facts, with_fetched
from hedgemap.sources.mosaic import native_lattice
from hedgemap.sources.probability import is_plain_mask


def map(
    survey: Survey,
    output: PathLike,
    options: Options | None = None,
    *,
    model: PathLike | None = None,
    device: str = "auto",
    rasters: PathLike | None = None,
) -> Totals:
    """Make an inventory of hedgerows, woods and ground cover from imagery, heights or both.

    Args:
        survey: The imagery, heights or both.
        output: The GeoPackage to write or, by a name with no ending, a folder of GeoParquet.
        options: The area, CRS, settings and workers. By default, `Options()`.
        model: A file made by `train` or `learn`. By default, the bundled model.
        device: `cpu`, `cuda`, or `auto` for a GPU if there is one.
        rasters: A folder in which to keep the probabilities, as Cloud Optimised GeoTIFFs. By default, none.

    Returns:
        The inventory's path, and its totals by class.

    Example:
        >>> map(Survey(imagery="photos/", dsm="dsm/", dtm="dtm/"), "inventory.gpkg").by_class
    """
    survey, options = with_fetched(survey, options or Options())
    network = segmentation.checked_model(model, device)
    outputs = [named(output, ".gpkg", FOLDER)]
    if rasters:
        make_folder(folder := located(rasters))
        outputs += [folder / name for name in RASTER_NAMES]
    with start_job(outputs, options) as job:

        def stages(delivery: Delivery) -> Totals:
            network.check_fits(delivery)
            trusted = TrustedMaps(survey, delivery, options.input_crs)
            job.engine.share_gpus(network.gpu_seats)
            job.engine.expect(costs.map_cpu_s(delivery), threads=True)
            checked = elevation.check_heights(delivery, job.engine, job.settings, with_evidence=True)
            trusted.add(checked.point_evidence)
            findings = [*checked.findings, *delivery_findings(delivery, image_offset_m(delivery, checked.heights))]
            probabilities = segmentation.segment(job, delivery, checked.heights, network)
            facts = signature("map") | fetched_facts(survey) | checked.point_evidence.facts
            totals = draw_inventory(job, delivery, probabilities, network, trusted, findings, facts)
            if rasters:
                write_probabilities(job, delivery, probabilities)
            return totals

        return job.carry_out(partial(open_survey, survey, options), stages)


def vectorise(
    masks: Masks,
    output: PathLike,
    options: Options | None = None,
    *,
    model: PathLike | None = None,
    device: str = "auto",
) -> Totals:
    """Make an inventory from masks or probability rasters that were made elsewhere.

    Args:
        masks: The canopy, and any walls and heights.
        output: The GeoPackage to write or, by a name with no ending, a folder of GeoParquet.
        options: The area, CRS, settings and workers. By default, `Options()`.
        model: A model whose line network finds the hedgerows and walls. By default, the bundled one.
        device: Where that network runs: `cpu`, `cuda`, or `auto` for a GPU if there is one.

    Returns:
        The inventory's path, and its totals by class.

    Example:
        >>> vectorise(Masks(woody="canopy.tif", height="height.tif"), "inventory.gpkg").by_class
    """
    options = options or Options()
    network = segmentation.checked_model(model, device)
    with start_job([named(output, ".gpkg", FOLDER)], options) as job:

        def stages(delivery: Delivery) -> Totals:
            job.engine.share_gpus(network.gpu_seats)
            job.engine.expect(costs.vectorise_cpu_s(delivery), threads=True)
            settle = partial(settle_scales, full_scale=masks.full_scale, region=delivery.region, engine=job.engine)
            (woody, of_masks), (wall, _) = settle(delivery.woody, Role.woody), settle(delivery.wall, Role.wall)
            checked = elevation.check_heights(delivery, job.engine, job.settings)
            findings = [*of_masks, *checked.findings, *delivery_findings(delivery)]
            plain = tuple(name for name, mosaic in (("woody", woody), ("wall", wall)) if is_plain_mask(mosaic))
            lattice = native_lattice(woody, job.settings.outlines.fine_enough_m)
            probabilities = GivenMasks(woody, wall, checked.heights, lattice, plain)
            no_maps = TrustedMaps(Survey(), delivery, None)
            return draw_inventory(job, delivery, probabilities, network, no_maps, findings, signature("vectorise"))

        return job.carry_out(partial(open_masks, masks, options), stages)
