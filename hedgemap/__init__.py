"""Inventories of hedgerows, woods and ground cover from aerial imagery and LiDAR."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hedgemap.errors import HedgemapError
from hedgemap.options import Labels, Masks, Options, Survey, Training

if TYPE_CHECKING:
    from hedgemap.adapting.evaluation import evaluate
    from hedgemap.adapting.learning import learn
    from hedgemap.adapting.training import train
    from hedgemap.audit.corrections import audit_apply
    from hedgemap.audit.estimate import audit_estimate
    from hedgemap.audit.sample import audit_sample
    from hedgemap.changes.change import change
    from hedgemap.embeddings.embedding import embed
    from hedgemap.embeddings.fingerprints import fingerprint
    from hedgemap.embeddings.similarity import similar
    from hedgemap.exports.exporting import export
    from hedgemap.mapping.commands import map, vectorise
    from hedgemap.mapping.inspection import inspect
    from hedgemap.mapping.lidar import lidar
    from hedgemap.merging.merge import merge
    from hedgemap.planting.planning import plan
    from hedgemap.providers.checking import check_providers
    from hedgemap.providers.fetching import fetch
    from hedgemap.reports.report import report
    from hedgemap.settings import Settings
    from hedgemap.simulate.demo import demo
    from hedgemap.totals.scheduling import schedule
    from hedgemap.totals.summarising import summarise

__version__ = "0.2.0"
__all__ = [
    "HedgemapError",
    "Labels",
    "Masks",
    "Options",
    "Settings",
    "Survey",
    "Training",
    "audit_apply",
    "audit_estimate",
    "audit_sample",
    "change",
    "check_providers",
    "demo",
    "embed",
    "evaluate",
    "export",
    "fetch",
    "fingerprint",
    "inspect",
    "learn",
    "lidar",
    "map",
    "merge",
    "plan",
    "report",
    "schedule",
    "similar",
    "summarise",
    "train",
    "vectorise",
]

# Imported on first use, so that `hedgemap --help` does not wait for GDAL.
_HOMES = {
    "Settings": "settings",
    "audit_apply": "audit.corrections",
    "audit_estimate": "audit.estimate",
    "audit_sample": "audit.sample",
    "change": "changes.change",
    "check_providers": "providers.checking",
    "demo": "simulate.demo",
    "embed": "embeddings.embedding",
    "evaluate": "adapting.evaluation",
    "export": "exports.exporting",
    "fetch": "providers.fetching",
    "fingerprint": "embeddings.fingerprints",
    "inspect": "mapping.inspection",
    "learn": "adapting.learning",
    "lidar": "mapping.lidar",
    "map": "mapping.commands",
    "merge": "merging.merge",
    "plan": "planting.planning",
    "report": "reports.report",
    "schedule": "totals.scheduling",
    "similar": "embeddings.similarity",
    "summarise": "totals.summarising",
    "train": "adapting.training",
    "vectorise": "mapping.commands",
}


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hedgemap' has no attribute {name!r}")
    return getattr(import_module(f"hedgemap.{_HOMES[name]}"), name)
