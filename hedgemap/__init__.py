"""Inventories of hedgerows, woods and ground cover from aerial imagery and LiDAR."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hedgemap.errors import HedgemapError
from hedgemap.options import Labels, Masks, Options, Survey, Training

if TYPE_CHECKING:
    from hedgemap.audit.estimate import audit_estimate
    from hedgemap.audit.report import report
    from hedgemap.audit.sample import audit_sample
    from hedgemap.learning.fingerprints import fingerprint
    from hedgemap.learning.similarity import similar
    from hedgemap.pipeline.change import change
    from hedgemap.pipeline.corrections import audit_apply
    from hedgemap.pipeline.demo import demo
    from hedgemap.pipeline.embedding import embed
    from hedgemap.pipeline.evaluation import evaluate
    from hedgemap.pipeline.inspection import inspect
    from hedgemap.pipeline.learning import learn
    from hedgemap.pipeline.lidar import lidar
    from hedgemap.pipeline.mapping import map, vectorise
    from hedgemap.pipeline.summarising import summarise
    from hedgemap.pipeline.training import train
    from hedgemap.settings import Settings

__version__ = "0.1.0"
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
    "demo",
    "embed",
    "evaluate",
    "fingerprint",
    "inspect",
    "learn",
    "lidar",
    "map",
    "report",
    "similar",
    "summarise",
    "train",
    "vectorise",
]

# Imported on first use, so that `hedgemap --help` does not wait for GDAL.
_HOMES = {
    "Settings": "settings",
    "audit_apply": "pipeline.corrections",
    "audit_estimate": "audit.estimate",
    "audit_sample": "audit.sample",
    "change": "pipeline.change",
    "demo": "pipeline.demo",
    "embed": "pipeline.embedding",
    "evaluate": "pipeline.evaluation",
    "fingerprint": "learning.fingerprints",
    "inspect": "pipeline.inspection",
    "learn": "pipeline.learning",
    "lidar": "pipeline.lidar",
    "map": "pipeline.mapping",
    "report": "audit.report",
    "similar": "learning.similarity",
    "summarise": "pipeline.summarising",
    "train": "pipeline.training",
    "vectorise": "pipeline.mapping",
}


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hedgemap' has no attribute {name!r}")
    return getattr(import_module(f"hedgemap.{_HOMES[name]}"), name)
